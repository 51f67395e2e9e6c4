"""The search for one row: guides offer their values, the fewest that flip it are taken, and numbers are shortened."""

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
from explainers.table.search.query import Offers, RowQuery, changes
from explainers.table.settings import TableSettings

NEAREST = 5
"""A row's distance to a class is its mean distance to this many of that class's training rows."""


class Price:
    """For lying nearer to the query's class than to the target, and infinite for having all of a `taken` set."""

    def __init__(
        self, offers: Offers, sources: Cells, targets: Cells, weight: float, taken: Sequence[Sequence[int]]
    ) -> None:
        """`sources` and `targets` are the training rows of the two classes that are nearest to the query."""
        self.offers, self.taken, self.sources = offers, taken, len(sources)
        self.weight = weight if len(sources) and len(targets) else 0
        schema, columns, rows = offers.query.schema, offers.columns, np.concatenate([sources, targets])
        gaps = schema.gaps(offers.query.cells, rows)
        self.distances = gaps.sum(axis=1).astype(np.float32)
        shifts = schema.gaps(offers.values, rows[:, columns], columns) - gaps[:, columns]
        self.shifts = shifts.T.astype(np.float32)  # (parts, rows)

    def __call__(self, choices: list[Choice]) -> list[float]:
        owners, parts = self.offers.taken(choices)
        prices = np.zeros(len(choices))
        if self.weight:
            chosen = np.zeros((len(choices), len(self.shifts)), np.float32)
            chosen[owners, parts] = 1
            both = np.split((self.distances + chosen @ self.shifts).clip(min=1e-6), [self.sources], axis=1)
            to_source, to_target = (np.sort(distances, axis=1)[:, :NEAREST].mean(axis=1) for distances in both)
            prices += self.weight * to_target / (to_source + to_target)
        for columns in self.taken:
            shared = np.bincount(owners, np.isin(self.offers.columns[parts], columns), len(choices))
            prices[shared == len(columns)] = math.inf
        return list(prices.tolist())


_TRIED_AT_ONCE = 10
_MOST_PASSES = 10
"""Numbers that hold each other back could take turns for as long as they have decimals."""


@dataclass(frozen=True)
class ScoredRow:
    cells: Cells
    verdict: Verdict


async def minimized(query: RowQuery, point: ScoredRow, level: float) -> ScoredRow:
    """With no needless column, and with each number one step from losing the `level`."""
    for done in range(_MOST_PASSES):
        before = point.cells
        gaps = query.schema.gaps(query.cells, point.cells)
        for column, _ in sorted(changes(query, point.cells), key=lambda change: -gaps[change[0]]):
            _, point = await _crossing(query, point, column, lambda verdict: verdict.reaches(level), glance=done > 0)
        offers = Offers(query, changes(query, point.cells))
        chooser, whole = offers.chooser(), tuple(offers.parts.values())
        chooser.known[whole] = point.verdict
        chosen = await chooser.trim(whole, level)
        assert chosen is not None
        point = ScoredRow(offers.rows([chosen.parts])[0], chooser.known[chosen.parts])
        if len(chosen.parts) == len(whole) == 1 or np.array_equal(point.cells, before, equal_nan=True):
            break
    return point


async def semifactual(query: RowQuery, point: ScoredRow) -> ScoredRow | None:
    """The last row on the way to a counterfactual that keeps the query's class, unless that is the query."""
    offers = Offers(query, changes(query, point.cells))
    chooser, whole = offers.chooser(), tuple(offers.parts.values())
    chooser.known[whole] = point.verdict
    path = await chooser.path(whole)
    last = chooser.semifactual(path) or ()
    following = path[len(last) + 1]
    (part,) = {*following} - {*last}
    kept, lost = (ScoredRow(offers.rows([step])[0], chooser.known[step]) for step in (last, following))
    further, _ = await _crossing(query, lost, int(offers.columns[part]), lambda verdict: not verdict.unchanged)
    return further or (kept if last else None)


