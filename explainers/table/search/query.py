"""The row that is being explained: what may change in it, and the classifier's answers for its changes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from pandas.util import hash_array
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
    _keys: NDArray[np.uint64] = field(init=False)
    """The hashes of the rows that were asked about, in ascending order."""
    _answers: Answers = field(init=False)
    """The answer for each of `_keys`."""

    def __post_init__(self) -> None:
        self._keys = _hashes(self.cells[None])
        self._answers = np.array([(0, self.progress, np.nan, False, True)], ANSWER)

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
        keys = _hashes(rows)
        distinct, places = np.unique(keys, return_index=True)
        places = np.sort(places[self._keys.take(self._keys.searchsorted(distinct), mode="clip") != distinct])
        places = places[await self.violations(rows[places]) == 0] if self.has_rules else places
        if len(places := places[: self.budget.take_up_to(len(places), self.reserve)]):
            (answers,) = await batched(self.scorer.answers, [(self, rows[places])])
            order = (known := np.concatenate([self._keys, keys[places]])).argsort()
            self._keys, self._answers = known[order], np.concatenate([self._answers, answers]).take(order)
        found = self._keys.searchsorted(keys)
        answers = self._answers.take(found, mode="clip")
        answers[self._keys.take(found, mode="clip") != keys] = _UNASKED
        return answers


def _hashes(rows: Cells) -> NDArray[np.uint64]:
    """A 64-bit hash of each row."""
    return np.asarray(hash_array(rows.ravel()).reshape(rows.shape) @ _odd_factors(rows.shape[1]))


@cache
def _odd_factors(count: int) -> NDArray[np.uint64]:
    return np.asarray(hash_array(np.arange(1, count + 1)) | np.uint64(1))


def reaches(answers: Answers, probability: float) -> NDArray[np.bool_]:
    """A mask of the answers that have the target class with at least this probability."""
    return np.asarray(answers["accepted"] & (answers["probability"] >= probability))
