"""Keeps a shortlist of the fillers (replacement words), by classifying each one alone, as a text of one word.

Only the shortlisted fillers are then scored in their sentence. The same few thousand fillers come up in every text and
their scores are cached, so after the first texts this costs next to nothing.
"""

import sqlite3
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import xxhash
from huggingface_hub import constants
from transformers import PreTrainedTokenizerBase

from datamodules.messages import first_line, log
from explainers.core.runtime.batching import batched, chunks
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.transformer import LoadedTextClassifier, TransformerClassifier
from explainers.text.edits import english
from explainers.text.edits.drafts import EditOption, Proposal
from explainers.text.edits.words import words_in
from explainers.text.proposers.fillers import needs_other_article
from explainers.text.proposers.mask_model import ClozeAnswer, FillerList
from explainers.text.proposers.proposals import EditGenerator, Gap
from explainers.text.scoring.candidates import Goal, log_odds_of_each
from explainers.text.scoring.distance import Embedder, MeanPooled, SentenceEmbedder
from explainers.text.scoring.penalties import ARTICLE_PENALTY, edit_penalty, words_beside

MOST_FILES = 32
"""The most cache files that are kept, since each epoch of a training run is another classifier.

The least recently used files are deleted.
"""
_WORDS_PER_QUERY = 500
_PROBES = ["good", "Awful café", "the film is good and the story is bad , but we like it ."]

Compute = Callable[[list[str]], np.ndarray]


class WordFile:
    """An SQLite file that caches one model's vector for each word, and that several processes may share.

    If it cannot be read or written, the run goes on without it.
    """

    def __init__(
        self, model: torch.nn.Module, tokenizer: PreTrainedTokenizerBase, compute: Compute, words: Container[str]
    ) -> None:
        """Only the given `words` are ever stored, so that the file is bounded and holds no user's text."""
        self.words, self.usable = words, True
        # Hashing the probes' vectors covers what the weights do not: precision, device, and how outputs are read.
        name = xxhash.xxh3_128(compute(_PROBES).tobytes())
        name.update(tokenizer.backend_tokenizer.to_str().encode())
        for weights in model.state_dict().values():
            name.update(weights.detach().cpu().contiguous().numpy())
        self.path = Path(constants.HF_ASSETS_CACHE, "counterfoil", "leanings", f"{name.hexdigest()}.sqlite")
        with suppress(OSError):  # A folder that is read-only can still be read.
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()
            files = sorted(self.path.parent.glob("*.sqlite"), key=lambda file: file.stat().st_mtime)
            for unused in files[:-MOST_FILES]:
                unused.unlink()

    def read(self, words: list[str]) -> dict[str, np.ndarray]:
        """The vectors of those words that the file has."""
        found: list[tuple[str, bytes]] = []
        try:
            with self._opened() as file:
                for chunk in chunks(words, _WORDS_PER_QUERY):
                    found += file.execute(f"select * from vectors where word in ({','.join('?' * len(chunk))})", chunk)
        except sqlite3.Error as error:
            self.usable = False
            log.info("Word scores are not kept in %s (%s). HF_ASSETS_CACHE moves them.", self.path, first_line(error))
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
    """A vector for each word, which is computed once and kept in memory, and in a file if there is one."""

    def __init__(self, compute: Compute, capacity: int, file: WordFile | None = None) -> None:
        """`compute` returns (words, size) in float32. The memory is cleared when it has over `capacity` words."""
        self.compute, self.capacity, self.file = compute, capacity, file
        self.vectors: dict[str, np.ndarray] = {}

    def load(self, words: Iterable[str]) -> None:
        """Bring the words' vectors into memory, from the file or by computing them."""
        if len(self.vectors) > self.capacity:
            self.vectors.clear()
        new = sorted({*words}.difference(self.vectors))
        if new and self.file and self.file.usable:
            self.vectors |= self.file.read(new)
        if new := [word for word in new if word not in self.vectors]:
            computed = dict(zip(new, self.compute(new), strict=True))
            self.vectors |= computed
            if self.file and self.file.usable:
                self.file.write(computed)

    def __getitem__(self, words: list[str]) -> np.ndarray:
        """The vectors of words that were in the last call of `load`."""
        return np.array([self.vectors[word] for word in words])


