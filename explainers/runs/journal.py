"""A run's records on disk. If the run is killed at any moment, no written record is lost or repeated.

`explanations.jsonl` always holds the first records, in order. Processes that work in parallel write to part files,
where each line starts with its record's number. A record is moved to the main file once all before it are there.
"""

import heapq
import json
import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

from datamodules.files.spool import Spool
from datamodules.messages import UserError
from explainers.core.records import Explanation, Record
from lightning_modules.training.shared_files import locked

WriteRecord = Callable[[int, Explanation], None]
Parsed = TypeVar("Parsed")


class Line(NamedTuple):
    """A stored record that is not parsed yet, and where it was read."""

    number: int
    """The record's position among the run's rows, counted from 0."""
    record: bytes
    file: Path
    line_number: int
    """The line's position in its file, counted from 1."""


def _complete_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """A file's lines with their line numbers, without a last line that a kill cut short."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        yield from ((line_number, line) for line_number, line in enumerate(file, start=1) if line.endswith(b"\n"))


def _damaged(file: Path, line_number: int) -> UserError:
    return UserError(
        f"{file}, line {line_number} is damaged. Delete that line, and the run's command explains its row anew."
    )


def _read_part(part: Path) -> Iterator[Line]:
    for line_number, line in _complete_lines(part):
        number, _, record = line.partition(b"\t")
        if not number.isdigit():
            raise _damaged(part, line_number)
        yield Line(int(number), record, part, line_number)


class Journal:
    """Reads and writes a folder's records, in `explanations.jsonl` and in the part files."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "explanations.jsonl"
        self.parts_folder = folder / "parts"

    def _parts(self) -> list[Path]:
        return sorted(self.parts_folder.glob("*.part"))

    def _lines_in_parts(self, first: int) -> Iterator[Line]:
        """The part files' records from the number `first` on, in order and without repeats. Each file is sorted."""
        merged = heapq.merge(*map(_read_part, self._parts()))
        return (next(duplicates) for number, duplicates in groupby(merged, lambda line: line.number) if number >= first)

    def lines(self) -> Iterator[Line]:
        """Every finished record, in order. An unfinished run may have gaps."""
        count = 0
        for line_number, line in _complete_lines(self.path):
            if line.strip():
                yield Line(count, line, self.path, line_number)
                count += 1
        yield from self._lines_in_parts(count)

    def records(self, parse: Callable[[Record], Parsed]) -> Iterator[Parsed]:
        """Every finished record after `parse`, in order. A damaged line raises a `UserError` that names it."""
        for line in self.lines():
            try:
                parsed = parse(json.loads(line.record))
            except UserError:
                raise
            except (ValueError, KeyError, TypeError, AttributeError):
                raise _damaged(line.file, line.line_number) from None
            yield parsed

    def require_no_writer(self) -> None:
        """Raise a `UserError` if a process is still writing, as one of an earlier run may outlive the others."""
        for lock in self.parts_folder.glob("*.lock"):
            with locked(self.parts_folder, "--output", lock.name):
                pass
            lock.unlink(missing_ok=True)

    def clear(self) -> None:
        self.require_no_writer()
        for file in (*self._parts(), self.path):
            file.unlink(missing_ok=True)

    def renumber(self, numbers: Sequence[int | None]) -> None:
        """Give each record its new number, and drop those whose number is None.

        The new file is complete before the old ones go, so that no record is ever only in memory.
        """
        records, old_parts = Spool(line.record for line in self.lines()), self._parts()
        self.parts_folder.mkdir(exist_ok=True)
        draft = self.parts_folder / f"{uuid.uuid4().hex}.tmp"
        with draft.open("wb") as file:
            kept = ((number, index) for index, number in enumerate(numbers) if number is not None)
            for number, index in sorted(kept):
                file.write(b"%d\t%s" % (number, records[index]))
            _sync(file)
        draft.replace(draft.with_suffix(".part"))
        self.path.write_bytes(b"")
        for part in old_parts:
            part.unlink()

    def merge_parts(self) -> None:
        """Drop an incomplete last line, and move the records that come next from the part files to the main file.

        No process may be writing.
        """
        self.require_no_writer()
        count = size = 0
        for _, record in _complete_lines(self.path):
            count, size = count + bool(record.strip()), size + len(record)
        with self.path.open("ab") as file:
            file.truncate(size)
            for line in self._lines_in_parts(count):
                if line.number > count:
                    break
                file.write(line.record)
                count += 1
            _sync(file)
        for part in self._parts():
            if all(line.number < count for line in _read_part(part)):
                part.unlink()
        with suppress(OSError):
            self.parts_folder.rmdir()

    @contextmanager
    def writing(self, alone: bool) -> Iterator[WriteRecord]:
        """Yield a function that appends a record under its number. The numbers must ascend.

        A process that works `alone` writes to the main file, unless there are part files. Any other gets a part file.
        """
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
