"""How many of the top suspects of `precedents` have planted wrong labels, and what correcting them gains.

python -m benchmarks.precedents text banking77/
python -m benchmarks.precedents table adult.csv.gz
python -m benchmarks.precedents image apple_leaves/
HF_ASSETS_CACHE=$(mktemp -d) python -m benchmarks.precedents scaling banking77/

Of the training labels, 2% are changed at random and 2% within fixed pairs of classes. One half of the test set chooses
the suspects, and the other half measures the gain. The ranking's settings were chosen with --seeds 100 101 102.
"""

import argparse
import contextlib
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.measuring import measured, print_header, print_row
from explainers import CVC, TableCVC, TextAudit, save_results
from explainers.commands.main import main as explain

TOP, WRONG = 20, 0.04


@dataclass(frozen=True)
class Task:
    """A data set with a `label` column, a way to fit a model to it, and a way to store that model's predictions."""

    training: pd.DataFrame
    test: pd.DataFrame
    fit: Callable[[pd.DataFrame], Any]
    records: Callable[[Any, pd.DataFrame], Any]


def texts(source: Path) -> Task:
    def fit(rows: pd.DataFrame) -> Any:
        column = FunctionTransformer(lambda rows: rows["text"] if isinstance(rows, pd.DataFrame) else rows)
        return make_pipeline(column, TfidfVectorizer(), LogisticRegression(C=20, max_iter=100)).fit(rows, rows["label"])

    def records(model: Any, rows: pd.DataFrame) -> Any:
        audit = TextAudit.load(model.predict_proba, labels=list(model.classes_), checks=["case"], variants=1)
        return audit.audit_many(rows["text"], rows["label"])

    training, test = (pd.read_csv(next(source.glob(f"{split}.csv*"))) for split in ("train", "test"))
    return Task(training, test, fit, records)


def table(source: Path) -> Task:
    rows = (
        pd.read_csv(source, na_values="?")
        .dropna()
        .drop(columns="fnlwgt", errors="ignore")
        .sample(12_000, random_state=0)
    )
    rows = pd.get_dummies(rows.drop(columns="income")).assign(label=rows["income"])
    features = rows.columns[:-1]

    def fit(training: pd.DataFrame) -> Any:
        columns = FunctionTransformer(lambda given: given[features])
        return make_pipeline(columns, RandomForestClassifier(50, random_state=0)).fit(training, training["label"])

    def records(model: Any, test: pd.DataFrame) -> Any:
        cvc = TableCVC.load(model[-1], rows[:10_000], keep=list(features))  # Only the predictions are needed.
        return cvc.explain_many(test)

    return Task(rows[:10_000].reset_index(drop=True), rows[10_000:], fit, records)


