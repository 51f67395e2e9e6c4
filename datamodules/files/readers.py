"""The readers that turn a table file of any supported format into rows of strings."""

import csv
import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datamodules.files.cells import (
    HEADER_SEARCH_ROWS,
    RawTable,
    cell,
    find_header_row,
    lines_of,
    open_table,
    table_from_rows,
    table_kind,
    typed_table,
)
from datamodules.files.delimited import read_delimited, read_plain_text
from datamodules.files.formats import FileFormat
from datamodules.labels import name_key
from datamodules.messages import UserError, first_line, listed, require

if TYPE_CHECKING:
    from datasets import Dataset
    from pyarrow import RecordBatch, Table


def is_table(path: Path) -> bool:
    """Return whether the path has the suffix of a supported table format."""
    return table_kind(path) in _READERS


def read_table(path: Path, layout: FileFormat) -> RawTable:
    """Read a table with the reader that its suffix calls for."""
    require(
        is_table(path),
        f"{path} is not a kind of table that can be read. Save it as one of: {listed(_READERS)} (.gz may follow).",
    )
    try:
        return _READERS[table_kind(path)](path, layout)
    except UnicodeError:
        raise UserError(
            f"{path} is not {layout.encoding} text. Name its encoding with {layout.flag}encoding: "
            'Excel on Windows saves CSV as cp1252 in Western Europe and America, and "Unicode Text" as utf-16 '
            f"with {layout.flag}delimiter tab."
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} cannot be read ({first_line(error)}). Save or copy it again.") from None


def dataset_table(dataset: "Dataset", layout: FileFormat, source: str) -> RawTable:
    """Return the wanted columns of a Hugging Face data set as a table."""
    selected = dataset.select_columns(layout.columns_to_read(dataset.column_names, source))
    names = {column: getattr(feature, "names", ()) for column, feature in selected.features.items()}
    return _arrow_table(selected.column_names, selected.with_format("arrow").iter(1000), names, layout, source)


