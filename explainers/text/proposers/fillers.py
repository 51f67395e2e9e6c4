"""The words that a mask language model would put in a word's place, or before it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

import numpy as np

from explainers.text.edits import english
from explainers.text.edits.sites import EditSite
from explainers.text.edits.words import Word, script
from explainers.text.proposers.mask_model import (
    ENDINGS,
    NEAR_CONTEXT,
    Cloze,
    ClozeAnswer,
    Filler,
    FillerList,
    MaskModel,
)
from explainers.text.proposers.proposals import Gap, Suggestion
from explainers.text.settings import TextSettings

MOST_EXTRA_SURPRISAL = 8.0
"""A filler whose surprisal is this many nats above the likeliest filler's is not worth screening."""

INSERTIONS = 6
ENDINGS_TRIED = 2
STEMS = 3
MOST_STEM_SURPRISAL = 2.0
"""The most surprisal that a word's first piece may have, given its ending. Less likely pairs are seldom words."""


@dataclass(frozen=True)
class MaskProposer:
    """Proposes the mask model's replacements for a word, and its insertions before the word."""

    mask_model: MaskModel
    settings: TextSettings
    class_prefixes: list[tuple[int, ...]]
    """For each class, the tokens that make a conditional mask model write for it."""
    prefilter: Callable[[list[Gap], list[ClozeAnswer]], Awaitable[list[FillerList]]] | None = None
    """Drops unpromising replacements while they are still token ids."""

    async def propose(self, gaps: list[Gap]) -> list[list[Suggestion]]:
        clozes = [self._clozes(gap) for gap in gaps]
        fillings = await self.mask_model.answers(clozes)
        stems = await self.mask_model.answers([*map(_stem_clozes, clozes, fillings)])
        likeliest = [self._likeliest(gap.site, filled) for gap, filled in zip(gaps, fillings, strict=True)]
        replacements = (
            await self.prefilter(gaps, likeliest) if self.prefilter else [filling.fillers for filling in likeliest]
        )
        return [
            _suggestions(gap.site, [*fillers, *_joined(gap.site, filled, before)], filled)
            for gap, fillers, filled, before in zip(gaps, replacements, fillings, stems, strict=True)
        ]

    def _clozes(self, gap: Gap) -> dict[str, Cloze]:
        """The clozes to fill for one gap, by their purpose."""
        settings, text, site, (start, end) = self.settings, gap.draft.text, gap.site, gap.span
        # Twice as many are asked for, since a cased vocabulary has "good" and "Good", which may give the same edit.
        word = Cloze(
            text,
            (start, end),
            settings.context,
            self.class_prefixes[gap.goal.target],
            script(site.word.text),
            2 * settings.topk + 4,
        )
        clozes = {"word": word}
        if site.article:  # After "an", the model proposes only words that start with a vowel.
            first, last = gap.draft.span(site.article)
            other = "an" if last - first == 1 else "a"
            shift = len(other) - (last - first)
            clozes["article"] = replace(
                word, text=text[:first] + other + text[last:], span=(start + shift, end + shift)
            )
        if settings.restructure:
            clozes["insertion"] = replace(
                word, text=f"{text[:end]} {text[start:]}", context=NEAR_CONTEXT, count=INSERTIONS
            )
        if settings.pieces and not english.is_function_word(site.word.text):
            clozes["ending"] = replace(word, script=ENDINGS, count=ENDINGS_TRIED, before=(self.mask_model.mask,))
        return clozes

    def _likeliest(self, site: EditSite, filled: dict[str, ClozeAnswer]) -> ClozeAnswer:
        """The likeliest of the fillers that may stand for the word."""
        fillers = filled["word"].fillers
        if site.article:
            other = filled["article"].fillers
            fillers = (
                fillers[~needs_other_article(site.article, fillers)] + other[needs_other_article(site.article, other)]
            )
        best = fillers.distinct()
        best = best[~best.among([site.word.text])][: self.settings.topk]
        if self.settings.fluency and len(best):
            best = best[best.surprisals < fillers.surprisals[0] + MOST_EXTRA_SURPRISAL]
        # The kind of word matters only where the old word or the filler is a function word.
        doubtful = best.have(english.is_grammatical) | english.is_function_word(site.word.text)
        taken = ~doubtful
        taken[doubtful] = list(map(site.takes, best[doubtful].words))
        return ClozeAnswer(best[taken], filled["word"].surprisal)


def needs_other_article(article: Word, fillers: FillerList) -> np.ndarray:
    """For each filler, whether it turns the article from "a" into "an" or back."""
    return fillers.have(_takes_an) != (article.text.lower() == "an")


def _takes_an(word: str) -> bool:
    return english.article_for(word) == "an"


def _fillers_of(filled: dict[str, ClozeAnswer], name: str) -> list[Filler]:
    return list(filled[name].fillers) if name in filled else []


def _suggestions(site: EditSite, fillers: list[Filler], filled: dict[str, ClozeAnswer]) -> list[Suggestion]:
    old_surprisal, inserted = filled["word"].surprisal, _fillers_of(filled, "insertion")
    return [
        *(
            Suggestion(site.replacement(filler.word), "replacement", filler.surprisal, old_surprisal)
            for filler in fillers
        ),
        *(Suggestion(site.insertion(filler.word), "insertion", filler.surprisal) for filler in inserted),
    ]


def _stem_clozes(clozes: dict[str, Cloze], filled: dict[str, ClozeAnswer]) -> dict[str, Cloze]:
    """For each proposed ending, the cloze that asks for the piece before it.

    A word of two pieces is chosen from its end, since few first pieces are meant to be continued.
    """
    endings = _fillers_of(filled, "ending")
    return {end.word: replace(clozes["word"], after=(end.token,), count=STEMS) for end in endings}


def _joined(site: EditSite, filled: dict[str, ClozeAnswer], stems: dict[str, ClozeAnswer]) -> list[Filler]:
    """The words of two pieces that may stand at the site."""
    joined = [
        Filler(stem.word + end.word, stem.surprisal + end.surprisal, stem.token)
        for end in (filled["ending"].fillers if stems else [])
        for stem in stems[end.word].fillers
        if stem.surprisal < MOST_STEM_SURPRISAL
    ]
    return [
        filler for filler in joined if filler.word.casefold() != site.word.text.casefold() and site.takes(filler.word)
    ]
