"""A list that lives on disk once it is long, so that memory does not grow with a table."""

import pickle
import weakref
from array import array
from collections.abc import Iterable, Sequence
from tempfile import SpooledTemporaryFile
from typing import TypeVar, overload

Item = TypeVar("Item")

_BYTES_IN_MEMORY = 2**20


class Spool(Sequence[Item]):
    """A read-only sequence whose items are pickled into a temporary file, which moves to disk once it is large."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._file = SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._ends = array("q", [0])
        for item in items:
            self._ends.append(self._ends[-1] + self._file.write(pickle.dumps(item)))

    def __len__(self) -> int:
        return len(self._ends) - 1

    @overload
    def __getitem__(self, index: int) -> Item: ...

    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...

    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        selected = range(len(self))[index]
        if isinstance(selected, range):
            return [self[position] for position in selected]
        self._file.seek(self._ends[selected])
        return pickle.loads(self._file.read(self._ends[selected + 1] - self._ends[selected]))
