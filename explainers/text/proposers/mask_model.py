"""A mask language model: which words it would put in a gap, and how likely it finds the one that is there."""

import copy
import math
import os
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from transformers import AutoModelForMaskedLM, PreTrainedModel

from datamodules.messages import UserError, require
from explainers.core.runtime.batching import batched, map_by_length
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.inference import LastLayer, for_inference
from explainers.text.classifiers.inputs import Span, pieces
from explainers.text.classifiers.transformer import padded
from explainers.text.edits.words import Word, is_unspaced, is_word, script
from lightning_modules import pretrained
from lightning_modules.checkpoint_files import KEY, names_a_checkpoint, read_checkpoint

# What tokenizers leave of contractions and abbreviations. They are likely fillers, and no words.
_FRAGMENTS = {"ll", "ve", "re", "nt", "em", "ain", "aren", "couldn", "didn", "doesn", "don", "hadn", "hasn"}
_FRAGMENTS |= {"haven", "isn", "mustn", "needn", "shouldn", "wasn", "weren", "wouldn"}
_LEAST_WORDS_OF_A_SCRIPT = 100
_LEAST_CJK_WORDS = 2000
"""There each stray character is a word."""
ENDINGS = "endings"
"""In the place of a script: the pieces that go on with a word."""


class Vocabulary:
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
    def of(cls, tokenizer: Any) -> Self:
        """A word is decoded after a space, if its script has any."""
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
        return self._spellings.get(word.casefold(), -1)

    def have(self, trait: Callable[[str], bool], tokens: np.ndarray) -> np.ndarray:
        """Which of the tokens' words have the trait. It is asked about each word once."""
        known = self._traits[trait]
        if len(new := tokens[known[tokens] < 0]):
            known[new] = list(map(trait, self.words[new]))
        return known[tokens] > 0


def _by_script(words: Mapping[int, str]) -> dict[str, list[int]]:
    """A vocabulary has a few stray words of many scripts, which the model cannot use sensibly."""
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
    word: str
    surprisal: float
    token: int


@dataclass(frozen=True, eq=False)
class Offer:
    """Fillers for one gap, the likeliest first."""

    vocabulary: Vocabulary
    tokens: np.ndarray
    surprisals: np.ndarray

    def __len__(self) -> int:
        return len(self.tokens)

    def __iter__(self) -> Iterator[Filler]:
        return map(Filler, self.words, self.surprisals.tolist(), self.tokens.tolist())

    def __getitem__(self, some: np.ndarray | slice) -> "Offer":
        return Offer(self.vocabulary, self.tokens[some], self.surprisals[some])

    def __add__(self, other: "Offer") -> "Offer":
        tokens, surprisals = np.append(self.tokens, other.tokens), np.append(self.surprisals, other.surprisals)
        return Offer(self.vocabulary, tokens, surprisals)[surprisals.argsort(kind="stable")]

    @property
    def words(self) -> list[str]:
        return self.vocabulary.words[self.tokens].tolist()

    def have(self, trait: Callable[[str], bool]) -> np.ndarray:
        return self.vocabulary.have(trait, self.tokens)

    def among(self, words: list[str]) -> np.ndarray:
        """In any letter case."""
        return (self.vocabulary.spellings[self.tokens, None] == list(map(self.vocabulary.spelling, words))).any(axis=1)

    def distinct(self) -> "Offer":
        """A cased vocabulary has "good" and "Good", which come out the same."""
        return self[np.sort(np.unique(self.vocabulary.spellings[self.tokens], return_index=True)[1])]


_MOST_CHARACTERS_PER_TOKEN = 12
_REMEMBERED = 1024
NEAR = 5
"""Tokens on each side that are read for an insertion, or for a neighbour's fit."""


@dataclass(frozen=True)
class Cloze:
    text: str
    span: Span
    """What is hidden."""
    context: int | None
    """Tokens read on each side; None for the model's window."""
    lead: tuple[int, ...] = ()
    """The tokens that tell a conditional model which class to write for."""
    script: str | None = None
    count: int = 0
    """Fillers wanted, of that script."""
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    """Tokens beside the mask, in the hidden part's place."""


class Filling(NamedTuple):
    fillers: Offer
    surprisal: float
    """Of what is hidden. Infinite if that is several tokens."""


class _Masked(NamedTuple):
    ids: tuple[int, ...]
    place: int
    hidden: int | None
    script: str | None
    wanted: int


