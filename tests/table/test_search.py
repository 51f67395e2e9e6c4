"""Counterfactuals that can be worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from explainers import TableCVC, UserError
from tests.table.conftest import CLASSES, ROW, changes, lender, load, loans

ORDER = {"grade": ["low", "mid", "high"]}


def test_a_number_moves_no_further_than_the_aim_needs(cvc):
    explanation = cvc.explain(ROW)
    (found,) = explanation.counterfactuals
    assert (explanation.prediction, found.row) == ("refused", ROW | {"hours": 47})
    assert type(found.row["hours"]) is int
    assert found.probability == pytest.approx(1 / (1 + np.exp(-1.4)))
    assert found.semifactual.row == ROW | {"hours": 39}
    assert "hours [35 → 47]" in str(explanation)


def test_a_number_keeps_its_columns_decimals(cvc):
    assert changes(cvc.explain(ROW | {"hours": 45, "debt": 2500.0}, keep=["hours", "grade"])) == {"debt": 613.7}


def test_where_the_aim_is_out_of_reach_the_best_is_taken(cvc):
    explanation = cvc.explain(ROW, keep=["debt", "grade"], range={"hours": (20, 43)})
    assert changes(explanation) == {"hours": 43}


@pytest.mark.parametrize(
    "constraints",
    [
        {"keep": list(ROW)},
        {"only_down": "hours", "only_up": "debt", "keep": "grade"},
        {"range": "hours=:25", "keep": ["debt", "grade"]},
    ],
)
def test_constraints_that_leave_no_way_are_given_as_the_reason(cvc, constraints):
    explanation = cvc.explain(ROW, **constraints)
    assert explanation.status == "not_found"
    assert all(f"--{name}" in explanation.reason for name in constraints)


def test_results_differ_in_which_columns_they_change(cvc):
    explanation = cvc.explain(ROW | {"hours": 39}, count=3)
    assert [{*changes(explanation, rank)} for rank in range(2)] == [{"hours"}, {"debt", "grade"}]


def test_an_ordered_category_moves_in_its_order_and_only_as_far_as_needed():
    cvc, row = load(order=ORDER, keep=["hours", "debt"], confidence=0.6), ROW | {"hours": 43, "grade": "low"}
    assert changes(cvc.explain(row)) == {"grade": "mid"}
    assert changes(cvc.explain(row, confidence=0.8)) == {"grade": "high"}
    assert changes(cvc.explain(row, confidence=0.8, range={"grade": (None, "mid")})) == {"grade": "mid"}
    assert cvc.explain(row, only_down="grade").status == "not_found"


def test_two_columns_that_help_only_together_are_found():
    cvc = load(lambda rows: ((rows.age > 50) & (rows.sex == "male")).to_numpy(float))
    assert changes(cvc.explain(ROW)) == {"age": 51, "sex": "male"}
    assert cvc.explain(ROW, max_changes=1).status == "not_found"


def test_a_suggested_category_goes_with_those_that_are_kept():
    people = loans().assign(
        role=lambda rows: rows.sex.map({"female": "wife", "male": "husband"}).where(rows.age > 30, "single")
    )
    cvc = load(
        lambda rows: rows.role.map({"single": 0.1, "husband": 0.9, "wife": 0.9}).to_numpy(float),
        people,
        keep="sex",
        plausibility=0,
    )
    for sex, role in (("female", "wife"), ("male", "husband")):
        assert changes(cvc.explain(ROW | {"sex": sex, "role": "single"})) == {"role": role}


def test_a_function_gets_the_training_dtypes_and_missing_cells_as_missing():
    training, seen = loans().astype({"age": "int16", "grade": "category", "debt": "float32", "sex": object}), []

    def spy(rows):
        seen.append(rows)
        return lender(rows)

    cvc = load(spy, training)
    shuffled = pd.DataFrame([ROW | {"debt": None, "note": "extra"}]).iloc[:, ::-1]
    found = cvc.explain(shuffled).counterfactuals[0]
    assert found.row == ROW | {"debt": None, "hours": 47}
    assert all(rows.dtypes.equals(training.dtypes[:-1]) for rows in seen)
    assert seen[-1]["debt"].isna().all()


def test_a_missing_cell_is_filled_only_as_a_last_resort(cvc):
    explanation = cvc.explain(ROW | {"hours": 38, "grade": None}, keep=["hours", "debt"])
    assert [(one.old, one.new) for one in explanation.counterfactuals[0].changes] == [(None, "high")]


def test_cells_that_the_training_data_lacks_stay_as_given(caplog):
    row = ROW | {"age": 99.5, "sex": "other"}
    assert load().explain(row).counterfactuals[0].row == row | {"hours": 47}
    assert 'no other in "sex"' in caplog.text


def test_a_row_on_which_the_classifier_fails_is_skipped_alone():
    def strict(rows):
        assert rows.notna().all(axis=None), "a gap"
        return lender(rows)

    training = loans()
    training.loc[0, "debt"] = np.nan
    explanations = list(load(strict, training).explain_many([ROW, ROW | {"debt": None}, ROW]))
    assert [one.status for one in explanations] == ["found", "skipped", "found"]
    assert "a gap" in explanations[1].reason


def test_a_threshold_moves_the_boundary_and_the_aim():
    explanation = load(threshold=0.9).explain(ROW | {"hours": 50})
    assert (explanation.prediction, changes(explanation, 0)["hours"]) == (CLASSES[0], 56)


def test_a_users_method_is_checked_trimmed_and_held_to_the_constraints():
    def method(row, prediction, target):
        return [{"hours": 500, "age": 60, "sex": "unheard of"}]

    assert changes(load(method=method).explain(ROW)) == {"hours": 47}
    assert load(method=method, keep="hours").explain(ROW | {"hours": 39}).status == "not_found"
    with pytest.raises(UserError, match=r"returned a dict .* def method\(row"):
        load(method=lambda row, *_: row).explain(ROW)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({name: ["wage"]}, "age, hours, debt") for name in ("keep", "only_up", "drop", "categorical")),
        ({"range": {"wage": (1, 2)}}, "age, hours, debt"),
        ({"range": {"hours": (60, 20)}}, "starts above its end"),
        ({"range": "hours=many:"}, '"many" is not'),
        ({"only_up": "grade"}, "needs an order"),
        ({"order": {"grade": ["low", "high"]}}, "leaves out mid"),
        ({"label_column": "class"}, 'no column "class"'),
    ],
)
def test_a_mistaken_setting_names_its_cause(settings, message):
    with pytest.raises(UserError, match=message):
        load(**settings)


@pytest.mark.parametrize("spelled", [lambda days: days, lambda days: days.strftime("%Y-%m-%d"), lambda days: days.date])
def test_a_date_moves_no_further_than_it_must(spelled):
    training = loans().assign(opened=spelled(pd.date_range("2020-01-01", periods=300, freq="3D")))

    def is_recent(rows):
        assert rows.opened.dtype == training.opened.dtype and type(rows.opened.iloc[0]) is type(training.opened[0])
        return (pd.to_datetime(rows.opened) > "2021-03-04").to_numpy(float)

    cvc = load(is_recent, training)
    assert changes(cvc.explain(training[:1]))["opened"] in ("2021-03-05", "2021-03-05 00:00:00")
    for settings in ({"only_down": "opened"}, {"range": "opened=:2021-01-01"}, {"rule": "opened < '2021-01-01'"}):
        assert cvc.explain(training[:1], **settings).status == "not_found"


def test_dates_that_hardly_repeat_stay_out_of_a_model_that_does_without_them():
    numbers = loans()[["hours", "debt"]]
    model = LogisticRegression().fit(numbers.to_numpy(), numbers.hours > 40)
    training = numbers.assign(opened=pd.date_range("2020-01-01", periods=300).strftime("%Y-%m-%d"))
    for classifier in (model, lambda rows: model.predict_proba(rows.to_numpy())):
        assert list(TableCVC.load(classifier, training).explain(training[:1]).row) == ["hours", "debt"]


def test_the_last_day_of_the_calendar_is_a_date():
    days = [*pd.date_range("2020-01-01", periods=299).strftime("%Y-%m-%d"), "9999-12-31"]
    training = loans().assign(ends=days)
    explanation = load(lambda rows: (rows.ends < "2020-05-01").to_numpy(float), training).explain(training[-1:])
    assert explanation.row["ends"] == "9999-12-31" and changes(explanation)["ends"] < "2020-05-01"


def test_one_row_takes_few_calls():
    calls = []
    cvc = load(lambda rows: calls.append(len(rows)) or lender(rows))
    calls.clear()
    assert changes(cvc.explain(ROW | {"hours": 45, "debt": 2500.0}, keep=["hours", "grade"])) == {"debt": 613.7}
    assert len(calls) <= 12
