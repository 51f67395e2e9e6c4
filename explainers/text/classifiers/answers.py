"""A classifier of texts that is asked about each input only once, and whose answers a run may store."""

import hashlib
import json
import sqlite3
import threading
import uuid
import weakref
from abc import abstractmethod
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from datamodules.messages import ClassifierFailed
from explainers.core.classes import Decision
from explainers.core.interface import Interface
from explainers.core.runtime.batching import chunks
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.inputs import Input, Span, TokenWindow, text_of

TEXTS_PER_CALL = 256


class AnswerCache:
    """Probabilities by the hash of their input. They are in a temporary file, so that a run's memory does not grow."""

    def __init__(self) -> None:
        self._table = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._table.close)
        self._table.execute("create table answers (input text primary key, probabilities blob) without rowid")
        self._stored: Path | None = None

    def keep_in(self, folder: Path) -> None:
        """Take over the answers in a folder, and add all further ones to it. Each process has a file of its own."""
        for path in folder.glob("*.jsonl"):
            self._insert(_stored_answers(path))
        self._stored = folder / f"{uuid.uuid4().hex}.jsonl"

    def get(self, input: Input) -> list[float] | None:
        row = self._table.execute("select probabilities from answers where input = ?", [_key(input)]).fetchone()
        return array("f", row[0]).tolist() if row else None

    def add(self, answers: dict[Input, list[float]]) -> None:
        keyed = {_key(input): answer for input, answer in answers.items()}
        self._insert(keyed.items())
        if self._stored and keyed:
            self._stored.parent.mkdir(exist_ok=True)
            with self._stored.open("a") as file:
                file.writelines(f"{json.dumps(entry)}\n" for entry in keyed.items())

    def _insert(self, answers: Iterable[tuple[str, list[float]]]) -> None:
        with self._table:
            rows = ((key, array("f", answer).tobytes()) for key, answer in answers)
            self._table.executemany("insert or ignore into answers values (?, ?)", rows)


def _stored_answers(path: Path) -> Iterator[tuple[str, list[float]]]:
    with path.open("rb") as lines:
        for line in lines:
            with suppress(ValueError, TypeError):  # A kill may have torn the last line.
                key, answer = json.loads(line)
                yield key, list(map(float, answer))


def _key(input: Input) -> str:
    return hashlib.blake2b(ascii(input).encode(), digest_size=16).hexdigest()


class CachedClassifier(Interface, abstract=True):
    """A `LoadedTextClassifier` whose answers are all that can be seen of it."""

    classes: list[str]
    decision: Decision
    is_costly = False
    """Whether it is best searched with few queries: it is a language model, or it returns only class names."""

    def __init__(self, hardware: Hardware, window: TokenWindow | None = None) -> None:
        """Without a `window`, the classifier is assumed to read all of a text."""
        self.hardware, self.window = hardware, window
        self.lock, self.cache = threading.RLock(), AnswerCache()
        self.asked = 0
        """The number of inputs that the model was asked about."""
        self.seems_hard = True
        """Whether every probability so far was 0 or 1."""
        self._failures: dict[Input, ClassifierFailed] = {}
        """The failures among the latest new inputs. Bisecting their batch then asks the model nothing again."""

    @abstractmethod
    def _ask(self, inputs: list[Input]) -> Sequence[list[float] | ClassifierFailed]:
        """The model's probabilities for each input, or its failure on that input."""

    def probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        return self.rough_probabilities(inputs)

    def rough_probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        """Each input's probabilities, which are exact too. If the model fails on any input, that failure is raised."""
        with self.lock:
            known = {input: self.cache.get(input) or self._failures.get(input) for input in inputs}
            new = [input for input, answer in known.items() if answer is None]
            for batch in chunks(new, self.hardware.reduced_budget(TEXTS_PER_CALL)):
                known.update(zip(batch, self._ask(batch), strict=True))
                self.asked += len(batch)
                self.cache.add({input: answer for input in batch if isinstance(answer := known[input], list)})
            failures = {input: answer for input, answer in known.items() if isinstance(answer, ClassifierFailed)}
            self._failures = failures if new else self._failures
        if failures:
            raise next(iter(failures.values()))
        answers = [answer for input in inputs if isinstance(answer := known[input], list)]
        self.seems_hard = self.seems_hard and all(max(answer) == sum(answer) == 1 for answer in answers)
        return answers

    def visible_span(self, input: Input) -> Span:
        return self.window.visible_span(input) if self.window else (0, len(text_of(input)))
