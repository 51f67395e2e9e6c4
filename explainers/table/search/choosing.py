"""The search for one row: take the fewest of the guides' values that flip it, and then shrink each numeric change."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from datamodules.tabular.columns import Cells
from explainers.core.choice import Choice, Chosen, Verdict
from explainers.table.search.guides import GuideSource
from explainers.table.search.neighbours import ClassRows, nearest
from explainers.table.search.query import CandidateChanges, RowQuery, changes
from explainers.table.settings import TableSettings

NEIGHBOUR_COUNT = 5
"""A row's distance to a class is its mean distance to this many of that class's training rows."""


class Penalty:
    """The extra cost of a choice for lying nearer to the query's class than to the target class.

    The cost is infinite for a choice that changes all the columns of an earlier result, as listed in `earlier_columns`.
    """

    def __init__(
        self,
        candidates: CandidateChanges,
        sources: Cells,
        targets: Cells,
        weight: float,
        earlier_columns: Sequence[Sequence[int]],
    ) -> None:
        """`sources` and `targets` are the query's nearest training rows in its predicted class and in the target."""
        self.candidates, self.earlier_columns, self.source_count = candidates, earlier_columns, len(sources)
        self.weight = weight if len(sources) and len(targets) else 0
        schema, columns, rows = candidates.query.schema, candidates.columns, np.concatenate([sources, targets])
        gaps = schema.cell_distances(candidates.query.cells, rows)
        self.distances = gaps.sum(axis=1).astype(np.float32)
        shifts = schema.cell_distances(candidates.values, rows[:, columns], columns) - gaps[:, columns]
        self.shifts = shifts.T.astype(np.float32)  # (parts, rows)

    def __call__(self, choices: list[Choice]) -> list[float]:
        choice_indices, parts = self.candidates.flattened(choices)
        penalties = np.zeros(len(choices))
        if self.weight:
            chosen = np.zeros((len(choices), len(self.shifts)), np.float32)
            chosen[choice_indices, parts] = 1
            both = np.split((self.distances + chosen @ self.shifts).clip(min=1e-6), [self.source_count], axis=1)
            to_source, to_target = (np.sort(distances, axis=1)[:, :NEIGHBOUR_COUNT].mean(axis=1) for distances in both)
            penalties += self.weight * to_target / (to_source + to_target)
        for columns in self.earlier_columns:
            shared = np.bincount(choice_indices, np.isin(self.candidates.columns[parts], columns), len(choices))
            penalties[shared == len(columns)] = math.inf
        return list(penalties.tolist())


_TRIED_AT_ONCE = 10
_MOST_PASSES = 10
"""The most passes of `minimized`. Without a limit, two numeric changes could take turns to shrink by tiny steps."""


@dataclass(frozen=True)
class ScoredRow:
    """A row with the classifier's verdict on it."""

    cells: Cells
    verdict: Verdict


async def minimized(query: RowQuery, point: ScoredRow, min_probability: float) -> ScoredRow:
    """Shrink a counterfactual while it stays accepted and the target's probability stays at least `min_probability`.

    Each pass moves every changed number back toward the query's value, and then undoes the changes that are not needed.
    """
    for done in range(_MOST_PASSES):
        before = point.cells
        gaps = query.schema.cell_distances(query.cells, point.cells)
        for column, _ in sorted(changes(query, point.cells), key=lambda change: -gaps[change[0]]):
            _, point = await _find_boundary(
                query, point, column, lambda verdict: verdict.reaches(min_probability), check_last_first=done > 0
            )
        candidates = CandidateChanges(query, changes(query, point.cells))
        chooser, whole = candidates.chooser(), tuple(candidates.parts.values())
        chooser.cache[whole] = point.verdict
        chosen = await chooser.trim(whole, min_probability)
        assert chosen is not None
        point = ScoredRow(candidates.rows([chosen.parts])[0], chooser.cache[chosen.parts])
        if len(chosen.parts) == len(whole) == 1 or np.array_equal(point.cells, before, equal_nan=True):
            break
    return point


async def semifactual(query: RowQuery, point: ScoredRow) -> ScoredRow | None:
    """The semi-factual: the last row on the way from the query to a counterfactual that keeps the query's class.

    It is None if the very first step already changes the class.
    """
    candidates = CandidateChanges(query, changes(query, point.cells))
    chooser, whole = candidates.chooser(), tuple(candidates.parts.values())
    chooser.cache[whole] = point.verdict
    path = await chooser.path(whole)
    last = chooser.semifactual(path) or ()
    following = path[len(last) + 1]
    (part,) = {*following} - {*last}
    kept, lost = (ScoredRow(candidates.rows([step])[0], chooser.cache[step]) for step in (last, following))
    further, _ = await _find_boundary(query, lost, int(candidates.columns[part]), lambda verdict: not verdict.unchanged)
    return further or (kept if last else None)


