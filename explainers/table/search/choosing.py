"""The search for one row: a beam search among the guides' values, whose best results are then shrunk."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from datamodules.tabular.columns import Cells
from explainers.table.search.guides import GuideSource
from explainers.table.search.neighbours import ClassRows, nearest
from explainers.table.search.query import Answers, RowQuery, ScoredRow, log_odds, reaches
from explainers.table.search.repair import edges, repaired
from explainers.table.search.shrinking import minimized, semifactual
from explainers.table.settings import TableSettings

NEIGHBOUR_COUNT = 5
"""A row's distance to a class is its mean distance to this many of that class's training rows."""
_NEIGHBOURHOOD = 100
_GUIDE_VALUES, _EVEN_VALUES, _MOST_CATEGORIES = 7, 4, 100
"""How many of the guides' values are tried for a number, and how many over its whole range."""
_BEAM, _ROWS_OF_A_STEP = 3, 1200
_KEPT_CHANGES = 80
"""The first step tries every change, and later steps this many of those that did best."""
_WEIGHED = 24
"""The number of rows, the best by their cost alone, whose plausibility is worked out."""
_FINALISTS = 2
_LEAST_STEP = 1.5
"""What a further change is expected to cost at the least."""
_WHOLE_GUIDES, _GUIDES_ASKED_FIRST = 20, 3
_SLACK = 0.01
"""If the aim is out of reach, a change is kept only if it gains at least this much probability."""


class Implausibility:
    """The extra cost of a row for lying nearer to the query's class than to the target class."""

    def __init__(self, query: RowQuery, sources: Cells, targets: Cells, weight: float) -> None:
        """`sources` and `targets` are the query's nearest training rows in its predicted class and in the target."""
        self.query, self.source_count = query, len(sources)
        self.weight = weight if len(sources) and len(targets) else 0
        self.neighbours = np.concatenate([sources, targets]).T  # (columns, neighbours)
        self.gaps = query.schema.cell_distances(query.cells, self.neighbours.T).T

    def __call__(self, rows: Cells) -> Cells:
        if not self.weight:
            return np.zeros(len(rows))
        places, columns = np.nonzero(self.query.changed(rows))
        moved = self.query.schema.cell_distances(
            rows[places, columns, None], self.neighbours[columns], columns[:, None]
        )
        shifts = (places == np.arange(len(rows))[:, None]) @ (moved - self.gaps[columns])
        both = np.split((self.gaps.sum(axis=0) + shifts).clip(min=1e-6), [self.source_count], axis=1)
        to_source, to_target = (np.sort(distances, axis=1)[:, :NEIGHBOUR_COUNT].mean(axis=1) for distances in both)
        return np.asarray(self.weight * to_target / (to_source + to_target))


@dataclass(frozen=True)
class SearchResult:
    """A counterfactual, with the semi-factual on the way to it if there is one."""

    counterfactual: ScoredRow
    semifactual: ScoredRow | None


@dataclass(frozen=True)
class _Shrunk:
    """A minimal counterfactual, with the probability that it was held to and its cost with its implausibility."""

    point: ScoredRow
    min_probability: float
    total: float

    @property
    def rank(self) -> tuple[float, float]:
        return -self.min_probability, self.total


