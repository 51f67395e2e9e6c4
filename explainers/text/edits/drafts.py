"""An original text with some edits. They are spliced in by offset, so that nothing else can change."""

from dataclasses import dataclass
from functools import cached_property

from explainers.text.classifiers.inputs import Input, paired
from explainers.text.edits.words import Word
from explainers.text.records import Edit


@dataclass(frozen=True)
class Draft:
    """An original text with edits, which are sorted and do not overlap."""

    original: str
    edits: tuple[Edit, ...] = ()
    pair: str | None = None
    """The classifier's second text, which is never edited."""

    @cached_property
    def text(self) -> str:
        parts, position = [], 0
        for edit in self.edits:
            parts += [self.original[position : edit.start], edit.new]
            position = edit.end
        return "".join([*parts, self.original[position:]])

    @property
    def input(self) -> Input:
        """The edited text with its pair, as the classifier takes it."""
        return paired(self.text, self.pair)

    def adding(self, *edits: Edit) -> "Draft":
        return Draft(self.original, tuple(sorted([*self.edits, *edits])), self.pair)

    def undoing(self, edit: Edit) -> "Draft":
        return Draft(self.original, tuple(other for other in self.edits if other != edit), self.pair)

    def span(self, part: Word | Edit) -> tuple[int, int]:
        """Where an unedited part of the original stands in `text`."""
        shift = sum(len(edit.new) - len(edit.old) for edit in self.edits if edit.end <= part.start)
        return part.start + shift, part.end + shift


@dataclass(frozen=True)
class EditOption:
    """An edit that could be made."""

    edit: Edit
    penalty: float = 0.0
    """The fluency penalty: how much less likely the mask model finds the text with the edit, in nats."""


@dataclass(frozen=True)
class Proposal:
    """The alternative edits that are proposed at one word of a draft."""

    draft: Draft
    options: list[EditOption]

    @property
    def drafts(self) -> list[Draft]:
        """The draft that each option would give."""
        return [self.draft.adding(option.edit) for option in self.options]
