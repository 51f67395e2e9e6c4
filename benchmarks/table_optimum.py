"""The cost of table counterfactuals beside the optimum that treecf's exact search proves, with and without a rule.

pip install treecf==0.3.2
python -m benchmarks.table_optimum

Both minimise the columns changed plus their distance in standard deviations, for a probability of 0.8 from XGBoost.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

from benchmarks.measuring import print_header, print_row
from explainers import TableCVC

AIM, EXACT_SECONDS = 0.8, 10


@dataclass(frozen=True)
class Task:
    """A model with its rows, and the two columns of a rule `lower <= upper`, if there is one."""

    name: str
    model: XGBClassifier
    training: pd.DataFrame
    rows: pd.DataFrame
    pair: tuple[str, str] | None

    def cost(self, old: Any, new: Any) -> float:
        distances = np.abs(np.asarray(new, float) - np.asarray(old, float)) / self.training.std(ddof=0).to_numpy()
        return float((distances > 0).sum() + distances.sum())


def tasks(count: int, seed: int) -> Iterator[Task]:
    cells, is_benign = load_breast_cancer(return_X_y=True, as_frame=True)
    measures = ("radius", "texture", "smoothness", "concavity", "symmetry")
    cells = cells[[f"{kind} {measure}" for kind in ("mean", "worst") for measure in measures]]
    patients, progress = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    for name, features, labels, pair in (
        (
            "`breast_cancer`",
            cells.rename(columns=lambda name: name.replace(" ", "_")),
            is_benign,
            ("mean_radius", "worst_radius"),
        ),
        ("`diabetes`", patients.drop(columns="sex"), progress > progress.median(), ("bp", "s6")),
    ):
        training, rows, labels, _ = train_test_split(features, labels, test_size=100, random_state=seed)
        model = XGBClassifier(n_estimators=50, max_depth=3, n_jobs=1).fit(training, labels)
        yield from (Task(name, model, training, rows[:count], rule) for rule in (None, pair))


def ours(task: Task) -> list[float]:
    """Each row's cost, or NaN where the aim was not reached."""
    cvc = TableCVC.load(task.model, task.training, plausibility=0, rule=" <= ".join(task.pair) if task.pair else ())
    firsts = ((one.row, next(iter(one.counterfactuals), None)) for one in cvc.explain_many(task.rows))
    return [
        task.cost([*row.values()], [*found.row.values()]) if found and found.probability >= AIM else np.nan
        for row, found in firsts
    ]


def treecf_costs(task: Task, backend: str) -> list[float]:
    """Each row's cost, or NaN where there is no result or, for the exact search, no proof."""
    import treecf

    # A row's own value must be allowed, or treecf would pay for moving it into the training data's range.
    seen = pd.concat([task.training, task.rows])
    constraints = [treecf.Range(name, cells.min(), cells.max()) for name, cells in seen.items()]
    constraints += [treecf.Linear(dict(zip(task.pair, (1, -1), strict=True)), "<=", 0)] if task.pair else []
    explainer = treecf.Explainer(task.model, constraints=constraints, normalizers=task.training.std(ddof=0).to_numpy())
    costs = []
    for row, predicted in zip(task.rows.to_numpy(float), task.model.predict(task.rows), strict=True):
        target = treecf.Target.probability(range=(0, 1 - AIM) if predicted else (AIM, 1))
        result = explainer.explain(row, target, backend, EXACT_SECONDS, sparsity_weight=1, seed=0)
        counts = isinstance(result, treecf.Counterfactual) and (backend != "exact" or result.proof == "optimal")
        costs.append(task.cost(row, result.x_cf) if counts else np.nan)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0, help="Of the split. The settings were chosen with 1.")
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    print_header(["Table", "Rule", "Search", "Rows proven", "Reached", "Cost", "Above the optimum", "ms a row"])
    for task in tasks(flags.rows, flags.seed):
        proven = optimum = np.empty(0)
        for name in ("exact", "genetic", "Counterfoil"):
            started = time.process_time()
            costs = np.array(ours(task) if name == "Counterfoil" else treecf_costs(task, name))
            milliseconds = 1000 * (time.process_time() - started) / len(costs)
            if name == "exact":
                optimum, proven = costs, ~np.isnan(costs)
            both = proven & ~np.isnan(costs)
            excess = costs[both].sum() / optimum[both].sum() - 1
            figures = [proven.sum(), both.sum(), f"{costs[both].mean():.3f}", f"{excess:.1%}", f"{milliseconds:.0f}"]
            print_row([task.name, f"`{' <= '.join(task.pair)}`" if task.pair else "", name, *map(str, figures)])


if __name__ == "__main__":
    main()
