"""Rules, derived columns and costs, and the notice of a relation that results break."""

import shlex

import numpy as np
import pandas as pd
import pytest

from explainers import TableCVC, UserError, load_results, save_results
from tests.commands import explain, records
from tests.table.conftest import ROW, changes, lender, load, loans


def essays():
    random = np.random.default_rng(0)
    words = random.integers(20, 400, 600)
    return pd.DataFrame({"words": words, "distinct": (words * random.uniform(0.3, 1, 600)).astype(int)})


def is_rich(rows):
    return (rows["distinct"] > 110).to_numpy(float)


SHORT = {"words": 50, "distinct": 40}


@pytest.mark.parametrize(
    "rule", ["hours <= 1.2 * old_hours", lambda old, new: (new["hours"] <= 1.2 * old["hours"]).to_numpy()]
)
def test_a_limit_may_be_relative_to_the_row(cvc, rule):
    assert changes(cvc.explain(ROW, keep=["debt", "grade"], rule=rule)) == {"hours": 42}


def test_a_rule_limits_the_categories(cvc):
    row, settings = ROW | {"hours": 43, "grade": "low"}, {"keep": ["hours", "debt"]}
    assert changes(cvc.explain(row, **settings)) == {"grade": "high"}
    assert changes(cvc.explain(row, rule="grade in ['low', 'mid']", **settings)) == {"grade": "mid"}


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("distinct <= words", 111),
        ("words - distinct == old_words - old_distinct", 121),
        ("distinct / words <= old_distinct / old_words", 139),
    ],
)
def test_two_columns_move_together_where_a_rule_needs_it(rule, words):
    assert changes(TableCVC.load(is_rich, essays(), rule=rule).explain(SHORT)) == {"words": words, "distinct": 111}


def test_a_category_that_no_row_has_is_pointed_out(caplog):
    load(rule="grade != 'hihg'")
    assert 'names "hihg", which is none of its columns\' categories: high, low, mid.' in caplog.text


@pytest.mark.parametrize(
    ("values", "rule"),
    [
        ([" Low", " Mid", " High"], "kind != 'high'"),
        ([" Low", " Mid", " High"], "kind not in ['High', 'Low'] & hours > 0"),
        (["001", "002", "003"], "`kind` != 3"),
        ([1, 2, 3], "kind in ('1', '2')"),
    ],
)
def test_a_rule_finds_a_category_in_any_spelling_that_can_mean_only_it(values, rule):
    training = loans().assign(kind=values * 100)
    cvc = load(
        lambda rows: rows.kind.map(dict(zip(values, (0.1, 0.8, 1), strict=True))), training, categorical=["kind"]
    )
    assert changes(cvc.explain(training[:1], confidence=0.9)) == {"kind": values[2]}
    assert changes(cvc.explain(training[:1], confidence=0.9, rule=rule)) == {"kind": values[1]}


def test_a_rule_finds_a_date_equal_to_its_spelling():
    training = loans().assign(opened=pd.date_range("2020-01-01", periods=300).strftime("%Y-%m-%d"))
    cvc = load(lambda rows: (rows.opened >= "2020-05-01").to_numpy(float), training, plausibility=0)
    for rule in ("opened != '2020-05-01'", "opened not in ['2020-05-01', '9999-12-31']"):
        assert changes(cvc.explain(training[:1], rule=rule)) == {"opened": "2020-05-02"}
    with pytest.raises(UserError, match="as a date such as"):
        cvc.explain(training[:1], rule="opened != '1 May'")


def test_a_derived_column_does_not_become_missing():
    training = pd.DataFrame({"paid": range(60), "due": [*range(30)] * 2}).eval("share = paid / (due + (due == 0))")
    cvc = TableCVC.load(lambda rows: (rows.paid + rows.due == 0).to_numpy(float), training, derive="share=paid / due")
    assert cvc.explain({"paid": 0, "due": 4, "share": 0}).status == "not_found"


def test_a_result_meets_a_rule_that_its_row_breaks(cvc):
    assert changes(cvc.explain(ROW, rule="age >= 33", keep=["debt", "grade"])) == {"age": 33, "hours": 47}
    explanation = cvc.explain(ROW, rule="age >= 33", keep="age")
    assert explanation.status == "not_found" and "--rule" in explanation.reason


