"""An original text with some words replaced. Edits are spliced in by offset, so that nothing else can change."""

from dataclasses import dataclass
from functools import cached_property

from explainers.core.records import Edit
from explainers.text.words import Word


@dataclass(frozen=True)
class Draft:
    original: str
    edits: tuple[Edit, ...] = ()

    @cached_property
    def text(self) -> str:
        parts, position = [], 0
        for edit in self.edits:
            parts += [self.original[position : edit.start], edit.new]
            position = edit.end
        return "".join([*parts, self.original[position:]])

    def replacing(self, word: Word, filler: str) -> "Draft":
        return Draft(self.original, tuple(sorted([*self.edits, Edit(word.start, word.end, word.text, filler)])))

    def undoing(self, edit: Edit) -> "Draft":
        return Draft(self.original, tuple(other for other in self.edits if other != edit))

    def has_edited(self, word: Word) -> bool:
        return any(edit.start == word.start for edit in self.edits)

    def span(self, word: Word) -> tuple[int, int]:
        """Where an unedited word of the original stands in `text`."""
        shift = sum(len(edit.new) - len(edit.old) for edit in self.edits if edit.end <= word.start)
        return word.start + shift, word.end + shift


@dataclass(frozen=True)
class Gap:
    """A word of a draft that is to be replaced."""

    draft: Draft
    word: Word

    @property
    def space(self) -> str:
        """The one before the word, if any. Byte-level vocabularies count it among the word's tokens."""
        return " " if self.draft.original.endswith(" ", 0, self.word.start) else ""

    @property
    def span(self) -> tuple[int, int]:
        """In the draft's text, with that space."""
        start, end = self.draft.span(self.word)
        return start - len(self.space), end


@dataclass(frozen=True)
class Proposal:
    gap: Gap
    fillers: list[str]

    @property
    def drafts(self) -> list[Draft]:
        return [self.gap.draft.replacing(self.gap.word, filler) for filler in self.fillers]
