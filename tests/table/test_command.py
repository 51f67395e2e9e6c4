import json

import pandas as pd
import pytest

from explainers import load_results, save_results
from lightning_modules.table_vae import TableVAE
from tests.cluster.processes import succeed
from tests.commands import events, explain, fit, records, refusal
from tests.table.conftest import CLASSES, ROW, lender, load, loans


def biased(rows):
    return lender(rows.assign(hours=rows["hours"] + 10 * (rows["sex"] == "male")))


def stricter(rows):
    return lender(rows.assign(hours=rows["hours"] - 10))


@pytest.fixture
def rows(tmp_path):
    table = pd.DataFrame([ROW | {"debt": None}, ROW | {"hours": 55, "debt": 1000.5}, ROW | {"sex": "<b>=x"}])
    table.assign(id=[*"abc"]).to_csv(tmp_path / "rows.csv", index=False, sep=";", decimal=",")
    return tmp_path / "rows.csv"


def test_a_run_is_recorded_resumed_and_shown(tmp_path, table, rows, capsys):
    command = [*table, "--input", rows, "--keep", "age", "sex", "--range", "hours=20:60", "--output", tmp_path / "out"]
    explain(*command, "--limit", 1)
    shown = capsys.readouterr()
    assert "hours [35 → 47]" in shown.out and "Column debt: numbers with 2 decimals" in shown.err
    explain("table", "--config", tmp_path / "out" / "config.yaml", "--limit", 3)
    first, *_ = stored = records(tmp_path / "out")
    assert [(one["id"], one["target"]) for one in stored] == [("a", "granted"), ("b", "refused"), ("c", "granted")]
    assert first["row"] == ROW | {"debt": None}
    assert first["counterfactuals"][0]["changes"] == [{"column": "hours", "old": 35, "new": 47}]
    assert [json.loads(one.to_json()) for one in load_results(tmp_path / "out")] == stored
    assert "findings/columns/text_summary" in events(tmp_path / "out").Tags()["tensors"]
    page = (tmp_path / "out" / "report.html").read_text()
    assert "up, typically by 12" in page and "<b>=x" not in page
    assert "keep" in refusal(capsys, explain, *command, "--keep", "age")
    rows.write_text(rows.read_text().replace("55", "56"))
    assert "input" in refusal(capsys, explain, *command)


def test_two_processes_give_the_records_of_one(tmp_path, table, loans_csv):
    command = [*table, "--input", loans_csv, "--limit", 9, "--count", 2]
    explain(*command, "--output", tmp_path / "1")
    succeed("explain", *command, "--output", tmp_path / "2", "--devices", 2, size=2)
    assert records(tmp_path / "2") == records(tmp_path / "1")


def test_results_are_evaluated_exported_and_compared(tmp_path, table, rows):
    out, other = tmp_path / "out", f"{__name__}:stricter"
    explain(*table, "--input", rows, "--keep", "debt", "grade", "--output", out)
    explain("evaluate", out, "--judge", other)
    metrics = json.loads((out / "metrics.json").read_text())
    assert (metrics["success"], metrics["columns_changed"]) == (1, 1)
    assert metrics["distance"] == pytest.approx((12 + 22 + 12) / 3 / loans()["hours"].std(ddof=0))
    assert metrics["transfer"] == pytest.approx(1 / 3) and metrics["nn_distance"] > 0
    explain("export", out, "--to", tmp_path / "all.parquet")
    exported = pd.read_parquet(tmp_path / "all.parquet")
    assert (exported["gen_hours"].tolist(), exported["orig_debt"][1]) == ([47, 33, 47], 1000.5)
    explain("export", out, "--for_training", "--to", tmp_path / "more.csv")
    assert pd.read_csv(tmp_path / "more.csv")["label"].tolist() == ["refused"] * 3
    explain("compare", out, "--classifier", other, "--output", tmp_path / "comparison")
    comparison = json.loads((tmp_path / "comparison" / "comparison.json").read_text())
    assert (comparison["pairs"], comparison["still_flipped"]) == (3, 1)


def test_results_from_python_are_evaluated_without_their_training_data(tmp_path, cvc):
    save_results(cvc.explain_many([ROW]), tmp_path / "out")
    explain("evaluate", tmp_path / "out", "--judge", f"{__name__}:biased")
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert (metrics["transfer"], metrics["distance"]) == (1, None)


def test_an_audit_finds_the_column_that_should_not_matter(tmp_path, loans_csv):
    model = ["--classifier", f"{__name__}:biased", "--labels", *CLASSES, "--label_column", "outcome"]
    with pytest.raises(SystemExit, match="1"):
        explain(
            "audit",
            *model,
            "--input",
            loans_csv,
            "--limit",
            40,
            "--columns",
            "Sex",
            "age",
            "--fail_above",
            0.02,
            "--output",
            tmp_path,
        )
    checks, table = json.loads((tmp_path / "audit.json").read_text())["checks"], loans()[:40]
    women, men = (biased(table.assign(sex=sex)).argmax(axis=1) for sex in ("female", "male"))
    assert (checks["sex"]["inputs"], checks["sex"]["flipped"]) == (40, (women != men).sum())
    assert checks["age"]["flipped"] == 0 < checks["sex"]["flipped"]
    found = next(one for one in load_results(tmp_path) if one.counterfactuals).counterfactuals[0]
    assert (found.check, [change.column for change in found.changes]) == ("sex", ["sex"])


