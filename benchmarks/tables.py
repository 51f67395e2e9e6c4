"""CVC beside DiCE and NICE, on Adult or German credit with gradient-boosted trees.

python -m benchmarks.tables prepare adult.csv income work/adult --rows 500
python -m benchmarks.tables compare work/adult income --dice envs/dice/bin/python --nice envs/nice/bin/python
"""

import argparse
import json
import subprocess
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import joblib
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.measuring import CHECKOUT, print_header, print_row
from datamodules.tabular.format import FeatureFormat
from datamodules.tabular.source import training_rows
from explainers import TableCounterfactual, TableCVC, TableExplanation
from explainers.core.classes import ClassOptions
from explainers.core.judges import Judge
from explainers.core.runtime.hardware import Hardware
from explainers.table.classifiers.classifier import LoadedTableClassifier
from explainers.table.metrics import TableMetrics
from explainers.table.records import changes_between
from explainers.table.stored import as_compared_model
from lightning_modules.command import main as train

ALONE = 20
"""Rows that are timed one at a time."""


def prepare(source: str, label: str, folder: Path, rows: int) -> None:
    """The peers take no missing values, so the rows that have any are left out. Settings are chosen on validation."""
    table = pd.read_csv(source, na_values="?", keep_default_na=False).dropna()
    rest, test = train_test_split(table, test_size=rows, random_state=0, stratify=table[label])
    training, validation = train_test_split(rest, test_size=min(200, 3 * rows // 4), random_state=1)
    folder.mkdir(parents=True, exist_ok=True)
    for name, split in {"train": training, "validation": validation, "test": test}.items():
        split.to_csv(folder / f"{name}.csv", index=False)
    features = training.drop(columns=label)
    categories = (
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        list(features.select_dtypes(exclude="number")),
    )
    for name, numbers, model in (
        ("model", "passthrough", HistGradientBoostingClassifier(random_state=0)),
        ("judge", StandardScaler(), LogisticRegression(max_iter=1000)),
    ):
        pipeline = make_pipeline(make_column_transformer(categories, remainder=numbers), model)
        joblib.dump(pipeline.fit(features, training[label]), folder / f"{name}.joblib")
    data = [
        "--data.source",
        str(folder / "train.csv"),
        "--data.label_column",
        label,
        "--trainer.enable_progress_bar=false",
    ]
    for kind, more in (("table_vae", []), ("table_c2c_vae", ["--model.vae", str(_checkpoint(folder, "table_vae"))])):
        config = str(CHECKOUT / "configs" / f"{kind}.yaml")
        train(["fit", "--config", config, *data, *more, "--trainer.default_root_dir", str(folder / kind)])


def _checkpoint(folder: Path, kind: str) -> Path:
    return folder / kind / "checkpoints" / "best.ckpt"


def compare(folder: Path, label: str, split: str, peers: dict[str, str | None], **settings: Any) -> None:
    rows, model = pd.read_csv(folder / f"{split}.csv"), joblib.load(folder / "model.joblib")
    training = training_rows(folder / "train.csv", FeatureFormat(label_column=label))
    judge = LoadedTableClassifier(folder / "judge.joblib", training, ClassOptions(), Hardware("cpu"))
    metrics = TableMetrics(
        judge.classes, judge.training, training.names_in("label_column"), Judge(as_compared_model(judge), judge.classes)
    )

    def report(name: str, explanations: Sequence[TableExplanation], seconds: float, alone: float) -> None:
        one = metrics.of(_checked(explanations, model))
        figures = [f"{one[key]:.2f}" for key in ("probability", "columns_changed", "distance", "nn_distance")]
        times = f"{1000 * seconds / len(rows):.1f}", f"{1000 * alone:.0f}"
        print_row([name, f"{100 * one['success']:.1f}", *figures, f"{100 * one['transfer']:.0f}", *times])

    print_header(["", "Valid %", "Probability", "Columns", "Distance", "5-NN", "Transfer %", "ms a row", "ms alone"])
    for name, c2c_vae in (("Real guides", None), ("Generated guides", _checkpoint(folder, "table_c2c_vae"))):
        cvc = TableCVC.load(model, folder / "train.csv", c2c_vae, label_column=label, accelerator="cpu", **settings)
        ours, seconds = _timed(lambda cvc=cvc: list(cvc.explain_many(rows)))
        alone = median(_timed(lambda cvc=cvc, row=row: cvc.explain(row))[1] for row in rows[:ALONE].to_dict("records"))
        report(name, ours, seconds, alone)
    for name, python in peers.items():
        if python:
            script = CHECKOUT / "benchmarks" / "table_peers.py"
            subprocess.run([python, script, name, folder, label, split], check=True, capture_output=True)
            theirs = json.loads((folder / f"{name}.json").read_text())
            report(
                name, list(map(_with_result, ours, theirs["rows"])), theirs["seconds"], theirs["seconds"] / len(rows)
            )


def _timed(work: Any) -> tuple[Any, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def _with_result(one: TableExplanation, row: dict[str, Any] | None) -> TableExplanation:
    """DiCE spells some numbers as strings."""
    row = row and {name: value if isinstance(one.row[name], str) else float(value) for name, value in row.items()}
    return replace(one, counterfactuals=(TableCounterfactual(row, 0, changes_between(one.row, row)),) if row else ())


def _checked(explanations: Sequence[TableExplanation], model: Any) -> list[TableExplanation]:
    """With the model's own probabilities, and without the results that it does not give the target."""
    answers = model.predict_proba(
        pd.DataFrame([(one.counterfactuals[0] if one.counterfactuals else one).row for one in explanations])
    )
    reached = (
        answer[list(model.classes_).index(one.target)] for one, answer in zip(explanations, answers, strict=True)
    )
    return [
        replace(
            one, counterfactuals=tuple(replace(found, probability=own) for found in one.counterfactuals if own > 0.5)
        )
        for one, own in zip(explanations, reached, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    steps = parser.add_subparsers(dest="step", required=True)
    first, second = steps.add_parser("prepare"), steps.add_parser("compare")
    first.add_argument("source")
    first.add_argument("label")
    first.add_argument("folder", type=Path)
    first.add_argument("--rows", type=int, default=500, help="Held out for the test.")
    second.add_argument("folder", type=Path)
    second.add_argument("label")
    second.add_argument("--split", default="test", choices=["validation", "test"])
    second.add_argument("--dice", help="The Python of an environment that has dice-ml.")
    second.add_argument("--nice", help="The Python of one that has NICEx and scipy.")
    second.add_argument("--settings", type=json.loads, default={}, help='Of TableCVC, such as {"plausibility": 0}.')
    flags = parser.parse_args()
    if flags.step == "prepare":
        prepare(flags.source, flags.label, flags.folder, flags.rows)
    else:
        compare(flags.folder, flags.label, flags.split, {"dice": flags.dice, "nice": flags.nice}, **flags.settings)


if __name__ == "__main__":
    main()
