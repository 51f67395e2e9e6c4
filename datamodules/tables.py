"""Table files of every supported kind, read as a header and rows of strings."""

import csv
import gzip
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from datamodules.labels import name_key
from datamodules.messages import UserError, counted, first_line, listed, log, require
from datamodules.spool import Spool
from datamodules.table_format import TableFormat

HEADER_SEARCH_ROWS = 50


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """Each as long as the header. An empty cell is `""`."""
    classes: Sequence[str] = ()
    """The class names in order, where the source declares them."""


def is_table(path: Path) -> bool:
    return _kind(path) in _READERS


def read_table(path: Path, layout: TableFormat) -> Table:
    require(
        is_table(path),
        f"{path} is not a kind of table that can be read. Save it as one of: {listed(_READERS)} (.gz may follow).",
    )
    try:
        return _READERS[_kind(path)](path, layout)
    except UnicodeError:
        raise UserError(
            f"{path} is not {layout.encoding} text. Name its encoding with {layout.flag}encoding: "
            'Excel on Windows saves CSV as cp1252 in Western Europe and America, and "Unicode Text" as utf-16.'
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} cannot be read ({first_line(error)}). Save or copy it again.") from None


def dataset_table(dataset: Any, layout: TableFormat, source: str) -> Table:
    """The wanted columns of a `datasets.Dataset`, with class numbers turned into their names."""
    header = dataset.column_names
    text, label, row_id = (None if place is None else header[place] for place in layout.locate(header, source))
    wanted = dataset.select_columns(list(dict.fromkeys(filter(None, (text, label, row_id)))))
    classes = getattr(dataset.features.get(label), "names", ())

    def cell(name: str, value: Any) -> str:
        if classes and name == label:
            return "" if value is None or value < 0 else classes[value]
        return _cell(value)

    rows = (row for batch in wanted.iter(1000) for row in zip(*batch.values(), strict=True))
    return Table(wanted.column_names, Spool(list(map(cell, wanted.column_names, row)) for row in rows), classes)


def _kind(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _open(path: Path, mode: str, encoding: str | None = None) -> IO[Any]:
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, encoding=encoding)


def _lines(path: Path, layout: TableFormat) -> Iterator[str]:
    with _open(path, "rt", layout.encoding) as file:
        for line in file:
            yield line.removeprefix("\ufeff")


def _cell(value: object) -> str:
    if value is None or value != value:
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _header_place(rows: Sequence[Sequence[str]], layout: TableFormat) -> int:
    """The first row that names most of the wanted columns; failing that the widest, for the error message."""
    scores = [layout.header_score(row) for row in rows]
    if not any(scores):
        scores = [min(2, sum(map(bool, row))) for row in rows]
    return scores.index(max(scores))


def _under_header(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """Without the header's repeats, which files joined end to end have."""
    padded = ([*row, *[""] * (len(header) - len(row))][: len(header)] for row in rows)
    return Table(header, Spool(row for row in padded if len(header) == 1 or row != header))


def _read_delimited(path: Path, layout: TableFormat) -> Table:
    csv.field_size_limit(2**31 - 1)
    lines = _lines(path, layout)
    top = list(islice(lines, HEADER_SEARCH_ROWS))
    require("".join(top).strip(), f"{path} is empty. It needs a header row and a row for each text.")
    delimiters = layout.delimiters
    if _kind(path) == ".tsv":
        delimiters.sort(key=lambda delimiter: delimiter != "\t")

    def split(line: str) -> tuple[list[str], str]:
        readings = [(next(csv.reader([line], delimiter=mark, skipinitialspace=True)), mark) for mark in delimiters]
        return max(readings, key=lambda reading: (layout.header_score(reading[0]), len(reading[0])))

    start = _header_place([split(line)[0] for line in top], layout)
    names, delimiter = split(top[start])
    if not layout.header_score(names):
        raise layout.missing("text_column", names, str(path))
    if "".join(top[:start]).strip():
        log.info("%s: the header is on line %d; the lines above it are ignored.", path, start + 1)
    reader = csv.reader(
        chain(top[start:], lines),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if layout.quotes else csv.QUOTE_NONE,
        skipinitialspace=delimiter + " " in top[start],
        strict=True,
    )
    rows = _checked_rows(reader, path, start, layout)
    return _under_header(next(rows), rows)


def _checked_rows(reader: Any, path: Path, start: int, layout: TableFormat) -> Iterator[list[str]]:
    """The header, which is `start` lines into the file, and the rows under it."""
    columns, line, delimiter = 0, start + 1, reader.dialect.delimiter
    try:
        for row in reader:
            columns = columns or len(row)
            if "".join(row[columns:]).strip():
                raise UserError(_too_many_cells(f"{path}, line {line}", len(row), columns, delimiter, layout))
            yield row
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line}: the double quotes do not enclose a cell ({error}). "
            f"If quotes are part of the texts, pass {layout.flag}quotes false; "
            f"if the cells are not separated by {delimiter!r}, pass {layout.flag}delimiter."
        ) from None


