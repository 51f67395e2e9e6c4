"""Reading rows of features from a table, a folder of tables, a Hub data set or a data set of scikit-learn."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from datamodules.files.cells import RawTable, typed_table
from datamodules.files.source import TableSource
from datamodules.labels import name_key
from datamodules.messages import UserError, first_line, log, require
from datamodules.splits import fixed_split
from datamodules.tabular.column_kinds import looks_missing
from datamodules.tabular.format import FeatureFormat
from datamodules.tabular.numerals import TEXT, are_numbers
from datamodules.tabular.rows import RawRows

_ROWS_AT_ONCE = 10_000
_ROWS_COMPARED, _FEW_ROWS = 1000, 20
_TOO_MANY_FOR_CHANCE = 8
"""If a row has this many numbers and they are all in order, it is taken for a header."""
_TOTALS = ("total", "totals", "grandtotal", "sum")
_SKLEARN_DATASETS = ("breast_cancer", "iris", "wine")
"""The data sets that are installed with scikit-learn."""


@dataclass(frozen=True)
class _FormatWithExpectedColumns(FeatureFormat):
    """A format that recognizes the header row by the column names that are expected in it."""

    expected: tuple[str, ...] = ()

    def header_score(self, cells: Sequence[str]) -> int:
        return len(self._keys.intersection(map(name_key, {*cells})))

    @cached_property
    def _keys(self) -> set[str]:
        return {*map(name_key, (*self.expected, self.label_column))}


class FeatureSource(TableSource):
    """A source of tables whose splits are read as rows of features."""

    def __init__(self, source: str, layout: FeatureFormat, expected: Sequence[str] = ()) -> None:
        """`expected` names the training data's columns, which help to find the header row."""
        self.layout, self._header_format = layout, _FormatWithExpectedColumns(**vars(layout), expected=tuple(expected))
        super().__init__(source, self._header_format)

    def _named_splits(self, name: str) -> dict[str, Callable[[], RawTable]]:
        splits = ("train", "test") if name.lower() in _SKLEARN_DATASETS else ()
        return {split: partial(_sklearn_split, name.lower(), split, self.layout) for split in splits}

    def read(self, split: str) -> RawRows:
        name, paths = self.describe(split), self.paths.get(split, [])
        if paths and all(path.suffix.lower() == ".parquet" for path in paths):  # The model expects its dtypes.
            try:
                return RawRows(pd.concat(map(pd.read_parquet, paths)), name, self.layout)
            except (pyarrow.ArrowException, OSError) as error:
                raise UserError(f"{name} is not a Parquet file ({first_line(error)}). Save it again.") from None
        table = self.splits[split]()
        has_header = bool(self._header_format.header_score(table.header)) or _has_header(table)
        frame = _without_total(_string_frame(table, name, has_header), name)
        require(len(frame), f"{name} has no rows under its header.")
        return RawRows(frame, name, self.layout, True, table.delimiter, has_header)


def _sklearn_split(name: str, split: str, layout: FeatureFormat) -> RawTable:
    from sklearn import datasets

    data = getattr(datasets, f"load_{name}")()
    rows = (
        [*data.data[row].tolist(), data.target_names[data.target[row]]]
        for row in fixed_split(data.target.tolist(), split)
    )
    return typed_table([*map(str, data.feature_names), layout.label_column], rows, layout)


def training_rows(source: object, layout: FeatureFormat) -> RawRows:
    """The training table, read from a source's name or taken from a DataFrame or a 2-D array."""
    if isinstance(source, str | os.PathLike):
        tables = FeatureSource(os.fspath(source), layout)
        return tables.read(tables.training_split())
    require(getattr(source, "ndim", 0) == 2, "--train_data must be a path, a pandas DataFrame or a 2-D array.")
    return RawRows(
        pd.DataFrame(source).infer_objects() if isinstance(source, np.ndarray) else source, "--train_data", layout
    )


def _without_total(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    """The frame without its last row, if that is a spreadsheet's row of totals."""
    if len(frame) > 1 and name_key(last := frame.iloc[-1, 0]) in _TOTALS and (frame.iloc[:, 0] == last).sum() == 1:
        log.warning('%s: the last row, "%s", is left out.', source, last)
        return frame[:-1]
    return frame


def _has_header(table: RawTable) -> bool:
    """Whether the first row names the columns. A header with numbers may look just like the rows under it."""
    first = pd.Series([name.strip() for name in table.header], dtype=TEXT)
    is_number = are_numbers(first)
    if not is_number.any() or not table.may_lack_header:
        return True
    below = pd.DataFrame(list(islice(table.filled_rows(), _ROWS_COMPARED)), columns=first.index, dtype=TEXT)
    for index, word in first[~is_number].items():
        cells = below[index].str.strip()
        could_be_a_cell = not word or looks_missing(word) or (cells == word).any()
        if not could_be_a_cell and len(cells) and (are_numbers(cells).any() or not cells.is_unique):
            return True
    # Columns may be named by numbers too: by pandas' defaults from 0 on, or by years or wavelengths in order.
    names = pd.to_numeric(first[is_number], errors="coerce").astype(float)
    if names.tolist() == list(range(len(names))):
        return True
    numbers = below[names.index].apply(pd.to_numeric, errors="coerce").astype(float)
    stand_out = len(below) >= _FEW_ROWS and ((names < numbers.min()) | (names > numbers.max())).all()
    in_order = names.is_unique and (names.is_monotonic_increasing or names.is_monotonic_decreasing)
    return bool(in_order and (stand_out or len(names) >= _TOO_MANY_FOR_CHANCE))


def _string_frame(table: RawTable, source: str, has_header: bool) -> pd.DataFrame:
    """The cells as strings, with their spaces kept. Arrow holds a cell in a fifth of the memory that Python takes."""
    pieces: list[list[pyarrow.Array]] = [[] for _ in table.header]
    rows = table.filled_rows()
    if has_header and table.may_lack_header and len(table.header) > 1:
        rows = (row for row in rows if row != table.header)
    elif not has_header:
        rows = chain([table.header], rows)
    try:
        while chunk := list(islice(rows, _ROWS_AT_ONCE)):
            for column, cells in zip(pieces, zip(*chunk, strict=True), strict=True):
                column.append(pyarrow.array(cells, pyarrow.string()))
    except UnicodeError:
        raise UserError(f"{source} has half of a Unicode character in a cell. Mend it.") from None
    names, columns = [], []
    for index, (name, column) in enumerate(zip(table.header, pieces, strict=True)):
        strings, padding = pyarrow.chunked_array(column, pyarrow.string()), table.padding * (index > 0)
        if index in table.opaque:
            log.warning('Left out "%s", which holds lists, objects or binary data.', name)
        elif name.strip() or compute.any(compute.match_substring_regex(strings, r"\S")).as_py():
            names.append(padding + name if has_header and name.strip() else f"Unnamed: {index}")
            padded = compute.binary_join_element_wise(padding, strings, "") if padding else strings
            columns.append(pd.arrays.ArrowStringArray(padded.cast("large_string")))
    return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(names, axis=1)
