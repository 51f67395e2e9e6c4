"""The training rows, by the class that the classifier gives them."""

from dataclasses import dataclass

import numpy as np

from datamodules.columns import Cells, Schema
from datamodules.messages import ClassifierFailed, log
from explainers.table.classifiers.classifier import TableClassifier
from explainers.table.search.neighbours import Neighbours

_AT_ONCE, _MOST_CLASSIFIED = 20_000, 200_000
_ENOUGH_OF_A_CLASS, _MOST_OF_A_CLASS = 1000, 10_000


@dataclass(frozen=True)
class Examples:
    """Those of one class."""

    neighbours: Neighbours
    probabilities: Cells


def examples_by_class(classifier: TableClassifier) -> list[Examples]:
    """Of a large table, a fixed sample. It grows while some class is rare in it."""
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


def _by_class(classifier: TableClassifier, schema: Schema, rows: Cells) -> list[Examples]:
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
    return [Examples(Neighbours(schema, rows[order[own]]), answers[own, number]) for number, own in enumerate(members)]
