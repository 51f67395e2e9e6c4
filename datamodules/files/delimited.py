"""CSV, TSV and plain text files."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from datamodules.files.cells import HEADER_SEARCH_ROWS, RawTable, header_place, lines_of, table_kind, under_header
from datamodules.files.formats import NO_DELIMITER, FileFormat, TextFormat
from datamodules.files.spool import Spool
from datamodules.labels import name_key
from datamodules.messages import UserError, counted, log, require

_MOST_KNOWN_VALUES = 10_000
_MOST_HEADER_LINES = 10_000


def read_plain_text(path: Path, layout: FileFormat) -> RawTable:
    """A text on each line, unless it is a table, as Excel's "Text" and "Unicode Text" are."""
    if not isinstance(layout, TextFormat) or (layout.delimiter and layout.delimiters != [NO_DELIMITER]):
        return read_delimited(path, layout)
    if layout.delimiter is None:
        _question_first_line(path, layout)
    return RawTable([layout.text_column], Spool([line.removesuffix("\n")] for line in lines_of(path, layout)))


def _question_first_line(path: Path, layout: TextFormat) -> None:
    first = next(filter(str.strip, _possible_headers(path, layout)), "")
    for mark in filter(first.__contains__, layout.delimiters):
        ways = (
            f"If it is a table, pass {layout.flag}delimiter {'tab' if mark.isspace() else repr(mark)}; "
            f"if each line is a text, pass {layout.flag}delimiter none."
        )
        score = layout.header_score([name.strip('"\n') for name in first.split(mark)])
        require(score < (1 if mark == "\t" else 2), f"{path} starts with what looks like a header. {ways}")
        if mark == "\t":
            log.warning("%s has tabs in its first line, and each whole line is read as a text. %s", path, ways)


def _possible_headers(path: Path, layout: FileFormat) -> Iterator[str]:
    """Each line of the file. One that ends inside a quoted cell comes with the other lines of its row."""
    for place, line in enumerate(lines_of(path, layout)):
        length = 1
        for mark in layout.delimiters if layout.quotes and line.count('"') % 2 else ():
            below = islice(lines_of(path, layout), place, place + _MOST_HEADER_LINES)
            reader = csv.reader(below, delimiter=mark, skipinitialspace=True, strict=True)
            with suppress(csv.Error):
                next(reader)
                length = max(length, reader.line_num)
        yield line if length == 1 else "".join(islice(lines_of(path, layout), place, place + length))


def read_delimited(path: Path, layout: FileFormat) -> RawTable:
    csv.field_size_limit(2**31 - 1)
    top = list(islice(_possible_headers(path, layout), HEADER_SEARCH_ROWS))
    require("".join(top).strip(), f"{path} is empty. It needs a header and rows under it.")
    delimiters = layout.delimiters
    if table_kind(path) != ".csv":
        delimiters.sort(key=lambda delimiter: delimiter != "\t")

    def split(line: str) -> tuple[list[str], str]:
        readings = [
            (next(csv.reader(io.StringIO(line), delimiter=mark, skipinitialspace=True)), mark) for mark in delimiters
        ]
        return max(readings, key=lambda reading: (layout.header_score(reading[0]), len(reading[0])))

    start = header_place([split(line)[0] for line in top], layout)
    names, delimiter = split(top[start])
    if layout.needed and not layout.header_score(names):
        raise layout.no_column(layout.needed, names, str(path))
    if "".join(top[:start]).strip():
        log.info("%s: the header is on line %d; the lines above it are ignored.", path, start + 1)
    spaced = delimiter + " " in top[start]
    rows = _Delimited(path, layout, start, delimiter, spaced).checked_rows()
    return replace(under_header(next(rows), rows, layout), delimiter=delimiter, padding=" " * spaced)


class _Record(NamedTuple):
    number: int
    """Of its first line."""
    lines: list[str]
    cells: list[str]


