"""One-hot groups, which act as one categorical column."""

import json

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from explainers import TableCVC, UserError, to_frame
from tests.commands import explain, records
from tests.table.conftest import loans

TRAINING = loans()
FEATURES, LABELS = TRAINING.drop(columns="outcome"), TRAINING["outcome"]


def fitted(table, labels=LABELS):
    return LogisticRegression(solver="newton-cholesky").fit(table, labels)


def groups_of(table, **settings):
    model = fitted(table)
    return TableCVC.load(model, table, **settings).explain(table[:1]).groups


@pytest.mark.parametrize("separator", ["_", "=", " ", "__", ".", ""])
@pytest.mark.parametrize(("dtype", "drop_first"), [(bool, False), (int, True), (float, False)])
def test_groups_are_found_with_any_separator(separator, dtype, drop_first):
    table = pd.get_dummies(FEATURES, prefix_sep=separator, dtype=dtype, drop_first=drop_first)
    levels = ["high", "low", "mid"][drop_first:]
    assert groups_of(table)["grade"] == {f"grade{separator}{level}": level for level in levels}


def test_flags_that_merely_share_a_prefix_are_no_group():
    random = np.random.default_rng(0)
    flags = {"has_car": random.random(300) < 0.4, "has_house": random.random(300) < 0.4}
    rare = {"was_bankrupt": np.arange(300) < 3, "was_jailed": np.arange(300) > 296}
    assert groups_of(FEATURES[["hours"]].assign(**flags, **rare)) == {}


def test_a_group_can_be_named_or_turned_off():
    table = pd.get_dummies(FEATURES).rename(columns={"sex_female": "female person", "sex_male": "male person"})
    assert groups_of(table, one_hot="none") == {}
    assert groups_of(table, one_hot="sex=* person")["sex"] == {"female person": "female", "male person": "male"}
    with pytest.raises(UserError, match="matches no column"):
        groups_of(table, one_hot="job=job_*")


@pytest.mark.parametrize("drop_first", [False, True])
def test_a_result_has_one_level_and_keeps_the_models_own_columns(drop_first):
    table = pd.get_dummies(FEATURES, drop_first=drop_first)
    model, grades = fitted(table), [name for name in table if name.startswith("grade")]
    cvc = TableCVC.load(model, table, keep=["hours", "debt"], max_changes=1, confidence=0.5)
    found = [(one, result) for one in cvc.explain_many(table[:60]) for result in one.counterfactuals]
    assert len(found) >= 3
    for one, result in found:
        assert list(result.row) == list(table) and {change.column for change in result.changes} <= {*table}
        assert sum(result.row[name] for name in grades) in ({0, 1} if drop_first else {1})
        assert model.predict(pd.DataFrame([result.row]))[0] == one.target
    shown = to_frame([one for one, _ in found])["changes"]
    assert shown.str.startswith("grade: ").any() and not shown.str.contains("grade_").any()


def test_a_dummys_name_works_in_every_flag():
    table = pd.get_dummies(FEATURES)
    cvc = TableCVC.load(fitted(table), table, keep=["hours", "debt", "age", "sex"], confidence=0.5)
    row = table[:1].assign(hours=38, debt=1000.0, grade_high=False, grade_low=False, grade_mid=True)
    assert cvc.explain(row).counterfactuals[0].row["grade_high"] is True
    assert cvc.explain(row, cost={"grade_low": 3}).counterfactuals[0].cost == 6
    for settings in (
        {"keep": ["hours", "debt", "age", "sex", "grade_low"]},
        {"only_down": "grade_high"},
        {"range": {"grade_high": (0, 0)}},
        {"rule": "not grade_high"},
        {"rule": "grade != 'high'"},
    ):
        assert cvc.explain(row, **settings).status == "not_found", settings


@pytest.mark.parametrize("columns", [["sex"], ["sex_female", "sex_male"]])
def test_an_audit_swaps_a_whole_group(tmp_path, columns):
    table = pd.get_dummies(FEATURES)
    model = fitted(table, table.hours > 45 - 15 * table.sex_male)
    joblib.dump(model, tmp_path / "model.joblib")
    table.to_csv(tmp_path / "rows.csv", index=False)
    files = ["--classifier", tmp_path / "model.joblib", "--input", tmp_path / "rows.csv", "--output", tmp_path / "out"]
    explain("audit", "table", *files, "--columns", *columns)
    swapped = table.assign(sex_male=table.sex_female, sex_female=table.sex_male)
    checks = json.loads((tmp_path / "out" / "audit.json").read_text())["checks"]
    assert list(checks) == ["sex"]
    assert checks["sex"]["rate"] == pytest.approx((model.predict(table) != model.predict(swapped)).mean(), abs=1e-4)
    variants = [found["row"] for record in records(tmp_path / "out") for found in record["counterfactuals"]]
    assert variants and all(row["sex_male"] != row["sex_female"] for row in variants)
