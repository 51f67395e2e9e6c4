"""What users stored with the second release opens whole, and goes on.

Searches may change. So stored records stay byte for byte, and new ones meet the guarantees, but need not equal the
release's. An audit may be done again, and ends as a fresh one does.
"""

import csv
import json
import lzma
import re
import shutil
from pathlib import Path

import pytest
import torch

from explainers import AuditSummary, load_results
from tests.commands import ROOT, explain, records, refusal, train
from tests.release.guarantees import assert_guarantees_hold, pixels
from tests.release.test_stored import assert_holds, assert_tests_as_the_release_did

JUDGED = ["judged_text", "judged_table"]
SEARCHES = ["table", "table_function", "regions", "editor", *JUDGED]
AUDITS = ["text_audit", "table_audit"]
FINISHED = [*SEARCHES, *AUDITS, "saved_table"]
EVALUATED = ["table", "regions", "editor", *AUDITS, "saved_table"]
COMPARED = ["table", "editor", *JUDGED, *AUDITS, "saved_table"]
FOLDERS = [*(f"results/{name}" for name in SEARCHES + AUDITS), *(f"finished/{name}" for name in FINISHED)]


@pytest.fixture
def stored(stored_923a6c4):
    return stored_923a6c4


def read_json(path):
    return json.loads(Path(path).read_text())


def read_table(path):
    def value(cell):
        return float(cell) if re.fullmatch(r"\d\.\d+(e-\d+)?", cell) else cell

    rows = csv.DictReader(Path(path).read_text(encoding="utf-8-sig").splitlines())
    return [{column: value(cell) for column, cell in row.items()} for row in rows]


def exported(folder, *flags):
    path = Path(f"{Path(folder).name}{''.join(flags)}.csv")
    explain("export", folder, *flags, "--to", path)
    return read_table(path)


def write_records(folder, changed):
    Path(folder, "explanations.jsonl").write_text("".join(json.dumps(record) + "\n" for record in changed))


def resume(stored, name, by="its command"):
    folder, command = Path("results", name), stored["results"][name]
    assert len(records(folder)) == 2 < len(records(f"finished/{name}"))
    explain(*(command if by == "its command" else [command[0], "--config", folder / "config.yaml"]), "--output", folder)
    return folder


def assert_is_loaded_whole(loaded, then, folder):
    """Each stored field is an attribute or a key with that value. A picture's path has become its pixels."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_is_loaded_whole(loaded[key] if isinstance(loaded, dict) else getattr(loaded, key), value, folder)
    elif isinstance(then, list):
        for pair in zip(loaded, then, strict=True):
            assert_is_loaded_whole(*pair, folder)
    elif isinstance(then, str) and then.startswith("images/"):
        assert (loaded == pixels(folder / then)).all()
    else:
        assert loaded == then


def assert_equals_a_fresh_audit(stored, name):
    explain(*stored["results"][name], "--output", "fresh")
    assert_holds(records(f"results/{name}"), records("fresh"))
    assert_holds(records("fresh"), records(f"results/{name}"))
    assert_holds(read_json(f"results/{name}/audit.json"), read_json("fresh/audit.json"), "audit.json")


def assert_keeps_its_verdicts(folder, name):
    """Those of the two records that were judged, and no others."""
    judged = [record["id"] for record in records(folder)[:2]]
    then = [row for row in read_table(f"finished/{name}/export.csv") if row["id"] in judged]
    assert then and all(row["verdict"] for row in then)
    assert_holds([row for row in exported(folder) if row.get("verdict")], then)


@pytest.mark.parametrize(
    ("kind", "tolerance"), [("table_classifier", 1e-4), ("table_vae", 0.3), ("table_c2c_vae", 0.3)]
)
def test_a_checkpoint_scores_as_it_did(stored, kind, tolerance, capsys):
    assert_tests_as_the_release_did(f"runs/{kind}", "best", tolerance, capsys)


def test_a_stopped_training_run_ends_as_it_would_have(stored, capsys):
    train(*stored["stopped"]["table_classifier"])
    assert "Resuming from" in capsys.readouterr().err
    assert_tests_as_the_release_did("stopped/table_classifier", "last", 2e-3, capsys)


@pytest.mark.parametrize("name", ["photo_classifier", "table_classifier", "table_vae", "table_c2c_vae"])
def test_a_shipped_config_is_understood_and_still_shipped(stored, name, capsys):
    """The other configs of this release equal the first release's, which test_stored.py covers."""
    path, vae = Path("configs", f"{name}.yaml"), ["--model.vae", "vae.ckpt"] * (name == "table_c2c_vae")
    assert (ROOT / path).exists()
    with pytest.raises(SystemExit) as stop:
        train("fit", "--config", path, "--data.source", "loans.csv", *vae, "--print_config")
    assert stop.value.code == 0, capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "by"),
    [(name, "its command") for name in SEARCHES] + [(name, "its config") for name in SEARCHES if name not in JUDGED],
)
def test_an_interrupted_search_keeps_its_records_and_adds_sound_ones(stored, name, by):
    journal = Path("results", name, "explanations.jsonl")
    begun, pictures = journal.read_bytes(), {path: path.read_bytes() for path in journal.parent.glob("images/*")}
    folder = resume(stored, name, by)
    assert journal.read_bytes().startswith(begun)
    assert {path: path.read_bytes() for path in pictures} == pictures
    assert_guarantees_hold(folder)
    added = records(folder)[2:]
    assert any(record["counterfactuals"] for record in added)
    assert not any(record["status"] == "skipped" for record in added)


