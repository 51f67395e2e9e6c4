"""Exports of a run as a table with a row for each counterfactual. In every format, users' text stays plain text."""

import codecs
import csv
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from io import BytesIO
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import clear_frames
from types import NoneType
from typing import TYPE_CHECKING

from datamodules.messages import counted, listed, log, require
from explainers.core.records import Explained
from explainers.core.runtime.batching import chunks
from explainers.reports.findings import Run

if TYPE_CHECKING:
    import pandas as pd
    from xlsxwriter.format import Format
    from xlsxwriter.worksheet import Worksheet

_EXCEL_CELL, _EXCEL_ROWS = 32_767, 1_048_576
_SHEET = "counterfactuals"
_LONGEST_HEADER = 2**22
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Columns = dict[str, type]
ExportRow = Sequence[object]


def _write_csv(path: Path, columns: Columns, rows: Iterable[ExportRow]) -> None:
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


def _write_workbook(path: Path, columns: Columns, rows: Iterable[ExportRow]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    content = BytesIO()  # The library cannot close an archive whose disk is full.
    with TemporaryDirectory() as scratch:
        book = Workbook(content, {"constant_memory": True, "tmpdir": scratch})
        _fill_sheet(book.add_worksheet(_SHEET), book.add_format({"num_format": "@"}), columns, rows)
        try:
            book.close()
        except FileCreateError as error:
            clear_frames(error.args[0].__traceback__)  # Its archive must be closed while `content` is still open.
            raise error.args[0] from None
    path.write_bytes(content.getbuffer())


def _fill_sheet(sheet: "Worksheet", as_text: "Format", columns: Columns, rows: Iterable[ExportRow]) -> None:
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


def _write_parquet(path: Path, columns: Columns, rows: Iterable[ExportRow]) -> None:
    import pyarrow
    from pyarrow import parquet

    kinds = {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    schema = pyarrow.schema([(name, kinds[kind]) for name, kind in columns.items()])
    with parquet.ParquetWriter(path, schema) as writer:
        for chunk in chunks(rows, 10_000):
            writer.write_table(pyarrow.table(list(zip(*chunk, strict=True)), schema=schema))


WRITERS: dict[str, Callable[[Path, Columns, Iterable[ExportRow]], None]] = {
    ".csv": _write_csv,
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
}


def read_header(path: Path) -> tuple[list[str], bool]:
    """The columns of a table file, and whether it looks written by this module. A file that is no table has none."""
    try:
        if path.suffix.lower() == ".csv":
            with path.open("rb") as file:
                line = file.readline(_LONGEST_HEADER)
            names = next(csv.reader([line.decode("utf-8-sig")]))
            has_our_marks = line.startswith(codecs.BOM_UTF8) and line.endswith(b"\r\n")
            return [name.removeprefix("'") for name in names], has_our_marks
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


def write_table(path: Path, columns: Columns, rows: Iterable[Mapping[str, object]]) -> None:
    """Write the rows in the format that the path's suffix names. The file is written whole or not at all."""

    def cell(value: object, kind: type) -> object:  # A lone surrogate has no UTF-8 form.
        return str(value).encode(errors="backslashreplace").decode() if kind is str and value is not None else value

    cells = ([cell(row.get(name), kind) for name, kind in columns.items()] for row in rows)
    draft = path.with_name(f"{path.name}.tmp")
    try:
        WRITERS[path.suffix.lower()](draft, columns, cells)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


ExportTable = tuple[Columns, Iterator[dict[str, object]]]

_SHARED_COLUMNS = {"id": str, "label": str, "prediction": str, "target": str, "status": str, "rank": int}
_PROBABILITY_COLUMNS = {"probability_before": float, "probability": float}
_JUDGE_COLUMNS = {"judge_before": str, "judge": str, "verdict": str}
SHARED_NAMES = {*_SHARED_COLUMNS, *_PROBABILITY_COLUMNS, *_JUDGE_COLUMNS}


def refuse_replacing(path: Path, columns: Columns) -> None:
    """Raise an error if a table with these `columns` would overwrite a file that is not an earlier export."""
    if not (path.is_file() and path.stat().st_size):
        return
    header, has_our_marks = read_header(path)
    # A table's export for training has the very columns of the training data, so only the file's marks tell.
    is_for_training = {"label", "orig_text"} <= {*header} or (has_our_marks and header == list(columns))
    require(
        is_for_training or {*_SHARED_COLUMNS, *_PROBABILITY_COLUMNS} - {"label"} <= {*header},
        f"{path} is not an earlier export, and would be overwritten. Choose another --to, or delete that file.",
    )


def counterfactual_table(run: Run[Explained], failures: bool) -> ExportTable:
    """The columns and rows of an export. With `failures`, an input without a counterfactual has a row too."""
    first = next(iter(run.explanations()))
    columns: Columns = (
        _SHARED_COLUMNS | run.view.columns(first) | _PROBABILITY_COLUMNS | (_JUDGE_COLUMNS if run.judge else {})
    )

    def rows() -> Iterator[dict[str, object]]:
        return (row for explanation in run.explanations() for row in _rows(run, explanation, failures))

    seen = _column_types(rows()) if object in columns.values() else {}
    return {name: seen.get(name, str) if kind is object else kind for name, kind in columns.items()}, rows()


def counterfactual_frame(run: Run[Explained], failures: bool) -> "pd.DataFrame":
    """The table of `counterfactual_table` in memory. Where an export has a picture's path, this has its array."""
    import pandas as pd

    if next(iter(run.explanations()), None) is None:
        return pd.DataFrame(columns=[*_SHARED_COLUMNS, *_PROBABILITY_COLUMNS])
    columns, rows = counterfactual_table(run, failures)
    listed_rows = list(rows)
    cells = {name: pd.Series([row.get(name) for row in listed_rows], dtype=object) for name in columns}
    return pd.DataFrame(cells).infer_objects()


def _column_types(rows: Iterable[Mapping[str, object]]) -> Columns:
    """For each column, a type that can hold all its cells."""
    seen: dict[str, set[type]] = defaultdict(set)
    for row in rows:
        for name, value in row.items():
            seen[name] |= {type(value)} - {NoneType}
    return {
        name: types.pop() if len(types) == 1 else float if types == {int, float} else str
        for name, types in seen.items()
    }


def _rows(run: Run[Explained], explanation: Explained, failures: bool) -> Iterator[dict[str, object]]:
    before, answers = explanation.probabilities or {}, run.answers(explanation)
    has_probabilities = explanation.figure() is None
    shared = {name: getattr(explanation, name, None) for name in _SHARED_COLUMNS}
    if failures and not explanation.counterfactuals:
        probability = before.get(explanation.target) if explanation.target and has_probabilities else None
        yield shared | run.view.cells(explanation, None) | {"probability_before": probability}
    for place, found in enumerate(explanation.counterfactuals):
        target = explanation.class_of(found)
        row = shared | {"rank": place + 1, "target": target}
        row |= {"probability_before": before[target], "probability": found.probability} if has_probabilities else {}
        if answers:
            row |= {"judge_before": answers.original, "judge": answers.counterfactuals[place]}
            row["verdict"] = answers.verdicts(explanation)[place]
        yield row | run.view.cells(explanation, found)


def training_table(run: Run[Explained]) -> ExportTable:
    """The columns and rows of `export --for_training`, which has the counterfactuals that have a label."""
    unlabelled = sum(label is None for explanation in _flipped(run) for label in _training_labels(run, explanation))
    columns = _column_types(_training_rows(run))
    require(
        columns or not unlabelled,
        "An audit's variants get their row's label, and other counterfactuals the judge's, but these have none. "
        "Audit an input that has a label column, or evaluate with a judge that names the classes.",
    )
    require(columns, "The run has no counterfactuals, so there is nothing to train on.")
    if unlabelled:
        log.warning("Left out %s without a label.", counted(unlabelled, "counterfactual"))
    return columns, _training_rows(run)


def _flipped(run: Run[Explained]) -> Iterator[Explained]:
    return (explanation for explanation in run.explanations() if explanation.counterfactuals)


def _training_rows(run: Run[Explained]) -> Iterator[dict[str, object]]:
    for explanation in _flipped(run):
        labelled = zip(explanation.counterfactuals, _training_labels(run, explanation), strict=True)
        rows = [run.view.training_row(explanation, found, label) for found, label in labelled if label is not None]
        yield from (row for place, row in enumerate(rows) if row not in rows[:place])


def _training_labels(run: Run[Explained], explanation: Explained) -> Sequence[str | None]:
    return run.view.training_labels(explanation, run.answers(explanation))