async def _crossing(
    query: RowQuery, end: ScoredRow, column: int, holds: Callable[[Verdict], bool], glance: bool = False
) -> tuple[ScoredRow | None, ScoredRow]:
    """On a cell's way from the query to `end`, where it `holds`: the steps just before and at which it starts to.

    With `glance`, it gives up at once if the step before the end does not hold.
    """
    way = query.limits.way(column, query.cells[column], end.cells[column])[:-1]
    before = None
    while way:
        places = [len(way) - 1] if glance else range((stride := -(-len(way) // _TRIED_AT_ONCE)) // 2, len(way), stride)
        rows = np.tile(end.cells, (len(places), 1))
        rows[:, column] = np.array([way[place] for place in places]) / query.limits.steps_in_one[column]
        start, stop, glance = 0, len(way), False
        for place, row, verdict in zip(places, rows, await query.ask(rows), strict=True):
            if holds(verdict):
                end, stop = ScoredRow(row, verdict), place
                break
            before, start = ScoredRow(row, verdict), place + 1
        way = way[start:stop]
    return before, end


_NEIGHBOURHOOD, _WHOLE_GUIDES = 100, 20
_VALUES_OF_A_NUMBER, _MOST_CATEGORIES = 5, 100
_SLACK = 0.01
"""Where the aim is out of reach, no column changes for less probability than this."""


@dataclass(frozen=True)
class Found:
    counterfactual: ScoredRow
    semifactual: ScoredRow | None


async def search(
    query: RowQuery, guides: GuideSource, examples: Sequence[ClassRows], settings: TableSettings
) -> list[Found]:
    """Best first. No result changes all the columns that an earlier one does."""
    sources, targets = (examples[number].neighbours for number in (query.source, query.target))
    distances = targets.distances(query.cells)
    offered = query.limits.nearest(await guides.of(query, distances, settings))
    near_sources = sources.rows[nearest(sources.distances(query.cells), _NEIGHBOURHOOD)]
    near_targets = targets.rows[nearest(distances, _NEIGHBOURHOOD)]
    found: list[tuple[float, Found]] = []
    taken: list[list[int]] = []

    async def choose(offers: Offers, wholes: Sequence[Choice] = ()) -> tuple[Chosen, ScoredRow] | None:
        price = Price(offers, near_sources, near_targets, settings.plausibility, taken)
        chooser = offers.chooser(settings.max_changes, price)
        if (chosen := await chooser.fewest(query.aim, wholes)) is None:
            return None
        return (chosen, ScoredRow(offers.rows([chosen.parts])[0], chooser.known[chosen.parts]))

    present = ~np.isnan(query.cells)
    while len(found) < settings.count:
        best = await choose(Offers(query, _few_of_each(query, np.where(present, offered, np.nan))))
        if best is None or best[0].held_to < query.aim:
            wider = await choose(*_everything(query, offered, present, guides.may_be_left))
            best = min(filter(None, [best, wider]), key=lambda one: one[0].rank, default=None)
        if best is None and not present.all():  # What a missing cell holds is unknown, so it is filled in last.
            best = await choose(*_everything(query, offered, np.ones_like(present), guides.may_be_left))
        if best is None:
            break
        chosen, point = best
        level = query.aim if chosen.held_to >= query.aim else chosen.held_to - _SLACK
        point = await minimized(query, point, level)
        taken.append([column for column, _ in changes(query, point.cells)])
        found.append((level, Found(point, await semifactual(query, point))))
    return [one for _, one in sorted(found, key=lambda one: -one[0])]


def _everything(query: RowQuery, guides: Cells, usable: NDArray[np.bool_], beyond: bool) -> tuple[Offers, list[Choice]]:
    """The first guides as whole choices, and their values. `beyond` adds values from all that is allowed."""
    wholes = [changes(query, guide) for guide in np.where(usable, guides[:_WHOLE_GUIDES], np.nan)]
    allowed = np.where(usable, query.limits.spread(_MOST_CATEGORIES) if beyond else guides, np.nan)
    offers = Offers(query, chain(_few_of_each(query, allowed), *wholes))
    return offers, [tuple(sorted(map(offers.parts.__getitem__, whole))) for whole in wholes]


def _few_of_each(query: RowQuery, rows: Cells) -> list[tuple[int, float]]:
    """Every category in the rows, and a spread of each column's numbers."""
    offers, most = [], _VALUES_OF_A_NUMBER
    for column, (cells, own) in enumerate(zip(rows.T.tolist(), query.cells.tolist(), strict=True)):
        values = sorted({value for value in cells if value == value and value != own})
        if len(values) > most and not np.isnan(query.schema.spreads[column]):
            values = [values[round(place * (len(values) - 1) / (most - 1))] for place in range(most)]
        offers += [(column, value) for value in values]
    return offers
