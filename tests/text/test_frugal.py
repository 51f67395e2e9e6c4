"""The search with few queries, and classifiers that give nothing but a class."""

import numpy as np
import pandas as pd
import pytest

from explainers import UserError
from explainers.text.edits.drafts import Draft
from explainers.text.scoring.surrogate import PROBES
from tests import tiny
from tests.commands import explain, records
from tests.table import conftest as tables
from tests.text.counting import Counting
from tests.text.test_prompted import verdict

CLASSES = ["negative", "positive"]
TEXTS = [text for text, _ in tiny.reviews(8, seed=3)]


def counting():
    return Counting(**dict.fromkeys(tiny.PRAISE, 1), **dict.fromkeys(tiny.BLAME, -1))


def names(texts):
    return [verdict(text).upper() for text in texts]


@pytest.fixture
def frugal(load):
    return lambda classifier, **settings: load(classifier, **{"labels": CLASSES, "early_stop": 500} | settings)


def assert_valid_and_minimal(explanation, accepts):
    assert explanation.counterfactuals and not explanation.cut_short
    for found in explanation.counterfactuals:
        draft = Draft(explanation.text, found.edits)
        assert draft.text == found.text and accepts(found.text)
        assert not any(accepts(draft.undoing(edit).text) for edit in found.edits)


def test_results_are_valid_and_minimal_and_the_record_counts_every_query(frugal):
    model = counting()
    tigtec = frugal(model.probabilities, preset="frugal", count=2)
    tigtec.explain("good")
    for text in TEXTS:
        model.asked.clear()
        explanation = tigtec.explain(text)
        assert len(model.asked) <= explanation.queries <= 150
        target = CLASSES.index(explanation.target)
        assert_valid_and_minimal(
            explanation, lambda text, target=target: model.probabilities([text])[0][target] >= 0.65
        )


def test_a_result_does_not_depend_on_the_other_texts(frugal):
    together = list(frugal(counting().probabilities, preset="frugal").explain_many(TEXTS))
    alone = frugal(counting().probabilities, preset="frugal").explain(TEXTS[-1])
    assert (alone.counterfactuals, alone.queries) == (together[-1].counterfactuals, together[-1].queries)


@pytest.mark.parametrize("form", [list, np.array, pd.Series])
def test_a_function_of_class_names_is_explained_frugally_by_default(frugal, form, caplog):
    tigtec = frugal(lambda texts: form(names(texts)))
    for explanation in tigtec.explain_many(TEXTS[:4]):
        assert_valid_and_minimal(explanation, lambda text, target=explanation.target: verdict(text) == target)
        assert {*explanation.probabilities.values()} == {0, 1}
    assert "probabilities are 0 and 1" in caplog.text and tigtec.texts_asked <= PROBES + 4 * 150


def test_the_command_chooses_frugal_for_class_names_unless_a_preset_is_named(text, tmp_path):
    command = [*text, "--classifier", f"{__name__}:names", "--labels", *CLASSES, "--text", "a good film"]
    for name, flags in {"frugal": ["--max_queries", 99], "default": ["--preset", "default"]}.items():
        for _ in range(2):
            explain(*command, *flags, "--output", tmp_path / name)
        assert f"preset: {name}" in (tmp_path / name / "config.yaml").read_text()
        assert records(tmp_path / name)[0]["status"] == "found"
    assert "max_queries: 99" in (tmp_path / "frugal" / "config.yaml").read_text()


@pytest.mark.parametrize(
    ("labels", "cause"), [(None, "Name all with `labels`"), (["bad", "good"], 'answered "NEGATIVE"')]
)
def test_class_names_need_their_labels(load, labels, cause):
    with pytest.raises(UserError, match=cause):
        load(names, labels=labels)


def test_probabilities_of_0_and_1_keep_the_default_and_get_a_notice(load, caplog):
    tigtec = load(lambda texts: [float(verdict(text) == "positive") for text in texts])
    tigtec.explain("a good film")
    assert "frugal" in caplog.text and not tigtec._engine.settings.surrogate


def test_where_the_probes_show_nothing_occlusion_finds_the_word(frugal):
    def needs_a_phrase(texts):
        return [[0.1, 0.9] if "we like it ." in text else [0.9, 0.1] for text in texts]

    filler = " ".join(["film story cast"] * 6)
    explanation = frugal(needs_a_phrase, preset="frugal").explain(f"{filler} , we like it .")
    (edit,) = explanation.counterfactuals[0].edits
    assert edit.start > len(filler) and explanation.queries < 40


def test_a_table_of_class_names_is_explained_with_a_warning(caplog):
    def outcomes(rows):
        return np.array(tables.CLASSES)[tables.lender(rows).argmax(axis=1)]

    (found,) = tables.load(outcomes, labels=tables.CLASSES).explain(tables.ROW).counterfactuals
    assert outcomes(pd.DataFrame([found.row])) == ["granted"] and "results are larger" in caplog.text