def _too_many_cells(place: str, cells: int, columns: int, delimiter: str, layout: TableFormat) -> str:
    way_out = (
        f"If the whole line is one text, pass {layout.flag}delimiter none."
        if columns == 1
        else f"Put texts that contain it in double quotes, or name another separator with {layout.flag}delimiter."
    )
    header = counted(columns, "column")
    return f"{place}: {delimiter!r} splits it into {cells} cells, but the header has {header}. {way_out}"


def _read_json_lines(path: Path, layout: TableFormat) -> Table:
    header: dict[str, str] = {}
    for record in _json_objects(path, layout):
        header = {name_key(name): name for name in record} | header
    records = ({name_key(name): value for name, value in one.items()} for one in _json_objects(path, layout))
    return Table(list(header.values()), Spool([_cell(record.get(key)) for key in header] for record in records))


def _json_objects(path: Path, layout: TableFormat) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(_lines(path, layout), start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except ValueError:
            record = None
        require(isinstance(record, dict), f"{path}, line {number} is not a JSON object. Write one object on each line.")
        cells = {name_key(name): value for name, value in record.items()}
        require(
            not isinstance(cells.get(name_key(layout.text_column)), list | dict),
            f"{path}, line {number}: the text is a list or an object. Choose a string with {layout.flag}text_column.",
        )
        yield record


def _read_text_lines(path: Path, layout: TableFormat) -> Table:
    return Table([layout.text_column], Spool([line.removesuffix("\n")] for line in _lines(path, layout)))


def _read_parquet(path: Path, layout: TableFormat) -> Table:
    import pyarrow
    from datasets import Dataset
    from pyarrow import parquet

    try:
        with _open(path, "rb") as file:
            dataset = Dataset(parquet.read_table(pyarrow.BufferReader(file.read())))
    except pyarrow.ArrowException as error:
        raise UserError(f"{path} is not a Parquet file ({first_line(error)}). Save it again.") from None
    return dataset_table(dataset, layout, str(path))


def _read_workbook(path: Path, layout: TableFormat) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    tables = {}
    try:
        with _open(path, "rb") as file:
            book = CalamineWorkbook.from_filelike(BytesIO(file.read()))
        for name in book.sheet_names:
            if layout.sheet is None or name_key(name) == name_key(layout.sheet):
                rows = [[_cell(value) for value in row] for row in book.get_sheet_by_name(name).to_python()] or [[]]
                start = _header_place(rows[:HEADER_SEARCH_ROWS], layout)
                tables[name] = _under_header(rows[start], rows[start + 1 :])
    except CalamineError as error:
        raise UserError(f"{path} is not a workbook that can be read ({first_line(error)}). Save it again.") from None
    way_out = f"Choose one with {layout.flag}sheet."
    require(tables, f'{path} has no sheet "{layout.sheet}" (it has: {listed(book.sheet_names)}). {way_out}')
    fitting = [name for name, table in tables.items() if layout.header_score(table.header)] or list(tables)[:1]
    require(len(fitting) == 1, f"{path} has texts on several sheets ({listed(fitting)}). {way_out}")
    return tables[fitting[0]]


_READERS: dict[str, Callable[[Path, TableFormat], Table]] = {
    ".csv": _read_delimited,
    ".tsv": _read_delimited,
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
    ".json": _read_json_lines,
    ".txt": _read_text_lines,
    ".parquet": _read_parquet,
    ".xlsx": _read_workbook,
    ".xls": _read_workbook,
    ".ods": _read_workbook,
}
