"""Peak memory of a text run, from its table to its report, as the rows grow. The models are trivial."""

import argparse
import contextlib
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

from benchmarks.measuring import measured, print_header, print_row
from benchmarks.random_models import random_texts, save_text_models
from explainers.commands.main import main as explain

_LEAST_WORK = "--count 1 --beam_width 1 --importance random --neighbours false --shortlist null --precision 32"


def classify(texts: list[str]) -> list[list[float]]:
    return [[0.9, 0.1] if "bad" in text.split() else [0.1, 0.9] for text in texts]


def propose(text: str, word: tuple[int, int], target: str) -> list[str]:
    return ["bad"]


def peak_gigabytes(table: Path, flags: list[str]) -> float:
    own = ["--classifier", "benchmarks.many_rows:classify", "--proposer", "benchmarks.many_rows:propose"]
    files = ["--input", str(table), "--output", str(table.with_suffix(""))]
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        return measured(lambda: explain(["text", *own, *flags, *files, *_LEAST_WORK.split()])).gigabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs=2, default=[10_000, 100_000])
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    parser.add_argument("--limit", help="Read all rows, but explain only this many.")
    flags, peaks = parser.parse_args(), []
    print_header(["Rows", "Peak memory"])
    with tempfile.TemporaryDirectory() as folder:
        saved = save_text_models(Path(folder), words=5000, tiny=True)
        models = [f"--{name}={saved[name]}" for name in ("mask_model", "embedder")]
        limit = [f"--limit={flags.limit}"] if flags.limit else []
        for count in flags.rows:
            table = Path(folder, f"{count}.{flags.format}")
            frame = pd.DataFrame({"text": random_texts(count, 30, among=5000)})
            getattr(frame, f"to_{flags.format}")(table, index=False)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                peaks.append(fresh.submit(peak_gigabytes, table, models + limit).result())
            print_row([f"{count:,}", f"{peaks[-1]:.3f} GB"])
    print(f"\nMemory grew by {peaks[1] / peaks[0] - 1:.1%}.")


if __name__ == "__main__":
    main()
