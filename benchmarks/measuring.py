"""Time and peak memory of a stretch of work (on Linux), and tables of figures."""

import gc
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

Result = TypeVar("Result")

CHECKOUT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Measured(Generic[Result]):
    result: Result
    seconds: float
    gigabytes: float
    """The process's peak resident memory during the work, loaded models included."""


def measured(work: Callable[[], Result]) -> Measured[Result]:
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    started = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - started
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return Measured(result, seconds, int(kibibytes) * 1024 / 1e9)


def run_script(name: str, *arguments: object, statuses: Sequence[int] = (0,)) -> None:
    done = subprocess.run([sys.executable, CHECKOUT / name, *map(str, arguments)], check=False, stdout=sys.stderr)
    if done.returncode not in statuses:
        done.check_returncode()


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(titles: Sequence[str]) -> None:
    print()
    print_row(titles)
    print("|---" * len(titles) + "|")
