"""An edit's fluency penalty: how much less likely it makes its sentence, in nats."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

import numpy as np
import regex

from explainers.text.edits.drafts import Draft, EditOption, Proposal
from explainers.text.edits.sites import fits_beside
from explainers.text.proposers.mask_model import NEAR_CONTEXT, Cloze, MaskModel
from explainers.text.proposers.proposals import Gap, Proposer, Suggestion
from explainers.text.records import Edit

KIND_PENALTIES = {"replacement": 0.0, "deletion": 4.0, "insertion": 4.0, "negation": 6.0}
"""The fixed penalty of each kind of edit. The mask model always fills a gap, so it cannot tell if one belongs there."""
REPEAT_PENALTY = 15.0
"""The penalty for a new word that repeats a word nearby."""
ARTICLE_PENALTY = 4.0
"""The penalty for also changing an "a" or "an", which is a second word changed."""
MOST_CREDITED_SURPRISAL = 6.0
"""The most surprisal that a replaced word is credited with. With more, names would be the cheapest words to edit."""
SURPRISAL_CREDIT = 0.5
"""The share of the replaced word's surprisal that is taken off the penalty."""
_MOST_SURPRISAL = 30.0

_WORDS = regex.compile(r"\w+")

Nats = TypeVar("Nats", float, np.ndarray)


def edit_penalty(kind: str, surprisal: Nats, old_surprisal: float) -> Nats:
    """The penalty of an edit of this kind, from the surprisals of the new and the old word. It may be negative."""
    return KIND_PENALTIES[kind] + surprisal - SURPRISAL_CREDIT * min(old_surprisal, MOST_CREDITED_SURPRISAL)


def words_beside(gap: Gap) -> list[str]:
    """The two words on each side of the gap, in lower case. A filler should not repeat them."""
    text, (start, end) = gap.draft.text, gap.span
    before, after = (_WORDS.findall(side.lower()) for side in (text[max(0, start - 40) : start], text[end : end + 40]))
    return before[-2:] + after[:2]


@dataclass(frozen=True)
class PenalizingGenerator:
    """Gathers the suggestions of several proposers, drops the unusable ones, and gives each its fluency penalty."""

    proposers: Sequence[Proposer]
    grammar: bool

    async def fill(self, gaps: list[Gap]) -> list[Proposal]:
        suggested = [await proposer.propose(gaps) for proposer in self.proposers]
        return [
            Proposal(gap.draft, list(self._options(gap, chain(*suggestions))))
            for gap, *suggestions in zip(gaps, *suggested, strict=True)
        ]

    def _options(self, gap: Gap, suggestions: Iterator[Suggestion]) -> Iterator[EditOption]:
        word, beside = gap.site.word, words_beside(gap)
        for edit, kind, surprisal, old_surprisal in suggestions:
            if edit and edit.new != edit.old and fits_beside(gap.draft, edit):
                penalty = max(0.0, edit_penalty(kind, surprisal, old_surprisal))
                new = {*edit.new.lower().split()} - {*edit.old.lower().split()}
                if not self.grammar:
                    yield EditOption(edit, penalty)
                elif word.text.lower() not in new:
                    repeats, changes_article = not new.isdisjoint(beside), edit.start < word.start
                    yield EditOption(edit, penalty + REPEAT_PENALTY * repeats + ARTICLE_PENALTY * changes_article)


@dataclass(frozen=True)
class ContextPenalty:
    """Measures with the mask model how badly edits fit the tokens beside them."""

    mask_model: MaskModel
    class_prefixes: list[tuple[int, ...]]
    """For each class, the tokens that make a conditional mask model write for it."""

    async def measure(self, edits: list[tuple[Draft, Edit]], target: int) -> list[float]:
        """For each edit of a draft, the nats by which it makes the tokens on its two sides less likely."""
        clozes, prefix = [], self.class_prefixes[target]
        for draft, edit in edits:
            start, end = draft.span(edit)
            clozes.append(_neighbours(draft.text, start, end, prefix))
            clozes.append(_neighbours(draft.adding(edit).text, start, start + len(edit.new), prefix))
        totals = [
            sum(min(answer.surprisal, _MOST_SURPRISAL) for answer in sides.values())
            for sides in await self.mask_model.answers(clozes)
        ]
        return [max(0.0, after - before) for before, after in zip(totals[::2], totals[1::2], strict=True)]


def _neighbours(text: str, start: int, end: int, class_prefix: tuple[int, ...]) -> dict[str, Cloze]:
    """The clozes that hide the token on the left of a span and the token on its right."""
    places = {"left": len(text[:start].rstrip()) - 1, "right": len(text) - len(text[end:].lstrip())}
    return {
        side: Cloze(text, (place, place + 1), NEAR_CONTEXT, class_prefix)
        for side, place in places.items()
        if 0 <= place < len(text)
    }
