"""The row that is being explained: what may change in it, and the classifier's verdicts on changes."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from datamodules.messages import UserError, listed, require
from datamodules.tabular.columns import CategoricalColumn, Cells, Column, Schema
from datamodules.tabular.format import FeatureFormat
from explainers.core.budget import QueryBudget
from explainers.core.choice import Choice, Chooser, Verdict, affordable_verdicts
from explainers.core.runtime.batching import batched
from explainers.table.classifiers.classifier import LoadedTableClassifier
from explainers.table.settings import TableSettings

_CONSTRAINTS = ("keep", "range", "only_up", "only_down", "max_changes")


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

    @property
    def free(self) -> NDArray[np.bool_]:
        """A mask of the columns that may change."""
        return np.asarray(self.first <= self.last)

    def nearest(self, cells: Cells) -> Cells:
        """The nearest allowed value for each of (rows, columns) cells, or NaN where no allowed value can replace it."""
        steps = np.rint(cells * self.steps_per_unit)
        allowed = np.clip(steps, self.first, self.last)
        return np.where(self.free & (self.ordered | (allowed == steps)), allowed / self.steps_per_unit, np.nan) + 0.0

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


class Constraints:
    """The user's constraints on the columns, checked against the schema and cut to the training data's ranges."""

    def __init__(self, schema: Schema, settings: TableSettings) -> None:
        names, flags = schema.names, FeatureFormat()
        kept, up, down = (
            flags.columns_named(name, getattr(settings, name), names) for name in ("keep", "only_up", "only_down")
        )
        ranges = flags.assignments("range", settings.range, names, "hours=20:60")
        for flag, chosen in (("only_up", up), ("only_down", down), ("range", ranges)):
            unordered = [column.name for column in schema.columns if column.name in chosen and not column.ordered]
            require(not unordered, f"--{flag} needs an order, and {listed(unordered)} has none. Give one with --order.")
        self._up, self._down, self._kept = (np.isin(names, chosen) for chosen in (up, down, kept))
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
        end = column.index_of(spelling) if isinstance(column, CategoricalColumn) else float(spelling)
    except ValueError:
        end = None
    if end is None or math.isnan(end):
        raise UserError(f'{given}: "{spelling}" is not among the column\'s {column}.')
    return end


class RowScorer:
    """The scorer that classifies the candidate rows of several searches in one batch."""

    def __init__(self, classifier: LoadedTableClassifier, schema: Schema, confirming: bool = False) -> None:
        """With `confirming`, a row has a class only if the model's own `predict` gives it that class too."""
        self.classifier, self.schema, self.confirming = classifier, schema, confirming

    def predicted(self, rows: list[Cells]) -> list[int]:
        return self.classifier.predicted(self.schema, np.stack(rows))

    def verdicts(self, requests: list[tuple["RowQuery", Cells]]) -> Iterable[list[Verdict]]:
        sizes = [len(rows) for _, rows in requests]
        cells = np.concatenate([rows for _, rows in requests])
        answers = self.classifier.probabilities(self.schema, cells)
        sources, targets = np.repeat([(query.source, query.target) for query, _ in requests], sizes, axis=0).T
        accepted, unchanged = self.classifier.wins(answers, targets), self.classifier.wins(answers, sources)
        if self.confirming:
            predicted = np.array(self.classifier.predicted(self.schema, cells))
            accepted, unchanged = accepted & (predicted == targets), predicted == sources
        parts = (answers[np.arange(len(answers)), targets], accepted, unchanged)
        verdicts = list(map(Verdict._make, zip(*(part.tolist() for part in parts), strict=True)))
        return (verdicts[end - size : end] for size, end in zip(sizes, np.cumsum(sizes).tolist(), strict=True))


@dataclass(frozen=True)
class RowQuery:
    """A row to explain, with its class, its target, the probability to aim for and the changes that it allows."""

    cells: Cells
    source: int
    target: int
    verdict: Verdict
    """The classifier's verdict on the unchanged row."""
    aim: float
    """The probability of the target class that a counterfactual should reach, from --confidence."""
    limits: AllowedValues
    scorer: RowScorer
    budget: QueryBudget

    @property
    def schema(self) -> Schema:
        return self.scorer.schema

    async def ask(self, rows: Cells) -> list[Verdict]:
        """The classifier's verdicts on changed rows. The call is batched with those of other searches."""
        allowed = self.budget.affordable(row.tobytes() for row in rows)

        async def verdicts(indices: list[int]) -> list[Verdict]:
            return (await batched(self.scorer.verdicts, [(self, rows[indices])]))[0]

        return await affordable_verdicts(range(len(rows)), allowed, verdicts)


class CandidateChanges:
    """The (column, value) changes to try on a query. Each is a part for a `Chooser`, and costs 1 plus its distance."""

    def __init__(self, query: RowQuery, pairs: Iterable[tuple[int, float]]) -> None:
        self.query = query
        self.parts = {pair: part for part, pair in enumerate(dict.fromkeys(pairs))}
        self.columns = np.array([column for column, _ in self.parts], dtype=np.intp)
        self.values = np.array([value for _, value in self.parts])

    def chooser(
        self, most: int | None = None, surcharge: Callable[[list[Choice]], Sequence[float]] | None = None
    ) -> Chooser:
        """A `Chooser` among these changes that takes at most one value for each column."""
        query = self.query
        distances = query.schema.cell_distances(query.cells[self.columns], self.values, self.columns)
        costs = (1 + distances).tolist()
        chooser = Chooser(costs, lambda choices: query.ask(self.rows(choices)), self.columns.tolist(), most, surcharge)
        chooser.cache[()] = query.verdict
        return chooser

    def flattened(self, choices: Sequence[Choice]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The parts of all the choices as two arrays: the index of each part's choice, and the part itself."""
        choice_indices = np.repeat(np.arange(len(choices)), list(map(len, choices)))
        return choice_indices, np.fromiter(chain.from_iterable(choices), np.intp, len(choice_indices))

    def rows(self, choices: Sequence[Choice]) -> Cells:
        """The rows that result from applying each choice to the query."""
        choice_indices, parts = self.flattened(choices)
        rows = np.tile(self.query.cells, (len(choices), 1))
        rows[choice_indices, self.columns[parts]] = self.values[parts]
        return rows


def changes(query: RowQuery, row: Cells) -> list[tuple[int, float]]:
    """The (column, value) pairs in which `row` differs from the query. A NaN in `row` is not a change."""
    columns = np.flatnonzero((row != query.cells) & ~np.isnan(row))
    return list(zip(columns.tolist(), row[columns].tolist(), strict=True))
