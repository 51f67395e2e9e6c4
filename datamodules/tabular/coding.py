"""The encoding of cells for our own networks, as positions among a few real values (levels) of each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from datamodules.messages import listed, require
from datamodules.tabular.columns import CategoricalColumn, Cells, Column, NumericColumn, Schema, Value

_QUANTILES = np.linspace(0, 1, 12)
_MOST_CATEGORIES = 100


@dataclass(frozen=True)
class Coding:
    """The levels of each column, with which rows are encoded as a network's input and decoded again."""

    schema: Schema
    levels: Sequence[Sequence[Value]]
    """The levels of each column: its commonest categories, or at most 24 of its numbers in rising order."""

    @classmethod
    def fit(cls, schema: Schema, cells: Cells) -> Self:
        return cls(schema, [levels_of(column, values) for column, values in zip(schema.columns, cells.T, strict=True)])

    def describe(self) -> dict[str, Any]:
        """The columns and their levels as primitives, for a checkpoint."""
        return {"columns": self.schema.describe(), "levels": [list(levels) for levels in self.levels]}

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        """The coding that is restored from the result of `describe`."""
        return cls(Schema.from_description(description["columns"]), description["levels"])

    @property
    def categorical(self) -> list[str]:
        """The names of the categorical columns."""
        return [column.name for column in self.schema.columns if isinstance(column, CategoricalColumn)]

    def check(self, schema: Schema, flag: str) -> None:
        """Refuse another table's schema unless it has each of our columns, with the same kind."""
        kinds = {column.name: type(column) for column in schema.columns}
        wrong = [column.name for column in self.schema.columns if kinds.get(column.name) is not type(column)]
        require(
            not wrong,
            f"{flag} was trained on {listed(wrong)}, which is no feature here, or not of the same kind. "
            "Give the data, --drop and --categorical with which it was trained.",
        )

    def positions(self, schema: Schema, cells: Cells) -> NDArray[np.float32]:
        """The cells as (rows, our columns) positions among the levels.

        A number may lie between two levels. A cell that is missing or has no level is -1.
        """
        positions = np.full((len(cells), len(self.levels)), -1, np.float32)
        for output, (index, levels) in enumerate(self._levels_in(schema)):
            column, present = schema.columns[index], ~np.isnan(cells[:, index])
            if isinstance(column, NumericColumn):
                positions[present, output] = np.interp(cells[present, index], levels, np.arange(len(levels)))
            else:
                ranks, shared = np.full(len(column.values), -1), ~np.isnan(levels)
                ranks[levels[shared].astype(np.intp)] = np.flatnonzero(shared)
                positions[present, output] = ranks[cells[present, index].astype(np.intp)]
        return positions

    def cells(self, schema: Schema, positions: NDArray[np.number]) -> Cells:
        """The rows that these positions decode to. A column that this coding lacks is NaN."""
        cells = np.full((len(positions), len(schema.columns)), np.nan)
        for column_positions, (index, levels) in zip(positions.T, self._levels_in(schema), strict=True):
            if len(levels):
                values = np.interp(column_positions, np.arange(len(levels)), levels, left=np.nan)
                cells[:, index] = values.round(schema.columns[index].decimals)
        return cells

    def _levels_in(self, schema: Schema) -> list[tuple[int, Cells]]:
        """For each of our columns, its index in another schema and its levels as cells of that schema."""
        located = []
        for index, levels in zip(map(schema.names.index, self.schema.names), self.levels, strict=True):
            column = schema.columns[index]
            located.append(
                (
                    index,
                    np.array(levels if isinstance(column, NumericColumn) else [*map(column.index_of, levels)], float),
                )
            )
        return located


def number_levels(cells: Cells) -> Cells:
    """At most 24 of a column's numbers, in rising order."""
    present = cells[~np.isnan(cells)]
    # The second set covers the rest of a column in which nearly every row has 0.
    return np.union1d(*(np.quantile(sample, _QUANTILES, method="nearest") for sample in (present, np.unique(present))))


def levels_of(column: Column, cells: Cells) -> list[Value]:
    """A column's commonest categories, or at most 24 of its numbers in rising order."""
    present = cells[~np.isnan(cells)]
    if isinstance(column, NumericColumn):
        levels = number_levels(cells)
    else:
        counts = np.bincount(present.astype(np.intp), minlength=column.offered)[: column.offered]
        levels = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES])
    return [column.value(level) for level in levels.tolist()]
