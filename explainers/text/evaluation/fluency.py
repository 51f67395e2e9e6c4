"""Measures how surprising a causal language model finds a text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM

from datamodules.messages import require
from explainers.core.runtime.batching import map_by_length
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.inference import for_inference
from explainers.text.classifiers.transformer import padded
from lightning_modules import pretrained


@dataclass(frozen=True)
class Surprisal:
    """A text's total negative log-likelihood in nats, and its number of tokens."""

    nats: float
    tokens: int

    @property
    def perplexity(self) -> float:
        return math.exp(self.nats / max(1, self.tokens))


@dataclass(frozen=True)
class _Window:
    """A stretch of one text's tokens that fits the model's context."""

    text_index: int
    ids: list[int]
    context: int
    """The number of leading tokens, which are read but not scored."""


class LanguageModel:
    """The causal language model that measures fluency."""

    def __init__(self, source: str, hardware: Hardware) -> None:
        flag = "--language_model"
        model = pretrained.load_trained(AutoModelForCausalLM, source, flag, "causal language model")
        self.model = for_inference(model, hardware)
        self.tokenizer = pretrained.load_tokenizer(source, flag)
        require(self.tokenizer.bos_token, f"{flag} {source} has no start token. Give a model like GPT-2.")
        self.window = min(1024, pretrained.window(self.model, self.tokenizer))
        self.hardware = hardware

    def surprisals(self, texts: Sequence[str]) -> list[Surprisal]:
        """Each text's surprisal, over all its tokens after a start token.

        A long text is read in windows that overlap by half.
        """
        rows = self.tokenizer(list(texts), add_special_tokens=False, split_special_tokens=True, verbose=False)
        windows = [window for index, ids in enumerate(rows["input_ids"]) for window in self._windows(index, ids)]
        lengths = [len(window.ids) for window in windows]
        # The batches are smaller than usual, since each token has logits for the whole vocabulary.
        nats = map_by_length(self._score, windows, lengths, self.hardware.token_budget // 4)
        totals = [0.0] * len(texts)
        for window, part in zip(windows, nats, strict=True):
            totals[window.text_index] += part
        return [Surprisal(total, len(ids)) for total, ids in zip(totals, rows["input_ids"], strict=True)]

    def _windows(self, text_index: int, ids: list[int]) -> list[_Window]:
        ids, windows, done = [self.tokenizer.bos_token_id, *ids], [], 1
        while done < len(ids):
            start = max(0, done - self.window // 2)
            windows.append(_Window(text_index, ids[start : start + self.window], done - start))
            done = start + self.window
        return windows

    @torch.inference_mode()
    def _score(self, batch: list[_Window]) -> list[float]:
        ids = padded([window.ids for window in batch], 0, self.hardware.device)  # No token attends to later padding.
        with self.hardware.full_precision():
            logits = self.model(input_ids=ids, attention_mask=torch.ones_like(ids)).logits
        return [
            cross_entropy(
                row[window.context - 1 : len(window.ids) - 1],
                targets[window.context : len(window.ids)],
                reduction="sum",
            ).item()
            for window, row, targets in zip(batch, logits, ids, strict=True)
        ]
