"""The rows of features in a table, a folder of tables, a Hub data set, or one that scikit-learn ships."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from datamodules.files.cells import RawTable, typed_table
from datamodules.files.source import TableSource
from datamodules.labels import name_key
from datamodules.messages import UserError, first_line, listed, log, require
from datamodules.splits import WHOLE, fixed_part
from datamodules.tabular.column_kinds import looks_missing
from datamodules.tabular.format import FeatureFormat
from datamodules.tabular.numerals import TEXT, are_numbers
from datamodules.tabular.rows import RawRows

_ROWS_AT_ONCE = 10_000
_ROWS_COMPARED, _FEW_ROWS = 1000, 20
_TOO_MANY_FOR_CHANCE = 8
"""Numbers of one row that are all in order."""
_TOTALS = ("total", "totals", "grandtotal", "sum")
_SHIPPED = ("breast_cancer", "iris", "wine")
"""With scikit-learn."""


@dataclass(frozen=True)
class _Expecting(FeatureFormat):
    """Finds the header by the columns that are known to be in it."""

    expected: tuple[str, ...] = ()

    def header_score(self, cells: Sequence[str]) -> int:
        return len(self._keys.intersection(map(name_key, {*cells})))

    @cached_property
    def _keys(self) -> set[str]:
        return {*map(name_key, (*self.expected, self.label_column))}


class FeatureSource(TableSource):
    def __init__(self, source: str, layout: FeatureFormat, expected: Sequence[str] = ()) -> None:
        """The `expected` names are those of the training data's columns."""
        self.layout, self._expecting = layout, _Expecting(**vars(layout), expected=tuple(expected))
        super().__init__(source, self._expecting)

    def _named_splits(self, name: str) -> dict[str, Callable[[], RawTable]]:
        splits = ("train", "test") if name.lower() in _SHIPPED else ()
        return {split: partial(_shipped, name.lower(), split, self.layout) for split in splits}

    def training_split(self) -> str:
        split = WHOLE if WHOLE in self.splits else "train"
        require(split in self.splits, f"{self.name} has no train split (it has: {listed(self.splits)}).")
        return split

    def read(self, split: str) -> RawRows:
        name, paths = self.describe(split), self.paths.get(split, [])
        if paths and all(path.suffix.lower() == ".parquet" for path in paths):  # Its dtypes are the model's.
            try:
                return RawRows(pd.concat(map(pd.read_parquet, paths)), name, self.layout)
            except (pyarrow.ArrowException, OSError) as error:
                raise UserError(f"{name} is not a Parquet file ({first_line(error)}). Save it again.") from None
        table = self.splits[split]()
        has_header = bool(self._expecting.header_score(table.header)) or _has_header(table)
        frame = _without_total(_strings(table, name, has_header), name)
        require(len(frame), f"{name} has no rows under its header.")
        return RawRows(frame, name, self.layout, True, table.delimiter, has_header)


def _shipped(name: str, split: str, layout: FeatureFormat) -> RawTable:
    from sklearn import datasets

    data = getattr(datasets, f"load_{name}")()
    rows = (
        [*data.data[row].tolist(), data.target_names[data.target[row]]]
        for row in fixed_part(data.target.tolist(), split)
    )
    return typed_table([*map(str, data.feature_names), layout.label_column], rows, layout)


def training_rows(source: Any, layout: FeatureFormat) -> RawRows:
    """From a source's name, a DataFrame or an array."""
    if isinstance(source, str | os.PathLike):
        tables = FeatureSource(os.fspath(source), layout)
        return tables.read(tables.training_split())
    require(getattr(source, "ndim", 0) == 2, "--train_data must be a path, a pandas DataFrame or a 2-D array.")
    return RawRows(
        pd.DataFrame(source).infer_objects() if isinstance(source, np.ndarray) else source, "--train_data", layout
    )


def _without_total(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    if len(frame) > 1 and name_key(last := frame.iloc[-1, 0]) in _TOTALS and (frame.iloc[:, 0] == last).sum() == 1:
        log.warning('%s: the last row, "%s", is left out.', source, last)
        return frame[:-1]
    return frame


def _has_header(table: RawTable) -> bool:
    """Whether the first row names the columns. One that has numbers may look just like the rows under it."""
    first = pd.Series([name.strip() for name in table.header], dtype=TEXT)
    is_number = are_numbers(first)
    if not is_number.any() or not table.may_lack_header:
        return True
    below = pd.DataFrame(list(islice(table.filled_rows(), _ROWS_COMPARED)), columns=first.index, dtype=TEXT)
    for place, word in first[~is_number].items():
        cells = below[place].str.strip()
        could_be_a_cell = not word or looks_missing(word) or (cells == word).any()
        if not could_be_a_cell and len(cells) and (are_numbers(cells).any() or not cells.is_unique):
            return True
    # Numbers may be names too: pandas' own from 0 on, or years and wavelengths, which are in order.
    names = pd.to_numeric(first[is_number], errors="coerce").astype(float)
    if names.tolist() == list(range(len(names))):
        return True
    numbers = below[names.index].apply(pd.to_numeric, errors="coerce").astype(float)
    stand_out = len(below) >= _FEW_ROWS and ((names < numbers.min()) | (names > numbers.max())).all()
    in_order = names.is_unique and (names.is_monotonic_increasing or names.is_monotonic_decreasing)
    return bool(in_order and (stand_out or len(names) >= _TOO_MANY_FOR_CHANCE))


def _strings(table: RawTable, source: str, has_header: bool) -> pd.DataFrame:
    """The cells with all their spaces. Arrow holds a cell in a fifth of the memory that Python takes."""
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
    for place, (name, column) in enumerate(zip(table.header, pieces, strict=True)):
        strings, padding = pyarrow.chunked_array(column, pyarrow.string()), table.padding * (place > 0)
        if place in table.opaque:
            log.warning('Left out "%s", which holds lists, objects or binary data.', name)
        elif name.strip() or compute.any(compute.match_substring_regex(strings, r"\S")).as_py():
            names.append(padding + name if has_header and name.strip() else f"Unnamed: {place}")
            padded = compute.binary_join_element_wise(padding, strings, "") if padding else strings
            columns.append(pd.arrays.ArrowStringArray(padded.cast("large_string")))
    return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(names, axis=1)
