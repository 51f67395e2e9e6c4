"""The shortlist: the classifier's answer for each filler alone rules out most fillers before any is screened.

The same few thousand fillers come up in every text, so after the first texts this costs next to nothing.
"""

import sqlite3
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import xxhash
from huggingface_hub import constants

from datamodules.messages import first_line, log
from explainers.core.runtime.batching import batched, chunks
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.transformer import LoadedTextClassifier, TransformerClassifier
from explainers.text.edits import english
from explainers.text.edits.drafts import Option, Proposal
from explainers.text.edits.words import words_in
from explainers.text.proposers.fillers import needs_mending
from explainers.text.proposers.mask_model import Filling, Offer
from explainers.text.proposers.proposals import EditGenerator, Gap
from explainers.text.scoring.candidates import Goal, log_odds_of_each
from explainers.text.scoring.distance import Embedder, MeanPooled, SentenceEmbedder
from explainers.text.scoring.fit import MENDING, misfit_of, words_beside

MOST_FILES = 32
"""Each epoch of a training run is another classifier. The files that have not been used for longest go."""
_WORDS_OF_A_QUERY = 500
_PROBES = ["good", "Awful café", "the film is good and the story is bad , but we like it ."]

Compute = Callable[[list[str]], np.ndarray]


class WordFile:
    """Several processes may share one. If it cannot be read or written, the run goes on without it."""

    def __init__(self, model: torch.nn.Module, tokenizer: Any, compute: Compute, words: Container[str]) -> None:
        """Only those `words` are stored, so that the file is bounded and holds no user's text."""
        self.words, self.usable = words, True
        # The probes' vectors stand for all else that counts: the precision, the device, and how outputs are read.
        name = xxhash.xxh3_128(compute(_PROBES).tobytes())
        name.update(tokenizer.backend_tokenizer.to_str().encode())
        for weights in model.state_dict().values():
            name.update(weights.detach().cpu().contiguous().numpy())
        self.path = Path(constants.HF_ASSETS_CACHE, "counterfoil", "leanings", f"{name.hexdigest()}.sqlite")
        with suppress(OSError):  # A folder that is read-only can still be read.
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()
            files = sorted(self.path.parent.glob("*.sqlite"), key=lambda one: one.stat().st_mtime)
            for unused in files[:-MOST_FILES]:
                unused.unlink()

    def read(self, words: list[str]) -> dict[str, np.ndarray]:
        found: list[tuple[str, bytes]] = []
        try:
            with self._opened() as file:
                for some in chunks(words, _WORDS_OF_A_QUERY):
                    found += file.execute(f"select * from vectors where word in ({','.join('?' * len(some))})", some)
        except sqlite3.Error as error:
            self.usable = False
            log.info("Leanings are not kept in %s (%s). HF_ASSETS_CACHE moves them.", self.path, first_line(error))
        return {word: np.frombuffer(vector, np.float32) for word, vector in found}

    def write(self, vectors: dict[str, np.ndarray]) -> None:
        rows = [(word, vector.tobytes()) for word, vector in vectors.items() if word in self.words]
        if rows:
            with suppress(sqlite3.Error), self._opened() as file:  # It may be full, read-only or busy.
                file.executemany("insert or ignore into vectors values (?, ?)", rows)

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path)) as file, file:
            file.execute("pragma synchronous = off")
            file.execute("create table if not exists vectors (word text primary key, vector blob)")
            yield file


class WordCache:
    def __init__(self, compute: Compute, room: int, file: WordFile | None = None) -> None:
        """`compute` gives (words, size) in float32. Past `room` words, the memory starts anew."""
        self.compute, self.room, self.file = compute, room, file
        self.known: dict[str, np.ndarray] = {}

    def learn(self, words: Iterable[str]) -> None:
        if len(self.known) > self.room:
            self.known.clear()
        new = sorted({*words}.difference(self.known))
        if new and self.file and self.file.usable:
            self.known |= self.file.read(new)
        if new := [word for word in new if word not in self.known]:
            computed = dict(zip(new, self.compute(new), strict=True))
            self.known |= computed
            if self.file and self.file.usable:
                self.file.write(computed)

    def __getitem__(self, words: list[str]) -> np.ndarray:
        """Of words that it has just learned."""
        return np.array([self.known[word] for word in words])