def _colours(pictures: Any) -> Any:
    cells = (np.asarray(picture.resize((64, 64))).reshape(-1, 3) // 32 @ [64, 8, 1] for picture in pictures)
    return np.sqrt([np.bincount(levels, minlength=512) for levels in cells])


def images(source: Path) -> Task:
    def listing(split: str) -> pd.DataFrame:
        paths = sorted((source / split).resolve().glob("*/*"))
        rows = pd.DataFrame({"file": map(str, paths), "label": [path.parent.name for path in paths]})
        return rows.assign(colours=list(_colours(Image.open(path).convert("RGB") for path in paths)))

    def fit(rows: pd.DataFrame) -> Any:
        column = FunctionTransformer(lambda rows: np.stack(rows["colours"]) if isinstance(rows, pd.DataFrame) else rows)
        return make_pipeline(column, LogisticRegression(max_iter=300)).fit(rows, rows["label"])

    def records(model: Any, rows: pd.DataFrame) -> Any:
        def classify(batch: Any) -> Any:
            pixels = np.rint(np.asarray(batch) * 255).astype(np.uint8).transpose(0, 2, 3, 1)
            return model.predict_proba(_colours(map(Image.fromarray, pixels)))

        cvc = CVC.load(classify, labels=list(model.classes_), size=224, method=lambda *_: [])
        return cvc.explain_many(list(rows["file"]), labels=rows["label"])

    return Task(listing("train"), listing("test"), fit, records)


def planted(labels: pd.Series, random: np.random.Generator) -> pd.Series:
    classes, wrong, half = random.permutation(labels.unique()), labels.copy(), round(WRONG * len(labels) / 2)
    paired = classes[: max(2, len(classes) // 8 * 2)].tolist()
    partner = {name: paired[place ^ 1] for place, name in enumerate(paired)}
    confused = random.choice(labels.index[labels.isin(paired)], half, replace=False)
    wrong[confused] = labels[confused].map(partner)
    for index in random.choice(labels.index.difference(confused), half, replace=False):
        wrong[index] = random.choice(classes[classes != labels[index]])
    return wrong


def suspects(records: Any, training: pd.DataFrame, folder: Path) -> list[int]:
    """The numbers of the top suspects, as the command ranks them."""
    save_results(records, folder / "out")
    source = folder / ("pictures" if "file" in training else "train.csv")
    if "file" in training:
        shutil.rmtree(source, ignore_errors=True)
        for number, row in training.iterrows():
            (source / row["label"]).mkdir(parents=True, exist_ok=True)
            shutil.copy(row["file"], source / row["label"] / f"{number}{Path(row['file']).suffix}")
    else:
        training.to_csv(source, index=False)
    with contextlib.redirect_stdout(sys.stderr):
        explain(["precedents", str(folder / "out"), "--train_data", str(source)])
    top = pd.read_csv(folder / "out" / "suspects.csv", dtype=str)[:TOP]
    shutil.rmtree(folder / "out")
    return [int(Path(name).stem) for name in top["id"]]


def measure(task: Task, seed: int, folder: Path) -> list[object]:
    random = np.random.default_rng(seed)
    truth, test = task.training["label"], task.test.sample(frac=1, random_state=seed)
    noisy, choosing, measuring = task.training.assign(label=planted(truth, random)), test[::2], test[1::2]
    model = task.fit(noisy)
    top = suspects(task.records(model, choosing), noisy, folder)
    most_doubtful = suspects(task.records(model, choosing[:2].assign(label="")), noisy, folder)

    def mistakes(corrected: Any) -> int:
        labels = noisy["label"].mask(noisy.index.isin(corrected), truth)
        return int((task.fit(noisy.assign(label=labels)).predict(measuring) != measuring["label"]).sum())

    choices: tuple[Any, ...] = ([], top, most_doubtful, random.choice(len(noisy), TOP, replace=False), noisy.index)
    return [seed, int((noisy["label"] != truth)[top].sum()), *map(mistakes, choices)]


def scaling(task: Task, folder: Path) -> None:
    """Time the whole command on training texts that are joined from halves of real ones."""
    random, model = np.random.default_rng(0), task.fit(task.training)
    print_header(["Training texts", "Seconds", "Peak GB"])
    for size in (10_000, 100_000):
        first = task.training.sample(size, replace=True, random_state=size).reset_index(drop=True)
        second = first.groupby("label")["text"].transform(random.permutation)
        halves = zip(first["text"].str.split(), second.str.split(), strict=True)
        joined = first.assign(text=[" ".join(a[: len(a) // 2] + b[len(b) // 2 :]) for a, b in halves])
        records = list(task.records(model, task.test[::6]))
        cost = measured(lambda: suspects(records, joined, folder))  # noqa: B023  It is called at once.
        print_row([f"{size:,}", f"{cost.seconds:.1f}", f"{cost.gigabytes:.2f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["text", "table", "image", "scaling"])
    parser.add_argument("source", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    flags = parser.parse_args()
    task = {"table": table, "image": images}.get(flags.kind, texts)(flags.source)
    with tempfile.TemporaryDirectory() as folder:
        if flags.kind == "scaling":
            return scaling(task, Path(folder))
        corrections = ["Mistakes", "Top 20 corrected", "20 most doubtful", "20 at random", "All corrected"]
        print_header(["Seed", "Planted among the top 20", *corrections])
        for seed in flags.seeds:
            print_row(measure(task, seed, Path(folder)))
    return None


if __name__ == "__main__":
    main()
