"""An audit beside an earlier one of the same inputs: what was fixed, what was broken, and whether that is chance."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Literal

from scipy.special import bdtr

from datamodules.labels import name_key
from datamodules.messages import UserError, counted, listed, require
from explainers.audit.records import Audited, Trial

ACCURACY = "accuracy"
LEVEL = 0.05
"""The chance, for all tests together, that an equally good model is called worse."""

Verdict = Literal["better", "worse", "no clear difference"]
Outcome = Literal["fixed", "broken"]
_WAY_OUT = "Audit both models with the same input and flags."


@dataclass(frozen=True)
class PairedTest:
    """How accuracy, or one check's flips, differ between the baseline's model and this one on the same inputs."""

    inputs: int
    """The number of inputs that were compared."""
    failed_before: int
    """The number of those that the baseline's model got wrong, or that the check flipped."""
    fixed: int
    broken: int
    p: float
    """The adjusted p-value against "this model is no worse"."""
    verdict: Verdict

    @property
    def failed_now(self) -> int:
        return self.failed_before - self.fixed + self.broken


def holm(values: Sequence[float]) -> list[float]:
    """The p-values, adjusted for their number by Holm's step-down method."""
    order = sorted(range(len(values)), key=values.__getitem__)
    adjusted = accumulate((min(1.0, (len(values) - rank) * values[index]) for rank, index in enumerate(order)), max)
    return [value for _, value in sorted(zip(order, adjusted, strict=True))]


def sign_test(more: int, fewer: int) -> float:
    """The chance of at most `fewer` heads in `more + fewer` tosses, which is McNemar's one-sided exact test."""
    return float(bdtr(fewer, more + fewer, 0.5)) if more else 1.0


def test_name(check: str) -> str:
    """The name of a check's paired test. A table may have a column that is called accuracy."""
    return f"{check} (the check)" if check == ACCURACY else check


class Baseline:
    """Pairs an audit's records, as they come, with those of an earlier audit."""

    def __init__(self, records: Iterable[Audited]) -> None:
        require(not isinstance(records, str), "--baseline takes records, such as those of load_results(folder).")
        self._records, self.paired = iter(records), 0
        self._counts: dict[str, dict[tuple[bool, bool], int]] = defaultdict(lambda: defaultdict(int))
        self._tried: dict[str, None] = {}
        self._label: str | None = None
        self._classes_now, self._answers_changed = set[str | None](), 0
        self.changes: dict[int, tuple[str | None, dict[str, Outcome]]] = {}
        """By a record's number, the earlier prediction and what was fixed or broken, if anything was."""

    def add(self, new: Audited) -> None:
        old = next(self._records, None)
        if old is None:
            raise UserError(f"--baseline has only {counted(self.paired, new.noun)}, and this audit more. {_WAY_OUT}")
        _require_same(old, new)
        outcomes: dict[str, Outcome] = {}
        for name, before, now in _failures(old, new):
            self._tried[name] = None
            if before is not None:
                self._counts[name][before, now] += 1
                outcomes |= {name: "broken" if now else "fixed"} if before != now else {}
        if outcomes:
            self.changes[self.paired] = old.prediction, outcomes
        self._label = self._label or new.label
        self._classes_now.add(new.prediction)
        self._answers_changed += old.prediction not in (None, new.prediction)
        self.paired += 1

    def require_complete(self) -> None:
        """Raise a `UserError` if the earlier audit has further inputs, or lacks every answer that a test needs."""
        require(
            next(self._records, None) is None,
            f"--baseline has more inputs than the {self.paired:,} of this audit. {_WAY_OUT}",
        )
        require(
            not self._label or ACCURACY in self._tried,
            f'Accuracy cannot be compared, since no label, such as "{str(self._label)[:60]}", names a class. '
            "Name the classes with --labels.",
        )
        unanswered = [name for name in self._tried if name not in self._counts]
        require(not unanswered, f"--baseline has only errors for {listed(unanswered)}. Audit the earlier model again.")

    @property
    def tests(self) -> dict[str, PairedTest]:
        """The test of accuracy, if there are labels, and that of each check that applied to an input."""
        names = sorted(self._counts, key=lambda name: name != ACCURACY)
        pairs = [(self._counts[name][True, False], self._counts[name][False, True]) for name in names]
        worse = holm([sign_test(broken, fixed) for fixed, broken in pairs])
        better = holm([sign_test(fixed, broken) for fixed, broken in pairs])
        return {
            name: PairedTest(
                sum(self._counts[name].values()),
                self._counts[name][True, True] + fixed,
                fixed,
                broken,
                p,
                "worse" if p <= LEVEL else "better" if other <= LEVEL else "no clear difference",
            )
            for name, (fixed, broken), p, other in zip(names, pairs, worse, better, strict=True)
        }

    @property
    def worse(self) -> list[str]:
        """The tests that fail. Without labels, accuracy fails only if the model has become constant."""
        worse = [name for name, test in self.tests.items() if test.verdict == "worse"]
        return [*worse, ACCURACY] if self.became_constant else worse

    @property
    def _fewest_to_fail(self) -> int:
        return math.ceil(math.log2(max(1, len(self._counts)) / LEVEL))

    @property
    def became_constant(self) -> bool:
        """Whether there are no labels, and the model gives one class to inputs that the baseline told apart."""
        is_constant = len(self._classes_now) == 1 and self._fewest_to_fail <= self._answers_changed < self.paired
        return is_constant and ACCURACY not in self._counts

    @property
    def broken(self) -> int:
        """The number of inputs on which anything was broken. A regression suite asserts that it is 0."""
        return sum("broken" in outcomes.values() for _, outcomes in self.changes.values())

    @property
    def caveats(self) -> list[str]:
        """What these tests cannot show."""
        if self.became_constant:
            return ["The model now gives every input one class, so it is worse, however seldom it flips."]
        fewest = f"at least {self._fewest_to_fail} inputs broken"
        caveats = [] if self.worse else [f"A test fails only with {fewest}, so a handful of cases cannot fail it."]
        if ACCURACY not in self._counts:
            caveats.append("The inputs have no labels, so accuracy is not compared. Name them with --label_column.")
        return caveats

    def to_dict(self) -> dict[str, Any]:
        return {name: vars(test) for name, test in self.tests.items()}

    def __str__(self) -> str:
        lines = [
            f"{name}: {test.verdict}. {test.fixed:,} fixed and {test.broken:,} broken, of {test.inputs:,}"
            + (f" (p = {test.p:.2g})." if test.broken > test.fixed else ".")
            for name, test in self.tests.items()
        ]
        return "\n  ".join(["Against the baseline:", *lines, *self.caveats])


