"""Gives a classifier each input and its variants, and records what they do to its answer."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic

from datamodules.messages import ClassifierFailed, counted
from explainers.audit.records import NO_CHECK_APPLIES, Audited, Trial
from explainers.audit.summary import AuditSummary
from explainers.core.classes import Decision
from explainers.core.engine import AnyRow, Query, answers_or_failures
from explainers.core.label_check import LabelCheck
from explainers.core.runtime.batching import batched, run_together
from explainers.core.runtime.hardware import Hardware


@dataclass(frozen=True)
class Variant:
    input: Any
    """As `ask` takes it."""
    counterfactual: Any
    """As it is recorded if it flips. It has its `check` and `value`; `prediction` and `probability` are filled in."""


@dataclass(frozen=True)
class Case:
    record: Audited
    """Of the row, as a skipped one. It has a `reason` if the row cannot be given to the classifier."""
    input: Any = None
    variants: Sequence[Variant] = ()
    unreadable: bool = False
    """Whether the row may have something to check, which cannot be got at. That is an error of every check."""


class AuditEngine(Generic[AnyRow]):
    """An `Engine` for a run. A kind's subclass supplies `case`, `ask`, `probabilities` and `identity`."""

    is_known_by_weights: bool
    """Whether the classifier's identity tells it from any other. A few of a function's answers do not."""
    changed_since_revision_1: bool
    """Whether these checks gave other variants in a folder of that revision."""

    def __init__(self, classifier: Any, checks: Iterable[str], named: Iterable[str], hardware: Hardware) -> None:
        """The classifier has `classes` and a `decision`. The user has `named` some of the `checks`."""
        self.named_checks, self.label_check = tuple(named), LabelCheck(classifier.classes, classifier.decision)
        self.width = hardware.batch_size or 32 * hardware.scale
        self.classifier, self.check_names, self.hardware = classifier, list(checks), hardware
        self.summary = AuditSummary()
        """Of the records that it has made."""

    def case(self, row: AnyRow) -> Case:
        """The variants may depend on the row's content and on a seed, but not on the row's place."""
        raise NotImplementedError

    def ask(self, inputs: Sequence[Any]) -> Iterable[Sequence[float]]:
        raise NotImplementedError

    @property
    def classes(self) -> list[str]:
        return list(self.classifier.classes)

    @property
    def decision(self) -> Decision:
        return self.classifier.decision

    def preview(self, rows: Sequence[AnyRow]) -> None:
        pass

    def timing(self) -> Mapping[str, float]:
        return {}

    def explain(self, queries: Iterable[Query[AnyRow]]) -> Iterator[Any]:
        for record in run_together(map(self._audit, queries), self.width, self.hardware.within_memory):
            self.summary.add(record)
            yield record

    def _outcomes(self, inputs: list[Any]) -> list[Sequence[float] | ClassifierFailed]:
        return answers_or_failures(self.ask, inputs)

    async def _audit(self, query: Query[AnyRow]) -> Audited:
        case = self.case(query.row)
        record = replace(case.record, checks=dict.fromkeys(self.check_names, ()), named_checks=self.named_checks)
        if reason := query.refusal or record.reason:
            untried = [variant.counterfactual.check for variant in case.variants] if query.failed else []
            errors = dict(Counter(self.check_names if case.unreadable else untried))
            return replace(record, reason=reason, errors=errors, error=reason if errors else None)
        (before,) = await batched(self.ask, [case.input])
        outcomes = await batched(self._outcomes, [variant.input for variant in case.variants])
        classes, top_two = self.classes, self.decision.top_two
        prediction, runner_up = top_two(before)
        trials: dict[str, list[Trial]] = {name: [] for name in self.check_names}
        flips, failures = [], []
        for variant, after in zip(case.variants, outcomes, strict=True):
            found = variant.counterfactual
            if isinstance(after, ClassifierFailed):
                failures.append((found.check, str(after)))
                continue
            now, gains = top_two(after)[0], [new - old for old, new in zip(before, after, strict=True)]
            shift, toward = gains[prediction], classes[gains.index(max(gains))]
            trials[found.check].append(Trial(found.value, round(shift, 6), toward, now != prediction))
            if now != prediction:
                flips.append((shift, replace(found, prediction=classes[now], probability=after[now])))
        counterfactuals = tuple(found for _, found in sorted(flips, key=lambda flip: flip[0]))
        record = replace(
            record,
            prediction=classes[prediction],
            probabilities=dict(zip(classes, before, strict=True)),
            **self.decision.as_fields(classes),
            target=counterfactuals[0].prediction if flips else classes[runner_up],
            checks={name: tuple(own) for name, own in trials.items()},
            errors=dict(Counter(check for check, _ in failures)),
            error=failures[0][1] if failures else None,
            counterfactuals=counterfactuals,
        )
        if flips:
            return replace(record, status="found")
        if answered := len(outcomes) - len(failures):
            held = f"The class held under {counted(answered, 'variant')}."
            return replace(record, status="not_found", reason=" ".join(filter(None, [held, record.error_note])))
        return replace(record, reason=record.error_note or NO_CHECK_APPLIES)
