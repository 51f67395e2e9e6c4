"""The readers of CSV, TSV and plain text files."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from datamodules.files.cells import HEADER_SEARCH_ROWS, RawTable, find_header_row, lines_of, table_from_rows, table_kind
from datamodules.files.formats import NO_DELIMITER, FileFormat, TextFormat
from datamodules.files.spool import Spool
from datamodules.labels import name_key
from datamodules.messages import UserError, counted, log, require

_MAX_SEEN_VALUES = 10_000
_MAX_HEADER_LINES = 10_000


def read_plain_text(path: Path, layout: FileFormat) -> RawTable:
    """Read a .txt file as one text per line, or as a table if it has a delimiter or is not read for texts.

    Excel's "Text" and "Unicode Text" formats are such tables.
    """
    if not isinstance(layout, TextFormat) or (layout.delimiter and layout.delimiters != [NO_DELIMITER]):
        return read_delimited(path, layout)
    if layout.delimiter is None:
        _check_first_line(path, layout)
    return RawTable([layout.text_column], Spool([line.removesuffix("\n")] for line in lines_of(path, layout)))


def _check_first_line(path: Path, layout: TextFormat) -> None:
    """Refuse a file of texts whose first line looks like a table's header, and warn if that line has tabs."""
    first = next(filter(str.strip, _possible_headers(path, layout)), "")
    for delimiter in filter(first.__contains__, layout.delimiters):
        way_out = (
            f"If it is a table, pass {layout.flag}delimiter {'tab' if delimiter.isspace() else repr(delimiter)}; "
            f"if each line is a text, pass {layout.flag}delimiter none."
        )
        score = layout.header_score([name.strip('"\n') for name in first.split(delimiter)])
        require(score < (1 if delimiter == "\t" else 2), f"{path} starts with what looks like a header. {way_out}")
        if delimiter == "\t":
            log.warning("%s has tabs in its first line, and each whole line is read as a text. %s", path, way_out)


def _possible_headers(path: Path, layout: FileFormat) -> Iterator[str]:
    """Yield each line of the file. A line that ends inside a quoted cell is joined with the rest of its row."""
    for index, line in enumerate(lines_of(path, layout)):
        length = 1
        for delimiter in layout.delimiters if layout.quotes and line.count('"') % 2 else ():
            below = islice(lines_of(path, layout), index, index + _MAX_HEADER_LINES)
            reader = csv.reader(below, delimiter=delimiter, skipinitialspace=True, strict=True)
            with suppress(csv.Error):
                next(reader)
                length = max(length, reader.line_num)
        yield line if length == 1 else "".join(islice(lines_of(path, layout), index, index + length))


def read_delimited(path: Path, layout: FileFormat) -> RawTable:
    """Read a CSV or TSV file, and detect its header's line and, unless it is given, its delimiter."""
    csv.field_size_limit(2**31 - 1)
    top = list(islice(_possible_headers(path, layout), HEADER_SEARCH_ROWS))
    require("".join(top).strip(), f"{path} is empty. It needs a header and rows under it.")
    delimiters = layout.delimiters
    if table_kind(path) != ".csv":
        delimiters.sort(key=lambda delimiter: delimiter != "\t")

    def split(line: str) -> tuple[list[str], str]:
        parses = [
            (next(csv.reader(io.StringIO(line), delimiter=candidate, skipinitialspace=True)), candidate)
            for candidate in delimiters
        ]
        return max(parses, key=lambda parse: (layout.header_score(parse[0]), len(parse[0])))

    start = find_header_row([split(line)[0] for line in top], layout)
    names, delimiter = split(top[start])
    if layout.needed and not layout.header_score(names):
        raise layout.missing_column_error(layout.needed, names, str(path))
    if "".join(top[:start]).strip():
        log.info("%s: the header is on line %d; the lines above it are ignored.", path, start + 1)
    spaced = delimiter + " " in top[start]
    rows = _DelimitedFile(path, layout, start, delimiter, spaced).checked_rows()
    return replace(table_from_rows(next(rows), rows, layout), delimiter=delimiter, padding=" " * spaced)


class _Record(NamedTuple):
    """One row of a CSV file, which spans several lines if a quoted cell has line breaks."""

    number: int
    """The line number at which the record starts."""
    lines: list[str]
    cells: list[str]


@dataclass(frozen=True)
class _DelimitedFile:
    """A CSV or TSV file whose header line and delimiter have been found."""

    path: Path
    layout: FileFormat
    start: int
    """The number of lines above the header."""
    delimiter: str
    spaced: bool
    """Whether a space follows each delimiter."""

    def checked_rows(self) -> Iterator[list[str]]:
        """Yield the header and the rows under it. Raise a `UserError` if a row seems to be split wrongly."""
        columns, ambiguous = 0, False
        for record in self._records():
            columns = columns or len(record.cells)
            if len(record.cells) > columns and "".join(record.cells[columns:]).strip():
                raise self._too_many_cells(record, columns)
            ambiguous = ambiguous or _has_surplus_cells(record, columns) or bool(self._lines_as_rows(record, columns))
            yield record.cells
        if ambiguous:
            self._check_ambiguous_records(columns)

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

    def _lines_as_rows(self, record: _Record, columns: int) -> list[list[str]]:
        """Return a multi-line record's lines as rows, if each would be a whole row were quotes ordinary characters."""
        if len(record.lines) == 1 or columns == 1:
            return []
        rows = [line.rstrip("\n").split(self.delimiter) for line in record.lines if line.strip()]
        return rows if all(len(row) == columns for row in rows) else []

    def _check_ambiguous_records(self, columns: int) -> None:
        """Check each record that can be read in two ways against the values that the other rows have."""
        seen: list[set[str]] = [set() for _ in range(columns)]
        for record in islice(self._records(), 1, None):
            if len(record.cells) <= columns:
                for values, value in zip(seen, record.cells, strict=False):
                    if value.strip() and len(values) < _MAX_SEEN_VALUES:
                        values.add(name_key(value[:100]))
        for record in islice(self._records(), 1, None):
            if _has_surplus_cells(record, columns):
                last = record.cells[columns - 1]
                if name_key(last[:100]) not in seen[-1] and (any(seen) or last.startswith(" ")):
                    raise self._too_many_cells(record, columns)
            elif rows := self._lines_as_rows(record, columns):
                # Left of the quoted cell the first line's cells were read as cells, and right of it the last line's.
                quoted = next(column for column, value in enumerate(record.cells) if "\n" in value)
                hidden = [(column, row[column]) for row in rows[1:] for column in range(quoted)]
                hidden += [(column, row[column]) for row in rows[:-1] for column in range(quoted + 1, columns)]
                familiar = sum(name_key(value) in seen[column] for column, value in hidden if not value.startswith(" "))
                require(
                    self.delimiter != "\t" and not familiar,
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


def _has_surplus_cells(record: _Record, columns: int) -> bool:
    """Return whether a record has more cells than the header, and its cell in the last column is filled.

    Either the row ends in a needless delimiter, or a delimiter inside a cell has pushed an empty cell off its end.
    """
    return len(record.cells) > columns and bool(record.cells[columns - 1].strip())