@pytest.mark.parametrize("name", AUDITS)
@pytest.mark.parametrize("by", ["its command", "its config"])
def test_an_interrupted_audit_ends_as_a_fresh_one_does(stored, name, by):
    folder = resume(stored, name, by)
    assert_guarantees_hold(folder)
    assert any(record["counterfactuals"] for record in records(folder)[2:])
    assert_equals_a_fresh_audit(stored, name)


@pytest.mark.parametrize("name", JUDGED)
def test_a_judged_run_keeps_its_verdicts_when_it_goes_on(stored, name):
    assert_keeps_its_verdicts(resume(stored, name), name)


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_results_folder_is_loaded_reported_and_exported(stored, folder):
    folder, then = Path(folder), records(folder)
    kept = {path: path.read_bytes() for path in [*folder.glob("*.jsonl"), *folder.glob("metrics.json")]}
    assert_is_loaded_whole(load_results(folder), then, folder)

    explain("report", folder)
    flipped = next(record for record in then if record["counterfactuals"])
    shown = flipped["row"]["job"] if "row" in flipped else flipped.get("text", flipped["id"])
    assert shown in (folder / "report.html").read_text()

    ids = [record["id"] for record in then]
    rows = [row for row in read_table(f"finished/{folder.name}/export.csv") if row["id"] in ids]
    assert rows
    assert_holds(exported(folder), rows)
    assert {path: path.read_bytes() for path in kept} == kept


@pytest.mark.parametrize("name", AUDITS)
def test_a_finished_audit_has_its_released_figures(stored, name):
    path = Path("finished", name, "audit.json")
    then = read_json(path)
    path.unlink()
    explain("report", path.parent)
    assert_holds(read_json(path), then, "audit.json")
    assert_holds(AuditSummary(load_results(path.parent)).to_dict(), then, "summary")


@pytest.mark.parametrize("name", EVALUATED)
def test_a_finished_folder_is_evaluated_and_judged_as_it_was(stored, name):
    folder, then = Path("finished", name), Path("evaluated", name)
    explain("evaluate", folder, *stored["evaluate"][name])
    assert_holds(read_json(folder / "metrics.json"), read_json(then / "metrics.json"), "metrics.json")
    assert_holds(exported(folder, "--failures"), read_table(then / "export.csv"))


