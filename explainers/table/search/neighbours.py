"""The training rows grouped by their predicted class, and the search for a row's nearest neighbours among them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from datamodules.messages import ClassifierFailed, log
from datamodules.tabular.columns import Cells, Schema
from explainers.table.classifiers.classifier import LoadedTableClassifier

Distances = NDArray[np.float32]


class RowNeighbours:
    """Rows that are laid out for quick distances to a query.

    A distance is the sum of `Schema.cell_distances`, in single precision.
    """

    def __init__(self, schema: Schema, rows: Cells) -> None:
        self.rows = rows
        self._is_number = ~np.isnan(schema.spreads)
        self._spreads = schema.spreads[self._is_number]
        self._lows = np.array([column.low for column in schema.columns])[self._is_number]
        self._numbers, self._categories = (np.ascontiguousarray(part.T) for part in self._parts(rows))
        self._has_missing = bool(np.isnan(self._numbers).any())

    def _parts(self, cells: Cells) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        numbers = (cells[..., self._is_number] - self._lows) / self._spreads
        return numbers.astype(np.float32), np.nan_to_num(cells[..., ~self._is_number], nan=-1).astype(np.int32)

    def distances(self, row: Cells) -> Distances:
        numbers, categories = (part[:, None] for part in self._parts(row))
        gaps = np.abs(self._numbers - numbers)
        if self._has_missing or np.isnan(numbers).any():
            gaps = np.where(np.isnan(gaps), np.isnan(self._numbers) != np.isnan(numbers), gaps)
        return np.asarray(gaps.sum(axis=0) + (self._categories != categories).sum(axis=0, dtype=np.float32))


def nearest(distances: Distances, count: int) -> NDArray[np.intp]:
    """The indices of the `count` smallest distances, nearest first."""
    indices = np.argpartition(distances, count)[:count] if count < len(distances) else np.arange(len(distances))
    return indices[np.argsort(distances[indices], kind="stable")]


_AT_ONCE, _MOST_CLASSIFIED = 20_000, 200_000
_ENOUGH_OF_A_CLASS, _MOST_OF_A_CLASS = 1000, 10_000


@dataclass(frozen=True)
class ClassRows:
    """The training rows that the classifier gives one class, with their probabilities of that class.

    Each one-hot group is one column in them.
    """

    neighbours: RowNeighbours
    probabilities: Cells


def examples_by_class(classifier: LoadedTableClassifier) -> list[ClassRows]:
    """The training rows of each predicted class.

    A large table is represented by a fixed sample, which grows while some class is rare in it.
    """
    schema, rows = classifier.schema, classifier.training.cells
    try:
        return _by_class(classifier, schema, rows)
    except ClassifierFailed as error:
        complete = ~np.isnan(rows).any(axis=1)
        if complete.all() or not complete.any():
            raise
        examples = _by_class(classifier, schema, rows[complete])
        log.warning("%s So the training rows with missing values are left out.", error)
        return examples


def _by_class(classifier: LoadedTableClassifier, schema: Schema, rows: Cells) -> list[ClassRows]:
    order = np.random.default_rng(0).permutation(len(rows))[:_MOST_CLASSIFIED]
    answers = np.empty((0, len(classifier.classes)))
    while len(answers) < len(order):
        more = order[len(answers) : len(answers) + _AT_ONCE]
        answers = np.concatenate([answers, classifier.probabilities(schema, rows[more])])
        likeliest = answers.argmax(axis=1)
        # Under a threshold there are two classes, and the less likely one may be the winner.
        winners = np.where(classifier.wins(answers, likeliest), likeliest, -1)
        if len(classifier.classes) == 2:
            winners = np.where(classifier.wins(answers, 1 - likeliest), 1 - likeliest, winners)
        members = [np.flatnonzero(winners == number)[:_MOST_OF_A_CLASS] for number in range(len(classifier.classes))]
        if min(map(len, members)) >= _ENOUGH_OF_A_CLASS:
            break
    grouped = classifier.grouped(schema)
    return [
        ClassRows(
            RowNeighbours(grouped.schema, grouped.collapse(rows[order[member_rows]])), answers[member_rows, number]
        )
        for number, member_rows in enumerate(members)
    ]
