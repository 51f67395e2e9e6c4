"""Generating (section 3.3): the words that a mask language model would put in a gap."""

import copy
import os
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from transformers import AutoModelForMaskedLM, PreTrainedModel

from datamodules.messages import require
from explainers.core.batching import map_by_length
from explainers.core.hardware import Hardware
from explainers.core.inference import for_inference
from explainers.core.text_classifier import padded, pieces
from explainers.text.drafts import Gap, Proposal
from explainers.text.words import Word, in_case_of, is_word, script
from lightning_modules import pretrained
from lightning_modules.checkpoints import names_a_checkpoint
from lightning_modules.mask_lm import MaskLM

# What tokenizers leave of contractions and abbreviations. They are likely fillers, and no words.
_FRAGMENTS = {"ll", "ve", "re", "nt", "em", "ain", "aren", "couldn", "didn", "doesn", "don", "hadn", "hasn"}
_FRAGMENTS |= {"haven", "isn", "mustn", "needn", "shouldn", "wasn", "weren", "wouldn"}
_LEAST_WORDS_OF_A_SCRIPT = 100


class MaskModel(Protocol):
    def can_replace(self, word: Word) -> bool: ...

    def propose(self, gaps: list[Gap]) -> list[Proposal]:
        """For each gap the likeliest fillers, other than the word that is there."""


@dataclass(frozen=True)
class _Masked:
    gap: Gap
    ids: list[int]
    place: int


class TransformerMaskModel:
    """Proposes whole words of one token, in the script and the letter case of the word that they replace."""

    def __init__(self, model: Any, tokenizer: Any, hardware: Hardware, topk: int, context: int | None) -> None:
        require(tokenizer.mask_token, "The mask model's tokenizer has no mask token. Give another --mask_model.")
        self.model = for_inference(model, hardware)
        self.tokenizer = tokenizer
        self.hardware = hardware
        self.topk = topk
        self.room = pretrained.window(model, tokenizer) - 3  # beside [CLS], the mask and [SEP]
        self.context = context or self.room
        frame = tokenizer(tokenizer.mask_token)["input_ids"]
        self.opening, self.closing = frame[:1], frame[-1:]
        self.words = _whole_words(tokenizer)
        by_script = defaultdict(list)
        for token, word in self.words.items():
            by_script[script(word)].append(token)
        # A vocabulary has a few stray words of many scripts, which the model cannot use sensibly.
        least = min(_LEAST_WORDS_OF_A_SCRIPT, max(map(len, by_script.values())))
        self.scripts = {
            name: torch.tensor(tokens, device=hardware.device)
            for name, tokens in by_script.items()
            if len(tokens) >= least
        }

    def can_replace(self, word: Word) -> bool:
        return script(word.text) in self.scripts

    @torch.inference_mode()
    def propose(self, gaps: list[Gap]) -> list[Proposal]:
        # A literal "[MASK]" in a user's text is split like any other bracketed word.
        encodings = {
            text: self.tokenizer(
                text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True, verbose=False
            )
            for text in {gap.draft.text for gap in gaps}
        }
        masked = [self._mask(gap, encodings[gap.draft.text]) for gap in gaps]
        return map_by_length(self._fill, masked, [len(one.ids) for one in masked], self.hardware.token_budget)

    def _mask(self, gap: Gap, encoding: Any) -> _Masked:
        ids, word = encoding["input_ids"], pieces(encoding["offset_mapping"], gap.span)
        before, after = ids[: word.start][-self.context :], ids[word.stop :][: self.context]
        after = after[: max(self.room // 2, self.room - len(before))]
        before = self.opening + before[max(0, len(before) + len(after) - self.room) :]
        return _Masked(gap, [*before, self.tokenizer.mask_token_id, *after, *self.closing], len(before))

    def _fill(self, batch: list[_Masked]) -> list[Proposal]:
        logits = self._logits_at_masks(batch)
        likeliest = {}
        for name in {script(masked.gap.word.text) for masked in batch}:
            tokens = self.scripts[name]
            # Twice as many, since a cased vocabulary has "good" and "Good", which may come out the same.
            likeliest[name] = tokens[logits[:, tokens].topk(min(2 * self.topk + 4, len(tokens))).indices].tolist()
        return [self._proposal(one.gap, likeliest[script(one.gap.word.text)][row]) for row, one in enumerate(batch)]

    def _logits_at_masks(self, batch: list[_Masked]) -> torch.Tensor:
        device = self.hardware.device
        inputs = {
            "input_ids": padded([masked.ids for masked in batch], self.tokenizer.pad_token_id, device),
            "attention_mask": padded([[1] * len(masked.ids) for masked in batch], 0, device),
        }
        with self.hardware.approximately():
            return pretrained.logits_at(self.model, inputs, range(len(batch)), [masked.place for masked in batch])

    def _proposal(self, gap: Gap, tokens: list[int]) -> Proposal:
        fillers: dict[str, str] = {}
        for token in tokens:
            fillers.setdefault(self.words[token].casefold(), self.words[token])
        fillers.pop(gap.word.text.casefold(), None)
        best = list(fillers.values())[: self.topk]
        return Proposal(gap, [in_case_of(gap.word, filler, gap.draft.original) for filler in best])


def _whole_words(tokenizer: Any) -> dict[int, str]:
    """The tokens that are words. One that begins a word is decoded with a space before it, in every vocabulary."""
    anchor, special = tokenizer.mask_token_id, set(tokenizer.all_special_ids)
    pairs = [[anchor, token] for token in range(len(tokenizer))]
    words = {}
    for token, text in enumerate(tokenizer.backend_tokenizer.decode_batch(pairs, skip_special_tokens=False)):
        word = text.partition(" ")[2]
        lone_letter = len(word) == 1 and word not in "aAiI0123456789"
        if is_word(word) and not lone_letter and word.lower() not in _FRAGMENTS and token not in special:
            words[token] = word
    return words


def load_mask_model(source: Any, hardware: Hardware, topk: int, context: int | None) -> TransformerMaskModel:
    """From a checkpoint, a transformers folder, a Hub id, or a pair of a model in memory and its tokenizer."""
    if isinstance(source, TransformerMaskModel):
        shared = copy.copy(source)
        shared.topk = topk
        return shared
    if names_a_checkpoint(source):
        trained = MaskLM.load(source)
        model, tokenizer = trained.network, trained.tokenizer
    elif isinstance(source, str | os.PathLike):
        model = pretrained.load_trained(AutoModelForMaskedLM, source, "--mask_model", "mask language model")
        tokenizer = pretrained.load_tokenizer(source, "--mask_model")
    else:
        require(
            isinstance(source, tuple) and isinstance(source[0], PreTrainedModel),
            "mask_model must be a checkpoint, a transformers folder, a Hub id, or a pair (model, tokenizer).",
        )
        model, tokenizer = copy.deepcopy(source[0]), source[1]
    return TransformerMaskModel(model, tokenizer, hardware, topk, context)
