"""A run as a table with a row for each counterfactual, and the files for it, in which users' text stays text."""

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
from typing import TYPE_CHECKING, Any

from datamodules.messages import counted, listed, log, require
from explainers.core.runtime.batching import chunks
from explainers.reports.findings import Run

if TYPE_CHECKING:
    import pandas as pd

_EXCEL_CELL, _EXCEL_ROWS = 32_767, 1_048_576
_SHEET = "counterfactuals"
_LONGEST_HEADER = 2**22
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Columns = dict[str, type]
ExportRow = list[Any]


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
            clear_frames(error.args[0].__traceback__)  # Its archive must end while `content` is still open.
            raise error.args[0] from None
    path.write_bytes(content.getbuffer())


def _fill_sheet(sheet: Any, as_text: Any, columns: Columns, rows: Iterable[ExportRow]) -> None:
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


ExportTable = tuple[Columns, Iterator[dict[str, Any]]]

_SHARED = {"id": str, "label": str, "prediction": str, "target": str, "status": str, "rank": int}
_PROBABILITIES = {"probability_before": float, "probability": float}
_OF_A_JUDGE = {"judge_before": str, "judge": str, "verdict": str}


def refuse_replacing(path: Path, columns: Columns) -> None:
    """Only an earlier export is replaced by a table with these `columns`."""
    if not (path.is_file() and path.stat().st_size):
        return
    header, has_our_marks = read_header(path)
    # A table's export for training has the very columns of the training data, so only the file's marks tell.
    is_for_training = {"label", "orig_text"} <= {*header} or (has_our_marks and header == list(columns))
    require(
        is_for_training or {*_SHARED, *_PROBABILITIES} - {"label"} <= {*header},
        f"{path} is not an earlier export, and would be overwritten. Choose another --to, or delete that file.",
    )


def counterfactual_table(run: Run[Any], failures: bool) -> ExportTable:
    """With `failures`, an input without a counterfactual has a row too."""
    first = next(iter(run.explanations()))
    columns: Columns = _SHARED | run.view.columns(first) | _PROBABILITIES | (_OF_A_JUDGE if run.judge else {})

    def rows() -> Iterator[dict[str, Any]]:
        return (row for one in run.explanations() for row in _rows(run, one, failures))

    seen = _types(rows()) if object in columns.values() else {}
    return {name: seen.get(name, str) if kind is object else kind for name, kind in columns.items()}, rows()


def counterfactual_frame(run: Run[Any], failures: bool) -> "pd.DataFrame":
    """The table of `counterfactual_table` in memory. Where an export has a picture's path, this has its array."""
    import pandas as pd

    if next(iter(run.explanations()), None) is None:
        return pd.DataFrame(columns=[*_SHARED, *_PROBABILITIES])
    columns, rows = counterfactual_table(run, failures)
    listed_rows = list(rows)
    cells = {name: pd.Series([row.get(name) for row in listed_rows], dtype=object) for name in columns}
    return pd.DataFrame(cells).infer_objects()


def _types(rows: Iterable[Mapping[str, Any]]) -> Columns:
    """For each column, one that holds all its cells."""
    seen: dict[str, set[type]] = defaultdict(set)
    for row in rows:
        for name, value in row.items():
            seen[name] |= {type(value)} - {NoneType}
    return {name: own.pop() if len(own) == 1 else float if own == {int, float} else str for name, own in seen.items()}


def _rows(run: Run[Any], one: Any, failures: bool) -> Iterator[dict[str, Any]]:
    before, answers = one.probabilities or {}, run.answers(one)
    shared = {name: getattr(one, name, None) for name in _SHARED}
    if failures and not one.counterfactuals:
        yield shared | run.view.cells(one, None) | {"probability_before": before.get(one.target)}
    for place, found in enumerate(one.counterfactuals):
        target = one.class_of(found)
        row = shared | {"rank": place + 1, "target": target, "probability_before": before[target]}
        row["probability"] = found.probability
        if answers:
            row |= {"judge_before": answers.original, "judge": answers.counterfactuals[place]}
            row["verdict"] = answers.verdicts(one)[place]
        yield row | run.view.cells(one, found)


def training_table(run: Run[Any]) -> ExportTable:
    unlabelled = sum(label is None for one in _flipped(run) for label in _training_labels(run, one))
    columns = _types(_training_rows(run))
    require(
        columns or not unlabelled,
        "An audit's variants get their row's label, and other counterfactuals the judge's, but these have none. "
        "Audit an input that has a label column, or evaluate with a judge that names the classes.",
    )
    require(columns, "The run has no counterfactuals, so there is nothing to train on.")
    if unlabelled:
        log.warning("Left out %s without a label.", counted(unlabelled, "counterfactual"))
    return columns, _training_rows(run)


def _flipped(run: Run[Any]) -> Iterator[Any]:
    return (one for one in run.explanations() if one.counterfactuals)


def _training_rows(run: Run[Any]) -> Iterator[dict[str, Any]]:
    for one in _flipped(run):
        labelled = zip(one.counterfactuals, _training_labels(run, one), strict=True)
        rows = [run.view.training_row(one, found, label) for found, label in labelled if label is not None]
        yield from (row for place, row in enumerate(rows) if row not in rows[:place])


def _training_labels(run: Run[Any], one: Any) -> Sequence[str | None]:
    return run.view.training_labels(one, run.answers(one))
