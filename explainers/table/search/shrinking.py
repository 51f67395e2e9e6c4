"""Making a counterfactual row as small as it can be, and finding the semi-factual on the way to it.

A call of a table's model costs far more than a row in it does, so each call tries many values of every changed column.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from datamodules.tabular.columns import Cells
from explainers.table.search.constraints import differ
from explainers.table.search.query import Answers, RowQuery, ScoredRow, reaches
from explainers.table.search.repair import repaired

_COARSE, _FINE = 24, 100
"""The most values of one column that a call tries: over its whole change, and between two that were tried before."""
_WHEN_SHORT, _SHORT = 3, 1000
"""Only this many are tried while fewer than this many queries are left."""
_RACE_ROUNDS, _MOST_ROUNDS = 2, 200
"""After the first rounds, in which most of the shrinking is done, only the best counterfactual goes on."""


def _spread(query: RowQuery, steps: range, most: int) -> NDArray[np.int_]:
    """At most `most` of the steps, evenly spaced, in order and with the last one."""
    most = _WHEN_SHORT if query.budget.left < _SHORT else most
    count = min(len(steps), most)
    return steps.start + steps.step * (np.arange(1, count + 1) * len(steps) // max(1, count) - 1)


def _steps_short_of(query: RowQuery, column: int, start: float, end: float) -> range:
    """The allowed steps of a column after `start`, toward `end` and without it."""
    return query.limits.steps_between(column, start, end)[:-1]


def _sizes(query: RowQuery, rows: Cells) -> Cells:
    """The rows' costs. Every other category costs the same, so the ranks that ordered ones moved settle a tie."""
    ranked = query.limits.ordered & np.isnan(query.schema.spreads)
    return np.asarray(query.costs(rows) + 1e-8 * np.nansum(np.abs(rows[:, ranked] - query.cells[ranked]), axis=1))


@dataclass
class _Shrinking:
    """One counterfactual, whose changes are moved back toward the query a round at a time."""

    query: RowQuery
    point: ScoredRow
    """The smallest row so far that keeps `min_probability`."""
    min_probability: float
    base: Cells
    """The row whose neighbours are tried next: the point, with further moves that seemed to cost no probability."""
    gaps: dict[int, float] = field(default_factory=dict)
    """For a column, the nearest value that was too far back. Its best value lies between that and the base's."""
    settled: int | None = None
    """The column that is known to be at its best value, if no other column has moved since."""
    done: bool = False

    def neighbours(self) -> tuple[Cells, NDArray[np.intp]]:
        """The base, and the base with one change undone or moved back, with that column's index or else -1."""
        query, values, columns = self.query, [[np.nan]], [[-1]]
        for column in np.flatnonzero(query.changed(self.base)).tolist():
            start, end = query.cells[column], self.base[column]
            steps = _steps_short_of(query, column, start, end)
            if column in self.gaps:
                tried = _spread(query, _steps_short_of(query, column, self.gaps[column], end), _FINE)
            else:
                tried = _spread(query, steps[-1:] if column == self.settled else steps, _COARSE)
            values.append([start, *(tried / query.limits.steps_per_unit[column] + 0.0)])
            columns.append([column] * len(values[-1]))
        leaders, rows = np.concatenate(columns), np.tile(self.base, (sum(map(len, columns)), 1))
        rows[np.arange(1, len(rows)), leaders[1:]] = np.concatenate(values)[1:]
        return rows, leaders

    def learn(self, rows: Cells, leaders: NDArray[np.intp], answers: Answers) -> None:
        """Move to the cheapest of the neighbours that holds, and choose the next base."""
        query, holds, gaps = self.query, reaches(answers, self.min_probability), self.gaps
        size, *sizes = _sizes(query, np.vstack([self.point.cells, rows[holds]])).tolist()
        if min(sizes, default=np.inf) >= size - 1e-12:
            was_point = not differ(self.base, self.point.cells).any()
            self.done = was_point and not gaps
            self.base, self.gaps, self.settled = self.point.cells, {}, None
            return
        best = int(np.flatnonzero(holds)[np.argmin(sizes)])
        self.point, self.gaps, self.settled = ScoredRow(rows[best], answers[best]), {}, None
        before, self.base = self.base, rows[best].copy()
        # A tree model is flat between its thresholds, so there several columns can move back at once.
        free = holds & (answers["progress"] >= answers["progress"][0]) & holds[0] & (not query.has_rules)
        free[best] = True
        for column in np.unique(leaders[free & (leaders >= 0)]).tolist():
            own = np.flatnonzero(leaders == column)
            place = best if leaders[best] == column else own[free[own]][0]
            self.base[column] = value = rows[place, column]
            too_far = rows[place - 1, column] if place > own[0] + 1 else gaps.get(column, query.cells[column])
            if place > own[0] and _steps_short_of(query, column, too_far, value):
                self.gaps[column] = too_far
        if not self.gaps and differ(self.base, before).sum() == 1:
            self.settled = int(leaders[best])


