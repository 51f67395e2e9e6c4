"""A text classifier that can only be asked."""

import hashlib
import sqlite3
import threading
import weakref
from array import array
from collections.abc import Sequence
from typing import Any

from datamodules.files.folders import shortened
from datamodules.messages import ClassifierFailed, UserError
from explainers.core.black_box import BlackBox
from explainers.core.classes import Prediction
from explainers.core.runtime.batching import answers_despite_failures, chunks
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.inputs import Given, Input, Span, TextClassifierOptions, Window, as_given, text_of

TEXTS_PER_CALL = 256
_ENOUGH_COMPARED = 100
_PROBE = "This is a text."


class TextBlackBox:
    """Asks about each input once. The answers wait in a temporary file, so that a long run's memory does not grow."""

    def __init__(
        self, source: Any, hardware: Hardware, options: TextClassifierOptions, window: Window | None = None
    ) -> None:
        """`source` takes a list of texts or of 2-tuples. Without a `window` it is taken to read all of each."""
        self.hardware, self.window, self.pair_last = hardware, window, options.pair_last
        self.box = _probed(source, options)
        self.classes, self.decision, self.noise = self.box.classes, self.box.decision, self.box.noise
        self.asked = 1
        """Distinct inputs, the probe among them."""
        self._compared = 0
        self.lock = threading.RLock()
        self.answers = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self.answers.close)
        self.answers.execute("create table answers (input blob primary key, probabilities blob) without rowid")

    def probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        answers = self.rough_probabilities(inputs)
        if not self.box.has_predict:
            return answers
        with self.lock:
            batches = chunks((as_given(input, self.pair_last) for input in inputs), TEXTS_PER_CALL)
            return list(map(Prediction, answers, [number for batch in batches for number in self.box.predicted(batch)]))

    def compare_with_predict(self, inputs: Sequence[Input]) -> None:
        """Once enough inputs have agreed, no more are compared."""
        if self._compared < _ENOUGH_COMPARED:
            answered = zip(inputs, answers_despite_failures(self.probabilities, inputs), strict=True)
            known = [(text_of(input), answer) for input, answer in answered if answer]
            answers = [answer for _, answer in known]
            self.box.compare_with_predict(answers, lambda place: f'"{shortened(known[place][0])}"', "texts")
            self._compared += len(known)

    def rough_probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        """They are exact too, but the model's `predict` is spared."""
        given = [as_given(input, self.pair_last) for input in inputs]
        with self.lock:
            known = {one: self._recall(one) for one in given}
            new = [one for one, answer in known.items() if not answer]
            for batch in chunks(new, self.hardware.share_of(TEXTS_PER_CALL)):
                known.update(zip(batch, self.box.probabilities(list(batch)).tolist(), strict=True))
                self.asked += len(batch)
                with self.answers:
                    rows = ((_key(one), array("f", known[one]).tobytes()) for one in batch)
                    self.answers.executemany("insert into answers values (?, ?)", rows)
        return [known[one] for one in given]

    def _recall(self, given: Given) -> list[float]:
        row = self.answers.execute("select probabilities from answers where input = ?", [_key(given)]).fetchone()
        return array("f", row[0]).tolist() if row else []

    def reach(self, input: Input) -> Span:
        return self.window.reach(input) if self.window else (0, len(text_of(input)))


def _key(given: Given) -> bytes:
    return hashlib.blake2b(repr(given).encode(), digest_size=16).digest()


def _probed(source: Any, options: TextClassifierOptions) -> BlackBox:
    """Whether it takes pairs is not said until it is asked to explain one."""
    try:
        return BlackBox(source, [_PROBE] * 2, options)
    except UserError as for_texts:
        try:
            return BlackBox(source, [(_PROBE, _PROBE)] * 2, options)
        except UserError as for_pairs:
            takes_only_pairs = isinstance(for_texts, ClassifierFailed) and not isinstance(for_pairs, ClassifierFailed)
            error = for_pairs if takes_only_pairs else for_texts
            raise error from error.__cause__
