"""The explanation of a text, and the record of its audit."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

from datamodules.files.texts import TextRow
from explainers.audit.records import Audited
from explainers.core.cards import Change, Passage
from explainers.core.records import Explanation, Record, from_known_fields
from explainers.text.checks.settings import BUILT_IN

_LONGEST_PAIR = 300


@dataclass(frozen=True, order=True)
class Edit:
    """A replacement of `old`, at the code points from `start` to `end` of the original text, with `new`."""

    start: int
    end: int
    old: str
    new: str


@dataclass(frozen=True)
class TextCounterfactual:
    """A text that the classifier gives the target class, and the edits that make it from the original."""

    text: str
    probability: float
    """The classifier's probability of the target class."""
    edits: tuple[Edit, ...]


@dataclass(frozen=True)
class TraceNode:
    """A text that the search queued: its parent's text with one more edit. The original has no parent and no edit."""

    parent: int | None
    edit: Edit | None
    probability: float
    cost: float
    verified: bool
    """Whether the probability and the cost come from the real classifier, and are not estimates."""
    outcome: Literal["accepted", "expanded", "waiting"]


@dataclass(frozen=True, kw_only=True)
class TextExplanation(Explanation):
    """A text, the classifier's prediction for it, and the counterfactuals that were found."""

    noun: ClassVar[str] = "text"

    text: str
    pair: str | None = None
    """The classifier's second text, such as a premise. It is never edited."""
    truncated: bool = False
    """Whether the text is longer than the classifier reads."""
    counterfactuals: tuple[TextCounterfactual, ...] = ()
    importance: tuple[tuple[int, int, float], ...] = field(default=(), repr=False)
    """Each editable word's start, end and weight."""
    trace: tuple[TraceNode, ...] | None = field(default=None, repr=False)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        def edit(stored: Record) -> Edit:
            return from_known_fields(Edit, stored)

        counterfactuals = tuple(
            from_known_fields(TextCounterfactual, found, edits=tuple(map(edit, found["edits"])))
            for found in record["counterfactuals"]
        )
        importance = tuple(map(tuple, record.get("importance", ())))
        trace = tuple(
            from_known_fields(TraceNode, node, edit=node["edit"] and edit(node["edit"]))
            for node in record.get("trace") or ()
        )
        return from_known_fields(
            cls, record, counterfactuals=counterfactuals, importance=importance, trace=trace or None
        )

    def _original(self) -> Passage:
        return [self.text]

    def _changed(self, found: TextCounterfactual) -> Passage:
        parts: list[str | Change] = []
        position = 0
        for edit in found.edits:
            parts += [self.text[position : edit.start], Change(edit.old, edit.new)]
            position = edit.end
        return [*parts, self.text[position:]]

    def _caveat(self) -> str | None:
        about_pair = (
            self.pair is not None and f'beside "{self.pair[:_LONGEST_PAIR]}{"…" * (len(self.pair) > _LONGEST_PAIR)}"'
        )
        about_truncation = self.truncated and "on the part that it reads (the text is truncated)"
        return ", ".join(remark for remark in (about_pair, about_truncation) if remark) or None


def texts_of(explanation: TextExplanation) -> list[str]:
    """The original text and then the counterfactuals."""
    return [explanation.text, *(found.text for found in explanation.counterfactuals)]


def text_key(source: TextRow | TextExplanation) -> str:
    """A string that tells a text from others with the same id."""
    return ascii((source.id, source.text, source.pair))


@dataclass(frozen=True, kw_only=True)
class TextVariant(TextCounterfactual):
    """A text after a check's edits, which keep its meaning, with the class that the classifier then gives it."""

    check: str
    value: str
    """What the check tried: a name, a place, or the word that it misspelled."""
    prediction: str


@dataclass(frozen=True, kw_only=True)
class AuditedText(Audited, TextExplanation):
    """The audit of one text. Its counterfactuals are the variants that changed the classifier's prediction."""

    counterfactuals: tuple[TextVariant, ...] = ()

    @classmethod
    def from_record(cls, record: Record) -> Self:
        explanation = super().from_record(record)
        pairs = zip(record["counterfactuals"], explanation.counterfactuals, strict=True)
        variants = tuple(from_known_fields(TextVariant, stored, edits=found.edits) for stored, found in pairs)
        return replace(explanation, counterfactuals=variants)

    def has_input_of(self, other: Self) -> bool:
        return (self.text, self.pair) == (other.text, other.pair)

    @classmethod
    def named_among(cls, checks: list[str]) -> list[str]:
        return [name for name in checks if name not in BUILT_IN] if {*BUILT_IN} <= {*checks} else checks
