"""Precedents: the training rows that are most like an input, and those whose labels are worth a review."""

import math
import warnings
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from datamodules.labels import class_names, name_key
from datamodules.messages import counted, listed, log, require
from explainers.core.classes import are_of_a_focus, classes_of_labels
from explainers.core.interface import Interface
from explainers.core.records import Explained

NEAREST = 3
"""The number of training rows of a class that are shown for an input, and that stand behind a mistake."""
_FOLDS = 5
_INVERSE_PENALTY, _MOST_ITERATIONS = 10, 40
_LEAST_DOUBT = math.log(2)
_MISTAKE_WEIGHT = 1.0
"""The share by which a row's doubt grows for each doubling of the weight of the mistakes that it stands behind."""


class TrainingSet(Interface, Generic[Explained], abstract=True):
    """The labelled rows that a classifier was trained on, in the form in which one kind of input compares them."""

    ids: Sequence[str]
    labels: Sequence[str | None]
    features: NDArray[np.floating]
    """The (rows, features) numbers from which `label_model` learns the labels."""

    @abstractmethod
    def distances(self, explanations: Sequence[Explained]) -> NDArray[np.floating]:
        """The (explanations, rows) distances from restored explanations' inputs to the training rows."""

    @abstractmethod
    def is_copy(self, explanation: Explained, index: int) -> bool:
        """Whether a training row is the explanation's very input."""

    @abstractmethod
    def cells(self, index: int) -> Mapping[str, object]:
        """A training row itself, as suspects.csv has it."""

    @abstractmethod
    def shown(self, index: int, folder: Path, beside: Explained | None = None) -> Mapping[str, str]:
        """A training row for the report: its `text`, or the path of the `image` that is saved into the folder."""

    def word_counts(self, words: Iterable[str], classes: NDArray[np.int_]) -> dict[str, Counter[int]]:
        """For each word, the number of rows of each class that have it."""
        return {}

    def label_model(self) -> Any:
        """A scikit-learn classifier that suits `features`. It is fitted once for each fold."""
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(C=_INVERSE_PENALTY, max_iter=_MOST_ITERATIONS)


@dataclass(frozen=True)
class Precedents:
    """The training rows that are most like one input, each as its index and its distance."""

    of_prediction: list[tuple[int, float]]
    other_class: str | None
    """The label's class if the prediction is a mistake, and otherwise the target."""
    of_other: list[tuple[int, float]]
    copies: list[int]


@dataclass(frozen=True)
class Suspect:
    """A training row for which a model of the other rows finds another label at least twice as likely."""

    index: int
    likelier_label: str
    mistakes: int
    """The number of mistakes for which it is among the nearest rows of the predicted class."""


class PrecedentSearch(Generic[Explained]):
    """Finds the precedents of a run's inputs, and then ranks the training rows behind its mistakes."""

    def __init__(self, training: TrainingSet[Explained], classes: Sequence[str]) -> None:
        self.training, self.classes = training, list(classes)
        self.numbers = _class_numbers(training.labels, classes)
        """Each training row's class, or -1."""
        self._members = {name: np.flatnonzero(self.numbers == number) for number, name in enumerate(classes)}
        self._behind: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """For each training row, its rank among the precedents of each mistake, and that mistake's true class."""

    def precedents(self, explanations: Sequence[Explained]) -> list[Precedents]:
        """The precedents of restored explanations that have a prediction."""
        return list(map(self._precedents, explanations, self.training.distances(explanations)))

    def _precedents(self, explanation: Explained, distances: NDArray[np.floating]) -> Precedents:
        def nearest(among: NDArray[np.intp]) -> list[tuple[int, float]]:
            if len(among) > NEAREST:
                among = np.sort(among[np.argpartition(distances[among], NEAREST)[:NEAREST]])
            order = among[np.argsort(distances[among], kind="stable")].tolist()
            return [(index, max(0.0, float(distances[index]))) for index in order]

        label = next((name for name in self.classes if name_key(name) == name_key(explanation.label or "")), None)
        other = label if explanation.is_mistake else explanation.target
        other = None if other == explanation.prediction else other
        found = nearest(self._members[str(explanation.prediction)])
        for rank, (index, _) in enumerate(found if explanation.is_mistake else (), start=1):
            self._behind[index].append((rank, self.classes.index(str(label))))
        closest = (index for index, _ in nearest(np.arange(len(distances))))
        copies = [index for index in closest if self.training.is_copy(explanation, index)]
        return Precedents(found, other, [] if other is None else nearest(self._members[other]), copies)

    def suspects(self) -> list[Suspect]:
        """The rows with a doubtful label, most worth reviewing first: by their doubt, and by their mistakes."""
        doubts, likeliest = _doubts(self.training, self.numbers)
        scores = doubts.copy()
        for index, mistakes in self._behind.items():
            # A row explains a mistake best if it is the nearest, and if its likelier label is the mistake's true one.
            weight = sum((1 + (true == likeliest[index])) / rank for rank, true in mistakes)
            scores[index] *= 1 + _MISTAKE_WEIGHT * np.log2(1 + weight)
        order = np.argsort(-scores, kind="stable")
        return [
            Suspect(index, self.classes[likeliest[index]], len(self._behind.get(index, ())))
            for index in order[doubts[order] > _LEAST_DOUBT].tolist()
        ]


def _class_numbers(labels: Sequence[str | None], classes: Sequence[str]) -> NDArray[np.int_]:
    names = class_names(filter(None, labels))
    require(names, "--train_data has no labels. Name their column with --label_column.")
    by_key = {name_key(name): number for number, name in enumerate(classes)}
    if are_of_a_focus(classes) or by_key.keys().isdisjoint(map(name_key, names)):
        by_key = classes_of_labels(names, "--train_data", classes)
    numbers = np.array([by_key.get(name_key(label), -1) if label else -1 for label in labels])
    require(
        len(np.unique(numbers[numbers >= 0])) > 1,
        f"The labels of --train_data ({listed(names)}) name fewer than two of the classes: {listed(classes)}.",
    )
    if others := int((numbers < 0).sum()):
        log.warning("No class is named by the label of %s. Those are no precedents.", counted(others, "training row"))
    return numbers


def _doubts(training: TrainingSet[Any], numbers: NDArray[np.int_]) -> tuple[NDArray[np.float64], NDArray[np.int_]]:
    """Each row's log-odds of its likeliest class against its label, by a model that did not see it, and that class."""
    from sklearn.exceptions import ConvergenceWarning

    # Each class is dealt out over the folds. The only row of a class cannot be checked, and is never left out.
    order = np.lexsort((np.random.default_rng(0).random(len(numbers)), numbers))
    folds = np.argsort(order) % _FOLDS
    folds[(np.bincount(numbers + 1)[numbers + 1] == 1) | (numbers < 0)] = -1
    doubts, likeliest = np.zeros(len(numbers)), numbers.copy()
    for fold in np.unique(folds[folds >= 0]):
        tested, fitted = np.flatnonzero(folds == fold), (folds != fold) & (numbers >= 0)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = training.label_model().fit(training.features[fitted], numbers[fitted])
        scores = np.log(model.predict_proba(training.features[tested]).clip(min=1e-12))
        doubts[tested] = (
            scores.max(axis=1) - scores[np.arange(len(tested)), model.classes_.searchsorted(numbers[tested])]
        )
        likeliest[tested] = model.classes_[scores.argmax(axis=1)]
    return doubts, likeliest
