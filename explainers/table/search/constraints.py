"""The values that each column may change to, and what a change costs."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datamodules.messages import UserError, listed, require
from datamodules.tabular.columns import CategoricalColumn, Cells, Column, DateColumn
from datamodules.tabular.format import FeatureFormat
from datamodules.tabular.one_hot import GroupedSchema
from explainers.table.settings import TableSettings

_CONSTRAINTS = ("keep", "range", "only_up", "only_down", "max_changes", "rule")


@dataclass(frozen=True)
class AllowedValues:
    """The values that one query's cells may change to, as a grid for each column. Each array has an entry per column.

    The allowed values are `step / steps_per_unit`, for each integer `step` from `first` to `last`. `steps_per_unit` is
    100 for a column with two decimals, and 1 for integers and category indices. If `first > last`, the column is fixed.
    """

    first: Cells
    last: Cells
    steps_per_unit: Cells
    ordered: NDArray[np.bool_]

    @cached_property
    def free(self) -> NDArray[np.bool_]:
        """A mask of the columns that may change."""
        return np.asarray(self.first <= self.last)

    def nearest(self, cells: Cells, columns: int | slice = slice(None)) -> Cells:
        """The nearest allowed value for each cell of these columns, or NaN where no allowed value can replace it."""
        steps = np.rint(cells * (scale := self.steps_per_unit[columns]))
        allowed = np.clip(steps, self.first[columns], self.last[columns])
        return (
            np.where(self.free[columns] & (self.ordered[columns] | (allowed == steps)), allowed / scale, np.nan) + 0.0
        )

    def evenly_spaced(self, count: int) -> Cells:
        """`count` rows of allowed values, evenly spaced from each column's first value to its last."""
        return self.nearest(np.linspace(self.first, self.last, count) / self.steps_per_unit)

    def steps_between(self, column: int, start: float, end: float) -> range:
        """The allowed steps after `start`, up to and including `end`."""
        scale = self.steps_per_unit[column]
        last = round(end * scale)
        if not self.ordered[column] or math.isnan(start):
            return range(last, last + 1)
        if end > start:
            return range(int(max(self.first[column], _step_up_to(start, scale) + 1)), last + 1)
        return range(int(min(self.last[column], -_step_up_to(-start, scale) - 1)), last - 1, -1)


def _step_up_to(value: float | Cells, scale: float | Cells) -> Cells:
    """The largest integer `step` with `step / scale <= value`. Float error can make `floor(value * scale)` miss it."""
    step = np.rint(value * scale)
    return step - (step / scale > value)


@dataclass(frozen=True)
class FollowerLimits:
    """The constraints on a dummy or a derived column, which changes only because another does."""

    index: int
    """The column's index among the model's own."""
    low: float
    high: float
    may_rise: bool
    may_fall: bool

    def allow(self, old: Cells, new: Cells) -> NDArray[np.bool_]:
        """Whether each of the model's (rows, columns) cells keeps within the limits, or leaves the cell as it was."""
        before, after = old[:, self.index], new[:, self.index]
        is_allowed_way = ((after > before) & self.may_rise) | ((after < before) & self.may_fall)
        is_free = self.may_rise and self.may_fall
        return ~differ(before, after) | ((is_allowed_way | is_free) & (self.low <= after) & (after <= self.high))


def differ(first: Cells, second: Cells) -> NDArray[np.bool_]:
    """A mask of the cells that differ. Two missing cells do not."""
    return np.asarray((first != second) & ((first == first) | (second == second)))


def _cost_factors(grouped: GroupedSchema, costs: Mapping[str, str]) -> Cells:
    factors = np.ones(len(grouped.schema.columns))
    for name, spelling in costs.items():
        try:
            factor = float(spelling)
        except ValueError:
            factor = math.nan
        require(
            0 < factor < math.inf, f"--cost {name}={spelling} needs a number above 0. To forbid a change, use --keep."
        )
        factors[grouped.place_of(name, "--cost")] = factor
    return factors