async def _find_boundary(
    query: RowQuery, end: ScoredRow, column: int, holds: Callable[[Verdict], bool], check_last_first: bool = False
) -> tuple[ScoredRow | None, ScoredRow]:
    """The two rows between which `holds` becomes true, as one cell moves from the query's value to that of `end`.

    `holds` must be true at `end`. The first row is None if it holds from the first step on. With `check_last_first`,
    the search stops at once if it does not hold one step before `end`.
    """
    steps = query.limits.steps_between(column, query.cells[column], end.cells[column])[:-1]
    before = None
    while steps:
        indices = (
            [len(steps) - 1]
            if check_last_first
            else range((stride := -(-len(steps) // _TRIED_AT_ONCE)) // 2, len(steps), stride)
        )
        rows = np.tile(end.cells, (len(indices), 1))
        rows[:, column] = np.array([steps[index] for index in indices]) / query.limits.steps_per_unit[column]
        start, stop, check_last_first = 0, len(steps), False
        for index, row, verdict in zip(indices, rows, await query.ask(rows), strict=True):
            if holds(verdict):
                end, stop = ScoredRow(row, verdict), index
                break
            before, start = ScoredRow(row, verdict), index + 1
        steps = steps[start:stop]
    return before, end


_NEIGHBOURHOOD, _WHOLE_GUIDES = 100, 20
_GUIDES_PAID_FIRST = 3
_VALUES_OF_A_NUMBER, _MOST_CATEGORIES = 5, 100
_SLACK = 0.01
"""If the aim is out of reach, a change is kept only if it gains at least this much probability."""


@dataclass(frozen=True)
class SearchResult:
    """A counterfactual, with the semi-factual on the way to it if there is one."""

    counterfactual: ScoredRow
    semifactual: ScoredRow | None


async def search(
    query: RowQuery, guides: GuideSource, examples: Sequence[ClassRows], settings: TableSettings
) -> list[SearchResult]:
    """The query's counterfactuals, best first. No result changes all the columns that an earlier one changes."""
    sources, targets = (examples[number].neighbours for number in (query.source, query.target))
    distances = targets.distances(query.cells)
    guide_values = query.limits.nearest(await guides.of(query, distances, settings))
    near_sources = sources.rows[nearest(sources.distances(query.cells), _NEIGHBOURHOOD)]
    near_targets = targets.rows[nearest(distances, _NEIGHBOURHOOD)]
    found: list[tuple[float, SearchResult]] = []
    earlier_columns: list[list[int]] = []

    async def choose(
        candidates: CandidateChanges, whole_guides: Sequence[Choice] = ()
    ) -> tuple[Chosen, ScoredRow] | None:
        penalty = Penalty(candidates, near_sources, near_targets, settings.plausibility, earlier_columns)
        chooser = candidates.chooser(settings.max_changes, penalty)
        if (chosen := await chooser.fewest(query.aim, whole_guides)) is None:
            return None
        return (chosen, ScoredRow(candidates.rows([chosen.parts])[0], chooser.cache[chosen.parts]))

    present = ~np.isnan(query.cells)
    if query.budget.limit is not None:  # A whole guide is a result to fall back on, so a few are paid for first.
        spare = np.where(present & ~np.isnan(guide_values), guide_values, query.cells)[:_GUIDES_PAID_FIRST]
        query.budget.affordable(row.tobytes() for row in spare)
    while len(found) < settings.count:
        best = await choose(CandidateChanges(query, _values_to_try(query, np.where(present, guide_values, np.nan))))
        if best is None or best[0].min_probability < query.aim:
            wider = await choose(*_wider_candidates(query, guide_values, present, guides.allows_other_values))
            best = min(filter(None, [best, wider]), key=lambda attempt: attempt[0].rank, default=None)
        if best is None and not present.all():  # A missing cell's true value is unknown, so it is filled last.
            best = await choose(
                *_wider_candidates(query, guide_values, np.ones_like(present), guides.allows_other_values)
            )
        if best is None:
            break
        chosen, point = best
        min_probability = query.aim if chosen.min_probability >= query.aim else chosen.min_probability - _SLACK
        point = await minimized(query, point, min_probability)
        earlier_columns.append([column for column, _ in changes(query, point.cells)])
        found.append((min_probability, SearchResult(point, await semifactual(query, point))))
    return [result for _, result in sorted(found, key=lambda ranked: -ranked[0])]


def _wider_candidates(
    query: RowQuery, guides: Cells, usable: NDArray[np.bool_], beyond_guides: bool
) -> tuple[CandidateChanges, list[Choice]]:
    """The candidate changes for a second attempt, and for each of the best guides the choice of all its changes.

    With `beyond_guides`, the values are spread over everything that is allowed, and not only taken from the guides.
    """
    whole_guides = [changes(query, guide) for guide in np.where(usable, guides[:_WHOLE_GUIDES], np.nan)]
    allowed = np.where(usable, query.limits.evenly_spaced(_MOST_CATEGORIES) if beyond_guides else guides, np.nan)
    candidates = CandidateChanges(query, chain(_values_to_try(query, allowed), *whole_guides))
    return candidates, [tuple(sorted(map(candidates.parts.__getitem__, whole))) for whole in whole_guides]


def _values_to_try(query: RowQuery, rows: Cells) -> list[tuple[int, float]]:
    """The (column, value) pairs to try: every category in the rows, and a few evenly ranked numbers per column."""
    pairs, most = [], _VALUES_OF_A_NUMBER
    for column, (cells, current) in enumerate(zip(rows.T.tolist(), query.cells.tolist(), strict=True)):
        values = sorted({value for value in cells if value == value and value != current})
        if len(values) > most and not np.isnan(query.schema.spreads[column]):
            values = [values[round(index * (len(values) - 1) / (most - 1))] for index in range(most)]
        pairs += [(column, value) for value in values]
    return pairs
