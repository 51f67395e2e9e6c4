"""Regressors, which a threshold makes classifiers."""

import json

import joblib
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression
from xgboost import XGBRegressor

from explainers import TableCVC, UserError, load_results
from tests.commands import explain, records, refusal
from tests.table.conftest import loans

ROWS = loans()[["age", "hours", "debt"]]
PAY = 100 * ROWS.hours + 10 * ROWS.age


@pytest.mark.parametrize(
    "model",
    [LinearRegression(), LGBMRegressor(verbose=-1, n_estimators=30), XGBRegressor(n_estimators=20)],
    ids=lambda model: type(model).__name__,
)
def test_results_cross_the_threshold_by_the_models_own_prediction(model):
    model.fit(ROWS, PAY)
    explanations = list(TableCVC.load(model, ROWS, threshold=4000).explain_many(ROWS[:12]))
    assert [one.value for one in explanations] == pytest.approx(model.predict(ROWS[:12]))
    assert {one.target for one in explanations} == {"below", "above"}
    for one in explanations:
        (found,) = one.counterfactuals
        assert found.value == pytest.approx(model.predict(pd.DataFrame([found.row]))[0])
        assert (found.value >= 4000, one.value >= 4000) == (one.target == "above", one.prediction == "above")


def test_the_threshold_itself_is_above():
    cvc = TableCVC.load(lambda rows: 100.0 * rows.hours.to_numpy(), ROWS, threshold=4000)
    explanation = cvc.explain({"age": 30, "hours": 20, "debt": 0.0})
    assert (explanation.counterfactuals[0].row["hours"], explanation.counterfactuals[0].value) == (40, 4000)
    assert cvc.explain(explanation.counterfactuals[0].row).prediction == "above"


def test_without_a_threshold_the_error_names_it():
    with pytest.raises(UserError, match="threshold"):
        TableCVC.load(LinearRegression().fit(ROWS, PAY), ROWS)


def test_the_commands_show_values_and_no_probabilities(tmp_path, capsys):
    joblib.dump(LinearRegression().fit(ROWS, PAY), model := tmp_path / "pay.joblib")
    ROWS.assign(pay=PAY).to_csv(rows := tmp_path / "rows.csv", index=False)
    files = ["--classifier", model, "--train_data", rows, "--input", rows, "--label_column", "pay"]
    assert "--threshold" in refusal(capsys, explain, "table", *files)
    explain("table", *files, "--threshold", 4000.5, "--limit", 6, "--output", out := tmp_path / "out")
    first, printed = records(out)[0], capsys.readouterr().out
    assert first["value"] == pytest.approx(PAY[0]) and first["prediction"] == "below"
    assert str(PAY[0]) in printed.replace(",", "") and "1.00" not in printed
    assert not any(one.is_mistake for one in load_results(out))
    explain("evaluate", out, "--judge", model)
    metrics = json.loads((out / "metrics.json").read_text())
    assert (metrics["transfer"], metrics["probability"]) == (1, None)
    explain("export", out, "--to", tmp_path / "flat.csv")
    flat = pd.read_csv(tmp_path / "flat.csv")
    assert flat["value_before"].tolist() == pytest.approx(PAY[:6].tolist())
    explain("compare", out, "--classifier", model, "--output", tmp_path / "compared")
    assert "6 of" in capsys.readouterr().out
    assert "regressor" in refusal(capsys, explain, "audit", "table", *files, "--threshold", 4000, "--columns", "age")