CLASS_WEIGHT = 3.0
"""The weight in a filler's penalty of the target's surprisal, given the filler alone. At 1 this is Bayes' rule."""
SIMILARITY_WEIGHT = 10.0
"""The nats taken off a filler's penalty for each unit of its cosine to the old word. Opposites have a high cosine."""
_USUAL_COSINE = 0.5
_CACHE_SIZE = 30_000


class WordSwaps(NamedTuple):
    """The word swaps that are proposed at one gap."""

    old_words: list[str]
    """The word that each swap takes out, or a single word for all of them."""
    new_words: list[str]
    """The word that each swap puts in."""
    penalties: np.ndarray
    goal: Goal


def _words_at(gaps: list[WordSwaps]) -> set[str]:
    return set[str]().union(*(side for swaps in gaps if swaps.new_words for side in (swaps.old_words, swaps.new_words)))


class RankedSwaps(NamedTuple):
    """The ranking of the swaps at one gap."""

    best_first: np.ndarray
    """The indices of the swaps, by their expected progress toward the target."""
    penalties: np.ndarray
    """Each swap's penalty, with the terms for the new word's class and its similarity to the old word."""


class WordScores:
    """Ranks word swaps by the class probabilities and the embedding that each word has on its own."""

    def __init__(
        self, classifier: LoadedTextClassifier, embedder: Embedder, hardware: Hardware, stored: Container[str] = ()
    ) -> None:
        """The `stored` words are cached on disk. A black box's answers are not, as nothing tells when it changes."""

        def classify(words: list[str]) -> np.ndarray:
            return np.array(classifier.rough_probabilities(words), np.float32)

        def embed(words: list[str]) -> np.ndarray:
            return embedder.embed(words).numpy()

        capacity = _CACHE_SIZE * hardware.scale
        self.probabilities, self.embeddings = WordCache(classify, capacity), WordCache(embed, capacity)
        if stored and isinstance(classifier, TransformerClassifier):
            self.probabilities.file = WordFile(classifier.model, classifier.tokenizer, classify, stored)
        if stored and isinstance(embedder, SentenceEmbedder) and isinstance(embedder.model, MeanPooled):
            self.embeddings.file = WordFile(embedder.model, embedder.model.tokenizer, embed, stored)

    async def ranked(self, gaps: list[WordSwaps]) -> list[RankedSwaps]:
        """The ranking of the swaps at each gap of one text."""
        if gaps:
            gaps[0].goal.budget.pay_for(_words_at(gaps))
        return await batched(self._rank, gaps)

    def _rank(self, gaps: list[WordSwaps]) -> list[RankedSwaps]:
        words = _words_at(gaps)
        self.probabilities.load(words)
        self.embeddings.load(words)
        return [
            self._ranked(swaps) if swaps.new_words else RankedSwaps(np.arange(0), swaps.penalties) for swaps in gaps
        ]

    def _ranked(self, swaps: WordSwaps) -> RankedSwaps:
        old, new = (
            self.probabilities[words][:, swaps.goal.target].astype(float)
            for words in (swaps.old_words, swaps.new_words)
        )
        old_vectors, new_vectors = self.embeddings[swaps.old_words], self.embeddings[swaps.new_words]
        cosines = np.einsum("...i,...i", old_vectors, new_vectors).astype(float)
        penalties = swaps.penalties - CLASS_WEIGHT * np.log(new.clip(1e-6))
        penalties = (penalties + SIMILARITY_WEIGHT * (_USUAL_COSINE - cosines)).clip(0)
        gains = (log_odds_of_each(new) - log_odds_of_each(old)) * np.exp(-swaps.goal.fluency * penalties)
        return RankedSwaps((-gains).argsort(kind="stable"), penalties)


