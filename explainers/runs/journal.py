"""A run's records on disk. A kill at any moment loses none that was written, and repeats none.

`explanations.jsonl` always holds the first records in order. Processes that work side by side write theirs to
parts, each line after the record's number, and those are moved over once they are next.
"""

import heapq
import json
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from datamodules.files.spool import Spool
from datamodules.messages import UserError
from explainers.core.records import Explanation
from lightning_modules.training.shared_files import locked

Write = Callable[[int, Explanation], None]
Parsed = TypeVar("Parsed")


class Line(NamedTuple):
    number: int
    """The record's, among the run's rows."""
    record: bytes
    file: Path
    place: int
    """In that file, from 1."""


def _whole_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each after its place. A kill may leave the last one torn."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        yield from ((place, line) for place, line in enumerate(file, start=1) if line.endswith(b"\n"))


def _damaged(file: Path, place: int) -> UserError:
    return UserError(f"{file}, line {place} is damaged. Delete that line, and the run's command explains its row anew.")


def _numbered(part: Path) -> Iterator[Line]:
    for place, line in _whole_lines(part):
        number, _, record = line.partition(b"\t")
        if not number.isdigit():
            raise _damaged(part, place)
        yield Line(int(number), record, part, place)


class Journal:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "explanations.jsonl"
        self.parts_folder = folder / "parts"

    def _parts(self) -> list[Path]:
        return sorted(self.parts_folder.glob("*.part"))

    def _waiting(self, first: int) -> Iterator[Line]:
        """The parts' records from that number on. Each part is in order."""
        merged = heapq.merge(*map(_numbered, self._parts()))
        return (next(same) for number, same in groupby(merged, lambda line: line.number) if number >= first)

    def lines(self) -> Iterator[Line]:
        """Every finished record, in order. An unfinished run may have gaps."""
        count = 0
        for place, line in _whole_lines(self.path):
            if line.strip():
                yield Line(count, line, self.path, place)
                count += 1
        yield from self._waiting(count)

    def records(self, parse: Callable[[Any], Parsed]) -> Iterator[Parsed]:
        for line in self.lines():
            try:
                parsed = parse(json.loads(line.record))
            except UserError:
                raise
            except (ValueError, KeyError, TypeError, AttributeError):
                raise _damaged(line.file, line.place) from None
            yield parsed

    def require_no_writer(self) -> None:
        """A process of an earlier run may have outlived the others."""
        for lock in self.parts_folder.glob("*.lock"):
            with locked(self.parts_folder, "--output", lock.name):
                pass
            lock.unlink(missing_ok=True)

    def clear(self) -> None:
        self.require_no_writer()
        for file in (*self._parts(), self.path):
            file.unlink(missing_ok=True)

    def renumber(self, numbers: Sequence[int | None]) -> None:
        """Gives each line that number, and drops those with None. No record is ever only in memory."""
        records, earlier = Spool(line.record for line in self.lines()), self._parts()
        self.parts_folder.mkdir(exist_ok=True)
        draft = self.parts_folder / f"{uuid.uuid4().hex}.tmp"
        with draft.open("wb") as file:
            for number, place in sorted((one, place) for place, one in enumerate(numbers) if one is not None):
                file.write(b"%d\t%s" % (number, records[place]))
            _sync(file)
        draft.replace(draft.with_suffix(".part"))
        self.path.write_bytes(b"")
        for part in earlier:
            part.unlink()

    def settle(self) -> None:
        """Drops a torn last line, and moves over the parts' records that are next. No process may be writing."""
        self.require_no_writer()
        count = size = 0
        for _, record in _whole_lines(self.path):
            count, size = count + bool(record.strip()), size + len(record)
        with self.path.open("ab") as file:
            file.truncate(size)
            for line in self._waiting(count):
                if line.number > count:
                    break
                file.write(line.record)
                count += 1
            _sync(file)
        for part in self._parts():
            if all(line.number < count for line in _numbered(part)):
                part.unlink()
        with suppress(OSError):
            self.parts_folder.rmdir()

    @contextmanager
    def writing(self, alone: bool) -> Iterator[Write]:
        """For records in ascending order."""
        if alone and not self._parts():
            with self.path.open("ab") as file:
                yield lambda _, explanation: _append(file, explanation.to_json())
            return
        name = uuid.uuid4().hex
        with (
            locked(self.parts_folder, "--output", f"{name}.lock"),
            (self.parts_folder / f"{name}.part").open("xb") as file,
        ):
            yield lambda number, explanation: _append(file, f"{number}\t{explanation.to_json()}")


def _sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _append(file: IO[bytes], line: str) -> None:
    # A lone surrogate has no UTF-8 form; its backslash form is also its JSON escape.
    file.write(line.encode(errors="backslashreplace") + b"\n")
    file.flush()