@pytest.mark.parametrize("name", EVALUATED)
def test_a_judges_stored_answers_are_matched_to_their_records(stored, name):
    folder, then = Path("finished", name), Path("evaluated", name)
    shutil.copy(then / "judge.jsonl", folder)
    rows = read_table(then / "export.csv")
    assert any(row["verdict"] for row in rows)
    assert_holds(exported(folder, "--failures"), rows)
    if name != "regions":
        assert_holds(exported(folder, "--for_training"), read_table(then / "training.csv"))


@pytest.mark.parametrize("name", COMPARED)
def test_a_finished_folder_is_compared_as_it_was_in_the_place_of_the_stored_comparison(stored, name):
    path = Path("compared", name, "comparison.json")
    then = read_json(path)
    assert then["pairs"]
    path.write_text(json.dumps(then | {"pairs": 0}))
    explain("compare", f"finished/{name}", *stored["compare"][name], "--output", path.parent)
    assert_holds(read_json(path), then, "comparison.json")


def test_the_archive_is_small_and_names_no_folder_of_the_machine_that_made_it():
    packed = (Path(__file__).parent / "923a6c4" / "stored.tar.xz").read_bytes()
    assert len(packed) < 500_000
    assert re.findall(rb"/(?:tmp|home|root|work|Users)/[\w./-]*", lzma.decompress(packed)) == []


def test_the_control_with_other_weights_is_noticed(stored, capsys):
    assert_guarantees_hold("finished/table")
    path = Path("runs/table_classifier/checkpoints/best.ckpt")
    checkpoint = torch.load(path, weights_only=True)
    next(iter(checkpoint["state_dict"].values())).mul_(0.8)
    torch.save(checkpoint, path)
    with pytest.raises(AssertionError):
        assert_tests_as_the_release_did("runs/table_classifier", "best", 1e-4, capsys)
    with pytest.raises(AssertionError):
        assert_guarantees_hold("finished/table")
    assert "--classifier" in refusal(capsys, explain, *stored["results"]["table"], "--output", "results/table")


@pytest.mark.parametrize("name", ["table_function", "regions", "editor"])
def test_the_controls_with_a_lost_doubled_invalid_or_unfaithful_record_are_noticed(stored, name):
    folder = Path("finished", name)
    assert_guarantees_hold(folder)
    first, second, *rest = records(folder)
    found = first["counterfactuals"][0]
    original = {key: first[key] for key in ("row", "text", "image") if key in first}
    unfaithful = {"changes": [], "edits": [], "mask": second["counterfactuals"][0].get("mask")}
    faults = [
        ("every input once", [first, *rest]),
        ("every input once", [first, second, second, *rest]),
        ("every input once", [second, first, *rest]),
        ("another class", [first | {"counterfactuals": [found | original]}, second, *rest]),
        ("another probability", [first | {"counterfactuals": [found | {"probability": 0.5}]}, second, *rest]),
        ("unfaithful", [first | {"counterfactuals": [found | unfaithful]}, second, *rest]),
    ]
    for complaint, changed in faults:
        write_records(folder, changed)
        with pytest.raises(AssertionError, match=complaint):
            assert_guarantees_hold(folder)


def test_the_control_with_a_search_that_ignores_the_constraints_is_noticed(stored):
    shutil.copy("finished/judged_table/explanations.jsonl", "finished/table_function")
    with pytest.raises(AssertionError, match="a constraint is broken"):
        assert_guarantees_hold("finished/table_function")


def test_the_control_with_an_audit_that_kept_other_variants_is_noticed(stored):
    folder = resume(stored, "table_audit")
    first, *rest = records(folder)
    first["checks"]["job"].pop()
    write_records(folder, [first, *rest])
    with pytest.raises(AssertionError, match="job"):
        assert_equals_a_fresh_audit(stored, "table_audit")


def test_the_control_with_verdicts_that_match_no_record_is_noticed(stored):
    path = Path("results/judged_table/judge.jsonl")
    assert_keeps_its_verdicts(path.parent, "judged_table")
    path.write_text(path.read_text().replace('"record": "', '"record": "0'))
    with pytest.raises(AssertionError):
        assert_keeps_its_verdicts(path.parent, "judged_table")
