"""The columns of a table of features. A cell is stored as a float: a number, a category's index, or NaN if missing."""

import datetime
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datamodules.files.cells import cell
from datamodules.labels import name_key
from datamodules.messages import counted, listed, log

Cells = NDArray[np.float64]
Value = str | int | float | bool | None
DType: TypeAlias = np.dtype | pd.api.extensions.ExtensionDtype | type | str
"""A column's dtype, the class of its objects, or the name that a checkpoint stores for either."""

Categories: TypeAlias = pd.api.extensions.ExtensionArray | NDArray[np.generic]
"""A column's categories in some dtype, in the order of their indices."""
ColumnArray: TypeAlias = pd.Series | Categories

OBJECT_TYPES = {"decimal": Decimal, "date": datetime.date, "time": datetime.time, "datetime": datetime.datetime}
"""The classes that serve as the dtype of an object column, keyed by the names that pandas infers for them."""
_MOST_ANNOUNCED = 50


@dataclass(frozen=True)
class NumericColumn:
    """A numeric column, with the range and the decimals that it has in the training data."""

    name: str
    dtype: DType
    low: float
    high: float
    decimals: int
    spread: float
    """The standard deviation, in which distances are measured."""
    marker: float | None = None
    """The number that stands for a missing value in the data and for the model, such as -999."""

    ordered = True

    def __str__(self) -> str:
        kind = f"numbers with {counted(self.decimals, 'decimal')}" if self.decimals else "whole numbers"
        marker = "" if self.marker is None else f"; {cell(self.marker)} stands for a missing value"
        return f"{kind}, {cell(self.low)} to {cell(self.high)}{marker}"

    def value(self, number: float) -> Value:
        """The value that a record holds for a cell. A missing cell gives the marker, or else None."""
        number = float(self.marker) if number != number and self.marker is not None else number
        return None if number != number else int(number) if number.is_integer() and not self.decimals else number

    def series(self, cells: Cells) -> ColumnArray:
        """The cells in the training data's dtype, or as floats if that dtype cannot hold one, such as a NaN."""
        cells = cells.copy() if self.marker is None else np.nan_to_num(cells, nan=self.marker)
        if self.dtype is Decimal:
            return pd.Series([_as_object(Decimal, self.value(number)) for number in cells.tolist()], dtype=object)
        if self.dtype == np.float64:
            return cells
        with suppress(ValueError, TypeError), np.errstate(invalid="ignore"):
            # A Series costs more than the cast, and only pandas' own dtypes need one.
            typed = (cells if isinstance(self.dtype, np.dtype) else pd.Series(cells)).astype(self.dtype)
            is_exact = (typed == cells).all() if isinstance(typed, np.ndarray) else typed.dtype.kind in "iu"
            if typed.dtype.kind == "f" or is_exact:
                return typed
        return cells


DAY = 86_400
_EPOCH = np.datetime64(0, "s")
"""It is in seconds, since nanoseconds cannot reach 9999-12-31, which databases write for "never"."""


@dataclass(frozen=True, kw_only=True)
class DateColumn(NumericColumn):
    """A column of dates or times. Its cells count days or seconds from 1970, and its values are strings."""

    pattern: str
    """The `strftime` format in which the training data spells a value."""
    unit: int
    """The seconds in one step: a day's, unless the training data has times of day."""

    def __str__(self) -> str:
        return f"{'dates' if self.unit == DAY else 'times'}, {self.value(self.low)} to {self.value(self.high)}"

    def times(self, cells: Cells) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(np.rint(cells * self.unit).astype("timedelta64[s]") + _EPOCH)

    def cells_of(self, values: Sequence[object]) -> Cells:
        """The cells for dates or their ISO spellings. Anything else gives NaN."""
        spellings = pd.Series([None if pd.isna(value) else str(value).strip() for value in values], dtype=object)
        times = pd.to_datetime(spellings, format="ISO8601", errors="coerce", utc=True)
        return np.asarray((times.dt.tz_localize(None).to_numpy() - _EPOCH) / np.timedelta64(self.unit, "s"), float)

    def value(self, number: float) -> Value:
        if number != number:
            return None
        return (datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=round(number * self.unit))).strftime(
            self.pattern
        )

    def series(self, cells: Cells) -> pd.Series:
        """The cells in the training data's dtype, or as its strings."""
        times = pd.Series(self.times(cells))
        if getattr(self.dtype, "kind", None) == "M":
            return (times.dt.tz_localize("UTC") if hasattr(self.dtype, "tz") else times).astype(self.dtype)
        if self.dtype in OBJECT_TYPES.values():
            return times.dt.date if self.dtype is datetime.date else pd.Series(times.dt.to_pydatetime(), dtype=object)
        return times.dt.strftime(self.pattern).astype(self.dtype)


