"""Generating (section 3.3): proposers suggest edits at a word. What an edit's misfit is, is not theirs to say."""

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
    draft: Draft
    site: EditSite
    goal: Goal

    @property
    def span(self) -> tuple[int, int]:
        """Of the word, in the draft's text."""
        return self.draft.span(self.site.word)


class Suggestion(NamedTuple):
    edit: Edit | None
    """None if it cannot be made there."""
    kind: Literal["replacement", "insertion", "deletion", "negation"] = "replacement"
    surprisal: float = 0.0
    old_surprisal: float = 0.0
    """Of the new word and the old one, where a language model proposed it."""


class Proposer(Protocol):
    async def propose(self, gaps: list[Gap]) -> list[list[Suggestion]]:
        """For each gap."""


class EditGenerator(Protocol):
    async def fill(self, gaps: list[Gap]) -> list[Proposal]:
        """For each gap, the edits that are worth scoring."""


class Deletions:
    async def propose(self, gaps: list[Gap]) -> list[list[Suggestion]]:
        return [
            [Suggestion(site.deletion(), "deletion")]
            if not site.is_english or english.is_droppable(site.word.text)
            else []
            for site in (gap.site for gap in gaps)
        ]


class Negations:
    """Turns "is" into "isn't", and back."""

    async def propose(self, gaps: list[Gap]) -> list[list[Suggestion]]:
        opposites = ((gap.site, gap.site.is_english and english.opposite(gap.site.word.text)) for gap in gaps)
        return [[Suggestion(site.replacement(word), "negation")] if word else [] for site, word in opposites]


FORM = "def propose(text: str, word: tuple[int, int], target: str) -> list[str], with what may replace the word"


def strings_from(plugin: Plugin, *arguments: object) -> list[str]:
    """The distinct ones that it returns."""
    answer = plugin(*arguments)
    if isinstance(answer, str | bytes | Mapping) or not isinstance(answer, Iterable):
        raise plugin.misbehaved(f"returned a {type(answer).__name__}, not a list")
    strings = Plugin(list, plugin.flag, plugin.form)(answer)  # A generator runs only now.
    for one in strings:
        if not isinstance(one, str):
            raise plugin.misbehaved(f"returned a list with a {type(one).__name__} in it")
    return list(dict.fromkeys(map(str, sorted(strings) if isinstance(answer, set | frozenset) else strings)))


class OwnProposer:
    def __init__(self, source: object, classes: Sequence[str]) -> None:
        self.plugin, self.classes = Plugin.load(source, "--proposer", FORM), classes

    def can_replace(self, word: Word) -> bool:
        return True

    async def propose(self, gaps: list[Gap]) -> list[list[Suggestion]]:
        return await batched(self._suggestions, gaps)

    def _suggestions(self, gaps: list[Gap]) -> list[list[Suggestion]]:
        return list(map(self._at, gaps))

    def _at(self, gap: Gap) -> list[Suggestion]:
        """An empty string deletes the word."""
        fillers = strings_from(self.plugin, gap.draft.text, gap.span, self.classes[gap.goal.target])
        return [
            Suggestion(gap.site.replacement(filler)) if filler else Suggestion(gap.site.deletion(), "deletion")
            for filler in fillers
            if not has_lone_surrogate(filler)
        ]
