"""The words that a mask language model would put in a word's place, or before it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

import numpy as np

from explainers.text.edits import english
from explainers.text.edits.sites import EditSite
from explainers.text.edits.words import Word, script
from explainers.text.proposers.mask_model import ENDINGS, NEAR, Cloze, Filler, Filling, MaskModel, Offer
from explainers.text.proposers.proposals import Gap, Suggestion
from explainers.text.settings import TextSettings

FLOOR = 8.0
"""A filler that is so much less likely than the likeliest is not worth screening."""

INSERTIONS = 6
ENDINGS_TRIED = 2
STEMS = 3
SURE_STEM = 2.0
"""The most surprisal of a first piece, once its ending is given. Less likely pairs are seldom words."""


@dataclass(frozen=True)
class Fillers:
    mask_model: MaskModel
    settings: TextSettings
    leads: list[tuple[int, ...]]
    """For each class, the tokens that make the mask model write for it."""
    sift: Callable[[list[Gap], list[Filling]], Awaitable[list[Offer]]] | None = None
    """Thins out the fillers for words, while they are token ids."""

    async def propose(self, gaps: list[Gap]) -> list[list[Suggestion]]:
        asked = [self._clozes(gap) for gap in gaps]
        fillings = await self.mask_model.answers(asked)
        stems = await self.mask_model.answers([*map(_stem_clozes, asked, fillings)])
        likeliest = [self._likeliest(gap.site, filled) for gap, filled in zip(gaps, fillings, strict=True)]
        offers = await self.sift(gaps, likeliest) if self.sift else [one.fillers for one in likeliest]
        return [
            _suggestions(gap.site, [*offer, *_joined(gap.site, filled, before)], filled)
            for gap, offer, filled, before in zip(gaps, offers, fillings, stems, strict=True)
        ]

    def _clozes(self, gap: Gap) -> dict[str, Cloze]:
        settings, text, site, (start, end) = self.settings, gap.draft.text, gap.site, gap.span
        # Twice as many, since a cased vocabulary has "good" and "Good", which may come out the same.
        word = Cloze(
            text,
            (start, end),
            settings.context,
            self.leads[gap.goal.target],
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
            clozes["insertion"] = replace(word, text=f"{text[:end]} {text[start:]}", context=NEAR, count=INSERTIONS)
        if settings.pieces and not english.is_function_word(site.word.text):
            clozes["ending"] = replace(word, script=ENDINGS, count=ENDINGS_TRIED, before=(self.mask_model.mask,))
        return clozes

    def _likeliest(self, site: EditSite, filled: dict[str, Filling]) -> Filling:
        """Of the fillers that may stand for the word."""
        offer = filled["word"].fillers
        if site.article:
            other = filled["article"].fillers
            offer = offer[~needs_mending(site.article, offer)] + other[needs_mending(site.article, other)]
        best = offer.distinct()
        best = best[~best.among([site.word.text])][: self.settings.topk]
        if self.settings.fluency and len(best):
            best = best[best.surprisals < offer.surprisals[0] + FLOOR]
        # Only where one of the two is a function word does their kind matter.
        doubtful = best.have(english.is_grammatical) | english.is_function_word(site.word.text)
        taken = ~doubtful
        taken[doubtful] = list(map(site.takes, best[doubtful].words))
        return Filling(best[taken], filled["word"].surprisal)


def needs_mending(article: Word, offer: Offer) -> np.ndarray:
    """For each filler, whether it takes the other article."""
    return offer.have(_takes_an) != (article.text.lower() == "an")


def _takes_an(word: str) -> bool:
    return english.article_for(word) == "an"


def _fillers_of(filled: dict[str, Filling], name: str) -> list[Filler]:
    return list(filled[name].fillers) if name in filled else []


def _suggestions(site: EditSite, fillers: list[Filler], filled: dict[str, Filling]) -> list[Suggestion]:
    own, inserted = filled["word"].surprisal, _fillers_of(filled, "insertion")
    return [
        *(Suggestion(site.replacement(one.word), "replacement", one.surprisal, own) for one in fillers),
        *(Suggestion(site.insertion(one.word), "insertion", one.surprisal) for one in inserted),
    ]


def _stem_clozes(asked: dict[str, Cloze], filled: dict[str, Filling]) -> dict[str, Cloze]:
    """A word of two pieces is chosen from its end, since few first pieces are meant to be continued."""
    endings = _fillers_of(filled, "ending")
    return {end.word: replace(asked["word"], after=(end.token,), count=STEMS) for end in endings}


def _joined(site: EditSite, filled: dict[str, Filling], stems: dict[str, Filling]) -> list[Filler]:
    joined = [
        Filler(stem.word + end.word, stem.surprisal + end.surprisal, stem.token)
        for end in (filled["ending"].fillers if stems else [])
        for stem in stems[end.word].fillers
        if stem.surprisal < SURE_STEM
    ]
    return [one for one in joined if one.word.casefold() != site.word.text.casefold() and site.takes(one.word)]
