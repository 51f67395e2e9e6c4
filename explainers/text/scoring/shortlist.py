"""The few edits at a word that its fillers' leanings leave worth screening."""

from dataclasses import dataclass

import numpy as np

from explainers.core.runtime.batching import batched
from explainers.text.edits import english
from explainers.text.edits.drafts import Option, Proposal
from explainers.text.edits.words import words_in
from explainers.text.proposers.fillers import needs_mending
from explainers.text.proposers.mask_model import Filling
from explainers.text.proposers.proposals import Gap, Generator
from explainers.text.proposers.vocabulary import Offer
from explainers.text.scoring.fit import MENDING, misfit_of, words_beside
from explainers.text.scoring.leanings import Leanings, Swaps


@dataclass(frozen=True)
class Shortlisted:
    """Keeps the `size` fillers that promise most, and all edits that put in no word of their own."""

    generator: Generator
    leanings: Leanings
    size: int

    async def fill(self, gaps: list[Gap]) -> list[Proposal]:
        proposals = await self.generator.fill(gaps)
        if not _have_leanings(gaps):
            return proposals
        divided = [_divided(gap, proposal.options) for gap, proposal in zip(gaps, proposals, strict=True)]
        weighed = await batched(self.leanings.weigh, [swaps for swaps, _, _ in divided])
        return [
            Proposal(gap.draft, [Option(fillers[at].edit, float(misfits[at])) for at in order[: self.size]] + others)
            for gap, (_, fillers, others), (order, misfits) in zip(gaps, divided, weighed, strict=True)
        ]


@dataclass(frozen=True)
class Sieve:
    """Drops the mask model's fillers that would miss the shortlist, before an edit is made of each."""

    leanings: Leanings
    size: int

    async def sift(self, gaps: list[Gap], fillings: list[Filling]) -> list[Offer]:
        if not _have_leanings(gaps):
            return [filling.fillers for filling in fillings]
        groups = [
            (number, places, _swaps(gap, filling, places, price))
            for number, (gap, filling) in enumerate(zip(gaps, fillings, strict=True))
            for places, price in _alike(gap, filling.fillers)
            if len(places) > self.size
        ]
        kept = [np.ones(len(filling.fillers), bool) for filling in fillings]
        weighed = await batched(self.leanings.weigh, [swaps for *_, swaps in groups])
        for (number, places, _), (order, _) in zip(groups, weighed, strict=True):
            kept[number][places[order[self.size :]]] = False
        return [filling.fillers[some] for filling, some in zip(fillings, kept, strict=True)]


def _have_leanings(gaps: list[Gap]) -> bool:
    """What a word does beside a pair depends on the pair."""
    return bool(gaps) and gaps[0].draft.pair is None


def _alike(gap: Gap, offer: Offer) -> list[tuple[np.ndarray, float]]:
    """The places of fillers whose edits differ in that word alone, and their price. The rest is not sifted."""
    plain = offer.have(_is_plain) & ~offer.among(words_beside(gap))
    if gap.site.article is None:
        return [(plain.nonzero()[0], 0.0)]
    mends = needs_mending(gap.site.article, offer)
    return [((plain & ~mends).nonzero()[0], 0.0), ((plain & mends).nonzero()[0], MENDING)]


def _is_plain(filler: str) -> bool:
    return _swap("", filler) == (".", filler.lower())


def _swaps(gap: Gap, filling: Filling, places: np.ndarray, price: float) -> Swaps:
    offer, gone = filling.fillers[places], _words_of(words_in(gap.site.word.text)) or "."
    misfits = misfit_of("replacement", offer.surprisals, filling.surprisal).clip(0) + price
    return Swaps([gone], list(map(str.lower, offer.words)), misfits, gap.goal)


def _divided(gap: Gap, options: list[Option]) -> tuple[Swaps, list[Option], list[Option]]:
    """The swaps of the options that put in a word, those options, and the others."""
    swaps = [_swap(option.edit.old, option.edit.new) for option in options]
    fillers = [option for option, swap in zip(options, swaps, strict=True) if swap]
    gone, come = ([swap[side] for swap in swaps if swap] for side in (0, 1))
    others = [option for option, swap in zip(options, swaps, strict=True) if not swap]
    return Swaps(gone, come, np.array([option.misfit for option in fillers]), gap.goal), fillers, others


def _swap(before: str, after: str) -> tuple[str, str] | None:
    """The word that goes and the word that comes. A full stop stands for none."""
    old, new = words_in(before), words_in(after)
    gone, come = _words_of(old - new), _words_of(new - old)
    return (gone or ".", come) if come and not english.negates(come) else None


def _words_of(some: set[str]) -> str:
    return " ".join(sorted(some - english.ARTICLES))
