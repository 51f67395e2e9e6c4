"""The row that is being explained: what may change in it, and the classifier's answers for its changes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from datamodules.tabular.columns import Cells, Schema
from datamodules.tabular.one_hot import GroupedSchema
from explainers.core.budget import QueryBudget
from explainers.core.runtime.batching import batched
from explainers.table.classifiers.classifier import LoadedTableClassifier
from explainers.table.search.constraints import AllowedValues, differ
from explainers.table.search.rules import Rules

ANSWER = np.dtype([("probability", "f8"), ("progress", "f8"), ("value", "f8"), ("accepted", "?"), ("unchanged", "?")])
"""The answer for a row: the target's probability, its log-odds or a regressor's distance past its threshold, a
regressor's value, whether the row has the target class, and whether it still has the original one."""
Answers = NDArray[np.void]
Request = tuple["RowQuery", Cells]
Item = TypeVar("Item", bound=np.generic)

_UNASKED = np.array([(0, -np.inf, np.nan, False, False)], ANSWER)
"""Stands for a row that breaks a rule, or that the budget did not allow."""
_EPSILON = 1e-7


class RowScorer:
    """Checks and classifies the candidate rows of several searches in one batch."""

    def __init__(
        self, classifier: LoadedTableClassifier, schema: Schema, rules: Rules, confirming: bool = False
    ) -> None:
        """With `confirming`, a row has a class only if the model's own `predict` gives it that class too."""
        self.classifier, self.rules, self.confirming = classifier, rules, confirming
        self.grouped = classifier.grouped(schema)

    def predicted(self, rows: list[Cells]) -> list[int]:
        return self.classifier.predicted(self.grouped.model, np.stack(rows))

    def violations(self, requests: list[Request]) -> Iterable[NDArray[np.int_]]:
        return _split(self.rules.violations(self.grouped, *_joined(requests)), requests)

    def answers(self, requests: list[Request]) -> Iterable[Answers]:
        classifier, schema = self.classifier, self.grouped.model
        cells, sizes = self.rules.completed(self.grouped, *_joined(requests)), [len(rows) for _, rows in requests]
        sources, targets = np.repeat([(query.source, query.target) for query, _ in requests], sizes, axis=0).T
        answers = np.empty(len(cells), ANSWER)
        if regression := classifier.regression:
            answers["value"] = values = classifier.values(schema, cells)
            answers["probability"] = answers["accepted"] = (values >= regression.threshold) == targets
            answers["unchanged"] = ~answers["accepted"]
            answers["progress"] = (values - regression.threshold) / regression.spread * (targets - sources)
            return _split(answers, requests)
        table = classifier.probabilities(schema, cells)
        answers["probability"], answers["value"] = table[np.arange(len(table)), targets], np.nan
        answers["progress"] = log_odds(answers["probability"])
        answers["accepted"], answers["unchanged"] = classifier.wins(table, targets), classifier.wins(table, sources)
        if self.confirming:
            predicted = np.array(classifier.predicted(schema, cells))
            answers["accepted"] &= predicted == targets
            answers["unchanged"] = predicted == sources
        return _split(answers, requests)


def log_odds(probabilities: Cells | float) -> Cells:
    return logit(np.clip(probabilities, _EPSILON, 1 - _EPSILON))


def _joined(requests: list[Request]) -> tuple[Cells, Cells]:
    """The model's cells of each row's original, and the rows."""
    originals = np.repeat([query.model_cells for query, _ in requests], [len(rows) for _, rows in requests], axis=0)
    return originals, np.concatenate([rows for _, rows in requests])


def _split(results: NDArray[Item], requests: list[Request]) -> list[NDArray[Item]]:
    return np.split(results, np.cumsum([len(rows) for _, rows in requests[:-1]], dtype=int))


@dataclass(frozen=True)
class ScoredRow:
    """A row with the classifier's answer for it."""

    cells: Cells
    answer: np.void


