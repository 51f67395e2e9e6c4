"""Gives a classifier each input and its variants, and records what they do to its answer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic

from datamodules.messages import counted
from explainers.audit.records import Audited, Trial
from explainers.audit.summary import AuditSummary
from explainers.core.classes import Decision
from explainers.core.engine import AnyRow, Query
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


class AuditEngine(Generic[AnyRow]):
    """An `Engine` for a run. A kind's subclass supplies `case`, `ask`, `probabilities` and `identity`."""

    def __init__(self, classifier: Any, checks: Iterable[str], hardware: Hardware) -> None:
        """The classifier has `classes` and a `decision`."""
        self.classifier, self.check_names, self.hardware = classifier, list(checks), hardware
        self.summary = AuditSummary()
        """Of the records that it has made."""

    def case(self, row: AnyRow) -> Case:
        """The variants may depend on the row's content and on a seed, but not on the row's place."""
        raise NotImplementedError

    def ask(self, inputs: list[Any]) -> Iterable[Sequence[float]]:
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
        width = self.hardware.batch_size or 32 * self.hardware.scale
        for record in run_together(map(self._audit, queries), width, self.hardware.within_memory):
            self.summary.add(record)
            yield record

    async def _audit(self, query: Query[AnyRow]) -> Audited:
        case = self.case(query.row)
        record, variants = replace(case.record, checks=dict.fromkeys(self.check_names, ())), case.variants
        if reason := query.refusal or record.reason:
            return replace(record, reason=reason)
        before, *answers = await batched(self.ask, [case.input, *(one.input for one in variants)])
        classes, top_two = self.classes, self.classifier.decision.top_two
        prediction, runner_up = top_two(before)
        trials: dict[str, list[Trial]] = {name: [] for name in self.check_names}
        flips = []
        for variant, after in zip(variants, answers, strict=True):
            found, now = variant.counterfactual, top_two(after)[0]
            gains = [new - old for old, new in zip(before, after, strict=True)]
            shift, toward = gains[prediction], classes[gains.index(max(gains))]
            trials[found.check].append(Trial(found.value, round(shift, 6), toward, now != prediction))
            if now != prediction:
                flips.append((shift, replace(found, prediction=classes[now], probability=after[now])))
        counterfactuals = tuple(found for _, found in sorted(flips, key=lambda flip: flip[0]))
        record = replace(
            record,
            prediction=classes[prediction],
            probabilities=dict(zip(classes, before, strict=True)),
            target=counterfactuals[0].prediction if flips else classes[runner_up],
            checks={name: tuple(own) for name, own in trials.items()},
            counterfactuals=counterfactuals,
        )
        if flips:
            return replace(record, status="found")
        if answers:
            reason = f"The class held under {counted(len(answers), 'variant')}."
            return replace(record, status="not_found", reason=reason)
        return replace(record, reason="No check applies to it.")
