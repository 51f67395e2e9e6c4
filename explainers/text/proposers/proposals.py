"""Proposers, which suggest edits at a word (section 3.3 of the TIGTEC paper).

A proposer returns `Suggestion`s. `scoring/penalties.py` turns each usable one into an `EditOption` with a fluency
penalty, and gathers the options for one word in a `Proposal`. Scoring an option gives a `Candidate` of the search.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from datamodules.files.texts import has_lone_surrogate
from explainers.core.plugins import Plugin
from explainers.core.runtime.batching import batched
from explainers.text.edits import english
from explainers.text.edits.drafts import Draft, Proposal
from explainers.text.edits.sites import EditSite
from explainers.text.edits.words import Word
from explainers.text.records import Edit
from explainers.text.scoring.candidates import Goal


@dataclass(frozen=True)
class Gap:
    """A word of a draft for which edits are wanted, with the goal that they should serve."""

    draft: Draft
    site: EditSite
    goal: Goal

    @property
    def span(self) -> tuple[int, int]:
        """The word's start and end in the draft's text."""
        return self.draft.span(self.site.word)


class Suggestion(NamedTuple):
    """An edit as a proposer suggests it, before it is checked and given a penalty."""

    edit: Edit | None
    """The edit, or None if it cannot be made at that word."""
    kind: Literal["replacement", "insertion", "deletion", "negation"] = "replacement"
    surprisal: float = 0.0
    old_surprisal: float = 0.0
    """The surprisals are those of the new word and the old one. They are 0 unless a language model gave them."""


class Proposer(Protocol):
    async def propose(self, gaps: list[Gap]) -> list[list[Suggestion]]:
        """The suggested edits for each gap."""


class EditGenerator(Protocol):
    async def fill(self, gaps: list[Gap]) -> list[Proposal]:
        """For each gap, the edits that are worth scoring."""


class Deletions:
    """Proposes to delete the word, unless an English sentence needs it."""

    async def propose(self, gaps: list[Gap]) -> list[list[Suggestion]]:
        return [
            [Suggestion(site.deletion(), "deletion")]
            if not site.is_english or english.is_droppable(site.word.text)
            else []
            for site in (gap.site for gap in gaps)
        ]


class Negations:
    """Proposes to negate an English auxiliary verb or to undo that, as from "is" to "isn't" and back."""

    async def propose(self, gaps: list[Gap]) -> list[list[Suggestion]]:
        opposites = ((gap.site, gap.site.is_english and english.opposite(gap.site.word.text)) for gap in gaps)
        return [[Suggestion(site.replacement(word), "negation")] if word else [] for site, word in opposites]


FORM = "def propose(text: str, word: tuple[int, int], target: str) -> list[str], with what may replace the word"


def strings_from(plugin: Plugin, *arguments: object) -> list[str]:
    """Call a user's function, check that it returns strings, and return the distinct ones."""
    answer = plugin(*arguments)
    if isinstance(answer, str | bytes | Mapping) or not isinstance(answer, Iterable):
        raise plugin.misbehaved(f"returned a {type(answer).__name__}, not a list")
    strings = Plugin(list, plugin.flag, plugin.form)(answer)  # A generator runs only now.
    for string in strings:
        if not isinstance(string, str):
            raise plugin.misbehaved(f"returned a list with a {type(string).__name__} in it")
    return list(dict.fromkeys(map(str, sorted(strings) if isinstance(answer, set | frozenset) else strings)))


class CustomProposer:
    """Proposes the replacements that a user's function returns."""

    def __init__(self, source: object, classes: Sequence[str]) -> None:
        self.plugin, self.classes = Plugin.load(source, "--proposer", FORM), classes

    def can_replace(self, word: Word) -> bool:
        return True

    async def propose(self, gaps: list[Gap]) -> list[list[Suggestion]]:
        return await batched(self._suggestions, gaps)

    def _suggestions(self, gaps: list[Gap]) -> list[list[Suggestion]]:
        return list(map(self._at, gaps))

    def _at(self, gap: Gap) -> list[Suggestion]:
        """The function's suggestions for one gap. An empty string deletes the word."""
        fillers = strings_from(self.plugin, gap.draft.text, gap.span, self.classes[gap.goal.target])
        return [
            Suggestion(gap.site.replacement(filler)) if filler else Suggestion(gap.site.deletion(), "deletion")
            for filler in fillers
            if not has_lone_surrogate(filler)
        ]
