"""Features of training data that are computed once, and kept on disk in pieces so that a stopped run goes on."""

import errno
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import TypeVar

import torch
from filelock import FileLock
from huggingface_hub import constants
from rich.console import Console
from rich.progress import track

from datamodules.messages import UserError
from explainers.core.digests import digest
from explainers.core.runtime.hardware import Hardware
from lightning_modules.training.shared_files import write_atomically

Tensors = dict[str, torch.Tensor]
Item = TypeVar("Item")


@contextmanager
def _writing_the_cache() -> Iterator[None]:
    """Report a cache that cannot be written. No flag names its folder, so the message says how to move it."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EROFS, errno.EACCES):
            raise
        raise UserError(
            f"The training data's features cannot be kept in {error.filename} ({error.strerror}). "
            "Set HF_ASSETS_CACHE to a folder that you can write to."
        ) from None


class FeatureCache:
    """The folder of files for one `key`, which has everything that the features depend on."""

    def __init__(self, key: tuple[object, ...], hardware: Hardware) -> None:
        self.hardware = hardware
        self.folder = Path(constants.HF_ASSETS_CACHE, "counterfoil", "features", digest([repr(key).encode()]))
        with _writing_the_cache():
            self.folder.mkdir(parents=True, exist_ok=True)

    def get(self, name: str, compute: Callable[[], Tensors]) -> Tensors:
        """Load a file, computing it first if it is missing.

        It is written whole and under a lock, because several processes may ask at once and a run may be killed.
        """
        path = self.folder / f"{name}.pt"
        if not path.exists():
            with _writing_the_cache(), FileLock(self.folder / "lock"):
                if not path.exists():
                    torch.save(self.hardware.within_memory(compute), file := BytesIO())
                    write_atomically(path, file.getvalue())
        return torch.load(path, mmap=True, weights_only=True)


def unit_vectors(stored: torch.Tensor) -> torch.Tensor:
    """Rows of half-precision directions in float32, and of length 1 again.

    Rounding changes a length by more than two nearly equal vectors differ, so it would decide which is the nearer.
    """
    return torch.nn.functional.normalize(stored.float())


def with_progress(items: Sequence[Item], title: str) -> Iterable[Item]:
    """The items, with a progress bar while they are gone through in a terminal."""
    console = Console(stderr=True)
    return track(items, title, console=console, transient=True, disable=not console.is_terminal)
