"""A released folder whose predictions were not the model's own still opens, but does not go on."""

from pathlib import Path

import pytest

from explainers import AuditSummary, load_results
from tests.commands import explain, records, refusal
from tests.release.conftest import unpack

CAUSES = {
    "softmax": "as the probability of",
    "threshold": "own threshold of 0.05",
    "padded": "stored predictions are not the model's own",
}


@pytest.fixture
def commands(tmp_path, monkeypatch):
    return unpack("corrected", tmp_path, monkeypatch)


@pytest.mark.parametrize("name", CAUSES)
def test_resuming_is_refused_with_the_cause_and_the_folder_still_opens(commands, name, capsys):
    folder = Path("results", name)
    before = {path: path.read_bytes() for path in folder.glob("*.*")}
    assert CAUSES[name] in refusal(capsys, explain, *commands[name], "--limit", 8, "--output", folder)
    assert {path: path.read_bytes() for path in folder.glob("*.*")} == before
    explain("report", folder)
    explain("export", folder, "--to", "export.csv")
    assert len(load_results(folder)) == 6


def test_the_control_whose_predictions_stand_goes_on(commands):
    before = records(folder := "results/harmless threshold")
    explain(*commands["harmless threshold"], "--limit", 8, "--output", folder)
    assert (records(folder)[:6], len(records(folder))) == (before, 8)


def test_a_released_audits_skipped_inputs_count_as_errors(commands):
    summary = AuditSummary(load_results("results/errors"))
    assert (summary.checks["gender"].errors, summary.failures(0.5)) == (2, ["gender"])
