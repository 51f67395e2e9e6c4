"""A text classifier whose answers are all that we can see of it."""

from collections.abc import Sequence

from datamodules.files.folders import shortened
from datamodules.messages import ClassifierFailed, UserError
from explainers.core.black_box import BlackBox
from explainers.core.classes import Prediction
from explainers.core.runtime.batching import answers_despite_failures, chunks
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.answers import TEXTS_PER_CALL, CachedClassifier
from explainers.text.classifiers.inputs import (
    Input,
    TextClassifierOptions,
    TokenWindow,
    text_of,
    to_model_input,
)

_MAX_COMPARED = 100
_PROBE = "This is a text."
_LABEL_ONLY_ADVICE = "The frugal preset is made for that, and is the default."


class TextBlackBox(CachedClassifier):
    """A function, an estimator or a pipeline as a classifier of texts."""

    def __init__(
        self, source: object, hardware: Hardware, options: TextClassifierOptions, window: TokenWindow | None = None
    ) -> None:
        """Wrap a `source` that takes a list of texts or of 2-tuples."""
        super().__init__(hardware, window)
        self.box, self.pair_last = _probed_black_box(source, options), options.pair_last
        self.classes, self.decision, self.noise = self.box.classes, self.box.decision, self.box.noise
        self.is_costly, self.seems_hard = self.box.is_label_only, self.box.seems_hard
        self.asked += 1  # The probe.
        self._compared = 0

    def _ask(self, inputs: list[Input]) -> list[list[float]]:
        return self.box.probabilities([to_model_input(input, self.pair_last) for input in inputs]).tolist()

    def probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        """Each input's probabilities, with the class that the model's own `predict` gives it, if it has one."""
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


def _probed_black_box(source: object, options: TextClassifierOptions) -> BlackBox:
    """The black box, probed with texts or, if that fails, with pairs.

    Nothing says whether it takes pairs until it is asked to explain one.
    """
    try:
        return BlackBox(source, [_PROBE] * 2, options, label_only_advice=_LABEL_ONLY_ADVICE)
    except UserError as text_error:
        try:
            return BlackBox(source, [(_PROBE, _PROBE)] * 2, options, label_only_advice=_LABEL_ONLY_ADVICE)
        except UserError as pair_error:
            takes_only_pairs = isinstance(text_error, ClassifierFailed) and not isinstance(pair_error, ClassifierFailed)
            error = pair_error if takes_only_pairs else text_error
            raise error from error.__cause__
