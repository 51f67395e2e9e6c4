"""Atomic writes and locks, for files that several runs can reach and that a killed run must leave intact."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from datamodules.messages import UserError


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write a file atomically. A lone surrogate has no UTF-8 form, and is written as an escape."""
    draft = path.with_name(f"{path.name}.tmp")
    draft.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
    draft.replace(path)


def write_json(path: Path, content: object) -> None:
    """Write a value atomically as indented JSON. NaN and infinity are refused."""
    write_atomically(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


@contextmanager
def locked(folder: Path, flag: str, name: str = ".lock") -> Iterator[None]:
    """Make the folder, and keep any second run out of it within this context."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / name).acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another run is using {folder} now. Wait for it, or choose another {flag}.") from None
    with lock:
        yield
