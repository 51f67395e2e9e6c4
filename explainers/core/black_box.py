"""A user's function from a batch to probabilities."""

from collections.abc import Callable, Sequence, Sized
from copy import copy
from typing import Any, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

from datamodules.labels import name_key
from datamodules.messages import ClassifierFailed, UserError, first_line, listed, log, require
from explainers.core.classes import ClassOptions
from explainers.core.estimators import BatchFunction, Scores, estimator_of, scores_of
from explainers.core.outputs import Activation, ClassNames, NamedScores, Readout, as_table
from explainers.core.runtime.hardware import is_out_of_memory

Answer = TypeVar("Answer")

_ROUNDING = 1e-4
_TIE = 1e-6
_MOST_DISAGREEMENT = 0.05
_TOO_FEW_TO_TELL = 2
"""The number of disagreements that is always tolerated, since so few say little about their share."""


def call_classifier(function: BatchFunction, batch: object) -> Any:
    """Call the user's classifier, and turn what it raises into `ClassifierFailed`.

    A `UserError` and running out of memory pass through, and `sys.exit` becomes a `UserError`.
    """
    try:
        return function(batch)
    except UserError:
        raise
    except SystemExit as error:
        raise UserError(f"The classifier called sys.exit({error.code!r}). It must return an answer instead.") from error
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise ClassifierFailed(f"The classifier raised {type(error).__name__} ({first_line(error)}).") from error


def require_finite(outputs: torch.Tensor) -> torch.Tensor:
    """Return the outputs, or raise `ClassifierFailed` if they hold NaN or infinity."""
    if not outputs.isfinite().all():
        raise ClassifierFailed("The classifier returned NaN or infinity.")
    return outputs


