"""The interface of a loaded text classifier, and a transformers classifier whose layers the search can use."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from threading import RLock
from typing import TYPE_CHECKING, Protocol

import numpy as np
import torch

from datamodules.messages import require
from explainers.core.classes import Decision
from explainers.core.outputs import Readout
from explainers.core.runtime.batching import map_by_length
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.inference import LastLayer, for_inference
from explainers.core.transformers_heads import activation_in, names_in
from explainers.text.classifiers.inputs import Input, Span, TextClassifierOptions, Tokens, TokenWindow
from lightning_modules import pretrained

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

SHORT_AND_LONG = ["good film", "the film is good and the story is bad , but we like it ."]

Precision = Callable[[], AbstractContextManager[None]]
"""A function that returns the context in which a model computes, such as `Hardware.reduced_precision`."""


def padded(rows: Sequence[Sequence[int]], value: int, device: torch.device) -> torch.Tensor:
    """The rows as one tensor, padded on the right with `value`."""
    width = max(map(len, rows))
    return torch.from_numpy(np.array([[*row, *[value] * (width - len(row))] for row in rows], np.int64)).to(device)


class Transformer:
    """A transformers model for sequence classification with its tokenizer, which gives logits for texts."""

    def __init__(
        self,
        model: "PreTrainedModel",
        tokenizer: "PreTrainedTokenizerBase",
        hardware: Hardware,
        options: TextClassifierOptions,
    ) -> None:
        """Prepare the model for inference. That changes it, so it must not be the user's own object."""
        require(
            len(tokenizer) <= _vocabulary_size(model),
            "The tokenizer has more tokens than the classifier knows. Give its own one with --tokenizer.",
        )
        self.window = pretrained.window(model, tokenizer, options.max_length)
        self.token_window = TokenWindow(tokenizer, self.window, options.pair_last)
        self.model, self.tokenizer, self.hardware = for_inference(model, hardware), tokenizer, hardware
        self.lock = self.token_window.lock
        """This lock guards the model and the tokenizer, since all threads share their hooks and settings."""
        self.last_layer = LastLayer()
        # A model that pools its last token finds it by the config's pad token, whatever the tokenizer's is.
        self._pad_token = getattr(model.config.get_text_config(), "pad_token_id", None)
        self._borrows_pad_token = self._pad_token not in range(_vocabulary_size(self.model))
        self.can_pad = self._ignores_padding()

    @property
    def budget(self) -> int:
        """The number of tokens in a batch. It is 1, for one text at a time, if the model cannot ignore padding."""
        return self.hardware.token_budget if self.can_pad else 1

    def tokenize(self, inputs: Sequence[Input]) -> list[Tokens]:
        return self.token_window.tokenize(inputs)

    def visible_span(self, input: Input) -> Span:
        return self.token_window.visible_span(input)

    def tensors(self, batch: Sequence[Tokens]) -> dict[str, torch.Tensor]:
        """The model's arguments for a batch, padded and on its device."""
        if self._borrows_pad_token:
            # Such a model pools the last token that is no padding, so any token will do that ends no text of the batch.
            last_tokens = {tokens.ids[-1] for tokens in batch}
            self._pad_token = next(token for token in count() if token not in last_tokens)
            self.model.config.pad_token_id = self.model.config.get_text_config().pad_token_id = self._pad_token
        pad_values = {"input_ids": self._pad_token or 0}
        return {
            name: padded([tokens.inputs[name] for tokens in batch], pad_values.get(name, 0), self.hardware.device)
            for name in batch[0].inputs
        }

    def logits(self, inputs: Sequence[Input], precision: Precision | None = None) -> torch.Tensor:
        """The logits as (inputs, outputs), on the CPU. They are exact unless a `precision` is given."""
        tokens = self.tokenize(inputs)
        # BART and T5 refuse a batch whose rows differ in their number of end tokens, as a literal </s> makes them.
        end = self.tokenizer.eos_token_id if self.model.config.is_encoder_decoder else None
        groups = defaultdict(list)
        for index, row in enumerate(tokens):
            groups[row.ids.count(end)].append(index)  # type: ignore[arg-type]
        logits = torch.empty(len(tokens), self.model.config.num_labels)
        for indices in groups.values():
            group = [tokens[index] for index in indices]
            rows = map_by_length(lambda batch: self._forward(batch, precision), group, [*map(len, group)], self.budget)
            logits[indices] = torch.stack(rows)
        return logits

    @torch.inference_mode()
    def _forward(self, batch: list[Tokens], precision: Precision | None = None) -> torch.Tensor:
        with self.lock, (precision or self.hardware.full_precision)(), self.last_layer.only_at(0):
            logits = self.model(**self.tensors(batch), return_dict=True).logits.float().cpu()
        require(logits.isfinite().all(), "The classifier returns NaN or infinity. Check its weights.")
        return logits

    def _ignores_padding(self) -> bool:
        """Whether padding leaves the logits as they are. If not, as in FNet, the model gets one text at a time."""
        if "attention_mask" not in inspect.signature(self.model.forward).parameters:
            return False
        tokens = self.tokenize(SHORT_AND_LONG)
        alone, beside_a_longer = self._forward(tokens[:1]), self._forward(tokens)[:1]
        return torch.allclose(alone, beside_a_longer, rtol=1e-4, atol=1e-5)


