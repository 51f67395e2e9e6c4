"""Texts a second with one worker and with several, for tiny models on the simulated GPU."""

import argparse
import contextlib
import json
import os
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.faults import same
from benchmarks.measuring import measured, print_header, print_row
from benchmarks.random_models import random_texts, save_text_models
from explainers.commands.main import main as explain
from tests.simulated_gpu import simulated_gpu

if __name__ in ("__main__", "__mp_main__"):  # A worker imports this module under the second name.
    _GPU = simulated_gpu()
    _GPU.__enter__()


def records(folder: Path) -> list[object]:
    return list(map(json.loads, (folder / "explanations.jsonl").read_bytes().splitlines()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=3000)
    parser.add_argument("--workers", type=int, default=2)
    flags = parser.parse_args()
    print_header(["Workers", "Seconds, with loading", "Texts a second", "While searching", "The same records"])
    with tempfile.TemporaryDirectory() as scratch, open(os.devnull, "w") as nowhere:
        folder = Path(scratch)
        models = [f"--{name}={path}" for name, path in save_text_models(folder, words=2000, tiny=True).items()]
        (folder / "texts.txt").write_text("\n".join(random_texts(flags.texts, 30, among=2000)))
        command = ["text", *models, f"--input={folder}/texts.txt", "--batch_size=32", "--precision=32"]
        with contextlib.redirect_stdout(nowhere):
            explain([*command, "--limit=1"])  # This imports the libraries, and fills the cache of words.
        for workers in (1, flags.workers):
            with contextlib.redirect_stdout(nowhere):
                done = measured(partial(explain, [*command, f"--workers={workers}", f"--output={folder}/{workers}"]))
            rate = flags.texts * workers / json.loads((folder / str(workers) / "timing.json").read_text())["seconds"]
            agreeing = sum(map(same, records(folder / "1"), records(folder / str(workers))))
            print_row([workers, f"{done.seconds:.1f}", f"{flags.texts / done.seconds:.1f}", f"{rate:.1f}", agreeing])


if __name__ == "__main__":
    main()