def _read_parquet(path: Path, layout: FileFormat) -> RawTable:
    import pyarrow
    from pyarrow import parquet

    try:
        with open_table(path, "rb") as file:
            # Without a buffer's size, a whole row group is read at once, and it may hold a million rows.
            stored = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            header = layout.columns_to_read(stored.schema_arrow.names, str(path))
            metadata = json.loads((stored.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
            features = metadata.get("info", {}).get("features", {})
            names = {
                column: feature.get("names", ()) for column, feature in features.items() if isinstance(feature, dict)
            }
            return _arrow_table(
                header, stored.iter_batches(1000, columns=header, use_threads=False), names, layout, str(path)
            )
    except pyarrow.ArrowException as error:
        raise UserError(f"{path} is not a Parquet file ({first_line(error)}). Save it again.") from None


def _arrow_table(
    header: list[str],
    batches: Iterable["Table | RecordBatch"],
    names: dict[str, Sequence[str]],
    layout: FileFormat,
    source: str,
) -> RawTable:
    """Return Arrow batches as a table. `names` has the class names of each column that holds class numbers."""

    def values(batch: "Table | RecordBatch", column: str) -> list[object]:
        stored = batch[column]
        if classes := names.get(column):
            return [None if number is None or number < 0 else classes[number] for number in stored.to_pylist()]
        # A float32 is converted through its shortest spelling, so that 0.1 does not become 0.10000000149.
        return list((stored.cast("string").cast("double") if stored.type == "float" else stored).to_pylist())

    rows = (row for batch in batches for row in zip(*(values(batch, column) for column in header), strict=True))
    labels = (column for column in header if name_key(column) == name_key(layout.columns.get("label_column", "")))
    require(len({*header}) == len(header), f"{source} has several columns of one name. Rename all but one.")
    return typed_table(header, rows, layout, names.get(next(labels, ""), ()))


def _read_json(path: Path, layout: FileFormat) -> RawTable:
    header: dict[str, str] = {}
    for record in _json_objects(path, layout):
        header |= {name_key(name): name for name in record if name_key(name) not in header}
    records = ({name_key(name): value for name, value in record.items()} for record in _json_objects(path, layout))
    return typed_table(list(header.values()), (map(record.get, header) for record in records), layout)


def _json_objects(path: Path, layout: FileFormat) -> Iterator[dict[str, object]]:
    """Yield the objects of a file that holds one JSON array, or one object on each line."""
    way_out = "Write an array of objects, or one object on each line."
    if next(filter(str.strip, lines_of(path, layout)), "").lstrip().startswith("["):
        elements = _parse_json("".join(lines_of(path, layout)))
        require(elements is not None, f"{path} is not valid JSON. {way_out}")
        records = ((f"item {number}", element) for number, element in enumerate(elements, start=1))
    else:
        lines = enumerate(lines_of(path, layout), start=1)
        records = ((f"line {number}", _parse_json(line)) for number, line in lines if line.strip())
    for location, record in records:
        require(isinstance(record, dict), f"{path}, {location} is not a JSON object. {way_out}")
        yield record


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _read_workbook(path: Path, layout: FileFormat) -> RawTable:
    from python_calamine import CalamineError, CalamineWorkbook

    tables = {}
    try:
        with open_table(path, "rb") as file:
            book = CalamineWorkbook.from_filelike(BytesIO(file.read()))
        for name in book.sheet_names:
            if layout.sheet is None or name_key(name) == name_key(layout.sheet):
                rows = [[cell(value) for value in row] for row in book.get_sheet_by_name(name).to_python()] or [[]]
                start = find_header_row(rows[:HEADER_SEARCH_ROWS], layout)
                tables[name] = table_from_rows(rows[start], rows[start + 1 :], layout)
    except CalamineError as error:
        raise UserError(f"{path} is not a workbook that can be read ({first_line(error)}). Save it again.") from None
    way_out = f"Choose one with {layout.flag}sheet."
    require(tables, f'{path} has no sheet "{layout.sheet}" (it has: {listed(book.sheet_names)}). {way_out}')
    matching = [name for name, table in tables.items() if layout.header_score(table.header)] or list(tables)[:1]
    require(len(matching) == 1, f"{path} has such a table on several sheets ({listed(matching)}). {way_out}")
    return tables[matching[0]]


_READERS: dict[str, Callable[[Path, FileFormat], RawTable]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".jsonl": _read_json,
    ".ndjson": _read_json,
    ".json": _read_json,
    ".txt": read_plain_text,
    ".parquet": _read_parquet,
    ".xlsx": _read_workbook,
    ".xls": _read_workbook,
    ".ods": _read_workbook,
}


_MAX_BYTES = 10_000_000


def read_rows_without_header(path: Path, encoding: str = "utf-8") -> list[list[str]]:
    """Return the non-empty rows of a text file or of a workbook's first sheet. No row is taken for a header."""
    require(path.is_file(), f"There is no file {path}. Check the path.")
    require(path.stat().st_size <= _MAX_BYTES, f"{path} has over {_MAX_BYTES:,} bytes. Give a shorter table.")
    rows = _first_sheet_rows(path) if table_kind(path) in (".xlsx", ".xls", ".ods") else _delimited_rows(path, encoding)
    return [row for row in rows if "".join(row).strip()]


def _first_sheet_rows(path: Path) -> list[list[str]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        return [list(map(cell, row)) for row in CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()]
    except CalamineError as error:
        raise UserError(f"{path} is not a workbook that can be read ({first_line(error)}). Save it again.") from None


def _delimited_rows(path: Path, encoding: str) -> list[list[str]]:
    """Return the rows of a delimited text file.

    The delimiter is the one that splits the most rows, and among equals the least likely to be part of a cell.
    """
    require(table_kind(path) in (".csv", ".tsv", ".txt"), f"{path} must be a .csv, .tsv, .txt or Excel file.")
    try:
        lines = list(lines_of(path, FileFormat(encoding=encoding)))
        parses = [list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)) for delimiter in "\t;|,"]
    except UnicodeError:
        raise UserError(f"{path} is not {encoding} text. Save it so, or name its encoding with --encoding.") from None
    except (csv.Error, OSError, EOFError) as error:
        raise UserError(f"{path} cannot be read ({first_line(error)}). Save it again.") from None
    return max(parses, key=lambda rows: sum(len(row) > 1 for row in rows))
