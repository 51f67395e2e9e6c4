"""Simple relations that every training row has, and the rules that would keep them in a result."""

import keyword
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from datamodules.tabular.columns import CategoricalColumn, Cells, DateColumn, Schema
from explainers.table.search.constraints import differ

_LEAST_EXPECTED = 8
"""A relation counts only if independent columns would have broken it in this many training rows."""


class Relations:
    """Finds where a result has `a > b` although no training row does, or a pair of categories that none has."""

    def __init__(self, schema: Schema, training: Cells) -> None:
        self.schema, self.training = schema, training
        self._is_number = ~np.isnan(schema.spreads)
        self._units = np.array([column.unit if isinstance(column, DateColumn) else 0 for column in schema.columns])
        self._is_never_above, self._never_meet = cache(self._find_never_above), cache(self._find_never_meet)

    def broken_by(self, original: Cells, row: Cells) -> Iterator[str]:
        """The --rule for each relation that the row breaks and its original does not."""
        for column in np.flatnonzero(differ(original, row)).tolist():
            if self._is_number[column]:
                alike = self._is_number & (self._units == self._units[column])
                pairs = [
                    (column, other) for other in _where(alike & (row[column] > row) & ~(original[column] > original))
                ]
                pairs += [
                    (other, column) for other in _where(alike & (row > row[column]) & ~(original > original[column]))
                ]
                yield from (f"{self._name(a)} <= {self._name(b)}" for a, b in pairs if self._is_never_above(a, b))
            elif row[column] == row[column]:
                for other in _where(~self._is_number & ~np.isnan(row)):
                    pair = sorted([(column, row[column]), (other, row[other])])
                    if other != column and self._never_meet(*pair):
                        yield "not ({} and {})".format(*(self._equals(*cell) for cell in pair))

    def _find_never_above(self, first: int, second: int) -> bool:
        lower, upper = self.training[:, first], self.training[:, second]
        if (lower > upper).any():
            return False
        lower, upper = lower[~np.isnan(lower)], np.sort(upper[~np.isnan(upper)])
        return bool(np.searchsorted(upper, lower).sum() / len(self.training) >= _LEAST_EXPECTED)

    def _find_never_meet(self, *cells: tuple[int, float]) -> bool:
        first, second = (self.training[:, column] == value for column, value in cells)
        return bool(first.sum() * second.mean() >= _LEAST_EXPECTED and not (first & second).any())

    def _name(self, column: int) -> str:
        name = self.schema.names[column]
        return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"

    def _equals(self, index: int, cell: float) -> str:
        column = self.schema.columns[index]
        assert isinstance(column, CategoricalColumn)
        return f"{self._name(index)} == {column.value(cell)!r}"


def _where(mask: NDArray[np.bool_]) -> list[int]:
    return np.flatnonzero(mask).tolist()
