"""Table files, in which users' text stays text."""

import codecs
import csv
from collections.abc import Callable, Iterable, Mapping
from io import BytesIO
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import clear_frames
from typing import Any

from datamodules.messages import counted, listed, log, require
from explainers.core.runtime.batching import chunks

_EXCEL_CELL, _EXCEL_ROWS = 32_767, 1_048_576
_SHEET = "counterfactuals"
_LONGEST_HEADER = 2**22
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Columns = dict[str, type]
Row = list[Any]


def _write_csv(path: Path, columns: Columns, rows: Iterable[Row]) -> None:
    guarded = 0
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Without the mark, Excel assumes another encoding.
        writer = csv.writer(file)
        for row in chain([list(columns)], rows):
            formulas = [type(value) is str and value.lstrip(" ").startswith(_FORMULA_STARTS) for value in row]
            writer.writerow(f"'{value}" if formula else value for value, formula in zip(row, formulas, strict=True))
            guarded += sum(formulas)
    if guarded:
        log.warning(
            "An apostrophe now leads %s that a spreadsheet would run as a formula. .xlsx and .parquet need none.",
            counted(guarded, "cell"),
        )


def _write_workbook(path: Path, columns: Columns, rows: Iterable[Row]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    content = BytesIO()  # The library cannot close an archive whose disk is full.
    with TemporaryDirectory() as scratch:
        book = Workbook(content, {"constant_memory": True, "tmpdir": scratch})
        _fill_sheet(book.add_worksheet(_SHEET), book.add_format({"num_format": "@"}), columns, rows)
        try:
            book.close()
        except FileCreateError as error:
            clear_frames(error.args[0].__traceback__)  # Its archive must end while `content` is still open.
            raise error.args[0] from None
    path.write_bytes(content.getbuffer())


def _fill_sheet(sheet: Any, as_text: Any, columns: Columns, rows: Iterable[Row]) -> None:
    for place, name in enumerate(columns):
        sheet.set_column(place, place, 60 if name.endswith(("text", "pair")) else 18)
    sheet.freeze_panes(1, 0)
    for number, row in enumerate(chain([list(columns)], rows)):
        require(
            number < _EXCEL_ROWS and all(len(str(value)) <= _EXCEL_CELL for value in row),
            f"Excel holds {_EXCEL_ROWS:,} rows and {_EXCEL_CELL:,} characters in a cell, which the row of "
            f"{listed(row[:1])} goes past. Export to .csv or .parquet.",
        )
        for place, value in enumerate(row):
            if type(value) is str:
                # The library takes a string of this shape for its own rich-text markup.
                if value.startswith("<r>") and value.endswith("</r>"):
                    sheet.write_rich_string(number, place, value[0], value[1], value[2:], as_text)
                else:
                    sheet.write_string(number, place, value, as_text)
            elif value is not None:
                sheet.write(number, place, value)


def _write_parquet(path: Path, columns: Columns, rows: Iterable[Row]) -> None:
    import pyarrow
    from pyarrow import parquet

    kinds = {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    schema = pyarrow.schema([(name, kinds[kind]) for name, kind in columns.items()])
    with parquet.ParquetWriter(path, schema) as writer:
        for chunk in chunks(rows, 10_000):
            writer.write_table(pyarrow.table(list(zip(*chunk, strict=True)), schema=schema))


WRITERS: dict[str, Callable[[Path, Columns, Iterable[Row]], None]] = {
    ".csv": _write_csv,
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
}


def read_header(path: Path) -> tuple[list[str], bool]:
    """The columns of a table's file, and whether it has the marks of the writers here. No columns if it is no table."""
    try:
        if path.suffix.lower() == ".csv":
            with path.open("rb") as file:
                line = file.readline(_LONGEST_HEADER)
            names = next(csv.reader([line.decode("utf-8-sig")]))
            return [name.removeprefix("'") for name in names], line.startswith(codecs.BOM_UTF8) and line.endswith(
                b"\r\n"
            )
        if path.suffix.lower() == ".parquet":
            from pyarrow import parquet

            schema = parquet.read_schema(path)
            return schema.names, not schema.metadata
        from python_calamine import CalamineWorkbook

        book = CalamineWorkbook.from_path(path)
        return list(map(str, book.get_sheet_by_index(0).to_python(nrows=1)[0])), book.sheet_names == [_SHEET]
    except PermissionError:
        raise
    except Exception:  # Each library refuses foreign bytes in its own way.
        return [], False


def write_table(path: Path, columns: Columns, rows: Iterable[Mapping[str, Any]]) -> None:
    """Whole or not at all."""

    def cell(value: Any, kind: type) -> Any:  # A lone surrogate has no UTF-8 form.
        return str(value).encode(errors="backslashreplace").decode() if kind is str and value is not None else value

    cells = ([cell(row.get(name), kind) for name, kind in columns.items()] for row in rows)
    draft = path.with_name(f"{path.name}.tmp")
    try:
        WRITERS[path.suffix.lower()](draft, columns, cells)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
