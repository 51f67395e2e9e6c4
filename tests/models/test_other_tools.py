from functools import partial

import pytest

from datamodules.files.formats import TextFormat
from explainers import UserError
from explainers.core.judges import Judge
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.inputs import TextClassifierOptions
from explainers.text.classifiers.loading import load_text_classifier
from explainers.text.evaluation.judges import load_compared_model
from explainers.text.evaluation.other_tools import ImportedExplanation, checked_explanations, read_pairs
from tests import tiny
from tests.text.test_black_boxes import counting

CPU = Hardware("cpu")
TOPICS = ["film", "music", "story"]


def by_topic(texts):
    chosen = [next((topic for topic in TOPICS if topic in text), "film") for text in texts]
    return [{topic: 0.8 if topic == one else 0.1 for topic in TOPICS} for one in chosen]


def by_tags(texts):
    return [{"long": 0.9, "kind": answer[1]} for answer in counting(texts)]


def load_judge(source, classes, explanations, focus=None):
    load = partial(load_compared_model, source, "--judge", CPU)
    return Judge.load(load, TextClassifierOptions(), str(source), classes, explanations, focus)


def cases_of(tmp_path, *rows):
    table = tiny.write_csv(tmp_path / "theirs.csv", rows, header=["orig_text", "gen_text", "Target"])
    cases = checked_explanations(read_pairs(table, TextFormat()), load_text_classifier(by_topic, CPU))
    return [[found.text for found in case.counterfactuals] for case in cases]


def test_only_a_text_that_reaches_its_target_counts(tmp_path):
    rows = [("a film", new, target) for target in ("Music", "2", "", "film") for new in ("a music", "a story")]
    assert cases_of(tmp_path, *rows) == [["a music"], ["a story"], ["a music", "a story"]]


def test_the_classifier_gets_each_rows_pair(tmp_path):
    rows = [("good", "bad", "good"), ("good", "bad", "bad bad")]
    table = tiny.write_csv(tmp_path / "theirs.csv", rows, header=["orig_text", "gen_text", "pair"])
    classifier = load_text_classifier(lambda pairs: [0.1 + 0.8 * (pair == text) for pair, text in pairs], CPU)
    cases = checked_explanations(read_pairs(table, TextFormat()), classifier)
    assert [(case.pair, len(case.counterfactuals)) for case in cases] == [("good", 1), ("bad bad", 0)]


def test_an_unknown_target_is_named(tmp_path):
    with pytest.raises(UserError, match=r'no class "opera".*column target'):
        cases_of(tmp_path, ("a film", "a music", "opera"))


@pytest.mark.parametrize("same", [True, False])
def test_a_judge_that_is_the_explained_classifier_gets_a_warning(tigtec, checkpoint, caplog, same):
    load_judge(checkpoint if same else counting, tigtec.classes, [tigtec.explain("a good film")])
    assert ("The judge is the explained classifier" in caplog.text) == same


@pytest.mark.parametrize("judge", [counting, by_tags])
def test_a_run_on_one_label_is_judged_by_a_model_of_that_label_or_of_many(judge):
    loaded = load_judge(judge, ["not kind", "kind"], [], focus="kind")
    assert loaded.classes_of([ImportedExplanation.of("good", "kind", [("bad", "not kind")])]) == [["kind", "not kind"]]
