"""A text classifier whose answers are all that we can see of it."""

import hashlib
import sqlite3
import threading
import weakref
from array import array
from collections.abc import Sequence

from datamodules.files.folders import shortened
from datamodules.messages import ClassifierFailed, UserError
from explainers.core.black_box import BlackBox
from explainers.core.classes import Prediction
from explainers.core.runtime.batching import answers_despite_failures, chunks
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.inputs import (
    Input,
    ModelInput,
    Span,
    TextClassifierOptions,
    TokenWindow,
    text_of,
    to_model_input,
)

TEXTS_PER_CALL = 256
_MAX_COMPARED = 100
_PROBE = "This is a text."


class TextBlackBox:
    """A black-box text classifier that is asked about each input only once.

    Its answers are cached in a temporary file, so that a long run's memory does not grow.
    """

    def __init__(
        self, source: object, hardware: Hardware, options: TextClassifierOptions, window: TokenWindow | None = None
    ) -> None:
        """Wrap a `source` that takes a list of texts or of 2-tuples. Without a `window`, it is assumed to read all."""
        self.hardware, self.window, self.pair_last = hardware, window, options.pair_last
        self.box = _probed_black_box(source, options)
        self.classes, self.decision, self.noise = self.box.classes, self.box.decision, self.box.noise
        self.asked = 1
        """The number of distinct inputs that the model was asked about, including the probe."""
        self._compared = 0
        self.lock = threading.RLock()
        self.cache = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self.cache.close)
        self.cache.execute("create table answers (input blob primary key, probabilities blob) without rowid")

    def probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        answers = self.rough_probabilities(inputs)
        if not self.box.has_predict:
            return answers
        with self.lock:
            batches = chunks((to_model_input(input, self.pair_last) for input in inputs), TEXTS_PER_CALL)
            return list(map(Prediction, answers, [number for batch in batches for number in self.box.predicted(batch)]))

    def compare_with_predict(self, inputs: Sequence[Input]) -> None:
        """Check that the model's `predict` agrees with its probabilities, until enough inputs have been compared."""
        if self._compared < _MAX_COMPARED:
            answered = zip(inputs, answers_despite_failures(self.probabilities, inputs), strict=True)
            successes = [(text_of(input), answer) for input, answer in answered if answer]
            answers = [answer for _, answer in successes]
            self.box.compare_with_predict(answers, lambda index: f'"{shortened(successes[index][0])}"', "texts")
            self._compared += len(successes)

    def rough_probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        """Each input's probabilities. They are exact too, but the model's `predict` is not called."""
        model_inputs = [to_model_input(input, self.pair_last) for input in inputs]
        with self.lock:
            answers = {model_input: self._cached(model_input) for model_input in model_inputs}
            new = [model_input for model_input, answer in answers.items() if not answer]
            for batch in chunks(new, self.hardware.reduced_budget(TEXTS_PER_CALL)):
                answers.update(zip(batch, self.box.probabilities(list(batch)).tolist(), strict=True))
                self.asked += len(batch)
                with self.cache:
                    rows = ((_key(model_input), array("f", answers[model_input]).tobytes()) for model_input in batch)
                    self.cache.executemany("insert into answers values (?, ?)", rows)
        return [answers[model_input] for model_input in model_inputs]

    def _cached(self, model_input: ModelInput) -> list[float]:
        row = self.cache.execute("select probabilities from answers where input = ?", [_key(model_input)]).fetchone()
        return array("f", row[0]).tolist() if row else []

    def visible_span(self, input: Input) -> Span:
        return self.window.visible_span(input) if self.window else (0, len(text_of(input)))


def _key(model_input: ModelInput) -> bytes:
    return hashlib.blake2b(repr(model_input).encode(), digest_size=16).digest()


def _probed_black_box(source: object, options: TextClassifierOptions) -> BlackBox:
    """The black box, probed with texts or, if that fails, with pairs.

    Nothing says whether it takes pairs until it is asked to explain one.
    """
    try:
        return BlackBox(source, [_PROBE] * 2, options)
    except UserError as text_error:
        try:
            return BlackBox(source, [(_PROBE, _PROBE)] * 2, options)
        except UserError as pair_error:
            takes_only_pairs = isinstance(text_error, ClassifierFailed) and not isinstance(pair_error, ClassifierFailed)
            error = pair_error if takes_only_pairs else text_error
            raise error from error.__cause__
