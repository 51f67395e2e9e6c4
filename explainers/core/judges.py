"""A second classifier, which is asked about an explanation's original and its counterfactuals."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Generic, Self, TypeVar

from datamodules.messages import UserError, log
from explainers.core.classes import ClassOptions, LoadedClassifier, matching_classes
from explainers.core.records import Explained, Explanation

JUDGE_AGREES, ONLY_MODEL_FLIPS = "a second model agrees", "only this model flips"
NO_ANSWER = "no answer"
"""The placeholder for a class where a language model named none."""
_COMPARED = 8
"""The number of explanations that is enough to tell two classifiers apart."""
ROUNDING = 1e-4
"""Two probabilities that differ by less than this are taken to come from one model."""

Options = TypeVar("Options", bound=ClassOptions)


@dataclass(frozen=True)
class ComparedModel(Generic[Explained]):
    """A classifier other than the explained one: the judge of `evaluate`, or the new model of `compare`."""

    classifier: LoadedClassifier
    classify: Callable[[Sequence[Explained]], Iterable[Sequence[float]]]
    """Returns its probabilities for restored explanations as one sequence: each original, then its counterfactuals."""

    def answers(self, explanations: Sequence[Explained]) -> list[list[Sequence[float]]]:
        """For each explanation, the probabilities of its original and then of each counterfactual."""
        answers = iter(self.classify(explanations) if explanations else ())
        return [list(islice(answers, 1 + len(explanation.counterfactuals))) for explanation in explanations]


@dataclass(frozen=True)
class Judge(Generic[Explained]):
    """A second classifier with the explained one's classes. A counterfactual transfers if it flips the judge too."""

    model: ComparedModel[Explained]
    names: Sequence[str]
    """The name that the results use for each of the judge's classes."""

    @classmethod
    def load(
        cls,
        load: Callable[[Options], ComparedModel[Explained]],
        options: Options,
        source: str,
        classes: Sequence[str],
        explanations: Iterable[Explained],
        focus: str | None = None,
        labels: Sequence[str] | None = None,
    ) -> Self:
        """Load a judge of restored `explanations`, whose classifier had these `classes`, --focus and --labels.

        If the run explained one label, the judge may have just that label, or all of them, named or in the run's order.
        """
        model = None
        for names in dict.fromkeys([None, labels and tuple(labels)]) if focus else ():
            with suppress(UserError):
                model = model or load(replace(options, focus=focus, labels=names or None))
        model = model or load(options)
        order = matching_classes(
            model.classifier.classes, f"--judge {source}", classes, "the classifier", by_order=True
        )
        judge = cls(model, [classes[number] for number in order])
        judge.warn_if_it_is_the_classifier(explanations)
        return judge

    def classes_of(self, explanations: Sequence[Explained]) -> list[list[str]]:
        """For each explanation, the judge's class of its original and then of each counterfactual."""
        top_two = self.model.classifier.decision.top_two
        return [
            [self.names[top_two(answer)[0]] if any(answer) else NO_ANSWER for answer in answers]
            for answers in self.model.answers(explanations)
        ]

    def warn_if_it_is_the_classifier(self, explanations: Iterable[Explained]) -> None:
        """Warn if the judge gives the classifier's own probabilities. Names cannot tell, as one model may have many."""
        usable = (record for record in explanations if record.counterfactuals and record.probabilities)
        sample = list(islice(usable, _COMPARED))
        gaps: list[float] = []
        for explanation, (original, best, *_) in zip(sample, self.model.answers(sample), strict=True):
            stored = explanation.probabilities or {}
            found = explanation.counterfactuals[0]
            gaps += [probability - stored[name] for name, probability in zip(self.names, original, strict=True)]
            gaps.append(best[self.names.index(explanation.class_of(found))] - found.probability)
        if gaps and max(map(abs, gaps)) < ROUNDING:
            log.warning(
                "The judge is the explained classifier: it gives the same probabilities. So it agrees with every "
                "counterfactual, and transfer says nothing. Give --judge another model."
            )


@dataclass(frozen=True)
class JudgeAnswers:
    """The judge's stored classes for one explanation. None stands where a language model named no class."""

    original: str | None
    counterfactuals: tuple[str | None, ...]

    def verdicts(self, explanation: Explanation) -> list[str | None]:
        """The verdict on each counterfactual. To agree, the judge must change its answer too, to the same class."""
        classes = map(explanation.class_of, explanation.counterfactuals)
        return [
            None
            if answer is None or self.original is None
            else JUDGE_AGREES
            if self.original != answer == name
            else ONLY_MODEL_FLIPS
            for name, answer in zip(classes, self.counterfactuals, strict=True)
        ]