@dataclass(frozen=True)
class CategoricalColumn:
    """A categorical column. Its cells are indices into `values`."""

    name: str
    dtype: DType
    values: tuple[Value, ...]
    offered: int
    """The number of categories, from the start of `values`, that a counterfactual may change a cell to.

    The others, such as one that the training data lacks, reach the classifier only in rows that already have them.
    """
    ordered: bool = False
    verbatim: bool = False
    """Whether a file's cells are read as pandas reads them, keeping their spaces and their letter case."""

    low, decimals = 0, 0

    @property
    def high(self) -> int:
        return self.offered - 1

    def __str__(self) -> str:
        kind = f"{self.offered:,} {'ordered ' * self.ordered}categor{'y' if self.offered == 1 else 'ies'}"
        return f"{kind}: {listed(self.values[: self.offered], 12 if self.ordered else 3)}"

    def value(self, index: float) -> Value:
        """The category that a cell stands for, or None if the cell is missing."""
        return None if index != index else self.values[int(index)]

    def series(self, cells: Cells) -> ColumnArray:
        """The cells as categories, in the training data's dtype if that can hold them."""
        return categories_at(self._typed, cells)

    def index_of(self, value: object) -> int | None:
        """The index of a category, or None if it is unknown.

        The exact spelling is tried first, and then any that can mean only one category: `male` for `Male`, or 7 for
        `007`.
        """
        spelling = cell(value)
        return self._indices.get(spelling, self._loose_indices.get(_loose_key(spelling)))

    def including(self, values: Sequence[Value]) -> "CategoricalColumn":
        """This column with more categories, which are accepted but never suggested."""
        return replace(self, values=(*self.values, *values)) if values else self

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {cell(value): index for index, value in enumerate(self.values)}

    @cached_property
    def _loose_indices(self) -> dict[str, int | None]:
        indices: dict[str, int | None] = {}
        for spelling, index in self._indices.items():
            key = _loose_key(spelling)
            indices[key] = None if key in indices else index
        return indices

    @cached_property
    def _typed(self) -> Categories:
        given, dtype = pd.Series(self.values, dtype=object), self.dtype
        if isinstance(dtype, type) and dtype in OBJECT_TYPES.values():
            return pd.Series([_as_object(dtype, value) for value in self.values], dtype=object).values
        if isinstance(dtype, pd.CategoricalDtype):
            dtype = pd.CategoricalDtype(list(dict.fromkeys([*dtype.categories, *self.values])), dtype.ordered)
        with suppress(ValueError, TypeError):
            if list(map(json_value, typed := given.astype(dtype))) == list(self.values):
                return typed.values
        return given.values


Column = NumericColumn | CategoricalColumn


def categories_at(categories: Categories, cells: Cells) -> ColumnArray:
    """The category at each cell's index. Only objects come as a Series, which keeps pandas from inferring a dtype."""
    is_missing = np.isnan(cells)
    if is_missing.any():
        taken = pd.api.extensions.take(categories, np.where(is_missing, -1, cells).astype(np.intp), allow_fill=True)
    else:
        taken = categories[cells.astype(np.intp)]
    return pd.Series(taken, dtype=object, copy=False) if taken.dtype == object else taken