@dataclass(frozen=True)
class _Delimited:
    path: Path
    layout: FileFormat
    start: int
    """The lines above the header."""
    delimiter: str
    spaced: bool

    def checked_rows(self) -> Iterator[list[str]]:
        """The header and the rows under it."""
        columns, doubts = 0, False
        for record in self._records():
            columns = columns or len(record.cells)
            if len(record.cells) > columns and "".join(record.cells[columns:]).strip():
                raise self._too_many_cells(record, columns)
            doubts = doubts or _overhangs(record, columns) or bool(self._rows_within(record, columns))
            yield record.cells
        if doubts:
            self._settle_doubts(columns)

    def _records(self) -> Iterator[_Record]:
        consumed: list[str] = []

        def lines() -> Iterator[str]:
            for line in islice(lines_of(self.path, self.layout), self.start, None):
                consumed.append(line)
                yield line

        number = self.start + 1
        try:
            for cells in csv.reader(
                lines(),
                delimiter=self.delimiter,
                quoting=csv.QUOTE_MINIMAL if self.layout.quotes else csv.QUOTE_NONE,
                skipinitialspace=self.spaced,
                strict=True,
            ):
                yield _Record(number, consumed, cells)
                number, consumed = number + len(consumed), []
        except csv.Error as error:
            raise UserError(
                f"{self.path}, line {number}: the double quotes do not enclose a cell ({error}). "
                f"If quotes are part of the texts, pass {self.layout.flag}quotes false; "
                f"if the cells are not separated by {self.delimiter!r}, pass {self.layout.flag}delimiter."
            ) from None

    def _rows_within(self, record: _Record, columns: int) -> list[list[str]]:
        """The lines of a record, if there are several and each would be a whole row were quotes mere characters."""
        if len(record.lines) == 1 or columns == 1:
            return []
        rows = [line.rstrip("\n").split(self.delimiter) for line in record.lines if line.strip()]
        return rows if all(len(row) == columns for row in rows) else []

    def _settle_doubts(self, columns: int) -> None:
        """A record that can be read in two ways is judged by the values that the other rows have."""
        known: list[set[str]] = [set() for _ in range(columns)]
        for record in islice(self._records(), 1, None):
            if len(record.cells) <= columns:
                for values, value in zip(known, record.cells, strict=False):
                    if value.strip() and len(values) < _MOST_KNOWN_VALUES:
                        values.add(name_key(value[:100]))
        for record in islice(self._records(), 1, None):
            if _overhangs(record, columns):
                last = record.cells[columns - 1]
                if name_key(last[:100]) not in known[-1] and (any(known) or last.startswith(" ")):
                    raise self._too_many_cells(record, columns)
            elif rows := self._rows_within(record, columns):
                # Left of the quoted cell the first line's cells were read as cells, and right of it the last line's.
                quoted = next(place for place, value in enumerate(record.cells) if "\n" in value)
                hidden = [(place, row[place]) for row in rows[1:] for place in range(quoted)]
                hidden += [(place, row[place]) for row in rows[:-1] for place in range(quoted + 1, columns)]
                usual = sum(name_key(value) in known[place] for place, value in hidden if not value.startswith(" "))
                require(
                    self.delimiter != "\t" and not usual,
                    f"{self.path}, line {record.number}: a double quote joins {len(rows)} lines into one row, though "
                    f"each looks like a row. If quotes are part of the texts, pass {self.layout.flag}quotes false; "
                    "if it is one row, save the table as Excel, Parquet or JSON Lines.",
                )

    def _too_many_cells(self, record: _Record, columns: int) -> UserError:
        flag = f"{self.layout.flag}delimiter"
        way_out = (
            f"If the whole line is one text, pass {flag} none."
            if columns == 1
            else f"Put cells that contain it in double quotes, or name another separator with {flag}."
        )
        return UserError(
            f"{self.path}, line {record.number}: {self.delimiter!r} splits it into {len(record.cells)} cells, "
            f"but the header has {counted(columns, 'column')}. {way_out}"
        )


def _overhangs(record: _Record, columns: int) -> bool:
    """Either the row ends in a needless delimiter, or one inside a cell has pushed an empty cell off its end."""
    return len(record.cells) > columns and bool(record.cells[columns - 1].strip())