class BlackBox:
    """A classifier that can only be called: a function of a batch, or a scikit-learn estimator."""

    def __init__(
        self,
        source: object,
        probe: Sized,
        options: ClassOptions,
        likely_names: Sequence[str] = (),
        label_only_advice: str = "The search has no slope to follow, so its results are larger, and more may fail.",
    ) -> None:
        """Learn the form of the classifier's answers from the batch `probe`.

        `likely_names` become the class names if the classifier has none and their number fits.
        """
        self.source, self.probe = source, probe
        if estimator_of(source) is not None:
            source = scores_of(source, lambda method: call_classifier(method, probe))
        require(
            callable(source) or isinstance(source, Scores),
            f"A {type(source).__name__} gives no probabilities. Give a function from a batch to probabilities, "
            "or a scikit-learn model that has predict_proba or decision_function.",
        )
        assert callable(source) or isinstance(source, Scores)
        scores = source if isinstance(source, Scores) else Scores(source)
        self.function = scores.function
        answer = call_classifier(self.function, probe)
        self.by_name = ClassNames.of(answer, options.labels) or NamedScores.of(answer, options.labels)
        self.is_label_only = isinstance(self.by_name, ClassNames)
        if self.is_label_only:
            log.warning("The classifier returns class names, so its probabilities are 0 and 1. %s", label_only_advice)
        outputs = self._table(answer, len(probe))
        self.model_names = self.by_name.names if self.by_name else scores.names
        names = self.model_names or (likely_names if len(likely_names) == max(2, outputs.shape[1]) else ())
        activation = scores.activation or _activation(outputs, options)
        self.readout = Readout(outputs.shape[1], names, options, activation, scores.decision)
        self.classes, self.decision = self.readout.classes, self.readout.decision
        self._predict = scores.predict if options.threshold is None else None
        self._numbers = {name_key(name): number for number, name in enumerate(names or self.classes)}
        if not names:
            self._numbers = {str(number): number for number in range(len(self.classes))} | self._numbers
        self._drop_unusable_predict()
        probabilities = self.readout(outputs)
        self.seems_hard = bool(((probabilities == 0) | (probabilities == 1)).all())
        """Whether its probabilities for the probe are all 0 or 1."""
        self.noise = float((probabilities - self._ask(probe)).abs().max())
        """The largest difference between its two answers for the probe."""
        if self.noise > _ROUNDING:
            log.warning(
                "The classifier is random: asked twice about the same input, its probabilities differed by %.2g. "
                "A counterfactual may not hold when it is asked again. Turn off its dropout or sampling, or seed it.",
                self.noise,
            )

    def probabilities(self, batch: Sized) -> torch.Tensor:
        """The (inputs, classes) probabilities of a batch, on the CPU."""
        return self._ask_or_stop_if_down(self._ask, batch)

    def with_function(self, function: BatchFunction) -> Self:
        """A copy that calls another function, whose answers have the same form."""
        other = copy(self)
        other.function = function
        return other

    @property
    def has_predict(self) -> bool:
        """Whether the model's own `predict` decides, as it does unless --threshold or --focus makes another rule."""
        return self._predict is not None

    def predicted(self, batch: Sized) -> list[int]:
        """The class that the model's own `predict` gives each input."""
        return self._ask_or_stop_if_down(self._ask_predict, batch)

    def compare_with_predict(
        self, answers: Sequence[Sequence[float]], describe: Callable[[int], str], plural_noun: str
    ) -> None:
        """Refuse a model whose `predict` often disagrees with its probabilities, and warn if it rarely does.

        `describe` shows the input at an index of `answers`. `plural_noun` names the inputs, as "training rows" does.
        """
        by_probability = [self.decision.top_two(list(answer))[0] for answer in answers]
        by_predict = [self.decision.top_two(answer)[0] for answer in answers]
        # A tie is no disagreement, and float32 may put a probability on either side of the threshold that it equals.
        differing = [
            place
            for place, (first, second) in enumerate(zip(by_probability, by_predict, strict=True))
            if first != second and not self._is_tied(answers[place], first, second)
        ]
        if not differing:
            return
        place = differing[0]
        finding = (
            f"The classifier's predict disagrees with its probabilities on {len(differing):,} of {len(answers):,} "
            f'{plural_noun}. For one, it gives "{self.classes[by_predict[place]]}" '
            f'although "{self.classes[by_probability[place]]}" has '
            f"the probability {answers[place][by_probability[place]]:.3g}: {describe(place)}."
        )
        require(
            len(differing) <= max(_MOST_DISAGREEMENT * len(answers), _TOO_FEW_TO_TELL),
            f"{finding} If it has a threshold of its own, pass that as --threshold. To explain the likeliest class "
            "instead, give its predict_proba as a function, as in file.py:model.predict_proba.",
        )
        log.warning("%s So predict gives each prediction, and confirms each result.", finding)

    def _is_tied(self, answer: Sequence[float], first: int, second: int) -> bool:
        threshold = self.decision.threshold
        gap = answer[first] - answer[second] if threshold is None else answer[self.decision.positive] - threshold
        return abs(gap) < _TIE

    def _drop_unusable_predict(self) -> None:
        """Stop using `predict` if it returns no classes, or if it picks one class of many while --focus is set."""
        if self._predict is None:
            return
        try:
            is_multi_label = self._answer_of_predict(self.probe).shape[1] > 1
            if self.readout.column is not None and self.readout.width > 2 and not is_multi_label:
                self._predict = None
            else:
                self._ask_predict(self.probe)
        except UserError as error:
            self._predict = None
            log.warning("The classifier's predict cannot be compared with its probabilities, which decide. %s", error)

    def _answer_of_predict(self, batch: Sized) -> NDArray[np.generic]:
        """The answer of `predict`, as (inputs, 1) classes or as a yes or no for each label."""
        return call_classifier(lambda inputs: np.asarray(self._predict(inputs)).reshape(len(inputs), -1), batch)  # type: ignore[misc]

    def _ask_predict(self, batch: Sized) -> list[int]:
        answer, readout = self._answer_of_predict(batch), self.readout
        if answer.shape[1] > 1:
            is_yes_or_no = readout.column is not None and answer.shape[1] == readout.width
            require(is_yes_or_no and np.isin(answer, (0, 1)).all(), "It returns no classes.")
            return answer[:, readout.column].astype(int).tolist()
        numbers = [self._numbers.get(name_key(str(name))) for name in answer[:, 0].tolist()]
        require(
            None not in numbers,
            f"It returns {listed(dict.fromkeys(answer[:, 0]), 3)}, but the classes are {listed(self.classes)}. "
            "Name them in its order with --labels.",
        )
        return [number ^ readout.swaps_classes for number in numbers if number is not None]

    def _ask_or_stop_if_down(self, ask: Callable[[Sized], Answer], batch: Sized) -> Answer:
        """Return `ask(batch)`. A failure is blamed on the batch only if the classifier still answers the probe."""
        try:
            return ask(batch)
        except ClassifierFailed as failure:
            try:
                self._ask(self.probe)
            except ClassifierFailed:  # Then no input is to blame, and none should be skipped.
                raise UserError(
                    f"{failure} It now fails on an input that it answered before, too. "
                    "Once it works again, the same command goes on where it stopped."
                ) from failure
            raise

    def _ask(self, batch: Sized) -> torch.Tensor:
        return self.readout(self._table(call_classifier(self.function, batch), len(batch)))

    def _table(self, answer: object, inputs: int) -> torch.Tensor:
        return require_finite(as_table(self.by_name.rows(answer) if self.by_name else answer, inputs).detach().cpu())


def _activation(outputs: torch.Tensor, options: ClassOptions) -> Activation:
    """The activation of a function: none, since it must return probabilities, unless its single score is negative."""
    if options.activation == "auto" and outputs.shape[1] == 1 and outputs.min() < 0:
        log.warning(
            "The classifier's one score can be negative, so it is read as a logit. "
            "For a regressor of a table's rows, pass --threshold and --activation none."
        )
        return "sigmoid"
    return "none"
