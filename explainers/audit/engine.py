"""Gives a classifier each input and its variants, and records what they do to its answer."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

from datamodules.messages import ClassifierFailed, Skipped, Unreadable, UserError, counted
from explainers.audit.records import NO_CHECK_APPLIES, Audited, Trial
from explainers.audit.summary import AuditSummary
from explainers.core.engine import ClassifiedQuery, Engine, Query, Settings
from explainers.core.predictor import AnyInput, Predictor
from explainers.core.records import AnyRow
from explainers.core.runtime.batching import answers_or_failures, batched

AuditRecord = TypeVar("AuditRecord", bound=Audited)


@dataclass(frozen=True)
class Variant(Generic[AnyInput]):
    """An input after a change that keeps its meaning."""

    input: AnyInput
    counterfactual: Any
    """The dataclass to record if it flips. It has `check` and `value`, and is given `prediction` and `probability`."""
    change: str = ""
    """What it changes, in a few words, where its `value` does not say."""
    is_control: bool = False
    """Whether it only shows what the check's way of changing an input does by itself. Its flips do not count."""


class AuditEngine(Engine[AnyRow, AnyInput, Settings, AuditRecord], abstract=True):
    """An engine that classifies a row's variants in place of searching. A kind of input supplies the variants."""

    is_known_by_weights: bool
    """Whether the classifier's identity tells it from any other. A few of a function's answers do not."""
    changed_since_revision_1: bool
    """Whether these checks now give other variants than they did in a results folder of revision 1."""

    def __init__(
        self,
        predictor: Predictor[AnyRow, AnyInput],
        settings: Settings,
        checks: Iterable[str],
        named_checks: Iterable[str],
        most_rows: int | None = None,
    ) -> None:
        """`named_checks` are the `checks` that the user named. At most `most_rows` rows are audited together."""
        batch_size = 32 * predictor.hardware.scale
        super().__init__(predictor, settings, min(batch_size, most_rows or batch_size))
        self.check_names, self.named_checks = list(checks), tuple(named_checks)
        self._is_left_out: Callable[[Any], bool] = lambda found: False
        self.summary = AuditSummary()
        """The summary of the records that `explain` has yielded."""

    @abstractmethod
    def variants(self, row: AnyRow) -> Sequence[Variant[AnyInput]]:
        """The row's variants, which may depend on its content and on a seed, but not on its place in the input."""

    def without(self, is_left_out: Callable[[Any], bool]) -> Self:
        """An engine that does not try a variant if this function is true of its counterfactual."""
        engine = copy(self)
        engine._is_left_out = is_left_out
        return engine

    def explain(self, queries: Iterable[Query[AnyRow]]) -> Iterator[AuditRecord]:
        for record in super().explain(queries):
            self.summary.add(record)
            yield record

    def most_queries(self, rows: Iterable[AnyRow]) -> int:
        total = 0
        for row in rows:
            with suppress(Skipped):
                self.predictor.read(row)
                total += 1
                total += len(self.variants(row))
        return total

    def blank_record(self, row: AnyRow) -> AuditRecord:
        checks: dict[str, tuple[Trial, ...]] = dict.fromkeys(self.check_names, ())
        return replace(super().blank_record(row), checks=checks, named_checks=self.named_checks)

    def checks_of_variants(self, row: AnyRow) -> list[str]:
        """The check of each variant that a row would have had, if the classifier had not failed on it."""
        return [variant.counterfactual.check for variant in self.variants(row)]

    def skip(self, record: AuditRecord, row: AnyRow, cause: UserError) -> AuditRecord:
        """The record of a skipped row. One that could not be read or classified is an error of each check it missed."""
        try:
            failed = self.checks_of_variants(row) if isinstance(cause, ClassifierFailed) else []
        except Skipped as other:
            failed, cause = [], other
        untried = self.check_names if isinstance(cause, Unreadable) else failed
        return replace(record, reason=str(cause), errors=dict(Counter(untried)), error=str(cause) if untried else None)

    def _answers(self, inputs: list[AnyInput]) -> list[list[float] | ClassifierFailed]:
        return answers_or_failures(self.predictor.classify, inputs)

    async def search(self, query: ClassifiedQuery[AnyRow, AnyInput, AuditRecord]) -> AuditRecord:
        variants = [variant for variant in self.variants(query.row) if not self._is_left_out(variant.counterfactual)]
        classes, before = self.classes, query.probabilities
        answers = await batched(self._answers, [variant.input for variant in variants])
        trials: dict[str, list[Trial]] = {name: [] for name in self.check_names}
        controls: dict[str, list[Trial]] = defaultdict(list)
        flips, failures = [], []
        for variant, after in zip(variants, answers, strict=True):
            found = variant.counterfactual
            if isinstance(after, ClassifierFailed):
                failures.append((found.check, str(after)))
                continue
            predicted, gains = (
                self.decision.top_two(after)[0],
                [new - old for old, new in zip(before, after, strict=True)],
            )
            shift, toward = gains[query.source], classes[gains.index(max(gains))]
            trial = Trial(found.value, round(shift, 6), toward, predicted != query.source, variant.change)
            (controls if variant.is_control else trials)[found.check].append(trial)
            if trial.flipped and not variant.is_control:
                flips.append((shift, replace(found, prediction=classes[predicted], probability=after[predicted])))
        counterfactuals = tuple(found for _, found in sorted(flips, key=lambda flip: flip[0]))
        record = replace(
            query.record,
            checks={name: tuple(of_check) for name, of_check in trials.items()},
            controls={name: tuple(of_check) for name, of_check in controls.items()},
            errors=dict(Counter(check for check, _ in failures)),
            error=failures[0][1] if failures else None,
        )
        if flips:
            return replace(
                record, status="found", target=counterfactuals[0].prediction, counterfactuals=counterfactuals
            )
        if answered := sum(map(len, trials.values())):
            reason = f"The class held under {counted(answered, 'variant')}."
            return replace(record, status="not_found", reason=" ".join(filter(None, [reason, record.error_note])))
        return replace(record, reason=record.error_note or NO_CHECK_APPLIES)