class Constraints:
    """The user's constraints on the columns, checked against the schema and cut to the training data's ranges."""

    def __init__(self, grouped: GroupedSchema, settings: TableSettings, derived: Collection[str] = ()) -> None:
        """The `derived` columns never change by themselves."""
        schema, flags = grouped.schema, FeatureFormat()
        names, every_name = schema.names, list(dict.fromkeys([*grouped.schema.names, *grouped.model.names]))
        kept = [names[grouped.place_of(name, "--keep")] for name in settings.keep]
        up, down = (flags.columns_named(name, getattr(settings, name), every_name) for name in ("only_up", "only_down"))
        ranges = flags.assignments("range", settings.range, every_name, "hours=20:60")
        for flag, chosen in (("only_up", up), ("only_down", down), ("range", ranges)):
            unordered = [column.name for column in schema.columns if column.name in chosen and not column.ordered]
            way_out = "Use a --rule." if grouped.is_group[np.isin(names, unordered)].any() else "Give one with --order."
            require(not unordered, f"--{flag} needs an order, and {listed(unordered)} has none. {way_out}")
        self._up, self._down, self._kept = (np.isin(names, chosen) for chosen in (up, down, [*kept, *derived]))
        self.followers = [
            FollowerLimits(index, *ends, name not in (*kept, *down), name not in (*kept, *up))
            for index, (name, column) in enumerate(zip(grouped.model.names, grouped.model.columns, strict=True))
            if (name in derived or name not in names) and name in (*kept, *up, *down, *ranges)
            for ends in [_range(column, ranges) if name in ranges else (-math.inf, math.inf)]
        ]
        self.factors = _cost_factors(grouped, flags.assignments("cost", settings.cost, every_name, "age=5"))
        """The factor on the cost of changing each column."""
        self._ordered = np.array([column.ordered for column in schema.columns])
        self._schema = schema
        self._scale = 10.0 ** np.array([column.decimals for column in schema.columns])
        low, high = np.array([_bounds(column, ranges) for column in schema.columns]).T
        narrowed = any(
            ends != [column.low, column.high] for column, *ends in zip(schema.columns, low, high, strict=True)
        )
        self.flags = [f"--{name}" for name in _CONSTRAINTS if getattr(settings, name) and (name != "range" or narrowed)]
        """The flags that allow less than the training data does."""
        self.cut_short = [column for column in schema.columns if _reaches_beyond(column, ranges)]
        """The columns whose --range was cut because it reaches past the training data's range."""
        self._first, self._last = -_step_up_to(-low, self._scale), _step_up_to(high, self._scale)

    def limits(self, query: Cells) -> AllowedValues:
        """The values that this query's cells may change to.

        A cell that is missing or has no rank cannot be said to go up or down, so --only_up and --only_down freeze it.
        """
        unknown = self._schema.unoffered(query)
        frozen = self._kept | ((unknown | np.isnan(query)) & (self._up | self._down))
        first = np.where(self._up, np.fmax(self._first, -_step_up_to(-query, self._scale)), self._first)
        last = np.where(self._down, np.fmin(self._last, _step_up_to(query, self._scale)), self._last)
        return AllowedValues(first, np.where(frozen, first - 1, last), self._scale, self._ordered & ~unknown)


def _bounds(column: Column, ranges: Mapping[str, str]) -> tuple[float, float]:
    low, high = _range(column, ranges)
    return max(low, column.low), min(high, column.high)


def _reaches_beyond(column: Column, ranges: Mapping[str, str]) -> bool:
    low, high = _range(column, ranges)
    return low < column.low or high > column.high


def _range(column: Column, ranges: Mapping[str, str]) -> tuple[float, float]:
    """The ends that --range gives a column, or else the column's own. An empty end is infinite."""
    if column.name not in ranges:
        return column.low, column.high
    given = f"--range {column.name}={ranges[column.name]}"
    ends = ranges[column.name].split(":")
    require(len(ends) == 2, f"{given} needs two ends, as in 20:60. One of them may be left empty.")
    low, high = (
        _end(column, end.strip(), given) if end.strip() else side * math.inf
        for end, side in zip(ends, (-1, 1), strict=True)
    )
    require(low <= high, f"{given} starts above its end. Put the lower end first.")
    return low, high


def _end(column: Column, spelling: str, given: str) -> float:
    try:
        if isinstance(column, CategoricalColumn):
            end: float | None = column.index_of(
                {"0": False, "1": True}.get(spelling, spelling)
                if pd.api.types.is_bool_dtype(column.dtype)
                else spelling
            )
        else:
            end = column.cells_of([spelling])[0] if isinstance(column, DateColumn) else float(spelling)
    except ValueError:
        end = None
    if end is None or math.isnan(end):
        raise UserError(f'{given}: "{spelling}" is not among the column\'s {column}.')
    return end
