"""What the search needs of a text classifier, and a transformers model as one whose layers it can use."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import RLock
from typing import Any, Protocol

import numpy as np
import torch

from datamodules.messages import require
from explainers.core.classes import Decision
from explainers.core.outputs import Readout
from explainers.core.runtime.batching import map_by_length
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.inference import LastLayer, for_inference
from explainers.core.transformers_heads import activation_in, names_in
from explainers.text.classifiers.inputs import Input, Span, TextClassifierOptions, Tokens, Window
from lightning_modules import pretrained

SHORT_AND_LONG = ["good film", "the film is good and the story is bad , but we like it ."]


def padded(rows: Sequence[Sequence[int]], value: int, device: torch.device) -> torch.Tensor:
    width = max(map(len, rows))
    return torch.from_numpy(np.array([[*row, *[value] * (width - len(row))] for row in rows], np.int64)).to(device)


class Transformer:
    def __init__(self, model: Any, tokenizer: Any, hardware: Hardware, options: TextClassifierOptions) -> None:
        """It changes the model, which so must not be the user's own."""
        require(
            len(tokenizer) <= _vocabulary_size(model),
            "The tokenizer has more tokens than the classifier knows. Give its own one with --tokenizer.",
        )
        self.window = pretrained.window(model, tokenizer, options.max_length)
        self.view = Window(tokenizer, self.window, options.pair_last)
        self.model, self.tokenizer, self.hardware = for_inference(model, hardware), tokenizer, hardware
        self.lock = self.view.lock
        """Held for each use of the model or the tokenizer, as hooks and settings on them are every thread's."""
        self.last_layer = LastLayer()
        # A model that pools its last token finds it by the config's pad token, whatever the tokenizer's is.
        self._filling = getattr(model.config.get_text_config(), "pad_token_id", None)
        self.pads = self._ignores_padding()

    @property
    def budget(self) -> int:
        return self.hardware.token_budget if self.pads else 1

    def tokenize(self, inputs: Sequence[Input]) -> list[Tokens]:
        return self.view.tokenize(inputs)

    def reach(self, input: Input) -> Span:
        return self.view.reach(input)

    def tensors(self, batch: Sequence[Tokens]) -> dict[str, torch.Tensor]:
        filling = {"input_ids": self._filling or 0}
        return {
            name: padded([tokens.inputs[name] for tokens in batch], filling.get(name, 0), self.hardware.device)
            for name in batch[0].inputs
        }

    def logits(self, inputs: Sequence[Input], precision: Callable[[], Any] | None = None) -> torch.Tensor:
        """(inputs, outputs), on the CPU. They are exact unless a `precision` is given."""
        tokens = self.tokenize(inputs)
        # BART and T5 refuse a batch whose rows differ in their number of end tokens, as a literal </s> makes them.
        end = self.tokenizer.eos_token_id if self.model.config.is_encoder_decoder else None
        groups = defaultdict(list)
        for place, one in enumerate(tokens):
            groups[one.ids.count(end)].append(place)  # type: ignore[arg-type]
        logits = torch.empty(len(tokens), self.model.config.num_labels)
        for places in groups.values():
            group = [tokens[place] for place in places]
            rows = map_by_length(lambda batch: self._pass(batch, precision), group, [*map(len, group)], self.budget)
            logits[places] = torch.stack(rows)
        return logits

    @torch.inference_mode()
    def _pass(self, batch: list[Tokens], precision: Callable[[], Any] | None = None) -> torch.Tensor:
        with self.lock, (precision or self.hardware.exactly)(), self.last_layer.only_at(0):
            logits = self.model(**self.tensors(batch), return_dict=True).logits.float().cpu()
        require(logits.isfinite().all(), "The classifier returns NaN or infinity. Check its weights.")
        return logits

    def _ignores_padding(self) -> bool:
        """One that does not, such as FNet, gets one text at a time."""
        known = self._filling in range(_vocabulary_size(self.model))
        if not known or "attention_mask" not in inspect.signature(self.model.forward).parameters:
            return False
        tokens = self.tokenize(SHORT_AND_LONG)
        alone, beside_a_longer = self._pass(tokens[:1]), self._pass(tokens)[:1]
        return torch.allclose(alone, beside_a_longer, rtol=1e-4, atol=1e-5)


def _vocabulary_size(model: Any) -> int:
    """Models that read characters, such as CANINE, have no table of tokens."""
    try:
        return model.get_input_embeddings().num_embeddings
    except (NotImplementedError, AttributeError):
        return 2**31


class LoadedTextClassifier(Protocol):
    classes: list[str]
    decision: Decision
    lock: RLock

    def probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        """The real classifier's answer for each input, in float32."""

    def rough_probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        """In the search's precision, where that makes a difference."""

    def reach(self, input: Input) -> Span:
        """The part of the edited text that it reads."""


class TransformerClassifier(Transformer):
    trained_on_pairs = False
    """Only our own checkpoints tell."""

    def __init__(self, model: Any, tokenizer: Any, hardware: Hardware, options: TextClassifierOptions) -> None:
        config = model.config
        self.readout = Readout(config.num_labels, names_in(config), options, activation_in(config, options))
        self.classes, self.decision = self.readout.classes, self.readout.decision
        super().__init__(model, tokenizer, hardware, options)

    def summary_place(self, tokens: Tokens) -> int:
        """Where the token is that the head reads: [CLS], or the last one."""
        summary = None if self.model.config.is_encoder_decoder else self.tokenizer.cls_token_id
        return tokens.ids.index(summary) if summary in tokens.ids else len(tokens) - 1

    def probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        return self.readout(self.logits(inputs)).tolist() if inputs else []

    def rough_probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        return self.readout(self.logits(inputs, self.hardware.approximately)).tolist() if inputs else []

    def skip_unread_work(self) -> None:
        """From now on the last layer runs for the first token alone, if that leaves the answers as they are."""
        with self.lock:
            self.last_layer.adopt(self.model, lambda: self.logits(SHORT_AND_LONG[1:]))

    @contextmanager
    def attending_with(self, implementation: str) -> Iterator[None]:
        # `set_attn_implementation` reads the model's source file, which is too slow to do for each pass.
        config = self.model.config
        with self.lock:
            usual, config._attn_implementation = config._attn_implementation, implementation
            try:
                yield
            finally:
                config._attn_implementation = usual
