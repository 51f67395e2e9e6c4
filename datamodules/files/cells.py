"""The form that every table is read into, whatever its file's format: a header, and rows of strings."""

import gzip
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from datamodules.files.formats import FileFormat
from datamodules.files.spool import Spool
from datamodules.messages import require

HEADER_SEARCH_ROWS = 50


@dataclass(frozen=True)
class RawTable:
    """A table as it was read, with every cell as a string."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """The rows, each as long as the header. An empty cell is `""`."""
    classes: Sequence[str] = ()
    """The class names in order, where the source declares them."""
    opaque: Collection[int] = ()
    """The indices of the columns that hold lists, objects or binary data. Those cells are empty."""
    delimiter: str | None = None
    padding: str = ""
    """The space that follows each delimiter in the file. It has been removed from the cells."""
    may_lack_header: bool = False
    """Whether the header may really be a row of data. Rows that equal it have then been kept."""

    def filled_rows(self) -> Iterator[Sequence[str]]:
        """Yield the rows that are not blank."""
        return (row for row in self.rows if any(map(str.strip, row)))

    def require_plain(self, column: int, source: str, way_out: str) -> None:
        """Raise a `UserError` if the column holds lists, objects or binary data."""
        require(
            column not in self.opaque,
            f'{source} has lists, objects or binary data in its column "{self.header[column]}". {way_out}',
        )


def typed_table(
    header: Sequence[str], rows: Iterable[Iterable[object]], layout: FileFormat, classes: Sequence[str] = ()
) -> RawTable:
    """Return a table of strings, made from the rows of a file whose cells have types."""
    opaque = set()

    def as_text(column: int, value: object) -> str:
        if isinstance(value, bytes):
            try:
                return value.decode(layout.encoding)
            except UnicodeError:
                pass
        elif not isinstance(value, list | tuple | dict):
            return cell(value)
        opaque.add(column)
        return ""

    return RawTable(
        header, Spool([as_text(column, value) for column, value in enumerate(row)] for row in rows), classes, opaque
    )


def cell(value: object) -> str:
    """Return a value as a cell's text. None and NaN become empty, and a whole number loses its `.0`."""
    if value is None or value != value:
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def find_header_row(rows: Sequence[Sequence[str]], layout: FileFormat) -> int:
    """Return the index of the header, which is the first row that names the most wanted columns.

    If no row names any, it is the first row that has more than one filled cell, and so is more than a title.
    """
    scores = [layout.header_score(row) for row in rows]
    if not any(scores):
        scores = [min(2, sum(map(bool, row))) for row in rows]
    return scores.index(max(scores))


def table_from_rows(header: Sequence[str], rows: Iterable[Sequence[str]], layout: FileFormat) -> RawTable:
    """Return a table whose rows are padded or cut to the header's length.

    Repeats of the header, which concatenated files have, are dropped unless the header may be a row of data.
    """
    padded = ([*row, *[""] * (len(header) - len(row))][: len(header)] for row in rows)
    kept = Spool(row for row in padded if len(header) == 1 or layout.may_lack_header or row != header)
    return RawTable(header, kept, may_lack_header=layout.may_lack_header)


def table_kind(path: Path) -> str:
    """Return the suffix that tells a table's format, such as `.csv` for both a.CSV and a.csv.gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_table(path: Path, mode: str, encoding: str | None = None) -> IO[Any]:
    """Open a table's file, and decompress it if its name ends in `.gz`."""
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, encoding=encoding)


def lines_of(path: Path, layout: FileFormat) -> Iterator[str]:
    """Yield the lines of a text file, without byte order marks."""
    with open_table(path, "rt", layout.encoding) as file:
        for line in file:
            yield line.removeprefix("\ufeff")