@dataclass
class _RowSearch:
    """Finds one query's counterfactuals, one after another."""

    query: RowQuery
    guides: Cells
    """The values that the guides suggest, moved into the constraints. A NaN suggests none."""
    beyond_guides: bool
    implausibility: Implausibility
    most_changes: int | None
    earlier: list[NDArray[np.bool_]] = field(default_factory=list)
    """The columns that each earlier result changes. No later one may change all of them."""

    async def next_result(self) -> _Shrunk | None:
        """Try the guides' values, then all allowed values and whole guides, and then filling in missing cells too."""
        query = self.query
        # A missing cell's true value is unknown, so it is filled last. A one-hot group must have a level in any case.
        present = ~np.isnan(query.cells) | query.grouped.is_group
        if query.budget.limit:  # A whole guide is a result to fall back on, and shrinking it needs queries too.
            await query.ask(self._whole_guides(present)[:_GUIDES_ASKED_FIRST])
            query.reserve = int(query.budget.left // 2)
        rows, answers = await self._grown(present, is_wide=False)
        query.reserve = 0
        found = await self._shrunk(rows, answers)
        if found is None or found.min_probability < query.aim:
            found = _best(found, await self._widely(present))
        return found or (None if present.all() else await self._widely(np.ones_like(present)))

    async def _widely(self, usable: NDArray[np.bool_]) -> _Shrunk | None:
        """The best result from more values, or from a whole guide, for a model in which no column helps alone."""
        query = self.query
        grown = None if query.budget.ran_out else await self._shrunk(*await self._grown(usable, is_wide=True))
        if grown and grown.min_probability >= query.aim:
            return grown
        rows = self._whole_guides(usable)
        rows = await repaired(query, rows, np.full(len(rows), -1), usable)
        return _best(grown, await self._shrunk(rows, await query.ask(rows)))

    def _whole_guides(self, usable: NDArray[np.bool_]) -> Cells:
        guides = self.guides[:_WHOLE_GUIDES]
        return np.where(usable & ~np.isnan(guides), guides, self.query.cells)

    def _is_admissible(self, rows: Cells) -> NDArray[np.bool_]:
        changed = self.query.changed(rows)
        admissible = changed.sum(axis=1) <= (self.most_changes or np.inf)
        for columns in self.earlier:
            admissible &= ~changed[:, columns].all(axis=1)
        return admissible

    async def _changes(self, usable: NDArray[np.bool_], is_wide: bool) -> tuple[NDArray[np.intp], Cells]:
        """The columns and values to try: the guides' categories, a few of their numbers, and others spread out."""
        query, pairs = self.query, list[tuple[int, float]]()
        even_values = _MOST_CATEGORIES if is_wide else _EVEN_VALUES
        others = query.limits.evenly_spaced(even_values * self.beyond_guides).T.tolist()
        for column in np.flatnonzero(usable & query.limits.free).tolist():
            values, further = (
                sorted({value for value in cells if value == value} - {query.cells[column]})
                for cells in (self.guides[:, column].tolist(), others[column])
            )
            if np.isnan(query.schema.spreads[column]):
                values += further * is_wide
            else:
                values = _evenly_ranked(values, _GUIDE_VALUES) + _evenly_ranked(further, 2 * _EVEN_VALUES)
                if query.involved[column] and self.beyond_guides:
                    values += [value for value in await edges(query, column) if value != query.cells[column]]
            pairs += [(column, value) for value in dict.fromkeys(values)]
        return np.array([column for column, _ in pairs], np.intp), np.array([value for _, value in pairs])

    async def _grown(self, usable: NDArray[np.bool_], is_wide: bool) -> tuple[Cells, Answers]:
        """Add one change at a time to the most promising rows, and return the accepted rows that this gives."""
        query, (columns, values) = self.query, await self._changes(usable, is_wide)
        beam, width = query.cells[None], 1 if is_wide and len(columns) * _BEAM > _ROWS_OF_A_STEP else _BEAM
        progress, cheapest = np.array([query.progress]), np.inf
        if (await query.violations(beam)).any():  # Meeting a rule may cost progress, so any first step will do.
            progress = np.array([-np.finfo(float).max])
        accepted = [(beam[:0], await query.ask(beam[:0]))]
        while len(beam):
            rows, leaders = np.repeat(beam, len(columns), axis=0), np.tile(columns, len(beam))
            rows[np.arange(len(rows)), leaders] = np.tile(values, len(beam))
            rows = await repaired(query, rows, leaders, usable)
            admissible = self._is_admissible(rows)
            rows, before = rows[admissible], np.repeat(progress, len(columns))[admissible]
            answers, costs = await query.ask(rows), query.costs(rows)
            accepted.append((rows[answers["accepted"]], answers[answers["accepted"]]))
            is_enough = reaches(answers, query.aim)
            cheapest = min(cheapest, costs[is_enough].min(initial=np.inf))
            promising = ~is_enough & (answers["progress"] > before) & self._may_beat(cheapest, costs, answers)
            if not is_wide and len(columns) > _KEPT_CHANGES:
                kept = np.flatnonzero(admissible)[np.argsort(-answers["progress"], kind="stable")[:_KEPT_CHANGES]]
                columns, values = columns[kept], values[kept]
            chosen = self._most_promising(rows, answers, costs, np.flatnonzero(promising), width)
            beam, progress = rows[chosen], answers["progress"][chosen]
        return np.concatenate([rows for rows, _ in accepted]), np.concatenate([answers for _, answers in accepted])

    def _may_beat(self, cheapest: float, costs: Cells, answers: Answers) -> NDArray[np.bool_]:
        """Whether one more change could bring each row to the aim for less than the cheapest row that reaches it."""
        if cheapest == np.inf:
            return np.ones(len(costs), bool)
        query = self.query
        goal = 0 if query.scorer.classifier.regression else log_odds(max(query.aim, 0.5))
        is_halfway = answers["progress"] > (query.progress + goal) / 2
        return np.asarray(is_halfway & (costs + _LEAST_STEP * query.scorer.rules.constraints.factors.min() < cheapest))

    def _most_promising(
        self, rows: Cells, answers: Answers, costs: Cells, among: NDArray[np.intp], width: int
    ) -> list[int]:
        """The rows with the most gain for their cost, each for other columns, and the one with the most gain of all."""
        gains = answers["progress"] - self.query.progress
        among = np.union1d(
            *(among[np.argsort(-key[among], kind="stable")[:_WEIGHED]] for key in (gains / costs, gains))
        )
        ranked = among[np.argsort(-gains[among] / (costs[among] + self.implausibility(rows[among])), kind="stable")]
        strongest = among[np.argsort(-gains[among], kind="stable")[:1]].tolist() * (
            width > 1 or bool(self.most_changes)
        )
        return list(dict.fromkeys(self._distinct(rows, ranked, max(1, width - 1)) + strongest))

    def _distinct(self, rows: Cells, ranked: NDArray[np.intp], count: int) -> list[int]:
        """The first of the ranked rows that each change another set of columns."""
        firsts: dict[bytes, int] = {}
        for place, changed in zip(ranked.tolist(), self.query.changed(rows[ranked]), strict=True):
            firsts.setdefault(changed.tobytes(), place)
        return list(firsts.values())[:count]

    async def _shrunk(self, rows: Cells, answers: Answers) -> _Shrunk | None:
        """Shrink the best few of the accepted rows, and return the best of them."""
        query = self.query
        if not answers["accepted"].any():
            return None
        reached = min(query.aim, answers["probability"][answers["accepted"]].max())
        held = query.aim if reached >= query.aim else reached - _SLACK
        among = np.flatnonzero(reaches(answers, reached))
        among = among[np.argsort(query.costs(rows[among]), kind="stable")[: 2 * _WEIGHED]]
        ranked = among[np.argsort(self._totals(rows[among]), kind="stable")]
        chosen = self._distinct(rows, ranked, 1 if query.budget.limit else _FINALISTS)
        point = await minimized(query, [ScoredRow(rows[place], answers[place]) for place in chosen], held, self._totals)
        cells = point.cells[None]
        return _Shrunk(point, held, float(self._totals(cells)[0])) if self._is_admissible(cells)[0] else None

    def _totals(self, rows: Cells) -> Cells:
        return self.query.costs(rows) + self.implausibility(rows)


def _best(*results: _Shrunk | None) -> _Shrunk | None:
    return min(filter(None, results), key=lambda result: result.rank, default=None)


def _evenly_ranked(values: list[float], most: int) -> list[float]:
    if len(values) <= most:
        return values
    return [values[round(index * (len(values) - 1) / (most - 1))] for index in range(most)]


async def search(
    query: RowQuery, guides: GuideSource, examples: Sequence[ClassRows], settings: TableSettings
) -> list[SearchResult]:
    """The query's counterfactuals, best first. No result changes all the columns that another one changes."""
    sources, targets = (examples[number].neighbours for number in (query.source, query.target))
    distances = targets.distances(query.cells)
    guide_values = query.limits.nearest(await guides.of(query, distances, settings))
    near_sources = sources.rows[nearest(sources.distances(query.cells), _NEIGHBOURHOOD)]
    implausibility = Implausibility(
        query, near_sources, targets.rows[nearest(distances, _NEIGHBOURHOOD)], settings.plausibility
    )
    searching = _RowSearch(query, guide_values, guides.allows_other_values, implausibility, settings.max_changes)
    found: list[_Shrunk] = []
    while len(found) < settings.count and len(searching.earlier) < 2 * settings.count:
        if (result := await searching.next_result()) is None:
            break
        searching.earlier.append(columns := query.changed(result.point.cells))
        # A later result may need fewer of an earlier one's columns. Then the better of the two stays.
        larger = [other for other in found if query.changed(other.point.cells)[columns].all()]
        if all(result.rank <= other.rank for other in larger):
            found = [*(other for other in found if not any(other is dropped for dropped in larger)), result]
    found.sort(key=lambda result: result.rank)
    return [SearchResult(result.point, await semifactual(query, result.point)) for result in found]
