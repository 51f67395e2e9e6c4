"""The audit of a text."""

from dataclasses import dataclass, replace
from typing import Self

from explainers.audit.records import Audited
from explainers.core.records import Record, from_known_fields
from explainers.text.checks.settings import BUILT_IN
from explainers.text.records import TextCounterfactual, TextExplanation


@dataclass(frozen=True, kw_only=True)
class TextVariant(TextCounterfactual):
    check: str
    value: str
    """What the check tried: a name, a place, or the word that it misspelled."""
    prediction: str


@dataclass(frozen=True, kw_only=True)
class AuditedText(Audited, TextExplanation):
    counterfactuals: tuple[TextVariant, ...] = ()

    @classmethod
    def from_record(cls, record: Record) -> Self:
        one = super().from_record(record)
        both = zip(record["counterfactuals"], one.counterfactuals, strict=True)
        variants = tuple(from_known_fields(TextVariant, stored, edits=found.edits) for stored, found in both)
        return replace(one, counterfactuals=variants)

    @classmethod
    def named_among(cls, checks: list[str]) -> list[str]:
        return [name for name in checks if name not in BUILT_IN] if {*BUILT_IN} <= {*checks} else checks