def json_value(value: object) -> Value:
    """The value as a type that JSON can hold. Anything but a number or a boolean becomes a string."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if isinstance(value, str | int | float) else str(value)


def _as_object(kind: type, value: Value) -> object:
    """The decimal, date or time that `json_value` made this value from. Any other value is left as it is."""
    try:
        return getattr(kind, "fromisoformat", kind)(str(value))
    except (ValueError, ArithmeticError):
        return value


def _loose_key(spelling: str) -> str:
    """A key that is the same for spellings that differ only in letter case, padding zeros or decimal mark."""
    key = name_key(spelling)
    if fraction := re.fullmatch(r"(-?\d+)[.,](\d+?)0*", key):
        return f"{fraction[1]}.{fraction[2]}"
    return key.lstrip("0") if key.isdigit() else key


@dataclass(frozen=True)
class Schema:
    """The feature columns, in the training data's order."""

    columns: tuple[Column, ...]

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def spreads(self) -> Cells:
        """Each column's standard deviation, or NaN for a categorical column."""
        return np.array([column.spread if isinstance(column, NumericColumn) else np.nan for column in self.columns])

    @cached_property
    def codes(self) -> tuple[str, ...]:
        """The names of the columns whose categories are numbers."""
        categories = (column for column in self.columns if isinstance(column, CategoricalColumn))
        return tuple(column.name for column in categories if column.offered and type(column.values[0]) in (int, float))

    @cached_property
    def markers(self) -> dict[str, float]:
        """The number that stands for a missing value, for each column that has one."""
        numbers = (column for column in self.columns if isinstance(column, NumericColumn))
        return {column.name: column.marker for column in numbers if column.marker is not None}

    @cached_property
    def _offered(self) -> Cells:
        return np.array(
            [column.offered if isinstance(column, CategoricalColumn) else np.inf for column in self.columns]
        )

    def unoffered(self, cells: Cells) -> NDArray[np.bool_]:
        """A mask of the cells whose category no counterfactual may change to. See `CategoricalColumn.offered`."""
        return np.asarray(cells >= self._offered)

    def frame(self, cells: Cells, categories: Mapping[str, Categories] | None = None) -> pd.DataFrame:
        """The (rows, columns) cells decoded into a DataFrame with the training data's dtypes.

        A column that is named in `categories` takes its values and its dtype from there.
        """
        own = categories or {}
        series = {
            column.name: categories_at(own[column.name], values) if column.name in own else column.series(values)
            for column, values in zip(self.columns, cells.T, strict=True)
        }
        return pd.DataFrame(series)

    def row(self, cells: Cells) -> dict[str, Value]:
        """One row's cells decoded into values by column name."""
        return {column.name: column.value(number) for column, number in zip(self.columns, cells.tolist(), strict=True)}

    def cell_distances(self, first: Cells, second: Cells, columns: slice | NDArray[np.intp] = slice(None)) -> Cells:
        """The distance between each pair of cells.

        Numbers are measured in standard deviations. Different categories are 1 apart, as are a value and a missing one.
        """
        scaled = np.abs(first - second) / self.spreads[columns]
        return np.where(np.isnan(scaled), (first != second) & ~(np.isnan(first) & np.isnan(second)), scaled)

    def log_columns(self) -> None:
        """Log the kind that was inferred for each column."""
        for column in self.columns[:_MOST_ANNOUNCED]:
            log.info("Column %s: %s", column.name, column)
        if rest := self.columns[_MOST_ANNOUNCED:]:
            categories = [column.name for column in rest if isinstance(column, CategoricalColumn)]
            log.info("Of %d more columns, these are categories: %s", len(rest), listed(categories, 100) or "none")

    def describe(self) -> list[dict[str, Any]]:
        """The columns as primitives, for a checkpoint. Our own models need no marker and no verbatim cell."""
        described = (asdict(replace(column, dtype=str(column.dtype))) for column in self.columns)
        return [{key: column[key] for key in column if key not in ("marker", "verbatim")} for column in described]

    @classmethod
    def from_description(cls, description: Sequence[Mapping[str, Any]]) -> "Schema":
        """The schema that is restored from the result of `describe`."""
        return cls(
            tuple(
                CategoricalColumn(**column) if "values" in column else NumericColumn(**column) for column in description
            )
        )
