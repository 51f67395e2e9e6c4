"""A table as a header and rows of strings, whatever kind of file it came from."""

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
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """Each as long as the header. An empty cell is `""`."""
    classes: Sequence[str] = ()
    """The class names in order, where the source declares them."""
    opaque: Collection[int] = ()
    """The places of the columns that hold lists, objects or binary data. Those cells are empty."""
    delimiter: str | None = None
    padding: str = ""
    """The space after each delimiter, which the cells have lost."""
    may_lack_header: bool = False
    """Whether the header is merely the file's first row. Its repeats are then still among the rows."""

    def filled_rows(self) -> Iterator[Sequence[str]]:
        return (row for row in self.rows if any(map(str.strip, row)))

    def require_plain(self, place: int, source: str, way_out: str) -> None:
        require(
            place not in self.opaque,
            f'{source} has lists, objects or binary data in its column "{self.header[place]}". {way_out}',
        )


def typed_table(
    header: Sequence[str], rows: Iterable[Iterable[object]], layout: FileFormat, classes: Sequence[str] = ()
) -> RawTable:
    """From a file whose cells have types."""
    opaque = set()

    def plain(place: int, value: object) -> str:
        if isinstance(value, bytes):
            try:
                return value.decode(layout.encoding)
            except UnicodeError:
                pass
        elif not isinstance(value, list | tuple | dict):
            return cell(value)
        opaque.add(place)
        return ""

    return RawTable(header, Spool([plain(*one) for one in enumerate(row)] for row in rows), classes, opaque)


def cell(value: object) -> str:
    if value is None or value != value:
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def header_place(rows: Sequence[Sequence[str]], layout: FileFormat) -> int:
    """The first row that names most of the wanted columns; failing that the first that is more than a title."""
    scores = [layout.header_score(row) for row in rows]
    if not any(scores):
        scores = [min(2, sum(map(bool, row))) for row in rows]
    return scores.index(max(scores))


def under_header(header: Sequence[str], rows: Iterable[Sequence[str]], layout: FileFormat) -> RawTable:
    """The table without the header's repeats, which files joined end to end have, unless the header may be a row."""
    padded = ([*row, *[""] * (len(header) - len(row))][: len(header)] for row in rows)
    kept = Spool(row for row in padded if len(header) == 1 or layout.may_lack_header or row != header)
    return RawTable(header, kept, may_lack_header=layout.may_lack_header)


def table_kind(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_table(path: Path, mode: str, encoding: str | None = None) -> IO[Any]:
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, encoding=encoding)


def lines_of(path: Path, layout: FileFormat) -> Iterator[str]:
    with open_table(path, "rt", layout.encoding) as file:
        for line in file:
            yield line.removeprefix("\ufeff")
