"""What an audit adds to the record of an input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from datamodules.messages import counted
from explainers.core.cards import Card, Passage
from explainers.core.classes import are_of_a_focus
from explainers.core.records import OPTIONAL, Explanation, Record, from_known_fields

NO_CHECK_APPLIES = "No check applies to it."


@dataclass(frozen=True)
class Trial:
    """What one variant did to the classifier's answer."""

    value: str
    """What the check tried, such as a name."""
    shift: float
    """The change in the probability of the original's class."""
    toward: str
    """The class that gained most."""
    flipped: bool
    change: str = field(default="", metadata=OPTIONAL)
    """What the variant changed, in a few words, where its `value` does not say."""


@dataclass(frozen=True, kw_only=True)
class Audited(Explanation):
    """The audit of one input. A kind's audit record inherits from this class and then from the kind's explanation.

    The counterfactuals are the variants that changed the class, the largest shift first. Each has its `check`, its
    `value`, and its own `prediction` with that class's `probability`. `target` is the first one's class.
    """

    folder_name: ClassVar[str] = "audit"

    checks: dict[str, tuple[Trial, ...]] = field(default_factory=dict, repr=False)
    """The trials of every check of the audit. A check that does not apply has none."""
    controls: dict[str, tuple[Trial, ...]] = field(default_factory=dict, repr=False)
    """The trials that show what a check's way of changing the input does by itself, for a check that has some."""
    errors: dict[str, int] = field(default_factory=dict)
    """For each check that could not be made in full, the number of variants without an answer."""
    error: str | None = None
    """The error message for the first variant without an answer."""
    named_checks: tuple[str, ...] = field(default=(), repr=False)
    """The checks that the user asked for by name. A gate fails if one of them applies to no input."""

    @classmethod
    def from_record(cls, record: Record) -> Self:
        record = {**cls.implied(record), **record}
        trials = {
            key: {
                name: tuple(from_known_fields(Trial, trial) for trial in tried) for name, tried in record[key].items()
            }
            for key in ("checks", "controls")
        }
        return super().from_record({**record, **trials, "named_checks": tuple(record["named_checks"])})

    @classmethod
    def implied(cls, record: Record) -> dict[str, Any]:
        """The defaults of omitted fields. An input that was skipped for a fault is an error of every check."""
        failed = record["status"] == "skipped" and record["reason"] not in (NO_CHECK_APPLIES, "It is empty.")
        return super().implied(record) | {
            "controls": {},
            "errors": dict.fromkeys(record["checks"], 1) if failed else {},
            "error": record["reason"] if failed else None,
            "named_checks": tuple(cls.named_among(list(record["checks"]))),
        }

    @classmethod
    def named_among(cls, checks: list[str]) -> list[str]:
        """The checks that the user must have named, for a record that does not store them."""
        return checks

    @property
    def is_wrong(self) -> bool | None:
        """As `is_mistake`, but a labelled input that the classifier failed on is wrong too.

        After --focus, every other label belongs to the class "not NAME".
        """
        if self.label and self.prediction is None and self.errors:
            return True
        if self.label and self.is_mistake is None and are_of_a_focus(classes := list(self.probabilities or ())):
            return self.prediction != classes[0]
        return self.is_mistake

    def has_input_of(self, other: Self) -> bool:
        """Whether another audit's record is of the same input."""
        raise NotImplementedError

    def class_of(self, found: Any) -> str:
        return str(found.prediction)

    def _changed(self, found: Any) -> Passage:
        return [f"({found.check}) ", *super()._changed(found)]

    def sections(self) -> Iterator[tuple[str | None, str, Sequence[Any]]]:
        """A group for each check: its name, a remark on how its variants fared, and those that flipped."""
        for check, trials in self.checks.items() if self.prediction is not None else ():
            flips = [found for found in self.counterfactuals if found.check == check]
            tried = counted(len(trials), "variant")
            verdict = f"flips under {len(flips)} of {tried}" if flips else f"holds under {tried}"
            parts = [verdict] if trials else []
            parts += [f"got no answer for {counted(self.errors[check], 'variant')}"] if check in self.errors else []
            yield check, ", and ".join(parts) or "does not apply", flips

    def tried(self, heading: str | None) -> list[str]:
        return [
            f"{trial.change or trial.value}: {'flips' if trial.flipped else 'holds'} ({trial.shift:+.2f})"
            for trial in self.checks.get(heading or "", ())
        ]

    def card(self) -> Card:
        """The card with only the largest flip of each check, since one place in an input may have forty."""
        largest = {found.check: found for found in reversed(self.counterfactuals)}
        shown = tuple(found for found in self.counterfactuals if largest[found.check] is found)
        card = super(Audited, replace(self, counterfactuals=shown)).card()
        return replace(card, remark=card.remark or self.error_note)

    @property
    def error_note(self) -> str | None:
        """A sentence on how many variants got no answer and why, or None without an error."""
        return self.error and f"{counted(sum(self.errors.values()), 'variant')} got no answer. {self.error}"
