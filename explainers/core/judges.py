"""A judge is a second classifier. This is what it says of an explanation, and whether it is a second opinion at all."""

from collections.abc import Sequence
from dataclasses import dataclass

from datamodules.messages import log
from explainers.core.records import Explanation

AGREES, ALONE = "a second model agrees", "only this model flips"


@dataclass(frozen=True)
class Answers:
    """Classes, by the names that the results give them. None where a language model named no class."""

    original: str | None
    counterfactuals: tuple[str | None, ...]

    def verdicts(self, one: Explanation) -> list[str | None]:
        """For each counterfactual. To agree, the judge must change its answer too, and to the same class."""
        return [
            None if answer is None or self.original is None else AGREES if self.original != answer == name else ALONE
            for name, answer in zip(map(one.class_of, one.counterfactuals), self.counterfactuals, strict=True)
        ]


COMPARED = 8
"""Inputs, each with a counterfactual, that are enough to tell two classifiers apart."""
_ROUNDING = 1e-4


def warn_if_it_is_the_classifier(judges: Sequence[float], classifiers: Sequence[float]) -> None:
    """By their probabilities for the same inputs and classes, since one model goes by many names and formats."""
    if judges and all(abs(one - other) < _ROUNDING for one, other in zip(judges, classifiers, strict=True)):
        log.warning(
            "The judge is the explained classifier: it gives the same probabilities. So it agrees with every "
            "counterfactual, and transfer says nothing. Give --judge another model."
        )
