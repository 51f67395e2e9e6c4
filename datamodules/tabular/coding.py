"""Cells as a network takes them: positions among a few real values of each column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from datamodules.messages import listed, require
from datamodules.tabular.columns import Categories, Cells, Column, Numbers, Schema, Value

_QUANTILES = np.linspace(0, 1, 12)
_MOST_CATEGORIES = 100


@dataclass(frozen=True)
class Coding:
    schema: Schema
    levels: Sequence[Sequence[Value]]
    """For each column its commonest categories, or at most 24 of its numbers in rising order."""

    @classmethod
    def fit(cls, schema: Schema, cells: Cells) -> Self:
        return cls(schema, [levels_of(column, own) for column, own in zip(schema.columns, cells.T, strict=True)])

    def describe(self) -> dict[str, Any]:
        return {"columns": self.schema.describe(), "levels": [list(levels) for levels in self.levels]}

    @classmethod
    def described(cls, description: Mapping[str, Any]) -> Self:
        return cls(Schema.described(description["columns"]), description["levels"])

    @property
    def categorical(self) -> list[str]:
        return [column.name for column in self.schema.columns if isinstance(column, Categories)]

    def check(self, schema: Schema, whose: str) -> None:
        """Refuse another table's columns unless each of ours is among them, and of the same kind."""
        kinds = {column.name: type(column) for column in schema.columns}
        wrong = [column.name for column in self.schema.columns if kinds.get(column.name) is not type(column)]
        require(
            not wrong,
            f"{whose} was trained on {listed(wrong)}, which is no feature here, or not of the same kind. "
            "Give the data, --drop and --categorical with which it was trained.",
        )

    def positions(self, schema: Schema, cells: Cells) -> NDArray[np.float32]:
        """(rows, our columns). A number lies between two levels. What is missing or has no level is -1."""
        positions = np.full((len(cells), len(self.levels)), -1, np.float32)
        for own, (place, levels) in enumerate(self._levels_in(schema)):
            column, known = schema.columns[place], ~np.isnan(cells[:, place])
            if isinstance(column, Numbers):
                positions[known, own] = np.interp(cells[known, place], levels, np.arange(len(levels)))
            else:
                ranks, shared = np.full(len(column.values), -1), ~np.isnan(levels)
                ranks[levels[shared].astype(np.intp)] = np.flatnonzero(shared)
                positions[known, own] = ranks[cells[known, place].astype(np.intp)]
        return positions

    def cells(self, schema: Schema, positions: NDArray[np.number]) -> Cells:
        """The rows at these positions. A column that is not ours is NaN."""
        cells = np.full((len(positions), len(schema.columns)), np.nan)
        for own, (place, levels) in zip(positions.T, self._levels_in(schema), strict=True):
            if len(levels):
                values = np.interp(own, np.arange(len(levels)), levels, left=np.nan)
                cells[:, place] = values.round(schema.columns[place].decimals)
        return cells

    def _levels_in(self, schema: Schema) -> list[tuple[int, Cells]]:
        found = []
        for place, levels in zip(map(schema.names.index, self.schema.names), self.levels, strict=True):
            column = schema.columns[place]
            found.append(
                (place, np.array(levels if isinstance(column, Numbers) else [*map(column.place, levels)], float))
            )
        return found


def levels_of(column: Column, cells: Cells) -> list[Value]:
    """A column's commonest categories, or at most 24 of its numbers in rising order."""
    known = cells[~np.isnan(cells)]
    if isinstance(column, Numbers):
        # The second set covers the rest of a column in which nearly every row has 0.
        levels = np.union1d(*(np.quantile(some, _QUANTILES, method="nearest") for some in (known, np.unique(known))))
    else:
        counts = np.bincount(known.astype(np.intp), minlength=column.offered)[: column.offered]
        levels = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES])
    return [column.value(level) for level in levels.tolist()]