class MaskModel:
    def __init__(self, model: Any, tokenizer: Any, hardware: Hardware, conditions: dict[str, list[int]]) -> None:
        """A conditional model has `conditions`: for each of its classes, the tokens that lead a text."""
        require(tokenizer.mask_token, "The mask model's tokenizer has no mask token. Give another --mask_model.")
        self.model, self.tokenizer, self.hardware = for_inference(model, hardware), tokenizer, hardware
        self.conditions, self.mask = conditions, tokenizer.mask_token_id
        # Beside [CLS], a condition, the mask with one more piece, and [SEP].
        self.room = pretrained.window(model, tokenizer) - 4 - max(map(len, conditions.values()), default=0)
        frame = tokenizer(tokenizer.mask_token)["input_ids"]
        self.opening, self.closing = frame[:1], frame[-1:]
        self.vocabulary = Vocabulary.of(tokenizer)
        self.scripts = {
            name: torch.from_numpy(np.array(tokens, np.int64)).to(hardware.device)
            for name, tokens in self.vocabulary.scripts.items()
        }
        self.remembered: OrderedDict[_Masked, Filling] = OrderedDict()
        """An edit changes the clozes near it only, so a search asks most of them again."""
        self.last_layer = LastLayer()
        words = max(self.vocabulary.scripts.values(), key=len)[:3]
        probe = _Masked((*self.opening, *words, *frame[1:]), 1 + len(words), None, None, 0)
        with torch.inference_mode(), hardware.exactly():
            self.last_layer.adopt(self.model, lambda: self._logits([probe]))

    def can_replace(self, word: Word) -> bool:
        return script(word.text) in self.scripts

    async def answers(self, asked: list[dict[str, Cloze]]) -> list[dict[str, Filling]]:
        """For groups of named clozes."""
        answers = iter(await batched(self.fill, [cloze for some in asked for cloze in some.values()]))
        return [{role: next(answers) for role in some} for some in asked]

    @torch.inference_mode()
    def fill(self, clozes: list[Cloze]) -> list[Filling]:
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
        known = {one: self.remembered.pop(one) for one in {*masked} if one in self.remembered}
        new = [one for one in dict.fromkeys(masked) if one not in known]
        fillings = map_by_length(self._fill, new, [len(one.ids) for one in new], self.hardware.token_budget)
        known.update(zip(new, fillings, strict=True))
        self.remembered.update(known)
        while len(self.remembered) > _REMEMBERED * self.hardware.scale:
            self.remembered.popitem(last=False)
        return [known[one] for one in masked]

    def _mask(self, cloze: Cloze, span: Span, ids: list[int], offsets: list[Span]) -> _Masked:
        hidden, context = pieces(offsets, span), cloze.context or self.room
        before, after = ids[: hidden.start][-context:], ids[hidden.stop :][:context]
        after = after[: max(self.room // 2, self.room - len(before))]
        before = before[max(0, len(before) + len(after) - self.room) :]
        before = [*self.opening, *cloze.lead, *before, *cloze.before]
        masked = (*before, self.mask, *cloze.after, *after, *self.closing)
        return _Masked(masked, len(before), ids[hidden.start] if len(hidden) == 1 else None, cloze.script, cloze.count)

    def _fill(self, batch: list[_Masked]) -> list[Filling]:
        with self.hardware.approximately():
            likelihoods = self._logits(batch).float().log_softmax(dim=1)
        own = likelihoods[range(len(batch)), [one.hidden or 0 for one in batch]].tolist()
        fillers = [Offer(self.vocabulary, np.arange(0), np.zeros(0))] * len(batch)
        for name, wanted in {(one.script, one.wanted) for one in batch if one.script}:
            rows = [row for row, one in enumerate(batch) if (one.script, one.wanted) == (name, wanted)]
            tokens = self.scripts[str(name)]
            best = likelihoods[rows].index_select(1, tokens).topk(min(wanted, len(tokens)))
            chosen, surprisals = tokens[best.indices].cpu().numpy(), -best.values.cpu().double().numpy()
            for row, some, their_surprisals in zip(rows, chosen, surprisals, strict=True):
                fillers[row] = Offer(self.vocabulary, some, their_surprisals)
        return [
            Filling(some, math.inf if one.hidden is None else -value)
            for one, some, value in zip(batch, fillers, own, strict=True)
        ]

    def _logits(self, batch: list[_Masked]) -> torch.Tensor:
        device, places = self.hardware.device, [masked.place for masked in batch]
        inputs = {
            "input_ids": padded([masked.ids for masked in batch], self.tokenizer.pad_token_id, device),
            "attention_mask": padded([[1] * len(masked.ids) for masked in batch], 0, device),
        }
        with self.last_layer.only_at(places):
            return pretrained.logits_at(self.model, inputs, range(len(batch)), places)


def _excerpt(cloze: Cloze) -> tuple[str, Span]:
    """As much of the text as the context can reach, and the span in it with the space before it.

    Byte-level vocabularies count that space among a word's tokens.
    """
    start, end = cloze.span
    start -= cloze.text.endswith(" ", 0, start)
    reach = len(cloze.text) if cloze.context is None else _MOST_CHARACTERS_PER_TOKEN * cloze.context
    cut = max(0, start - reach)
    return cloze.text[cut : end + reach], (start - cut, end - cut)


def load_mask_model(source: object, hardware: Hardware) -> MaskModel:
    """From a checkpoint, a transformers folder, a Hub id, or a pair of a model in memory and its tokenizer."""
    if isinstance(source, MaskModel):
        return source
    if isinstance(source, str | os.PathLike) and names_a_checkpoint(source):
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
    conditional = checkpoint[KEY]["kind"] == ConditionalMaskLM.kind
    trained: Any = (ConditionalMaskLM if conditional else MaskLM).restore(checkpoint)
    return MaskModel(trained.network, trained.tokenizer, hardware, trained.conditions if conditional else {})