@pytest.mark.parametrize("formula", ["hours * age", lambda rows: rows["hours"] * rows["age"]])
def test_a_derived_column_follows_and_costs_nothing(formula):
    training = loans().assign(total=lambda rows: rows.hours * rows.age)
    cvc = load(lambda rows: (rows.total >= 1500).to_numpy(float), training, derive={"total": formula}, keep="age")
    explanation = cvc.explain(ROW | {"total": 1050}, max_changes=1)
    assert changes(explanation) == {"hours": 50, "total": 1500}
    assert explanation.counterfactuals[0].cost == pytest.approx(1 + 15 / training.hours.std(ddof=0), abs=1e-5)
    assert cvc.explain(ROW | {"total": 1050}, keep=["age", "hours"]).status == "not_found"
    assert cvc.explain(ROW | {"total": 1050}, rule="total < 1400").status == "not_found"


def test_a_cost_moves_the_change_to_another_column(cvc):
    row, settings = ROW | {"hours": 39, "debt": 2500.0}, {"keep": "grade", "confidence": 0.5, "plausibility": 0}
    assert {*changes(cvc.explain(row, **settings))} == {"hours"}
    assert {*changes(cvc.explain(row, cost={"hours": 5}, **settings))} == {"debt"}


def test_no_result_is_anothers_changes_plus_more(cvc):
    for explanation in cvc.explain_many(loans(40, seed=1), count=4):
        columns = [{change.column for change in found.changes} for found in explanation.counterfactuals]
        assert not any(first <= second for first in columns for second in columns if first is not second)


def test_the_rule_that_a_run_prints_keeps_the_relation(tmp_path, capsys):
    essays().rename(columns={"words": "all words"}).to_csv(rows := tmp_path / "essays.csv", index=False)
    command = ["table", "--classifier", f"{__name__}:is_rich", "--train_data", rows, "--input", rows, "--limit", 30]
    explain(*command, "--output", tmp_path / "free")
    printed = capsys.readouterr()
    advice = (printed.out + printed.err).rpartition("To keep it, add: ")[2].splitlines()[0]
    explain(*command, *shlex.split(advice), "--output", tmp_path / "kept")
    for name, is_kept in (("free", False), ("kept", True)):
        found = [result["row"] for record in records(tmp_path / name) for result in record["counterfactuals"]]
        assert len(found) == 30 and all(row["distinct"] <= row["all words"] for row in found) == is_kept


def test_a_pair_of_categories_that_never_occurs_is_named():
    people = loans().assign(role=lambda rows: rows.sex.map({"female": "wife", "male": "husband"}))
    cvc = load(lambda rows: (rows.role == "husband").to_numpy(float), people, plausibility=0)
    (rule,) = cvc.explain(ROW | {"role": "wife"}).counterfactuals[0].breaks
    assert rule == "not (sex == 'female' and role == 'husband')"
    assert changes(cvc.explain(ROW | {"role": "wife"}, rule=rule)) == {"sex": "male", "role": "husband"}


def test_reading_a_folder_evaluates_no_rule(tmp_path, table, loans_csv, monkeypatch):
    flags = ["--rule", "hours <= 1.5 * old_hours", "--derive", "age=hours + 8", "--limit", 5]
    explain(*table, "--input", loans_csv, *flags, "--output", out := tmp_path / "out")
    monkeypatch.delattr(pd.DataFrame, "eval")
    explain("report", out)
    explain("evaluate", out)
    explain("export", out, "--to", tmp_path / "flat.csv")
    explain("compare", out, "--classifier", "tests.table.conftest:lender", "--output", tmp_path / "compared")
    assert len(list(load_results(out))) == 5


def test_results_of_a_function_as_a_rule_can_be_saved(tmp_path):
    explanation = load(lender, rule=lambda old, new: new["hours"] < 45).explain(ROW)
    save_results([explanation], tmp_path / "out")
    assert [one.to_json() for one in load_results(tmp_path / "out")] == [explanation.to_json()]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": "wage > 3"}, "The columns are: age, hours"),
        ({"rule": "hours + 3"}, "is no condition"),
        ({"rule": "hours >"}, "SyntaxError"),
        ({"rule": lambda old, new: True}, "one value for each row"),
        ({"derive": ["age=hours", "hours=age"]}, "in a circle"),
        ({"derive": "age=old_age + 1"}, "may not use old_"),
        ({"derive": "wage=hours"}, "age, hours, debt"),
        ({"cost": {"age": 0}}, "use `keep`"),
        ({"cost": "age=much"}, "needs a number"),
    ],
)
def test_a_mistaken_rule_names_its_cause_at_load(settings, message):
    with pytest.raises(UserError, match=message):
        load(**settings)
