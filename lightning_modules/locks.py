"""One run at a time in a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from datamodules.messages import UserError


@contextmanager
def locked(folder: Path, flag: str) -> Iterator[None]:
    """Makes the folder, and keeps any second run out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another run is using {folder} now. Wait for it, or choose another {flag}.") from None
    with lock:
        yield
