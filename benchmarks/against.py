"""One command of explain.py in this checkout and in another: whether the records agree, and the ratio of the times.

python -m benchmarks.against ../before table --classifier model.joblib --train_data train.csv --input rows.csv

The checkouts take turns, on one thread each. The time is that of the run itself, without imports and loading.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.faults import same
from benchmarks.measuring import CHECKOUT, print_header, print_row


def run(checkout: Path, command: list[str], output: Path) -> tuple[float, list[Any]]:
    """The run's seconds, and its records."""
    arguments = [sys.executable, str(checkout / "explain.py"), *command, "--output", str(output)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    shown = subprocess.run(arguments, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
    records = list(map(json.loads, (output / "explanations.jsonl").read_bytes().splitlines()))
    return float(re.findall(r"It took ([\d.]+) s", shown)[-1]), records


def _with_the_fields_of(model: Any, record: Any) -> Any:
    """The record without the fields that the other checkout does not write."""
    if isinstance(model, dict) and isinstance(record, dict):
        return {key: _with_the_fields_of(model[key], value) for key, value in record.items() if key in model}
    is_like = isinstance(model, list) and isinstance(record, list) and len(model) == len(record)
    return list(map(_with_the_fields_of, model, record)) if is_like else record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=1, help="How often each checkout runs. The median counts.")
    parser.add_argument("--keep", type=Path, help="A folder for the results, which are otherwise deleted.")
    parser.add_argument("other", type=Path, help="The other checkout, as `git worktree add` makes it.")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="The arguments of explain.py, without --output.")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, checkouts = flags.keep or Path(scratch), {"other": flags.other, "this": CHECKOUT}
        rounds = [
            [run(checkout, flags.command, folder / f"{name}-{number}") for name, checkout in checkouts.items()]
            for number in range(flags.rounds)
        ]
    before, now = (median(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True))
    (_, theirs), (_, ours) = rounds[0]
    print_header(["Records", "The same", "Seconds there", "Seconds here", "Times as fast"])
    print_row(
        [
            len(ours),
            sum(map(same, theirs, map(_with_the_fields_of, theirs, ours))),
            before,
            now,
            f"{before / max(now, 0.1):.2f}",
        ]
    )


if __name__ == "__main__":
    main()
