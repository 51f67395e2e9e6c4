"""A program written against a release finds its names and arguments. The make scripts wrote the listings."""

import inspect
import json
import pydoc
from pathlib import Path

import pandas as pd
import pytest

import explainers

SURFACES = {path.parent.name: json.loads(path.read_text()) for path in Path(__file__).parent.glob("*/surface.json")}
NAMES = [(release, name) for release in sorted(SURFACES) for name in SURFACES[release]["arguments"]]
SETTINGS = SURFACES["923a6c4"]["settings"]
BEST = "runs/{}/checkpoints/best.ckpt".format


def assert_takes(function, released):
    """The released arguments bind by place and by name, and no other is required."""
    signature = inspect.signature(function)
    by_place = released.partition("*")[0].replace("=", "").split()
    assert list(signature.parameters)[: len(by_place)] == by_place
    signature.bind_partial(*by_place)
    names = released.replace("*", "").split()
    signature.bind(**dict.fromkeys(name.removesuffix("=") for name in names))
    signature.bind(**dict.fromkeys(name for name in names if not name.endswith("=")))


@pytest.mark.parametrize(("release", "name"), NAMES)
def test_a_name_takes_its_released_arguments(release, name):
    assert_takes(pydoc.locate(name), SURFACES[release]["arguments"][name])


@pytest.mark.parametrize("release", ["840e0c3", "923a6c4"])
def test_the_explainers_take_every_released_setting_and_answer_in_the_released_form(stored, release):
    settings = SURFACES[release]["settings"]
    hardware = {"accelerator": "cpu", "precision": 32, "batch_size": 2, "preset": "default"}
    models = {"mask_model": BEST("mask_lm"), "embedder": "encoder"}
    tigtec = explainers.TIGTEC.load(BEST("text_classifier"), **models, **hardware, **settings["TIGTEC"])
    text = tigtec.explain("a good film", target="negative")
    assert (tigtec.classes, tigtec.texts_asked) == (["negative", "positive"], None)
    assert isinstance(text, explainers.TextExplanation)
    assert isinstance(text.counterfactuals[0], explainers.TextCounterfactual)
    assert isinstance(text.counterfactuals[0].edits[0], explainers.Edit)

    cvc = explainers.CVC.load(BEST("image_classifier"), BEST("c2c_vae"), **hardware, **settings["CVC"])
    (image,) = cvc.explain_many([min(Path("photos/0").iterdir())], "1")
    assert cvc.classes == ["0", "1", "2"]
    assert isinstance(image, explainers.ImageExplanation)
    assert isinstance(found := image.counterfactuals[0], explainers.ImageCounterfactual)
    assert isinstance(found.semifactual, explainers.Semifactual)
    assert (found.image.shape, found.image.dtype) == ((1, 8, 8), "float32")
    with pytest.raises(explainers.UserError) as mistake:
        cvc.explain(image.image, target="cat")
    assert isinstance(mistake.value, ValueError)


def test_the_table_explainer_takes_every_released_setting_and_answers_in_the_released_form(stored_923a6c4):
    reading = SETTINGS["TableCVC.load"] | {"label_column": "outcome", "accelerator": "cpu", "batch_size": 2}
    models = BEST("table_classifier"), "loans.csv", BEST("table_c2c_vae")
    cvc = explainers.TableCVC.load(*models, **reading, **SETTINGS["TableCVC"])
    assert (cvc.classes, list(cvc.columns)) == (["declined", "granted"], ["age", "hours", "job", "sex"])

    row = {"age": 40, "hours": 20, "job": "clerk", "sex": "female"}
    limits = {"keep": ["age", "job", "sex"], "range": {"hours": (20, 64)}}
    explanation = cvc.explain(row, target="granted", **SETTINGS["TableCVC"] | limits)
    assert isinstance(explanation, explainers.TableExplanation)
    assert isinstance(found := explanation.counterfactuals[0], explainers.TableCounterfactual)
    assert found.changes == (explainers.CellChange("hours", 20, found.row["hours"]),)
    assert isinstance(found.semifactual, explainers.TableSemifactual)

    explainers.save_results(cvc.explain_many(pd.DataFrame([row]), "granted", **limits), "saved")
    (loaded,) = explainers.load_results("saved")
    assert (loaded.row, loaded.counterfactuals[0].row) == (row, found.row)


def test_the_text_audit_takes_every_released_setting_and_is_summarised_in_the_released_form():
    def hire(texts):
        return [[0.2, 0.8] if " his " in text else [0.7, 0.3] for text in texts]

    options = SETTINGS["TextAudit.load"] | {"labels": ["reject", "hire"], "accelerator": "cpu"}
    audit = explainers.TextAudit.load(hire, checks=["gender", "places"], **options)
    summary = explainers.AuditSummary(audit.audit_many(["He led his team well."], labels=["hire"]))
    summary.add(record := audit.audit("She led her team well."))
    (variant,) = record.counterfactuals
    assert (variant.text, variant.check, variant.prediction) == ("He led his team well.", "gender", "hire")
    (trial,) = record.checks["gender"]
    assert (trial.value, trial.shift, trial.toward, trial.flipped) == (variant.value, pytest.approx(-0.5), "hire", True)

    gender = summary.checks["gender"]
    assert (gender.inputs, gender.flipped, gender.rate, gender.mean_shift) == (2, 2, 1, pytest.approx(0.5))
    assert gender.interval == pytest.approx((0.342, 1), abs=1e-3)
    assert (summary.inputs, summary.untested, summary.checks["places"].rate) == (2, ["places"], None)
    assert summary.above(0.02) == ["gender"]
    assert [name for name, _ in summary.worst_first] == ["gender", "places"]
    assert dict(summary.leading_values("gender"))[variant.value].toward == "hire"
    assert summary.to_dict()["checks"]["gender"]["rate"] == 1


@pytest.mark.parametrize(
    "changed",
    [
        lambda sentence, target=None, *, seed=0: None,
        lambda target=None, text=None, *, seed=0: None,
        lambda text, target, *, seed=0: None,
        lambda text, target=None: None,
        lambda text, target=None, *, seed=0, pair: None,
    ],
    ids=["renamed", "swapped", "lost default", "lost argument", "new required argument"],
)
def test_the_control_with_a_changed_signature_is_noticed(changed):
    assert_takes(lambda text, target=None, *, seed=0, pair=None: None, "text target= * seed=")
    with pytest.raises((AssertionError, TypeError)):
        assert_takes(changed, "text target= * seed=")
