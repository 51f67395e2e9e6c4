"""The columns of a table of features. Inside, a cell is a float: a number, a category's place, or NaN if missing."""

import datetime
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datamodules.files.cells import cell
from datamodules.labels import name_key
from datamodules.messages import counted, listed, log

Cells = NDArray[np.float64]
Value = str | int | float | bool | None

OBJECT_TYPES = {"decimal": Decimal, "date": datetime.date, "time": datetime.time, "datetime": datetime.datetime}
"""The classes that stand as the dtype of a column of such objects, by the names that pandas gives them."""
_MOST_ANNOUNCED = 50


@dataclass(frozen=True)
class Numbers:
    name: str
    dtype: Any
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
        number = float(self.marker) if number != number and self.marker is not None else number
        return None if number != number else int(number) if number.is_integer() and not self.decimals else number

    def series(self, cells: Cells) -> Any:
        """The cells in the training data's dtype, unless that would alter one, as an integer's would a missing one."""
        cells = cells.copy() if self.marker is None else np.nan_to_num(cells, nan=self.marker)
        if self.dtype is Decimal:
            return pd.Series([_as_object(Decimal, self.value(number)) for number in cells.tolist()], dtype=object)
        with suppress(ValueError, TypeError), np.errstate(invalid="ignore"):
            # A Series costs more than the cast, and only pandas' own dtypes need one.
            typed = (cells if isinstance(self.dtype, np.dtype) else pd.Series(cells)).astype(self.dtype)
            if typed.dtype.kind == "f" or np.array_equal(np.asarray(typed, float), cells, equal_nan=True):
                return typed
        return cells


@dataclass(frozen=True)
class Categories:
    name: str
    dtype: Any
    values: tuple[Value, ...]
    offered: int
    """How many of the values may be suggested. The rest are passed on as they were given."""
    ordered: bool = False
    verbatim: bool = False
    """Whether a file's cells count as pandas reads them, with their spaces and their letter case."""

    low, decimals = 0, 0

    @property
    def high(self) -> int:
        return self.offered - 1

    def __str__(self) -> str:
        kind = f"{self.offered:,} {'ordered ' * self.ordered}categor{'y' if self.offered == 1 else 'ies'}"
        return f"{kind}: {listed(self.values[: self.offered], 12 if self.ordered else 3)}"

    def value(self, place: float) -> Value:
        return None if place != place else self.values[int(place)]

    def series(self, cells: Cells) -> pd.Series:
        places = np.nan_to_num(cells, nan=-1).astype(np.intp)
        taken = pd.api.extensions.take(self._typed, places, allow_fill=True)
        return pd.Series(taken, dtype=taken.dtype, copy=False)

    def place(self, value: object) -> int | None:
        """By its exact spelling, else by any that can mean only one category: `male` for `Male`, or 7 for `007`."""
        spelling = cell(value)
        return self._places.get(spelling, self._loose_places.get(_loosely(spelling)))

    def including(self, values: Sequence[Value]) -> "Categories":
        return replace(self, values=(*self.values, *values)) if values else self

    @cached_property
    def _places(self) -> dict[str, int]:
        return {cell(value): place for place, value in enumerate(self.values)}

    @cached_property
    def _loose_places(self) -> dict[str, int | None]:
        places: dict[str, int | None] = {}
        for spelling, place in self._places.items():
            key = _loosely(spelling)
            places[key] = None if key in places else place
        return places

    @cached_property
    def _typed(self) -> Any:
        given, dtype = pd.Series(self.values, dtype=object), self.dtype
        if isinstance(dtype, type) and dtype in OBJECT_TYPES.values():
            return pd.Series([_as_object(dtype, value) for value in self.values], dtype=object).values
        if isinstance(dtype, pd.CategoricalDtype):
            dtype = pd.CategoricalDtype(list(dict.fromkeys([*dtype.categories, *self.values])), dtype.ordered)
        with suppress(ValueError, TypeError):
            if list(map(plain, typed := given.astype(dtype))) == list(self.values):
                return typed.values
        return given.values


Column = Numbers | Categories


def plain(value: object) -> Value:
    """As JSON can hold it."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if isinstance(value, str | int | float) else str(value)


def _as_object(kind: Any, value: Value) -> object:
    """The decimal, date or time that `plain` made this value from. Any other value is left as it is."""
    try:
        return getattr(kind, "fromisoformat", kind)(str(value))
    except (ValueError, ArithmeticError):
        return value


def _loosely(spelling: str) -> str:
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
        """NaN for categories."""
        return np.array([column.spread if isinstance(column, Numbers) else np.nan for column in self.columns])

    @cached_property
    def codes(self) -> tuple[str, ...]:
        """The columns whose categories are numbers."""
        categories = (column for column in self.columns if isinstance(column, Categories))
        return tuple(one.name for one in categories if one.offered and type(one.values[0]) in (int, float))

    @cached_property
    def markers(self) -> dict[str, float]:
        """The number that stands for a missing value, for each column that has one."""
        numbers = (column for column in self.columns if isinstance(column, Numbers))
        return {column.name: column.marker for column in numbers if column.marker is not None}

    @cached_property
    def _offered(self) -> Cells:
        return np.array([column.offered if isinstance(column, Categories) else np.inf for column in self.columns])

    def unoffered(self, cells: Cells) -> NDArray[np.bool_]:
        """Which cells hold a category that is passed on, but never suggested."""
        return np.asarray(cells >= self._offered)

    def frame(self, cells: Cells) -> pd.DataFrame:
        series = {column.name: column.series(cells[:, place]) for place, column in enumerate(self.columns)}
        return pd.DataFrame(series)

    def row(self, cells: Cells) -> dict[str, Value]:
        return {column.name: column.value(one) for column, one in zip(self.columns, cells.tolist(), strict=True)}

    def gaps(self, one: Cells, other: Cells, columns: Any = slice(None)) -> Cells:
        """Each cell's distance: in standard deviations, and 1 between categories or from a missing value."""
        scaled = np.abs(one - other) / self.spreads[columns]
        return np.where(np.isnan(scaled), (one != other) & ~(np.isnan(one) & np.isnan(other)), scaled)

    def announce(self) -> None:
        for column in self.columns[:_MOST_ANNOUNCED]:
            log.info("Column %s: %s", column.name, column)
        if rest := self.columns[_MOST_ANNOUNCED:]:
            categories = [column.name for column in rest if isinstance(column, Categories)]
            log.info("Of %d more columns, these are categories: %s", len(rest), listed(categories, 100) or "none")

    def describe(self) -> list[dict[str, Any]]:
        """The columns as primitives, for a checkpoint. Our own models need no marker and no verbatim cell."""
        described = (asdict(replace(column, dtype=str(column.dtype))) for column in self.columns)
        return [{key: column[key] for key in column if key not in ("marker", "verbatim")} for column in described]

    @classmethod
    def described(cls, description: Sequence[Mapping[str, Any]]) -> "Schema":
        return cls(tuple(Categories(**one) if "values" in one else Numbers(**one) for one in description))
