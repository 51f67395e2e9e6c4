"""A mask language model: which words it would put in a gap, and how likely it finds the one that is there."""

import copy
import math
import os
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from transformers import AutoModelForMaskedLM, PreTrainedModel, PreTrainedTokenizerBase

from datamodules.messages import UserError, require
from explainers.core.runtime.batching import batched, map_by_length
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.inference import LastLayer, for_inference
from explainers.text.classifiers.inputs import Span, pieces
from explainers.text.classifiers.transformer import padded
from explainers.text.edits.words import Word, is_unspaced, is_word, script
from lightning_modules import pretrained
from lightning_modules.checkpoint_files import CHECKPOINT_KEY, is_checkpoint_path, read_checkpoint

# Tokenizers cut these out of contractions and abbreviations. A model often proposes them, but they are not words.
_FRAGMENTS = {"ll", "ve", "re", "nt", "em", "ain", "aren", "couldn", "didn", "doesn", "don", "hadn", "hasn"}
_FRAGMENTS |= {"haven", "isn", "mustn", "needn", "shouldn", "wasn", "weren", "wouldn"}
_LEAST_WORDS_OF_A_SCRIPT = 100
_LEAST_CJK_WORDS = 2000
"""The limit is higher for Chinese and Japanese, where each stray character counts as a word."""
ENDINGS = "endings"
"""A name that is used like a script's, for the word pieces that continue a word."""


class Vocabulary:
    """The tokens of a mask model that can be fillers: whole words by their script, and word endings."""

    def __init__(self, words: Mapping[int, str], endings: Mapping[int, str]) -> None:
        self.scripts = _by_script(words) | {ENDINGS: [*endings]}
        every = {**words, **endings}
        self.words = np.full(max(every) + 1, "", object)
        self.words[[*every]] = [*every.values()]
        self._spellings = {word.casefold(): token for token, word in enumerate(self.words)}
        self.spellings = np.array([self._spellings[word.casefold()] for word in self.words])
        """A number for each token, which "good" and "Good" share."""
        self._traits: dict[Callable[[str], bool], np.ndarray] = defaultdict(lambda: np.full(len(self.words), -1))

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase) -> Self:
        """The vocabulary of a tokenizer. A token is a word if it decodes after a space, or its script has none."""
        mask, anchor, special = tokenizer.mask_token, tokenizer.mask_token_id, set(tokenizer.all_special_ids)
        pairs = [[anchor, token] for token in range(len(tokenizer))]
        words, endings = {}, {}
        for token, text in enumerate(tokenizer.backend_tokenizer.decode_batch(pairs, skip_special_tokens=False)):
            ending, _, word = text.removeprefix(mask).partition(" ")
            word = ending if ending and is_unspaced(ending) else word
            lone_letter = len(word) == 1 and word not in "aAiI0123456789" and script(word) != "CJK"
            if is_word(word) and not lone_letter and word.lower() not in _FRAGMENTS and token not in special:
                words[token] = word
            elif ending.isalpha() and ending.islower():
                endings[token] = ending
        return cls(words, endings)

    def __contains__(self, word: object) -> bool:
        return str(word).casefold() in self._spellings

    def spelling(self, word: str) -> int:
        """The word's number in `spellings`, or -1 if the vocabulary does not have it."""
        return self._spellings.get(word.casefold(), -1)

    def have(self, trait: Callable[[str], bool], tokens: np.ndarray) -> np.ndarray:
        """For each token, whether its word has the trait. `trait` is called only once for each word."""
        cached = self._traits[trait]
        if len(new := tokens[cached[tokens] < 0]):
            cached[new] = list(map(trait, self.words[new]))
        return cached[tokens] > 0


def _by_script(words: Mapping[int, str]) -> dict[str, list[int]]:
    """The tokens of each script that has enough words. The model cannot use a script's few stray words sensibly."""
    scripts = {first: script(first) for first in {word[0] for word in words.values()}}
    by_script = defaultdict(list)
    for token, word in words.items():
        by_script[scripts[word[0]]].append(token)
    most = max(map(len, by_script.values()))
    return {
        name: tokens
        for name, tokens in by_script.items()
        if len(tokens) >= min(most, _LEAST_CJK_WORDS if name == "CJK" else _LEAST_WORDS_OF_A_SCRIPT)
    }


class Filler(NamedTuple):
    """A word that the mask model would put in a gap, with its negative log-probability there."""

    word: str
    surprisal: float
    token: int