def test_our_own_models_explain_with_generated_guides_whatever_the_batch(table_models):
    def results(**settings):
        cvc = load(table_models["classifier"], c2c_vae=table_models["c2c_vae"], **settings)
        return list(cvc.explain_many(loans(6, seed=1)))

    together = results()
    assert [one.prediction for one in together] == [one.label for one in together]
    assert all(one.counterfactuals[0].probability >= 0.8 for one in together)
    assert [one.counterfactuals[0].row for one in results(batch_size=1)] == [
        one.counterfactuals[0].row for one in together
    ]


def test_training_takes_several_names_as_explaining_does(tmp_path):
    loans().astype(object).replace({"low": "?", 30: -999}).to_csv(tmp_path / "loans.csv", index=False)
    columns = ["--data.missing", "?", "-999", "--data.drop=sex", "--data.label_column", "outcome"]
    best = fit(
        "table_vae", tmp_path / "loans.csv", tmp_path, *columns, "--trainer.max_epochs", 1, "--data.min_epoch_size", 1
    )
    age, *_, grade = TableVAE.load(best).coding.schema.columns
    assert (age.low, grade.values) == (18, ("high", "mid"))


def test_training_explains_rows_of_a_data_set_that_scikit_learn_ships(tmp_path):
    callback = "--trainer.callbacks+=explainers.reports.callback.ExplainEachEpoch"
    fit("table_classifier", "iris", tmp_path, "--trainer.max_epochs", 1, callback)
    (event,) = events(tmp_path).Tensors("counterfactuals/examples/text_summary")
    assert "petal" in event.tensor_proto.string_val[0].decode()


@pytest.mark.parametrize("command", [["table"], ["audit", "--columns", "sex"]])
@pytest.mark.parametrize("differing", ["hours", "outcome"])
def test_rows_of_one_id_are_told_apart_by_their_content(tmp_path, table, command, differing):
    rows = pd.DataFrame([ROW | {"id": "same", "outcome": "granted"}] * 3)
    rows[differing] = [20, 30, 50] if differing == "hours" else ["refused", "granted", "granted"]
    rows.to_csv(tmp_path / "rows.csv", index=False)
    whole = [*command, *table[1:], "--input", tmp_path / "rows.csv", "--output", tmp_path / "out"]
    explain(*whole)
    before, journal = records(tmp_path / "out"), tmp_path / "out" / "explanations.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[1:]))
    explain(*whole)
    assert records(tmp_path / "out") == before


def test_evaluate_says_when_the_training_data_has_changed(tmp_path, table, rows, capsys):
    loans().to_csv(training := tmp_path / "train.csv", index=False)
    explain(
        *table, "--train_data", training, "--order", "grade=low,mid,high", "--input", rows, "--output", tmp_path / "out"
    )
    for factor in (1, 10):
        loans().assign(hours=loans()["hours"] * factor).to_csv(training, index=False, sep=";")
        capsys.readouterr()
        explain("evaluate", tmp_path / "out")
        assert ("has changed since the run" in capsys.readouterr().err) == (factor == 10)


def test_export_spares_the_input_after_the_project_has_moved(tmp_path, table, monkeypatch, capsys):
    (project := tmp_path / "project").mkdir()
    loans(2).to_csv(project / "rows.csv", index=False)
    explain(*table, "--input", project / "rows.csv", "--output", project / "out")
    monkeypatch.chdir(project.rename(tmp_path / "moved"))
    assert "own input" in refusal(capsys, explain, "export", "out", "--to", "rows.csv")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize("flags", [[], ["--for_training"]])
def test_export_replaces_only_an_empty_file_or_an_earlier_export(tmp_path, cvc, capsys, suffix, flags):
    save_results(cvc.explain_many([ROW]), out := tmp_path / "out")
    explain("evaluate", out, "--judge", f"{__name__}:biased")
    training, path = loans().rename(columns={"outcome": "label"}), tmp_path / f"train.{suffix}"
    getattr(training, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path, index=False)
    before = path.read_bytes()
    assert "not an earlier export" in refusal(capsys, explain, "export", out, *flags, "--to", path)
    assert path.read_bytes() == before
    path.write_bytes(b"")
    for _ in range(2):
        explain("export", out, *flags, "--to", path)
    exported = pd.read_excel(path, engine="openpyxl") if suffix == "xlsx" else getattr(pd, f"read_{suffix}")(path)
    assert len(exported) == 1
