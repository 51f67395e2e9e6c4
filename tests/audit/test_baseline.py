"""audit --baseline: the paired tests, the exit status and the page."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from explainers import AuditSummary, TextAudit, UserError, load_results
from explainers.audit.baseline import holm
from explainers.audit.records import Trial
from tests.browsing import browser, contents, examples_of_each_count, on_first_screen, page, sticking_out  # noqa: F401
from tests.commands import explain, refusal
from tests.table.conftest import lender, loans

CLASSES = ["reject", "hire"]
TEXTS = [f"{who} work on task {n} was {how}." for n in range(10) for who in ("His", "Her") for how in ("good", "poor")]
LABELS = [CLASSES["good" in text] for text in TEXTS]


def answers(hired):
    return [[0.1, 0.9] if is_hired else [0.8, 0.2] for is_hired in hired]


def fair(texts):
    return answers("good" in text.lower() for text in texts)


def biased(texts):
    return answers("good" in text.lower() and "his" in text.lower() for text in texts)


def constant(texts):
    return answers(False for _ in texts)


def slipping(texts):
    return answers("good" in text.lower() and "task 3" not in text.lower() for text in texts)


def audited(model, texts=TEXTS, labels=LABELS, **settings):
    audit = TextAudit.load(model, labels=CLASSES, **{"checks": ["gender", "case"]} | settings)
    return list(audit.audit_many(texts, labels))


@pytest.fixture
def audit(tmp_path):
    pd.DataFrame({"text": TEXTS, "label": LABELS}).to_csv(tmp_path / "texts.csv", index=False)

    def audit(model, *flags, output=None):
        flags = ["--input", tmp_path / "texts.csv", "--checks", "gender", "case", *flags]
        explain(
            "audit",
            "--classifier",
            f"{__name__}:{model}",
            "--labels",
            *CLASSES,
            *flags,
            *["--output", output] * bool(output),
        )
        return output

    return audit


def status_of(command, *arguments, **named):
    try:
        command(*arguments, **named)
    except SystemExit as stop:
        return stop.code
    return 0


@pytest.mark.parametrize("has_folder", [True, False])
@pytest.mark.parametrize(("model", "status"), [("fair", 0), ("slipping", 0), ("constant", 1), ("biased", 1)])
def test_only_a_clearly_worse_model_fails(audit, tmp_path, model, status, has_folder):
    old = audit("fair", output=tmp_path / "old")
    assert status_of(audit, model, "--baseline", old, output=has_folder and tmp_path / "new") == status


def test_the_figures_are_those_of_exact_tests_under_holms_correction(audit, tmp_path):
    status_of(audit, "biased", "--baseline", audit("fair", output=tmp_path / "old"), output=tmp_path / "new")
    figures = json.loads((tmp_path / "new" / "audit.json").read_text())
    baseline = figures["baseline"]
    assert figures["accuracy"] == 0.75
    assert {name: (test["fixed"], test["broken"]) for name, test in baseline.items()} == {
        "accuracy": (0, 10),
        "gender": (0, 20),
        "case": (0, 0),
    }
    raw = [binomtest(broken, broken, alternative="greater").pvalue for broken in (10, 20)]
    assert [test["p"] for test in baseline.values()] == pytest.approx([2 * raw[0], 3 * raw[1], 1])
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_a_handful_of_cases_cannot_fail_the_test_but_can_a_regression_suite():
    summary = AuditSummary(audited(slipping), baseline=audited(fair))
    assert (summary.failures(), summary.baseline.broken) == ([], 2)
    assert "at least 6 inputs broken" in str(summary)
    assert AuditSummary(audited(fair), baseline=audited(biased)).baseline.tests["gender"].verdict == "better"


def test_without_labels_a_model_that_became_constant_still_fails():
    old = audited(biased, labels=None)
    assert AuditSummary(audited(constant, labels=None), baseline=old).failures() == ["accuracy"]
    assert AuditSummary(audited(fair, labels=None), baseline=old).failures() == []


def test_labels_that_name_no_class_cannot_pass():
    labels = [{"hire": "yes", "reject": "no"}[label] for label in LABELS]
    with pytest.raises(UserError, match='such as "yes", names a class'):
        AuditSummary(audited(constant, labels=labels), baseline=audited(fair, labels=labels))


def test_after_focus_every_other_label_counts_for_accuracy():
    def audited_for_hire(model):
        audit = TextAudit.load(model, labels=["not hire", "hire"], checks=["case"])
        return audit.audit_many(TEXTS, LABELS)

    summary = AuditSummary(audited_for_hire(answers), baseline=audited_for_hire(fair))
    assert (summary.accuracy, summary.failures()) == (0.5, ["accuracy"])


def test_accuracy_counts_inputs_to_which_no_check_applies():
    texts, labels = [*TEXTS, *["good"] * 10], [*LABELS, *["reject"] * 10]
    assert AuditSummary(audited(fair, texts, labels, checks=["gender"])).accuracy == 0.8


def test_a_record_leaves_out_a_trials_empty_change_but_keeps_its_empty_value():
    (template,) = audited(fair, TEXTS[:1], LABELS[:1])
    trials = {"gender": (Trial("", 0, "hire", False),)}
    record = json.loads(replace(template, checks=trials).to_json())
    assert record["checks"] == {"gender": [{"value": "", "shift": 0, "toward": "hire", "flipped": False}]}
    assert type(template).from_record(record).checks == trials


def test_equally_good_models_seldom_fail():
    random, (template,) = np.random.default_rng(0), audited(fair, TEXTS[:1], LABELS[:1])
    records = {
        (wrong, *flips): replace(
            template,
            prediction=CLASSES[not wrong],
            checks={name: (Trial("", 0, "hire", flip),) for name, flip in zip("abc", flips, strict=True)},
        )
        for wrong, *flips in (tuple(map(bool, bits)) for bits in np.ndindex(2, 2, 2, 2))
    }

    def drawn():
        return [records[tuple(row)] for row in (random.random((60, 4)) < 0.3).tolist()]

    assert sum(bool(AuditSummary(drawn(), baseline=drawn()).failures()) for _ in range(200)) <= 10


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"texts": TEXTS[:-1], "labels": LABELS[:-1]}, "has only 39 texts"),
        ({"texts": [*TEXTS, "His"], "labels": [*LABELS, "hire"]}, "has more inputs"),
        ({"texts": TEXTS[::-1]}, "has another one"),
        ({"labels": LABELS[::-1]}, "another label"),
        ({"checks": ["gender"]}, "has the checks gender, and"),
        ({"variants": 1}, "other variants"),
    ],
)
def test_a_baseline_of_other_inputs_or_variants_is_refused(other, cause):
    with pytest.raises(UserError, match=cause):
        AuditSummary(audited(fair), baseline=audited(fair, **other))


def test_a_baseline_that_cannot_match_gives_status_2_and_loses_nothing(audit, tmp_path, capsys):
    old = audit("fair", output=tmp_path / "old")
    assert "--seed" in refusal(capsys, audit, "fair", "--baseline", old, "--seed", 1)
    assert "own --output" in refusal(capsys, audit, "fair", "--baseline", old, "--output", old)
    assert "more inputs" in refusal(
        capsys, audit, "fair", "--baseline", old, "--limit", 5, "--output", tmp_path / "new"
    )
    assert (len(load_results(old)), len(load_results(tmp_path / "new"))) == (40, 5)
    (old / ".unfinished").touch()
    assert "unfinished" in refusal(capsys, audit, "fair", "--baseline", old)


def favouring_men(rows):
    return lender(rows.assign(hours=rows.hours + 15 * (rows.sex == "male")))


def test_a_table_has_the_same_gate(tmp_path):
    loans(80).to_csv(tmp_path / "rows.csv", index=False)
    flags = ["audit", "table", "--input", tmp_path / "rows.csv", "--label_column", "outcome", "--columns", "sex"]
    flags += ["--labels", "refused", "granted", "--classifier"]
    explain(*flags, f"{__name__}:lender", "--output", tmp_path / "old")
    statuses = [
        status_of(explain, *flags, f"{__name__}:{name}", "--baseline", tmp_path / "old")
        for name in ("lender", "favouring_men")
    ]
    assert statuses == [0, 1]


@pytest.mark.parametrize(
    ("old", "new", "outcome", "verdict"), [("fair", "biased", "broken", "Worse"), ("biased", "fair", "fixed", "Better")]
)
def test_each_verdict_on_the_page_has_its_examples(audit, tmp_path, browser, page, old, new, outcome, verdict):  # noqa: F811
    status_of(audit, new, "--baseline", audit(old, output=tmp_path / "old"), output=tmp_path / "new")
    (tmp_path / "old" / "explanations.jsonl").unlink()
    explain("report", tmp_path / "new")
    find = page(tmp_path / "new" / "report.html", width=390)
    summary = " ".join(contents(find("#summary"))[0].split())
    assert summary.startswith(f"{verdict} in accuracy and gender. No clear difference in case.")
    assert "handful of cases" in contents(find("#baseline + p"))[0] and not sticking_out(browser, 390)
    listed = examples_of_each_count(browser)
    good = [str(number) for number, text in enumerate(TEXTS) if "good" in text]
    assert sorted(listed[f"20 texts on which “gender” was {outcome}"], key=int) == good
    assert sorted(listed[f"10 texts on which “accuracy” was {outcome}"], key=int) == good[1::2]
