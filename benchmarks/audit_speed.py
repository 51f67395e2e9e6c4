"""An audit's CPU time against that of classifying its variants, and its peak memory as the rows grow."""

import argparse
import contextlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.measuring import measured, print_header, print_row
from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextSource
from datamodules.splits import stratified_sample
from explainers import TextAudit, save_results
from explainers.commands.main import main as explain
from explainers.text.settings import DEFAULT_CLASSIFIER


def by_length(texts: list[str]) -> list[list[float]]:
    """Costs nothing, and often flips."""
    return [[0.9, 0.1] if len(text) % 10 else [0.1, 0.9] for text in texts]


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def time_audit(source: str, classifier: str, count: int) -> None:
    table = TextSource(source, TextFormat())
    every = table.read(next(iter(table.splits))).rows
    rows = [every[place] for place in stratified_sample([row.label or "" for row in every], count, 0)]
    audit = TextAudit.load(classifier)
    engine: Any = audit._engine
    inputs = [text for row in rows for text in (row.text, *(variant.input for variant in engine.variants(row)))]
    with tempfile.TemporaryDirectory() as folder:
        save_results(audit.audit(rows[0].text), Path(folder, "warm"))
        alone = cpu_seconds(lambda: engine.predictor.classify(inputs))
        whole = cpu_seconds(lambda: save_results(audit.audit_many(row.text for row in rows), Path(folder, "out")))
    print_header(["Texts", "With their variants", "Classifying", "The audit, with its report", "Ratio"])
    print_row([count, len(inputs), f"{alone:.1f} s", f"{whole:.1f} s", f"{whole / alone:.2f}"])


def peak_gigabytes(source: str, classifier: str, count: int) -> float:
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        command = ["audit", "--classifier", classifier, "--input", source, "--limit", str(count), "--output", folder]
        return measured(lambda: explain(command)).gigabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", required=True, help="A table of texts.")
    parser.add_argument("--classifier", default=DEFAULT_CLASSIFIER)
    parser.add_argument("--time", type=int, help="Time the audit of so many texts.")
    parser.add_argument("--memory", type=int, nargs="+", default=[], help="Measure audits of so many rows.")
    flags = parser.parse_args()
    if flags.time:
        time_audit(flags.source, flags.classifier, flags.time)
    if flags.memory:
        print_header(["Rows", "Peak memory"])
    for count in flags.memory:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            peak = fresh.submit(peak_gigabytes, flags.source, flags.classifier, count).result()
        print_row([f"{count:,}", f"{peak:.3f} GB"])


if __name__ == "__main__":
    main()