@dataclass(frozen=True)
class ShortlistGenerator:
    """Keeps the `size` most promising fillers of another generator, and all edits that put in no word to rank."""

    generator: EditGenerator
    word_scores: WordScores
    size: int

    async def fill(self, gaps: list[Gap]) -> list[Proposal]:
        proposals = await self.generator.fill(gaps)
        if not _can_score_alone(gaps):
            return proposals
        divided = [_split_options(gap, proposal.options) for gap, proposal in zip(gaps, proposals, strict=True)]
        ranked = await self.word_scores.ranked([swaps for swaps, _, _ in divided])
        return [
            Proposal(
                gap.draft, [EditOption(fillers[at].edit, float(penalties[at])) for at in order[: self.size]] + others
            )
            for gap, (_, fillers, others), (order, penalties) in zip(gaps, divided, ranked, strict=True)
        ]


@dataclass(frozen=True)
class Prefilter:
    """Drops the mask model's fillers that would miss the shortlist, before an edit is made of each."""

    word_scores: WordScores
    size: int

    async def apply(self, gaps: list[Gap], fillings: list[ClozeAnswer]) -> list[FillerList]:
        """The fillers of each gap that may still reach the shortlist."""
        if not _can_score_alone(gaps):
            return [filling.fillers for filling in fillings]
        groups = [
            (number, places, _swaps(gap, filling, places, extra_penalty))
            for number, (gap, filling) in enumerate(zip(gaps, fillings, strict=True))
            for places, extra_penalty in _comparable_groups(gap, filling.fillers)
            if len(places) > self.size
        ]
        kept = [np.ones(len(filling.fillers), bool) for filling in fillings]
        ranked = await self.word_scores.ranked([swaps for *_, swaps in groups])
        for (number, places, _), (order, _) in zip(groups, ranked, strict=True):
            kept[number][places[order[self.size :]]] = False
        return [filling.fillers[mask] for filling, mask in zip(fillings, kept, strict=True)]


def _can_score_alone(gaps: list[Gap]) -> bool:
    """Whether words can be scored alone. In a sentence pair they cannot: their effect depends on the other text."""
    return bool(gaps) and gaps[0].draft.pair is None


def _comparable_groups(gap: Gap, fillers: FillerList) -> list[tuple[np.ndarray, float]]:
    """Groups of fillers whose edits differ in the filler alone, as their indices and the group's extra penalty.

    A filler that is in no group is never dropped.
    """
    plain = fillers.have(_is_plain) & ~fillers.among(words_beside(gap))
    if gap.site.article is None:
        return [(plain.nonzero()[0], 0.0)]
    changes_article = needs_other_article(gap.site.article, fillers)
    return [((plain & ~changes_article).nonzero()[0], 0.0), ((plain & changes_article).nonzero()[0], ARTICLE_PENALTY)]


def _is_plain(filler: str) -> bool:
    """Whether the filler is a single word, and neither "a", "an" nor a negation."""
    return word_swap("", filler) == (".", filler.lower())


def _swaps(gap: Gap, filling: ClozeAnswer, places: np.ndarray, extra_penalty: float) -> WordSwaps:
    fillers, old_word = filling.fillers[places], _words_of(words_in(gap.site.word.text)) or "."
    penalties = edit_penalty("replacement", fillers.surprisals, filling.surprisal).clip(0) + extra_penalty
    return WordSwaps([old_word], list(map(str.lower, fillers.words)), penalties, gap.goal)


def _split_options(gap: Gap, options: list[EditOption]) -> tuple[WordSwaps, list[EditOption], list[EditOption]]:
    """The swaps of the options that put in a word, those options, and the others."""
    swaps = [word_swap(option.edit.old, option.edit.new) for option in options]
    fillers = [option for option, swap in zip(options, swaps, strict=True) if swap]
    old_words, new_words = ([swap[side] for swap in swaps if swap] for side in (0, 1))
    others = [option for option, swap in zip(options, swaps, strict=True) if not swap]
    return WordSwaps(old_words, new_words, np.array([option.penalty for option in fillers]), gap.goal), fillers, others


def word_swap(before: str, after: str) -> tuple[str, str] | None:
    """The word that an edit removes and the one that it adds, or None if it adds no word or a negation.

    A full stop stands in where no word is removed.
    """
    old, new = words_in(before), words_in(after)
    removed, added = _words_of(old - new), _words_of(new - old)
    return (removed or ".", added) if added and not english.negates(added) else None


def _words_of(words: set[str]) -> str:
    return " ".join(sorted(words - english.ARTICLES))