@dataclass(frozen=True, eq=False)
class FillerList:
    """The fillers for one gap, the likeliest first, kept as arrays."""

    vocabulary: Vocabulary
    tokens: np.ndarray
    surprisals: np.ndarray

    def __len__(self) -> int:
        return len(self.tokens)

    def __iter__(self) -> Iterator[Filler]:
        return map(Filler, self.words, self.surprisals.tolist(), self.tokens.tolist())

    def __getitem__(self, index: np.ndarray | slice) -> "FillerList":
        return FillerList(self.vocabulary, self.tokens[index], self.surprisals[index])

    def __add__(self, other: "FillerList") -> "FillerList":
        tokens, surprisals = np.append(self.tokens, other.tokens), np.append(self.surprisals, other.surprisals)
        return FillerList(self.vocabulary, tokens, surprisals)[surprisals.argsort(kind="stable")]

    @property
    def words(self) -> list[str]:
        return self.vocabulary.words[self.tokens].tolist()

    def have(self, trait: Callable[[str], bool]) -> np.ndarray:
        return self.vocabulary.have(trait, self.tokens)

    def among(self, words: list[str]) -> np.ndarray:
        """For each filler, whether it is one of the words, in any letter case."""
        return (self.vocabulary.spellings[self.tokens, None] == list(map(self.vocabulary.spelling, words))).any(axis=1)

    def distinct(self) -> "FillerList":
        """The fillers without those that differ from a likelier one in letter case only, as "Good" from "good"."""
        return self[np.sort(np.unique(self.vocabulary.spellings[self.tokens], return_index=True)[1])]


_MOST_CHARACTERS_PER_TOKEN = 12
_CACHE_SIZE = 1024
NEAR_CONTEXT = 5
"""The number of tokens on each side that are read for an insertion, or for the fit of an edit's neighbour."""


@dataclass(frozen=True)
class Cloze:
    """A question to the mask model: a text with one span hidden."""

    text: str
    span: Span
    """The part of the text that is hidden."""
    context: int | None
    """The number of tokens that are read on each side. None stands for the model's whole window."""
    class_prefix: tuple[int, ...] = ()
    """The tokens that tell a conditional model which class to write for."""
    script: str | None = None
    count: int = 0
    """The number of fillers wanted, all in `script`."""
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    """`before` and `after` are tokens that stand beside the mask, in the place of the hidden part."""


class ClozeAnswer(NamedTuple):
    """The mask model's answer to a cloze."""

    fillers: FillerList
    surprisal: float
    """The surprisal of the hidden text. It is infinite unless that is a single token."""


class _TokenizedCloze(NamedTuple):
    """A cloze as token ids, which is also its key in the cache."""

    ids: tuple[int, ...]
    place: int
    hidden: int | None
    script: str | None
    wanted: int