WEIGHT = 3.0
"""Of a filler's surprisal of the target class, in its misfit. At 1 this would be Bayes' rule."""
KINSHIP = 10.0
"""Nats of misfit that a filler is spared for each unit of its cosine to the old word. Opposites are close kin."""
_USUAL_COSINE = 0.5
_REMEMBERED = 30_000


class GapEdits(NamedTuple):
    """Edits at one gap."""

    gone: list[str]
    """The word that each takes out, or one for all."""
    come: list[str]
    misfits: np.ndarray
    goal: Goal


class Weighed(NamedTuple):
    best_first: np.ndarray
    """The swaps' places, by what they promise."""
    misfits: np.ndarray
    """With what the leanings add."""


class Leanings:
    def __init__(
        self, classifier: LoadedTextClassifier, embedder: Embedder, hardware: Hardware, stored: Container[str] = ()
    ) -> None:
        """The `stored` words are kept on disk. But nothing tells when a black box has changed, so its own are not."""

        def classify(words: list[str]) -> np.ndarray:
            return np.array(classifier.rough_probabilities(words), np.float32)

        def embed(words: list[str]) -> np.ndarray:
            return embedder.embed(words).numpy()

        room = _REMEMBERED * hardware.scale
        self.probabilities, self.embeddings = WordCache(classify, room), WordCache(embed, room)
        if stored and isinstance(classifier, TransformerClassifier):
            self.probabilities.file = WordFile(classifier.model, classifier.tokenizer, classify, stored)
        if stored and isinstance(embedder, SentenceEmbedder) and isinstance(embedder.model, MeanPooled):
            self.embeddings.file = WordFile(embedder.model, embedder.model.tokenizer, embed, stored)

    def weigh(self, asked: list[GapEdits]) -> list[Weighed]:
        words = set[str]().union(*(some for one in asked if one.come for some in (one.gone, one.come)))
        self.probabilities.learn(words)
        self.embeddings.learn(words)
        return [self._weighed(one) if one.come else Weighed(np.arange(0), one.misfits) for one in asked]

    def _weighed(self, swaps: GapEdits) -> Weighed:
        old, new = (self.probabilities[some][:, swaps.goal.target].astype(float) for some in (swaps.gone, swaps.come))
        cosines = np.einsum("...i,...i", self.embeddings[swaps.gone], self.embeddings[swaps.come]).astype(float)
        misfits = (swaps.misfits - WEIGHT * np.log(new.clip(1e-6)) + KINSHIP * (_USUAL_COSINE - cosines)).clip(0)
        promises = (log_odds_of_each(new) - log_odds_of_each(old)) * np.exp(-swaps.goal.fluency * misfits)
        return Weighed((-promises).argsort(kind="stable"), misfits)


@dataclass(frozen=True)
class Shortlisted:
    """Keeps the `size` fillers that promise most, and all edits that put in no word of their own."""

    generator: EditGenerator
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
class Prefilter:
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


def _swaps(gap: Gap, filling: Filling, places: np.ndarray, price: float) -> GapEdits:
    offer, gone = filling.fillers[places], _words_of(words_in(gap.site.word.text)) or "."
    misfits = misfit_of("replacement", offer.surprisals, filling.surprisal).clip(0) + price
    return GapEdits([gone], list(map(str.lower, offer.words)), misfits, gap.goal)


def _divided(gap: Gap, options: list[Option]) -> tuple[GapEdits, list[Option], list[Option]]:
    """The swaps of the options that put in a word, those options, and the others."""
    swaps = [_swap(option.edit.old, option.edit.new) for option in options]
    fillers = [option for option, swap in zip(options, swaps, strict=True) if swap]
    gone, come = ([swap[side] for swap in swaps if swap] for side in (0, 1))
    others = [option for option, swap in zip(options, swaps, strict=True) if not swap]
    return GapEdits(gone, come, np.array([option.misfit for option in fillers]), gap.goal), fillers, others


def _swap(before: str, after: str) -> tuple[str, str] | None:
    """The word that goes and the word that comes. A full stop stands for none."""
    old, new = words_in(before), words_in(after)
    gone, come = _words_of(old - new), _words_of(new - old)
    return (gone or ".", come) if come and not english.negates(come) else None


def _words_of(some: set[str]) -> str:
    return " ".join(sorted(some - english.ARTICLES))
