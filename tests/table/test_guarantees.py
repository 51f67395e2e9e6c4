"""Random tables, models and constraints."""

import os

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from explainers import TableCVC

WORDS = ["a", "b", "c", "d"]
AIM = 0.8


def random_table(random):
    """With each column's decimals, or None for a category."""
    table, decimals = {}, {}
    for name in "uvwxyz"[: random.integers(2, 7)]:
        decimals[name] = random.choice([None, 0, 1, 3])
        if decimals[name] is None:
            cells = pd.Series(random.choice(WORDS, 120))
        else:
            cells = pd.Series(random.normal(random.normal(0, 50), 10 ** random.uniform(0.5, 3), 120)).round(
                decimals[name]
            )
        table[name] = cells.mask(random.random(120) < random.choice([0, 0.1]))
    return pd.DataFrame(table), decimals


def random_model(random, table):
    def ranks(rows):
        numbers = rows.apply(lambda cells: cells if cells.dtype.kind in "if" else cells.map(WORDS.index, "ignore"))
        return numbers.to_numpy(float)

    mean, spread = np.nanmean(ranks(table), axis=0), np.nanstd(ranks(table), axis=0)
    weights, bend = random.normal(0, 2, (table.shape[1], random.integers(2, 5))), random.choice([np.positive, np.sin])

    def smooth(rows):
        scores = np.exp(bend(np.nan_to_num((ranks(rows) - mean) / spread) * 2) @ weights)
        return scores / scores.sum(axis=1, keepdims=True)

    labels = smooth(table).argmax(axis=1)
    if random.random() < 0.5 or len({*labels}) < 2:
        return smooth
    tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(ranks(table), labels)
    return lambda rows: tree.predict_proba(ranks(rows))


def random_constraints(random, table, decimals):
    settings = {"keep": [], "only_up": [], "only_down": [], "range": {}, "count": int(random.integers(1, 4))}
    for name in table:
        if choice := random.choice(["keep", "only_up", "only_down", "", "", ""]):
            settings[choice].append(name)
        if random.random() < 0.3:
            ends = (
                random.choice(WORDS, 2)
                if decimals[name] is None
                else random.normal(table[name].mean(), 2 * table[name].std(), 2)
            )
            settings["range"][name] = tuple(sorted(ends.tolist()))
    ordered = [*settings["only_up"], *settings["only_down"], *settings["range"]]
    order = {name: WORDS for name in ordered if decimals[name] is None}
    return settings | {"order": order, "max_changes": random.choice([None, 1, 2])}


def check_changes(one, found, table, decimals, settings):
    assert found.row == one.row | {change.column: change.new for change in found.changes}
    assert 0 < len(found.changes) <= (settings["max_changes"] or 99)
    for change in found.changes:
        name, old, new = change.column, change.old, change.new
        low, high = settings["range"].get(name, (new, new))
        assert old == one.row[name] != new and name not in settings["keep"] and low <= new <= high
        assert name not in settings["only_up"] or new > old
        assert name not in settings["only_down"] or new < old
        if decimals[name] is None:
            assert new in {*table[name].dropna()}
        else:
            assert table[name].min() <= new <= table[name].max() and new == round(new, decimals[name])


def lesser_rows(one, found, decimals, settings):
    """With one change undone, or one number a step nearer."""
    for change in found.changes:
        name, old, new = change.column, change.old, change.new
        yield found.row | {name: old}
        if decimals[name] is not None and old is not None:
            nearer = round(new - np.sign(new - old) * 10.0 ** -decimals[name], decimals[name])
            low, high = settings["range"].get(name, (nearer, nearer))
            yield from [found.row | {name: nearer}] * bool(low <= nearer <= high)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 12))))
def test_every_result_is_valid_minimal_and_within_the_constraints(seed):
    random = np.random.default_rng(seed)
    table, decimals = random_table(random)
    model, settings = random_model(random, table), random_constraints(random, table, decimals)
    cvc = TableCVC.load(model, table, **settings)

    def classify(rows):
        return model(pd.DataFrame(rows).astype(table.dtypes))

    explanations = list(cvc.explain_many(table[:10]))
    for one, given in zip(explanations, table[:10].to_dict("records"), strict=True):
        assert one.row == {name: None if pd.isna(value) else value for name, value in given.items()}
        assert len({frozenset(change.column for change in found.changes) for found in one.counterfactuals}) == len(
            one.counterfactuals
        )
        target = int(one.target)
        for found in one.counterfactuals:
            check_changes(one, found, table, decimals, settings)
            answer, *lesser = classify([found.row, *lesser_rows(one, found, decimals, settings)])
            assert answer[target] == pytest.approx(found.probability, abs=1e-6) and answer.argmax() == target
            level = min(AIM, found.probability) + 1e-6
            assert not any(
                other[target] >= level and other[target] > np.delete(other, target).max() for other in lesser
            )
            if found.semifactual:
                check_changes(one, found.semifactual, table, decimals, settings)
                assert classify([found.semifactual.row])[0].argmax() == int(one.prediction)
    alone = cvc.explain(table[9:10])
    assert [found.row for found in alone.counterfactuals] == [found.row for found in explanations[9].counterfactuals]


