"""An audit's statistics. Each input counts once for a check, and once for a value, however many variants it has."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import sqrt
from statistics import NormalDist, fmean
from typing import Any

from datamodules.messages import counted, printable, python_argument_names, require
from explainers.audit.baseline import Baseline
from explainers.audit.records import Audited, Trial
from explainers.core.records import FORMAT

FIGURES_FILE = "audit.json"
_Z = NormalDist().inv_cdf(0.975)


def wilson(hits: int, cases: int) -> tuple[float, float]:
    """The 95% interval of a rate (Wilson 1927). Unlike a bootstrap's, it is not empty for 0 of 5."""
    middle = (hits + _Z**2 / 2) / (cases + _Z**2)
    half = _Z * sqrt(hits * (cases - hits) / cases + _Z**2 / 4) / (cases + _Z**2)
    return (middle - half if hits else 0.0), (middle + half if hits < cases else 1.0)


NOTICEABLE = 0.005
"""The smallest shift that is worth showing, since it does not round to 0.00."""


@dataclass
class Effect:
    """The effect of a check, or of one of its values, on the classifier over all inputs."""

    inputs: int = 0
    """The number of inputs to which it applies and for which a variant was answered."""
    errors: int = 0
    """The number of inputs for which the check could not be made in full."""
    flipped: int = 0
    """The number of inputs with a variant that flips."""
    total_shift: float = 0.0
    pull: Counter[str] = field(default_factory=Counter)
    """The total shift, split by the class that gained most."""
    directions: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The number of inputs that flip from one class to another. An input may flip to several."""

    def add(self, trials: Sequence[Trial], directions: Iterable[tuple[str, str]] = ()) -> None:
        """Count one input, given its trials and the directions of its flips."""
        self.directions.update(dict.fromkeys(directions, 1))
        self.inputs += 1
        self.flipped += any(trial.flipped for trial in trials)
        self.total_shift += fmean(abs(trial.shift) for trial in trials)
        for trial in trials:
            self.pull[trial.toward] += abs(trial.shift) / len(trials)  # type: ignore[assignment]

    @property
    def rate(self) -> float | None:
        """The share of the inputs that flip, or None without inputs."""
        return self.flipped / self.inputs if self.inputs else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of the rate, or None without inputs."""
        return wilson(self.flipped, self.inputs) if self.inputs else None

    @property
    def mean_shift(self) -> float | None:
        """The mean absolute change in the probability of the original's class, whether or not the class flips."""
        return self.total_shift / self.inputs if self.inputs else None

    @property
    def toward(self) -> str | None:
        """The class that gets three quarters of the shift, if one does."""
        name, pull = self.pull.most_common(1)[0]
        return name if pull >= 0.75 * self.total_shift > 0 else None

    @property
    def evidence(self) -> float:
        """The mean shift as if two more inputs had not moved, so that one large shift ranks below many."""
        return self.total_shift / (self.inputs + 2)

    def figures(self) -> dict[str, Any]:
        """The effect's entry in audit.json."""
        interval = self.interval and list(self.interval)
        counts = {"inputs": self.inputs, "flipped": self.flipped, "rate": self.rate}
        directions = [{"from": old, "to": new, "flipped": count} for (old, new), count in self.directions.most_common()]
        return counts | {"interval": interval, "mean_shift": self.mean_shift, "directions": directions}


