"""--by, and what exports and comparisons say of suggestions."""

import json

import pandas as pd
import pytest
from scipy.stats import ttest_ind

from tests.commands import explain, refusal
from tests.table.conftest import lender, loans


def stricter(rows):
    return lender(rows.assign(hours=rows.hours - 8 * (rows.sex == "male")))


@pytest.fixture(scope="module")
def run(tmp_path_factory, table):
    folder = tmp_path_factory.mktemp("by")
    rows = loans(60, seed=1).assign(branch=["north", "north", "south"] * 20, cost="=1+1")
    rows.to_csv(folder / "rows.csv", index=False)
    flags = ["--target", "granted", "--by", "Branch", "--keep", "debt", "grade", "--range", "hours=:46"]
    explain(*table, "--input", folder / "rows.csv", *flags, "--output", folder / "out")
    explain("export", folder / "out", "--to", folder / "flat.parquet", "--failures")
    return folder / "out", pd.read_parquet(folder / "flat.parquet")


def test_an_export_keeps_the_other_columns_and_has_a_cost_and_a_sentence(run):
    _, flat = run
    assert flat["branch"].tolist() == ["north", "north", "south"] * 20 and {*flat["input_cost"]} == {"=1+1"}
    found = flat[flat.status == "found"]
    moved = (found.gen_hours - found.orig_hours).astype(float) / loans().hours.std(ddof=0)
    assert found["cost"].tolist() == pytest.approx((1 + moved).tolist(), abs=1e-5)
    first = found.iloc[0]
    assert (
        first.sentence == f'With hours {first.gen_hours:g} instead of {first.orig_hours:g}, the model says "granted".'
    )


def test_evaluate_gives_each_groups_success_and_cost_with_an_interval_for_the_difference(run):
    out, flat = run
    explain("evaluate", out)
    metrics, tried = json.loads((out / "metrics.json").read_text()), flat[flat.status != "skipped"]
    north, south = (tried[tried.branch == name]["cost"] for name in ("north", "south"))
    assert metrics["by"]["south"] == pytest.approx(
        {
            "inputs": len(south),
            "success": south.notna().mean(),
            "cost": south.mean(),
            "success_difference": south.notna().mean() - north.notna().mean(),
            "cost_difference": south.mean() - north.mean(),
        },
        abs=1e-4,
    )
    welch = ttest_ind(south.dropna(), north.dropna(), equal_var=False).confidence_interval()
    intervals = metrics["intervals"]["by"]["south"]
    assert intervals["cost_difference"] == pytest.approx(list(welch), abs=1e-4)
    assert intervals["success_difference"][0] < metrics["by"]["south"]["success_difference"]
    assert "for the rows that should become" in (out / "report.html").read_text()


def test_evaluate_opens_with_three_sentences(run, capsys):
    out, flat = run
    explain("evaluate", out, "--judge", "tests.table.conftest:lender")
    tried, found = (flat.status != "skipped").sum(), (flat.status == "found").sum()
    assert capsys.readouterr().out.splitlines()[0] == (
        f"Of {tried} rows, {found} flipped. A counterfactual changes 1.0 columns on average. "
        f"The judge flips too for 100% of the {found} rows on which it agreed at first."
    )


def test_compare_says_first_how_many_suggestions_are_still_accepted(run, tmp_path, capsys):
    out, flat = run
    found = flat[flat.status == "found"].filter(like="gen_").rename(columns=lambda name: name[4:]).infer_objects()
    accepted = (stricter(found)[:, 1] > 0.5).sum()
    capsys.readouterr()
    explain("compare", out, "--classifier", f"{__name__}:stricter", "--output", tmp_path / "compared")
    first_line = capsys.readouterr().out.splitlines()[0]
    assert 0 < accepted < len(found) and f"still accepts {accepted} of {len(found)} suggestions" in first_line


def test_an_unknown_column_is_refused(table, loans_csv, capsys):
    assert "age, hours" in refusal(capsys, explain, *table, "--input", loans_csv, "--by", "branch")