async def minimized(
    query: RowQuery, points: Sequence[ScoredRow], min_probability: float, totals: Callable[[Cells], Cells]
) -> ScoredRow:
    """Shrink counterfactuals while they stay accepted with at least this probability, and return the best by `totals`.

    In the end no change can be undone, and no number can move one step back, unless that would break a rule.
    """
    states = [_Shrinking(query, point, min_probability, point.cells) for point in points]
    for rounds in range(_MOST_ROUNDS):
        if len(states) > 1 and (rounds == _RACE_ROUNDS or all(state.done for state in states)):
            states = [states[totals(np.stack([state.point.cells for state in states])).argmin()]]
        if not (active := [state for state in states if not state.done]):
            break
        tries = [state.neighbours() for state in active]
        for number, (state, (rows, leaders)) in enumerate(zip(active, tries, strict=True)):
            tries[number] = await repaired(query, rows, leaders, query.changed(state.base)), leaders
        answers = await query.ask(np.concatenate([rows for rows, _ in tries]))
        ends = np.cumsum([len(rows) for rows, _ in tries])
        for state, (rows, leaders), end in zip(active, tries, ends, strict=True):
            state.learn(rows, leaders, answers[end - len(rows) : end])
    return states[0].point


async def semifactual(query: RowQuery, point: ScoredRow) -> ScoredRow | None:
    """The semi-factual: the last row on the way from the query to a counterfactual that keeps the query's class.

    The changes that matter least are made first, so that the class flips late. It is None if the first step flips it.
    """
    columns = np.flatnonzero(query.changed(point.cells))
    undone = np.where(np.arange(len(query.cells)) == columns[:, None], query.cells, point.cells)
    order = columns[np.argsort(-(await query.ask(undone))["progress"], kind="stable")]
    made = np.zeros((len(order), len(query.cells)), bool)
    made[:, order] = np.tri(len(order), k=-1, dtype=bool)
    path = np.where(made, point.cells, query.cells)
    answers = await query.ask(path)
    last = int(np.flatnonzero(answers["unchanged"])[-1])
    found, column = ScoredRow(path[last], answers[last]) if last else None, int(order[last])
    steps = _steps_short_of(query, column, query.cells[column], point.cells[column])
    while steps:
        rows = np.tile(path[last], (len(tried := _spread(query, steps, _FINE)), 1))
        rows[:, column] = tried / query.limits.steps_per_unit[column] + 0.0
        answers = await query.ask(rows)
        flipped = int(np.append(answers["unchanged"], False).argmin())
        found = ScoredRow(rows[flipped - 1], answers[flipped - 1]) if flipped else found
        after = int(tried[flipped - 1]) + steps.step if flipped else steps.start
        steps = range(after, int(tried[flipped]) if flipped < len(tried) else after, steps.step)
    return found
