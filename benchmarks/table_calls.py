"""The model's calls and the time for one row alone, and the time and cost in batches, beside another checkout's.

python -m benchmarks.table_calls ../before german_credit.csv

German credit gets LightGBM, and scikit-learn's breast_cancer XGBoost. Both are explained through `predict_proba`.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean, median
from typing import Any

import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from xgboost import XGBClassifier

from benchmarks.measuring import print_header, print_row
from explainers import TableCVC, TableExplanation

ALONE = 60


def cost_of(explanation: TableExplanation, training: pd.DataFrame) -> float:
    """The columns changed plus the distance."""
    changes: list[Any] = list(explanation.counterfactuals[0].changes)
    distances = [
        1 if isinstance(change.new, str) else abs(change.new - change.old) / training[change.column].std(ddof=0)
        for change in changes
    ]
    return float(len(changes) + sum(distances))


def seconds(work: Any, *arguments: object) -> float:
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def measure(model: Any, features: pd.DataFrame, labels: pd.Series, seed: int) -> list[float]:
    training, rows, labels, _ = train_test_split(features, labels, test_size=200, random_state=seed)
    model.fit(training, labels)
    sizes: list[int] = []
    cvc = TableCVC.load(lambda frame: sizes.append(len(frame)) or model.predict_proba(frame), training)  # type: ignore[func-returns-value]
    sizes.clear()
    singles = [rows.iloc[[place]] for place in range(ALONE)]
    alone = fmean(seconds(cvc.explain, row) for row in singles)
    calls, asked, one = (
        len(sizes) / ALONE,
        sum(sizes) / ALONE,
        median(seconds(model.predict_proba, row) for row in singles),
    )
    found: list[TableExplanation] = []
    together = seconds(lambda: found.extend(cvc.explain_many(rows))) / len(rows)
    costs = [cost_of(explanation, training) for explanation in found if explanation.counterfactuals]
    return [calls, asked, alone / one, 1000 * together, len(costs), fmean(costs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("other", type=Path, help="The other checkout, as `git worktree add` makes it.")
    parser.add_argument("german_credit")
    parser.add_argument("--seed", type=int, default=0, help="Of the split. The settings were chosen with 1.")
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.measure:
        german = pd.read_csv(flags.german_credit)
        german = german.astype(dict.fromkeys(german.select_dtypes(exclude="number"), "category"))
        tables: dict[str, tuple[Any, Any, Any]] = {
            "German credit": (LGBMClassifier(verbose=-1, n_jobs=1), german.drop(columns="class"), german["class"]),
            "`breast_cancer`": (XGBClassifier(n_jobs=1), *load_breast_cancer(return_X_y=True, as_frame=True)),
        }
        print(json.dumps({name: measure(*task, flags.seed) for name, task in tables.items()}))
        return
    print_header(
        ["Checkout", "Table", "Calls", "Rows asked", "Times one prediction", "ms a row in batches", "Found", "Cost"]
    )
    for name, checkout in (("other", flags.other), ("this", Path(__file__).parent.parent)):
        environment = os.environ | {"PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
        command = [sys.executable, __file__, *sys.argv[1:], "--measure"]
        printed = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
        for table, figures in json.loads(printed.splitlines()[-1]).items():
            print_row([name, table, *(f"{figure:.4g}" for figure in figures)])


if __name__ == "__main__":
    main()
