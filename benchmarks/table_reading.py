"""The time to read a wide table, and to load a classifier of many classes, beside another checkout's.

python -m benchmarks.table_reading --other ../release
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

_TIMED = """
import sys, time
import numpy as np, pandas as pd
from explainers import TableCVC

def nearest_class(classes):
    def classify(rows):
        scores = np.exp(-np.abs(rows["x0"].to_numpy()[:, None] * classes / 100 - np.arange(classes)))
        return scores / scores.sum(axis=1, keepdims=True)
    return classify

def seconds(classes, table):
    started = time.process_time()
    TableCVC.load(nearest_class(classes), table)
    return time.process_time() - started

narrow = pd.DataFrame({"x0": np.random.default_rng(0).integers(0, 100, 3000)})
seconds(2, narrow)
print(seconds(2, sys.argv[1]), *(min(seconds(classes, narrow) for _ in range(3)) for classes in (100, 1000)))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--other", type=Path, required=True, help="A checkout of another version.")
    parser.add_argument("--columns", type=int, default=1000)
    flags = parser.parse_args()
    numbers = np.random.default_rng(0).uniform(0, 100, (200, flags.columns)).round(2)
    table = pd.DataFrame({f"x{at}": column if at % 2 else column.astype(int) for at, column in enumerate(numbers.T)})
    reading = []
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "wide.csv"), index=False)
        for name, checkout in (("other", flags.other), ("this", Path(__file__).parent.parent)):
            done = subprocess.run([sys.executable, "-c", _TIMED, path], cwd=checkout, capture_output=True, check=True)
            wide, few, many = map(float, done.stdout.split())
            reading.append(wide)
            print(f"{name}: {flags.columns:,} columns take {wide:.2f} s.")
            print(f"{name}: 100 classes take {few:.3f} s and 1,000 take {many:.3f} s, {many / few:.1f} times as long.")
    print(f"This checkout reads {reading[0] / reading[1]:.1f} times as fast.")


if __name__ == "__main__":
    main()
