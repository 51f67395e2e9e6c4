"""Trains a small BERT, audits it, trains again with the flips, and audits both on held-out texts. It can go on."""

import argparse
import csv
import json
import os
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from statistics import fmean
from typing import Any

from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextRow, TextSource
from explainers import TextAudit, load_results
from explainers.commands.main import main as explain
from explainers.text.edits.words import words_in
from lightning_modules.command import main as train

CONFIG = Path(__file__).parent.parent / "configs" / "text_classifier.yaml"
SMALL_BERT = "--model.pretrained google/bert_uncased_L-2_H-128_A-2 --model.learning_rate 1e-3 --model.max_length 32"
CHECKS = "--checks typos names"
HELD_OUT = 100
"""Added to the seed, so that the held-out texts get other typos and names."""


def run(folder: Path, step: str, command: Callable[[list[str]], None], flags: str, **paths: object) -> None:
    done = folder / f".{step}"
    if not done.exists():
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
            command([part.format(out=folder, **paths) for part in flags.split()])
        done.touch()


def first_classes(source: str, count: int, folder: Path) -> str:
    """Writes the splits with only the classes that come first in the alphabet."""
    tables = TextSource(source, TextFormat())
    splits = {split: tables.read(split, need_labels=True).rows for split in ("train", "test")}
    kept = sorted({str(row.label) for row in splits["train"]}, key=str.lower)[:count]
    folder.mkdir(parents=True, exist_ok=True)
    for split, rows in splits.items():
        with (folder / f"{split}.csv").open("w", encoding="utf-8", newline="") as file:
            own = ((row.text, row.label) for row in rows if row.label in kept)
            csv.writer(file).writerows([("text", "label"), *own])
    return str(folder)


def mend(source: str, folder: Path, seed: int) -> None:
    def fit(name: str, flags: str) -> None:
        start = f"fit --config {{config}} --data.source {{source}} {SMALL_BERT} --data.batch_size 32"
        flags += f" --seed_everything {seed} --trainer.default_root_dir {{out}}/{name}"
        run(folder, name, train, f"{start} {flags} --trainer.enable_progress_bar false", config=CONFIG, source=source)

    def audit(model: str, name: str, flags: str) -> None:
        start = f"audit --classifier {{out}}/{model}/checkpoints/best.ckpt --input {{source}} {CHECKS}"
        run(folder, name, explain, f"{start} {flags} --output {{out}}/{name}", source=source)

    folder.mkdir(parents=True, exist_ok=True)
    fit("old", "--trainer.max_epochs 5")
    audit("old", "training", f"--split train --variants 18 --seed {seed}")
    run(folder, "export", explain, "export {out}/training --for_training --to {out}/extra.csv")
    fit("new", "--trainer.max_epochs 3 --data.extra {out}/extra.csv")
    audit("old", "before", f"--seed {seed + HELD_OUT}")
    audit("new", "after", f"--seed {seed + HELD_OUT}")
    compare = "compare {out}/before --classifier {out}/new/checkpoints/best.ckpt --output {out}/comparison"
    run(folder, "compare", explain, compare)


def figures(folder: Path, seed: int) -> dict[str, float]:
    """A fresh draw still repeats some misspellings of the training, so the rate without those is given too."""
    with (folder / "extra.csv").open(encoding="utf-8-sig", newline="") as file:
        extra = [row["text"] for row in csv.DictReader(file)]
    learned = set[str]().union(*map(words_in, extra))
    engine: Any = TextAudit.load(folder / "old/checkpoints/best.ckpt", checks=["typos"], seed=seed + HELD_OUT)._engine
    row: dict[str, float] = {"extra rows": len(extra)}
    for name in ("before", "after"):
        records, unseen = load_results(folder / name), []
        for one in records:
            variants = engine.variants(TextRow(one.id, getattr(one, one.noun)))
            new = {v.input for v in variants if v.counterfactual.edits[0].new.lower() not in learned}
            unseen += [any(found.text in new for found in one.counterfactuals)] * bool(new)
        checks = json.loads((folder / name / "audit.json").read_text())["checks"]
        row[f"accuracy {name}"] = 1 - fmean(bool(one.is_mistake) for one in records)
        row[f"typos {name}"], row[f"unseen typos {name}"] = checks["typos"]["rate"], fmean(unseen)
        row["texts with a name"], row[f"flipped by names {name}"] = (
            checks["names"]["inputs"],
            checks["names"]["flipped"],
        )
    comparison = json.loads((folder / "comparison/comparison.json").read_text())
    return row | {name: comparison[name] for name in ("pairs", "still_flipped")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", required=True, help="A folder of train.* and test.* tables, or a Hub id.")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--classes", type=int, help="Only so many, for a shorter run.")
    flags = parser.parse_args()
    source = first_classes(flags.source, flags.classes, flags.output / "data") if flags.classes else flags.source
    for seed in flags.seeds:
        mend(source, folder := flags.output / str(seed), seed)
        print(f"Seed {seed}:", ", ".join(f"{name} {value:.5g}" for name, value in figures(folder, seed).items()))


if __name__ == "__main__":
    main()
