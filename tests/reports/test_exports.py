import csv
import gc
import json
import resource
import shutil

import numpy as np
import openpyxl
import pytest
from pyarrow import parquet

from explainers import CVC, load_results, save_results
from tests.commands import explain, records, refusal
from tests.reports.conftest import CLASSES, FORMULA_TEXT, PAGE_TEXT
from tests.reports.made_up import flipped


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [{name: cell.removeprefix("'") for name, cell in row.items()} for row in csv.DictReader(file)]


def read_workbook(path):
    header, *rows = openpyxl.load_workbook(path).active.rows
    assert not any(cell.data_type == "f" for row in rows for cell in row)
    return [{name.value: cell.value for name, cell in zip(header, row, strict=True)} for row in rows]


READERS = {"csv": read_csv, "XLSX": read_workbook, "parquet": lambda path: parquet.read_table(path).to_pylist()}


@pytest.mark.parametrize("suffix", READERS)
def test_an_export_has_a_row_for_each_counterfactual(text_run, image_run, tmp_path, suffix):
    for run, kind in ((text_run, "text"), (image_run, "image")):
        explain("export", run, "--to", path := tmp_path / f"{kind}.{suffix}")
        rows = READERS[suffix](path)
        expected = [(one, found) for one in records(run) for found in one["counterfactuals"]]
        for row, (one, found) in zip(rows, expected, strict=True):
            cells = [row[name] for name in ("id", "target", f"orig_{kind}", f"gen_{kind}")]
            assert cells == [one["id"], one["target"], one[kind], found[kind]]
            assert float(row["probability"]) == pytest.approx(found["probability"])


def test_no_cell_of_a_csv_starts_a_formula_and_the_user_is_told(text_run, tmp_path, capsys):
    explain("export", text_run, "--to", tmp_path / "out.csv", "--failures")
    assert "apostrophe" in capsys.readouterr().err
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.reader(file))
    cells = [cell for row in rows for cell in row]
    assert not any(cell.startswith("=") for cell in cells)
    assert {PAGE_TEXT, f"'{FORMULA_TEXT}"} <= {*cells}
    assert "skipped" in rows[-1]


def test_a_text_too_long_for_excel_is_refused_and_the_older_file_stays(text_run, tmp_path, capsys):
    folder = shutil.copytree(text_run, tmp_path / "out")
    (folder / "explanations.jsonl").write_text(json.dumps(records(folder)[0] | {"text": "x" * 40_000}) + "\n")
    explain("export", text_run, "--to", tmp_path / "old.xlsx")
    older = (tmp_path / "old.xlsx").read_bytes()
    assert "32,767 characters" in refusal(capsys, explain, "export", folder, "--to", tmp_path / "old.xlsx")
    assert [path.read_bytes() for path in tmp_path.glob("old*")] == [older]


def test_an_unknown_format_and_the_runs_own_input_are_refused(text_run, capsys):
    assert ".parquet" in refusal(capsys, explain, "export", text_run, "--to", text_run / "out.doc")
    assert "own input" in refusal(capsys, explain, "export", text_run, "--to", text_run.parent / "<a>.csv")


def test_a_folder_loads_back_into_what_explain_returns(text_run, image_run, load, digit_models):
    stored = load_results(text_run)[1]
    fresh = load(labels=CLASSES, early_stop=24).explain(FORMULA_TEXT)
    assert type(stored) is type(fresh)
    assert [found.edits for found in stored.counterfactuals] == [found.edits for found in fresh.counterfactuals]
    assert [json.loads(one.to_json()) for one in load_results(text_run)] == records(text_run)

    stored = load_results(image_run)[0]
    fresh = CVC.load(digit_models["cnn"], digit_models["c2c_vae"]).explain(stored.image)
    for name in ("image", "guide", "path"):
        one, other = (getattr(explanation.counterfactuals[0], name) for explanation in (stored, fresh))
        assert one.dtype == other.dtype
        assert np.abs(one - other).max() < 1.5 / 255


@pytest.mark.parametrize("suffix", READERS)
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("rows", [3, 300])
def test_a_full_disk_is_named_and_the_older_file_stays(tmp_path, capsys, suffix, rows):
    save_results([flipped(f"good film {number}", ("good", "bad")) for number in range(rows)], tmp_path / "out")
    explain("export", tmp_path / "out", "--to", path := tmp_path / f"old.{suffix}")
    older = path.read_bytes()
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, usual[1]))
    try:
        message = refusal(capsys, explain, "export", tmp_path / "out", "--to", path)
        gc.collect(1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert "disk is full" in message
    assert [file.read_bytes() for file in tmp_path.glob("old*")] == [older]
