"""Finding rows that meet the rules: the edges of what they allow, and other columns that must move along."""

import numpy as np
from numpy.typing import NDArray

from datamodules.tabular.columns import Cells
from explainers.table.search.query import RowQuery

_EVEN_VALUES, _MOST_CATEGORIES = 12, 64
_SPREADS = np.array([sign * size for size in (0.02, 0.1, 0.3, 0.6, 1.2) for sign in (-1, 1)])
"""The moves of a number that are tried, in standard deviations."""
_MOST_MOVES = 4
_EDGE_GRID, _MOST_EDGES = 256, 4
_CELLS_AT_ONCE = 2**21


async def repaired(query: RowQuery, rows: Cells, leaders: NDArray[np.intp], movable: NDArray[np.bool_]) -> Cells:
    """The rows, with the cheapest further changes that make each meet the rules. The classifier is not asked.

    `leaders` has the column that was just changed in each row, which stays, or -1. Only `movable` columns change. A row
    that cannot be mended is returned with what could be.
    """
    columns = np.flatnonzero(movable & query.involved & query.limits.free)
    if not len(columns):
        return rows
    rows, broken = rows.copy(), await query.violations(rows)
    pending = np.flatnonzero(broken)
    for _ in range(_MOST_MOVES):
        mended = []
        size = max(1, _CELLS_AT_ONCE // (len(columns) * _MOST_CATEGORIES * len(query.model_cells)))
        for chunk in np.split(pending, range(size, len(pending), size)) if len(pending) else ():
            owners, variants = _variants(query, rows[chunk], leaders[chunk], columns)
            counts = await query.violations(variants)
            better = np.flatnonzero(counts < broken[chunk][owners])
            order = better[np.lexsort((query.costs(variants[better]), counts[better], owners[better]))]
            best = order[np.unique(owners[order], return_index=True)[1]]
            rows[chunk[owners[best]]], broken[chunk[owners[best]]] = variants[best], counts[best]
            mended += chunk[owners[best]].tolist()
        pending = np.array([place for place in mended if broken[place]], np.intp)
    return rows


async def edges(query: RowQuery, column: int) -> list[float]:
    """The values of a number at which a rule is just met, while the query's other cells stay as they are.

    What a rule allows may be too narrow for a guide or an even grid to hit. The classifier is not asked.
    """
    scale, found = query.limits.steps_per_unit[column], list[float]()
    spans = [(query.limits.first[column], query.limits.last[column])]
    while spans and len(found) < _MOST_EDGES:
        low, high = spans.pop()
        own = np.clip(np.nan_to_num(np.rint(query.cells[column] * scale)), low, high)
        rows = np.tile(query.cells, (len(steps := np.union1d(np.linspace(low, high, _EDGE_GRID).round(), own)), 1))
        rows[:, column] = steps / scale + 0.0
        counts = await query.violations(rows)
        for place in np.flatnonzero(np.diff(counts)).tolist():
            if steps[place + 1] - steps[place] == 1:
                found.append(float(rows[place + counts[place : place + 2].argmin(), column]))
            elif steps[place + 1] - steps[place] < high - low:
                spans.append((steps[place], steps[place + 1]))
    return found[:_MOST_EDGES]


def _variants(
    query: RowQuery, rows: Cells, leaders: NDArray[np.intp], columns: NDArray[np.intp]
) -> tuple[NDArray[np.intp], Cells]:
    """Each row with one of the columns at another value, and the index of the row that each variant came from."""
    owners, variants = [], []
    for column in columns.tolist():
        values = query.limits.nearest(_values(query, rows, leaders, column), column)
        places, choices = np.nonzero(~np.isnan(values) & (values != rows[:, [column]]) & (leaders != column)[:, None])
        owners.append(places)
        variants.append(rows[places])
        variants[-1][:, column] = values[places, choices]
    return np.concatenate(owners), np.concatenate(variants)


def _values(query: RowQuery, rows: Cells, leaders: NDArray[np.intp], column: int) -> Cells:
    """The (rows, values) values to try in a column.

    A grid would miss the one value that keeps a sum, a difference or a ratio, so those are worked out from the leader.
    """
    limits, spread = query.limits, query.schema.spreads[column]
    first, last, step = limits.first[column], limits.last[column], 1 / limits.steps_per_unit[column]
    even = np.linspace(first, last, int(min(last - first + 1, _MOST_CATEGORIES if np.isnan(spread) else _EVEN_VALUES)))
    values = np.tile(even * step, (len(rows), 1))
    if np.isnan(spread):
        return values
    own, start = rows[:, [column]], query.cells[column]
    new, old = rows[np.arange(len(rows)), leaders, None], query.cells[leaders, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        scaled = np.hstack([start * new / old, start * old / new])
    related = np.hstack([new, new - step, new + step, start + new - old, start - new + old])
    return np.hstack([values, own + spread * _SPREADS, related, scaled - step / 2, scaled + step / 2])