@dataclass
class RowQuery:
    """A row to explain, with its class, its target and the changes that it allows.

    The search sees each one-hot group as one column, and leaves derived columns as they were. The scorer expands the
    groups and derives those columns for the model.
    """

    model_cells: Cells
    source: int
    target: int
    progress: float
    """The unchanged row's progress, as an answer has it."""
    aim: float
    """The probability of the target class that a counterfactual should reach, from --confidence."""
    scorer: RowScorer
    budget: QueryBudget
    reserve: int = 0
    """The number of queries that `ask` leaves unspent."""
    _places: dict[int, int] = field(default_factory=dict, init=False)
    """The index in `_answers` for the hash of each row that was seen."""
    _answers: Answers = field(default_factory=_UNASKED.copy, init=False)

    def __post_init__(self) -> None:
        self._places[hash(self.cells.tobytes())] = len(self._answers)
        self._answers = np.append(self._answers, np.array([(0, self.progress, np.nan, False, True)], ANSWER))

    @property
    def grouped(self) -> GroupedSchema:
        return self.scorer.grouped

    @property
    def schema(self) -> Schema:
        return self.grouped.schema

    @cached_property
    def cells(self) -> Cells:
        return self.grouped.collapse(self.model_cells[None])[0]

    @cached_property
    def limits(self) -> AllowedValues:
        return self.scorer.rules.constraints.limits(self.cells)

    @cached_property
    def involved(self) -> NDArray[np.bool_]:
        """A mask of the columns whose changes may break or mend a condition of this row."""
        return self.scorer.rules.involved | (self.grouped.is_group & np.isnan(self.cells))

    @cached_property
    def has_rules(self) -> bool:
        return bool(self.scorer.rules.count or self.involved.any())

    def changed(self, rows: Cells) -> NDArray[np.bool_]:
        """A mask of the cells in which rows differ from the query."""
        return differ(rows, self.cells)

    def costs(self, rows: Cells) -> Cells:
        """What each row costs: for each changed column, its factor times 1 plus the distance."""
        places, columns = np.nonzero(self.changed(rows))
        distances = self.schema.cell_distances(self.cells[columns], rows[places, columns], columns)
        costs = self.scorer.rules.constraints.factors[columns] * (1 + distances)
        return np.bincount(places, costs, len(rows)).astype(float)

    def completed(self, row: Cells) -> Cells:
        """The cells that the model gets for a changed row."""
        return self.scorer.rules.completed(self.grouped, self.model_cells[None], row[None])[0]

    async def violations(self, rows: Cells) -> NDArray[np.int_]:
        """The number of conditions that each row breaks. The classifier is not asked."""
        if not (self.has_rules and len(rows)):
            return np.zeros(len(rows), int)
        return (await batched(self.scorer.violations, [(self, rows)]))[0]

    async def ask(self, rows: Cells) -> Answers:
        """The answers for changed rows, in a call that is shared with other searches.

        No row is asked about twice. One that breaks a rule or that the budget does not allow is never accepted.
        """
        keys = list(map(hash, map(np.ndarray.tobytes, rows)))
        if new := {key: place for place, key in enumerate(keys) if key not in self._places}:
            places = np.fromiter(new.values(), np.intp, len(new))
            places = places[await self.violations(rows[places]) == 0]
            if len(places := places[: self.budget.take_up_to(len(places), self.reserve)]):
                (answers,) = await batched(self.scorer.answers, [(self, rows[places])])
                self._places.update(zip(map(keys.__getitem__, places.tolist()), count(len(self._answers))))
                self._answers = np.concatenate([self._answers, answers])
        return self._answers[[self._places.get(key, 0) for key in keys]]


def reaches(answers: Answers, probability: float) -> NDArray[np.bool_]:
    """A mask of the answers that have the target class with at least this probability."""
    return np.asarray(answers["accepted"] & (answers["probability"] >= probability))