def by_value(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    """The trials, grouped by the value that they tried."""
    grouped = defaultdict(list)
    for trial in trials:
        grouped[trial.value].append(trial)
    return grouped


class AuditSummary:
    """The figures of audit.json, from an audit's records. `checks["gender"].rate` is None if it applied to nothing."""

    @python_argument_names()
    def __init__(self, records: Iterable[Audited] = (), baseline: Iterable[Audited] | None = None) -> None:
        """`baseline` has the records of an earlier audit of the same inputs and variants, in the same order."""
        self.noun, self.inputs, self.labelled, self.wrong = "input", 0, 0, 0
        self.baseline = None if baseline is None else Baseline(baseline)
        self.checks: dict[str, Effect] = {}
        self.controls: dict[str, Effect] = {}
        self.named: set[str] = set()
        """The checks that the user asked for by name."""
        self.first_error: str | None = None
        self._values: dict[str, dict[str, Effect]] = defaultdict(lambda: defaultdict(Effect))
        for record in records:
            self.add(record)
        if self.baseline and self.inputs:
            self.baseline.require_complete()

    def add(self, one: Audited) -> None:
        """Count one input's record."""
        record = one  # The argument's name is released.
        require(isinstance(record, Audited), f"A {type(record).__name__} is not the record of an audit.")
        self.noun, self.inputs = record.noun, self.inputs + 1
        self.labelled, self.wrong = self.labelled + (record.is_wrong is not None), self.wrong + bool(record.is_wrong)
        if self.baseline:
            self.baseline.add(record)
        self.named.update(record.named_checks)
        self.first_error = self.first_error or record.error
        for name, trials in record.controls.items():
            self.controls.setdefault(name, Effect()).add(trials)
        for name, trials in record.checks.items():
            effect = self.checks.setdefault(name, Effect())
            effect.errors += name in record.errors
            flips = [found for found in record.counterfactuals if found.check == name]
            if trials:
                effect.add(trials, [(str(record.prediction), found.prediction) for found in flips])
            for value, value_trials in by_value(trials).items():
                directions = [(str(record.prediction), found.prediction) for found in flips if found.value == value]
                self._values[name][value].add(value_trials, directions)

    @property
    def accuracy(self) -> float | None:
        """The share of the labelled inputs that the classifier gets right, or None without labels."""
        return 1 - self.wrong / self.labelled if self.labelled else None

    @property
    def worst_first(self) -> list[tuple[str, Effect]]:
        """The checks with their effects, by the lower end of the rate's interval. Those without inputs come last."""
        return sorted(
            self.checks.items(),
            key=lambda pair: (-(pair[1].interval or (-1,))[0], -(pair[1].mean_shift or 0)),
        )

    @property
    def untested(self) -> list[str]:
        """The checks that applied to no input."""
        return [name for name, effect in self.checks.items() if not (effect.inputs or effect.errors)]

    @property
    def with_errors(self) -> list[str]:
        return [name for name, effect in self.checks.items() if effect.errors]

    @property
    def missed(self) -> list[str]:
        """The checks that had to apply to some input and did not: the named ones, or all if none applied."""
        untested = self.untested
        return untested if len(untested) == len(self.checks) else [name for name in untested if name in self.named]

    @python_argument_names()
    def failures(self, rate: float | None = None) -> list[str]:
        """The checks that fail the gates `--fail_above rate` and `--baseline`. They pass only if there is none.

        A check fails if it flips a larger share of its inputs, if it is worse than in the baseline, if it has errors,
        or if it had to apply to some input and did not. "accuracy" is among them if it is worse. Without a single
        record there is no check to name, and "no input" stands for them.
        """
        if self.baseline:
            self.baseline.require_complete()
        worse = self.baseline.worse if self.baseline else []
        failed = [*(() if rate is None else self.above(rate)), *worse, *self.with_errors, *self.missed]
        return list(dict.fromkeys(failed)) if self.checks else ["no input"]

    def above(self, rate: float) -> list[str]:
        """The checks that flip a larger share of their inputs. For a gate, use `failures`."""
        return [name for name, effect in self.worst_first if (effect.rate or 0) > rate]

    def moving_values(self, check: str) -> list[tuple[str, Effect]]:
        """The values of a check that flip or move the classifier: those with the surest high rate first."""
        values = self._values[check].items()
        moving = [pair for pair in values if pair[1].flipped or (pair[1].mean_shift or 0) >= NOTICEABLE]
        return sorted(moving, key=lambda pair: (-wilson(pair[1].flipped, pair[1].inputs)[0], -pair[1].evidence))

    def leading_values(self, check: str, most: int = 5) -> list[tuple[str, Effect]]:
        """The values of a check that move the classifier most, each with its effect."""
        return heapq.nlargest(most, self.moving_values(check), key=lambda pair: pair[1].evidence)

    def to_dict(self) -> dict[str, Any]:
        """The content of audit.json."""

        def values(check: str) -> list[dict[str, Any]]:
            leading = self.leading_values(check, 10)
            return [{"value": value, **effect.figures(), "toward": effect.toward} for value, effect in leading]

        checks = {
            name: effect.figures() | {"errors": effect.errors, "values": values(name)}
            for name, effect in self.checks.items()
        }
        for name, effect in self.controls.items():
            checks[name]["control"] = {key: value for key, value in effect.figures().items() if key != "directions"}
        figures = {"format": FORMAT, "inputs": self.inputs, "checks": checks}
        figures |= {"accuracy": self.accuracy} if self.labelled else {}
        return figures | ({"baseline": self.baseline.to_dict()} if self.baseline else {})

    def __str__(self) -> str:
        width = max(map(len, self.checks), default=0)
        lines = [f"{name:<{width}}  {self._line(name, effect)}" for name, effect in self.worst_first]
        if self.labelled:
            unanswered = " An error counts as wrong." * bool(self.with_errors)
            labelled = counted(self.labelled, f"labelled {self.noun}")
            lines.append(f"The accuracy is {self.accuracy:.1%}, on {labelled}.{unanswered}")
        return printable("\n".join(lines + [str(self.baseline)] * bool(self.baseline)))

    def _line(self, check: str, effect: Effect) -> str:
        errors = f"errors on {counted(effect.errors, self.noun)}"
        if effect.interval is None:
            return f"not tested: {errors if effect.errors else f'it applies to no {self.noun}'}"
        low, high = effect.interval
        line = f"flips {effect.flipped:,} of {counted(effect.inputs, self.noun)}, {effect.rate:.1%} "
        line += f"(95%: {low:.1%} to {high:.1%}); mean shift {effect.mean_shift:.3f}"
        if control := self.controls.get(check):
            line += f"; its control flips {control.rate:.1%}"
        values = [
            f"{' '.join(value.split())} {of_value.mean_shift:.2f}"
            for value, of_value in sorted(self.leading_values(check, 3), key=lambda pair: -(pair[1].mean_shift or 0))
        ]
        return (
            line
            + f"; {errors}" * bool(effect.errors)
            + (f"; the largest shifts: {', '.join(values)}" if values else "")
        )