def _vocabulary_size(model: "PreTrainedModel") -> int:
    """The number of the model's token embeddings, or a huge number if it reads characters, as CANINE does."""
    try:
        return model.get_input_embeddings().num_embeddings
    except (NotImplementedError, AttributeError):
        return 2**31


class LoadedTextClassifier(Protocol):
    """What the search needs of any text classifier."""

    classes: list[str]
    decision: Decision
    lock: RLock

    def probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        """The real classifier's probabilities for each input, in float32."""

    def rough_probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        """Each input's approximate probabilities, computed in --precision. They only choose what to try."""

    def visible_span(self, input: Input) -> Span:
        """The span of the edited text that the classifier reads."""


class TransformerClassifier(Transformer):
    """A `LoadedTextClassifier` whose attention, gradients and hidden states the search can use."""

    trained_on_pairs = False
    """Whether the model is known to have been trained on pairs. Only our own checkpoints record that."""

    def __init__(
        self,
        model: "PreTrainedModel",
        tokenizer: "PreTrainedTokenizerBase",
        hardware: Hardware,
        options: TextClassifierOptions,
    ) -> None:
        config = model.config
        self.readout = Readout(config.num_labels, names_in(config), options, activation_in(config, options))
        self.classes, self.decision = self.readout.classes, self.readout.decision
        super().__init__(model, tokenizer, hardware, options)

    def summary_place(self, tokens: Tokens) -> int:
        """The position of the token that the classification head reads: [CLS], or else the last one."""
        summary = None if self.model.config.is_encoder_decoder else self.tokenizer.cls_token_id
        return tokens.ids.index(summary) if summary in tokens.ids else len(tokens) - 1

    def probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        return self.readout(self.logits(inputs)).tolist() if inputs else []

    def rough_probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        return self.readout(self.logits(inputs, self.hardware.reduced_precision)).tolist() if inputs else []

    def shorten_last_layer(self) -> None:
        """Run the last layer for the first token alone from now on, if that leaves the answers as they are."""
        with self.lock:
            self.last_layer.attach(self.model, lambda: self.logits(SHORT_AND_LONG[1:]))

    @contextmanager
    def attending_with(self, implementation: str) -> Iterator[None]:
        """Use another implementation of attention, such as "eager", within this context."""
        # `set_attn_implementation` reads the model's source file, which is too slow to do for each pass.
        config = self.model.config
        with self.lock:
            previous, config._attn_implementation = config._attn_implementation, implementation
            try:
                yield
            finally:
                config._attn_implementation = previous
