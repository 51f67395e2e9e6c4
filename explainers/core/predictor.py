"""A classifier as the engines use it: from an input's rows to probabilities."""

import threading
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

from datamodules.messages import Skipped
from explainers.core.classes import LoadedClassifier
from explainers.core.interface import Interface
from explainers.core.label_check import LabelCheck
from explainers.core.records import AnyRow
from explainers.core.runtime.hardware import Hardware

AnyInput = TypeVar("AnyInput")
"""A row in the form that its classifier takes."""


class Predictor(Interface, Generic[AnyRow, AnyInput], abstract=True):
    """Reads rows and classifies them. Each kind of input has one, which its search and its audit share."""

    noun: str
    """The word that messages use for one row, such as "text"."""
    is_costly = False
    """Whether each query is taken to cost time or money, as those of a language model do."""
    is_remote = False
    """Whether the classifier is on a server."""

    def __init__(self, classifier: LoadedClassifier, hardware: Hardware) -> None:
        self.classes, self.decision, self.hardware = list(classifier.classes), classifier.decision, hardware
        self.label_check = LabelCheck(self.classes, self.decision)
        self.lock = threading.RLock()
        """The lock at which threads take turns. They share hooks and caches, and user code may not be thread-safe."""

    @abstractmethod
    def read(self, row: AnyRow) -> AnyInput:
        """The classifier's input for a row. It raises `Skipped` if there can be none."""

    @abstractmethod
    def classify(self, inputs: Sequence[AnyInput]) -> list[list[float]]:
        """The real classifier's probabilities for each input, in float32."""

    @abstractmethod
    def key(self, row: AnyRow) -> str:
        """A string that tells this row from others. It equals `Kind.key` of the row's record."""

    @abstractmethod
    def identity(self, rows: Sequence[AnyRow]) -> dict[str, object]:
        """The facts that tell this classifier from others, so that a run is never resumed with another."""

    def row_fields(self, row: AnyRow) -> dict[str, Any]:
        """The fields that a row's record has even if the row is skipped, beside its id and label."""
        return {}

    def input_fields(self, input: AnyInput) -> dict[str, Any]:
        """The fields that a record gains once its row has been read."""
        return {}

    def answer_fields(self, answer: list[float]) -> dict[str, Any]:
        """The fields that a record gains from the classifier's answer, beside the probabilities."""
        return {}

    def answers(self, inputs: Sequence[AnyInput]) -> list[list[float]]:
        """Return `classify(inputs)`, computed under the lock, and in smaller batches if memory runs out."""
        with self.lock:
            return self.hardware.within_memory(self.classify, inputs) if inputs else []

    def probabilities(self, rows: Sequence[AnyRow]) -> list[list[float] | None]:
        """Each row's probabilities, or None if the row cannot be read."""
        inputs: dict[int, AnyInput] = {}
        with self.lock:
            for place, row in enumerate(rows):
                with suppress(Skipped):
                    inputs[place] = self.read(row)
            answers = dict(zip(inputs, self.answers(list(inputs.values())), strict=True))
        return [answers.get(place) for place in range(len(rows))]

    def check(self, rows: Sequence[AnyRow]) -> None:
        """Warn if the predictions for a sample of these rows do not fit their labels."""
        if not self.is_costly:
            self.label_check.on_sample(rows, self.probabilities, f"{self.noun}s")

    def keep_answers_in(self, folder: Path) -> None:
        """Store the classifier's answers in a folder and use those that are there, if this kind caches answers."""