class MaskModel:
    """A mask language model that fills clozes in batches, and caches its answers."""

    def __init__(
        self,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        hardware: Hardware,
        conditions: dict[str, list[int]],
    ) -> None:
        """A conditional model has `conditions`: for each of its classes, the tokens that go before a text."""
        require(tokenizer.mask_token, "The mask model's tokenizer has no mask token. Give another --mask_model.")
        self.model, self.tokenizer, self.hardware = for_inference(model, hardware), tokenizer, hardware
        self.conditions, self.mask = conditions, tokenizer.mask_token_id
        # The text gets what is left of the window after [CLS], a class's prefix, the mask, one more piece and [SEP].
        self.room = pretrained.window(model, tokenizer) - 4 - max(map(len, conditions.values()), default=0)
        frame = tokenizer(tokenizer.mask_token)["input_ids"]
        self.opening, self.closing = frame[:1], frame[-1:]
        self.vocabulary = Vocabulary.of(tokenizer)
        self.scripts = {
            name: torch.from_numpy(np.array(tokens, np.int64)).to(hardware.device)
            for name, tokens in self.vocabulary.scripts.items()
        }
        self.cache: OrderedDict[_TokenizedCloze, ClozeAnswer] = OrderedDict()
        """The latest answers. An edit changes only the clozes near it, so a search asks most of them again."""
        self.last_layer = LastLayer()
        words = max(self.vocabulary.scripts.values(), key=len)[:3]
        probe = _TokenizedCloze((*self.opening, *words, *frame[1:]), 1 + len(words), None, None, 0)
        with torch.inference_mode(), hardware.full_precision():
            self.last_layer.attach(self.model, lambda: self._logits([probe]))

    def can_replace(self, word: Word) -> bool:
        """Whether the model has fillers in the word's script."""
        return script(word.text) in self.scripts

    async def answers(self, groups: list[dict[str, Cloze]]) -> list[dict[str, ClozeAnswer]]:
        """The answers to groups of named clozes, under the same names."""
        answers = iter(await batched(self.fill, [cloze for group in groups for cloze in group.values()]))
        return [{role: next(answers) for role in group} for group in groups]

    @torch.inference_mode()
    def fill(self, clozes: list[Cloze]) -> list[ClozeAnswer]:
        if not clozes:
            return []
        excerpts = list(map(_excerpt, clozes))
        texts = list(dict.fromkeys(text for text, _ in excerpts))
        # A literal "[MASK]" in a user's text is split like any other bracketed word.
        encoded = self.tokenizer(
            texts, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True, verbose=False
        )
        tokens = dict(zip(texts, zip(encoded["input_ids"], encoded["offset_mapping"], strict=True), strict=True))
        masked = [self._mask(cloze, span, *tokens[text]) for cloze, (text, span) in zip(clozes, excerpts, strict=True)]
        answers = {query: self.cache.pop(query) for query in {*masked} if query in self.cache}
        new = [query for query in dict.fromkeys(masked) if query not in answers]
        fillings = map_by_length(self._fill, new, [len(query.ids) for query in new], self.hardware.token_budget)
        answers.update(zip(new, fillings, strict=True))
        self.cache.update(answers)
        while len(self.cache) > _CACHE_SIZE * self.hardware.scale:
            self.cache.popitem(last=False)
        return [answers[query] for query in masked]

    def _mask(self, cloze: Cloze, span: Span, ids: list[int], offsets: list[Span]) -> _TokenizedCloze:
        hidden, context = pieces(offsets, span), cloze.context or self.room
        before, after = ids[: hidden.start][-context:], ids[hidden.stop :][:context]
        after = after[: max(self.room // 2, self.room - len(before))]
        before = before[max(0, len(before) + len(after) - self.room) :]
        before = [*self.opening, *cloze.class_prefix, *before, *cloze.before]
        masked = (*before, self.mask, *cloze.after, *after, *self.closing)
        return _TokenizedCloze(
            masked, len(before), ids[hidden.start] if len(hidden) == 1 else None, cloze.script, cloze.count
        )

    def _fill(self, batch: list[_TokenizedCloze]) -> list[ClozeAnswer]:
        with self.hardware.reduced_precision():
            likelihoods = self._logits(batch).float().log_softmax(dim=1)
        hidden_likelihoods = likelihoods[range(len(batch)), [query.hidden or 0 for query in batch]].tolist()
        fillers = [FillerList(self.vocabulary, np.arange(0), np.zeros(0))] * len(batch)
        for name, wanted in {(query.script, query.wanted) for query in batch if query.script}:
            rows = [row for row, query in enumerate(batch) if (query.script, query.wanted) == (name, wanted)]
            tokens = self.scripts[str(name)]
            best = likelihoods[rows].index_select(1, tokens).topk(min(wanted, len(tokens)))
            chosen, surprisals = tokens[best.indices].cpu().numpy(), -best.values.cpu().double().numpy()
            for row, row_fillers, their_surprisals in zip(rows, chosen, surprisals, strict=True):
                fillers[row] = FillerList(self.vocabulary, row_fillers, their_surprisals)
        return [
            ClozeAnswer(row_fillers, math.inf if query.hidden is None else -likelihood)
            for query, row_fillers, likelihood in zip(batch, fillers, hidden_likelihoods, strict=True)
        ]

    def _logits(self, batch: list[_TokenizedCloze]) -> torch.Tensor:
        device, places = self.hardware.device, [masked.place for masked in batch]
        inputs = {
            "input_ids": padded([masked.ids for masked in batch], self.tokenizer.pad_token_id, device),
            "attention_mask": padded([[1] * len(masked.ids) for masked in batch], 0, device),
        }
        with self.last_layer.only_at(places):
            return pretrained.logits_at(self.model, inputs, range(len(batch)), places)


def _excerpt(cloze: Cloze) -> tuple[str, Span]:
    """As much of the text as the context can reach, and the hidden span in it, with the space before that span.

    Byte-level vocabularies count that space among a word's tokens.
    """
    start, end = cloze.span
    start -= cloze.text.endswith(" ", 0, start)
    reach = len(cloze.text) if cloze.context is None else _MOST_CHARACTERS_PER_TOKEN * cloze.context
    cut = max(0, start - reach)
    return cloze.text[cut : end + reach], (start - cut, end - cut)


def load_mask_model(source: object, hardware: Hardware) -> MaskModel:
    """Load a mask model from a checkpoint, a transformers folder, a Hub id, or a pair of a model and a tokenizer."""
    if isinstance(source, MaskModel):
        return source
    if isinstance(source, str | os.PathLike) and is_checkpoint_path(source):
        return _from_checkpoint(source, hardware)
    if isinstance(source, str | os.PathLike):
        model = pretrained.load_trained(AutoModelForMaskedLM, source, "--mask_model", "mask language model")
        return MaskModel(model, pretrained.load_tokenizer(source, "--mask_model"), hardware, {})
    if not (isinstance(source, tuple) and isinstance(source[0], PreTrainedModel)):
        raise UserError("mask_model must be a checkpoint, a folder, a Hub id, or a pair (model, tokenizer).")
    return MaskModel(copy.deepcopy(source[0]), copy.deepcopy(source[1]), hardware, {})


def _from_checkpoint(path: str | os.PathLike[str], hardware: Hardware) -> MaskModel:
    from lightning_modules.conditional_mask_lm import ConditionalMaskLM
    from lightning_modules.mask_lm import MaskLM

    checkpoint = read_checkpoint(path, MaskLM.kind, ConditionalMaskLM.kind)
    conditional = checkpoint[CHECKPOINT_KEY]["kind"] == ConditionalMaskLM.kind
    trained = (ConditionalMaskLM if conditional else MaskLM).restore(checkpoint)
    conditions = trained.conditions if isinstance(trained, ConditionalMaskLM) else {}
    return MaskModel(trained.network, trained.tokenizer, hardware, conditions)
