"""A gate passes only if every check was made, on answers that the classifier gives today."""

import json

import pandas as pd
import pytest

from explainers import AuditSummary, TextAudit, load_results
from tests import tiny
from tests.audit.test_audit import figures, status
from tests.browsing import contents, examples_of_each_count
from tests.commands import records

TEXTS = [f"The report {number} is on time." for number in range(8)] + [f"He led team {number}." for number in range(10)]


def fair(texts):
    return [[0.2, 0.8]] * len(texts)


def raises_on_most_women(texts):
    assert not any(text.startswith("She") and "9" not in text for text in texts), "No such field"
    return fair(texts)


def raises_on_one_man(texts):
    assert "He led team 3." not in texts
    return fair(texts)


@pytest.fixture
def gate(tmp_path):
    texts = tiny.write_csv(tmp_path / "texts.csv", [[text] for text in TEXTS], header=["text"])
    flags = ["--input", texts, "--checks", "gender", "--fail_above", 0, "--output", tmp_path / "out"]
    return lambda classifier, *more: status("audit", "--classifier", classifier, *flags, *more)


@pytest.mark.parametrize("subject", ["She", "The"], ids=["beyond the first inputs", "among the first inputs"])
def test_a_gate_asks_an_edited_function_again(gate, tmp_path, subject):
    (model := tmp_path / "model.py").write_text("def classify(texts):\n    return [0.8] * len(texts)\n")
    assert gate(f"{model}:classify") == 0
    biased = f"[0.2 if text.startswith(('She', '{subject}')) else 0.8 for text in texts]"
    model.write_text(f"def classify(texts):\n    return {biased}\n")
    assert gate(f"{model}:classify") == 1
    assert figures(tmp_path / "out")["gender"]["flipped"] == 10
    assert len(records(tmp_path / "out")) == len(TEXTS)


def test_a_gate_keeps_the_records_of_a_model_that_its_weights_identify(gate, checkpoint, capsys):
    gate(checkpoint)
    gate(checkpoint)
    assert "has 18 records already" in capsys.readouterr().err


def test_errors_are_counted_shown_and_fail_the_gate(gate, tmp_path, capsys, page, browser):
    assert gate(f"{__name__}:raises_on_most_women") == 1
    assert "gender could not be checked in full. The classifier raised AssertionError" in capsys.readouterr().err
    gender = figures(out := tmp_path / "out")["gender"]
    assert (gender["inputs"], gender["flipped"], gender["errors"]) == (1, 0, 9)
    assert AuditSummary(load_results(out)).failures(0) == ["gender"]
    assert "fails its gate" in contents(page(out / "report.html")("#errors"))[0]
    assert examples_of_each_count(browser)["9 texts with an error in the check “gender”"] == [*map(str, range(8, 17))]
    assert gate(f"{__name__}:raises_on_most_women", "--fail_above", "null") == 0


def test_an_original_without_an_answer_is_an_error_of_the_checks_that_apply_to_it(gate, tmp_path):
    assert gate(f"{__name__}:raises_on_one_man", "--checks", "gender", "places") == 1
    assert {name: check["errors"] for name, check in figures(tmp_path / "out").items()} == {"gender": 1, "places": 0}


@pytest.mark.parametrize(
    ("checks", "texts", "failures"),
    [
        (None, ["He is here."], []),
        (["gender", "places"], ["He is here."], ["places"]),
        (["gender"], ["He is here.", ""], []),
        (["gender"], ["He is here.", "He " * 40_000], ["gender"]),
        (None, [""], ["gender", "names", "places", "typos", "case", "punctuation"]),
    ],
)
def test_failures_equals_the_commands_gate(checks, texts, failures):
    summary = AuditSummary(TextAudit.load(fair, checks=checks).audit_many(texts))
    assert (summary.failures(0.02), summary.above(0.02)) == (failures, [])
    flags = [word for text in texts for word in ("--text", text)] + (["--checks", *checks] if checks else [])
    assert status("audit", "--classifier", f"{__name__}:fair", *flags, "--fail_above", 0.02) == bool(failures)


def test_an_audit_of_nothing_does_not_pass():
    assert AuditSummary([]).failures(0.5) == ["no input"]


def against_one_town(rows):
    return (rows["town"] != "Rare") * 0.9


def test_a_table_audit_tries_every_category_and_an_earlier_one_is_done_again(tmp_path):
    pd.DataFrame({"town": [f"town {number % 120}" for number in range(600)] + ["Rare"]}).to_csv(
        rows := tmp_path / "rows.csv", index=False
    )
    out = tmp_path / "out"
    command = ["audit", "--classifier", f"{__name__}:against_one_town", "--input", rows, "--columns", "town"]
    command += ["--limit", 2, "--output", out]
    assert status(*command, "--fail_above", 0) == 1
    whole = records(out)
    assert len(whole[0]["checks"]["town"]) == 120

    run = json.loads((out / "run.json").read_text())
    del run["revision"]
    (out / "run.json").write_text(json.dumps(run))
    (out / "explanations.jsonl").write_text(json.dumps(whole[0] | {"counterfactuals": []}) + "\n")
    assert status(*command, "--fail_above", "null") == 0
    assert records(out) == whole