def _failures(old: Audited, new: Audited) -> Iterator[tuple[str, bool | None, bool]]:
    """For each test that applies to an input, whether it failed before and now. None stands for an earlier error."""
    if old.is_wrong is not None or new.is_wrong is not None:
        # A label that names a class of only one of the models is one that the other gets wrong.
        yield ACCURACY, None if old.prediction is None else old.is_wrong is not False, new.is_wrong is not False
    for check, trials in new.checks.items():
        if trials and check not in new.errors:
            before = None if check in old.errors else any(trial.flipped for trial in old.checks[check])
            yield test_name(check), before, any(trial.flipped for trial in trials)


def _require_same(old: Audited, new: Audited) -> None:
    require(type(old) is type(new), f"--baseline is no audit of {new.noun}s. {_WAY_OUT}")
    require(
        old.id == new.id and name_key(old.label or "") == name_key(new.label or "") and old.has_input_of(new),
        f"Where this audit has the {new.noun} {new.id[:60]}, --baseline has another one or another label. {_WAY_OUT}",
    )
    require(
        {*old.checks} == {*new.checks},
        f"--baseline has the checks {listed(old.checks)}, and this audit {listed(new.checks)}. {_WAY_OUT}",
    )
    for check, trials in new.checks.items():
        require(
            check in old.errors or check in new.errors or _are_same(old.checks[check], trials),
            f"The check {check} gave the {new.noun} {new.id[:60]} other variants in --baseline. {_WAY_OUT} "
            "The variants also depend on how much of a long text a model reads, and on a table's --train_data.",
        )


def _are_same(old: Sequence[Trial], new: Sequence[Trial]) -> bool:
    """Whether two audits tried the same variants. A record of an earlier version does not say what each changed."""
    return len(old) == len(new) and all(
        first.value == second.value and first.change in ("", second.change)
        for first, second in zip(old, new, strict=True)
    )