RULES = {
    "a <= b": lambda old, new: new["a"] <= new["b"],
    "a + b <= old_a + old_b + 5": lambda old, new: new["a"] + new["b"] <= old["a"] + old["b"] + 5,
    "b >= 0.7 * old_b": lambda old, new: new["b"] >= 0.7 * old["b"],
    "job not in ['c', 'd']": lambda old, new: job_of(new) in "ab",
    "not (job == 'b' and c > 20)": lambda old, new: not (job_of(new) == "b" and new["c"] > 20),
    "total <= 1.1 * old_total": lambda old, new: new["total"] <= 1.1 * old["total"],
    "c - a == old_c - old_a": lambda old, new: new["c"] - new["a"] == old["c"] - old["a"],
}
"""Each rule beside the same in plain Python."""


def job_of(row):
    return next((word for word in WORDS if row.get(f"job_{word}")), "a")


def related_table(random):
    """With a one-hot group, and a column that is the product of two others."""
    table = pd.DataFrame({name: random.integers(1, 40, 200) for name in "abc"} | {"job": random.choice(WORDS, 200)})
    dummies = {"drop_first": random.random() < 0.5, "dtype": random.choice([bool, int, float])}
    return pd.get_dummies(table.assign(total=table.a * table.c), **dummies)


def undoings(row, found):
    """With one chosen change undone, or one number a step nearer."""
    lesser = [found | {name: value for name, value in row.items() if name.startswith("job_")}]
    for name in "abc":
        lesser += [found | {name: row[name]}, found | {name: found[name] - np.sign(found[name] - row[name])}]
    return [other | {"total": other["a"] * other["c"]} for other in lesser if other != found]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 12))))
def test_groups_rules_and_derived_columns_are_never_violated(seed):
    random = np.random.default_rng(seed)
    table = related_table(random)
    weights, bend = random.normal(0, 2, table.shape[1]), random.choice([np.positive, np.sin, np.round])
    mean, spread = table.astype(float).mean().to_numpy(), table.astype(float).std().to_numpy()
    is_regressor = seed % 3 == 0

    def model(rows):
        scores = bend((rows.to_numpy(float) - mean) / spread) @ weights
        return 100 + 10 * scores if is_regressor else 1 / (1 + np.exp(-scores))

    rules = random.choice(list(RULES), random.integers(0, 3), replace=False).tolist()
    costs = {name: float(random.choice([0.2, 1, 5])) for name in ("a", "b", "c", "job")}
    settings = {"rule": rules, "derive": "total=a * c", "cost": costs, "count": int(random.integers(1, 3))}
    cvc, boundary = TableCVC.load(model, table, **settings, threshold=100.5 if is_regressor else None), 0.5
    boundary += 100 * is_regressor

    def allowed(row, others):
        return [other for other in others if all(RULES[rule](row, other) for rule in rules)]

    explanations = list(cvc.explain_many(table[:8]))
    assert rules or any(one.counterfactuals for one in explanations)
    for one in explanations:
        row, is_up = one.row, model(pd.DataFrame([one.row]))[0] < boundary
        for found in one.counterfactuals:
            for changed in [found.row] + ([found.semifactual.row] if found.semifactual else []):
                assert allowed(row, [changed]) and changed["total"] == changed["a"] * changed["c"]
                levels = sum(value for name, value in changed.items() if name.startswith("job_"))
                assert levels == 1 or (levels == 0 and "job_a" not in changed)
            cost = 2 * costs["job"] * (job_of(row) != job_of(found.row)) + sum(
                costs[name] * (1 + abs(found.row[name] - row[name]) / table[name].std(ddof=0))
                for name in "abc"
                if found.row[name] != row[name]
            )
            assert found.cost == pytest.approx(cost, abs=1e-5)
            answer, *lesser = model(pd.DataFrame([found.row, *allowed(row, undoings(row, found.row))]))
            assert (answer >= boundary) == is_up
            if is_regressor:
                assert found.value == pytest.approx(answer) and all((other >= boundary) != is_up for other in lesser)
            else:
                level = max(0.5, min(AIM, found.probability)) + 1e-6
                assert all((other if is_up else 1 - other) < level for other in lesser)
