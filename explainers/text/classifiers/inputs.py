"""A text classifier's options and its input: a text or a pair of texts, cut to its context window."""

import os
import threading
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from explainers.core.classes import ClassOptions
from explainers.core.runtime.batching import chunks
from explainers.core.settings import setting
from explainers.text.chat.messages import ServerOptions

if TYPE_CHECKING:
    from transformers import BatchEncoding, PreTrainedTokenizerBase


@dataclass(frozen=True, kw_only=True)
class TextClassifierOptions(ClassOptions):
    """The classifier.

    Args:
        tokenizer: A folder or Hub id, for a classifier saved without its tokenizer.
        max_length: The number of tokens that the classifier reads. Default: its context window.
        zero_shot: The classifier is an NLI model, and --labels are the candidate classes.
        pair_last: The classifier gets the pair after the text that is edited, not before it.
        classifier_prompt: A question whose answer is one of --labels. The classifier is then a chat or
            sequence-to-sequence model, or an OpenAI-compatible server's URL. The text goes before it, or at {text}.
        classifier_model: The model's name on that server. A key is read from OPENAI_API_KEY.
        descriptions: What a language model calls the classes, as in '{"LABEL_0": "a complaint"}'.
        server_options: Entries for the body of each request to a server, as in '{"reasoning_effort": "low"}'.
    """

    tokenizer: "str | os.PathLike[str] | PreTrainedTokenizerBase | None" = setting(None, path=True, type=str | None)
    max_length: int | None = None
    zero_shot: bool = False
    pair_last: bool = False
    classifier_prompt: str | None = None
    classifier_model: str | None = None
    descriptions: Mapping[str, str] | None = setting(None, type=dict[str, str] | None)
    server_options: ServerOptions | None = setting(None, type=dict[str, Any] | None)

    def identity(self) -> dict[str, object]:
        names = ("zero_shot", "pair_last", "classifier_prompt", "descriptions", "server_options")
        return super().identity() | {name: getattr(self, name) for name in names}


class Paired(NamedTuple):
    """The text that is edited, with the classifier's second text, which is not."""

    text: str
    pair: str


Input = str | Paired
ModelInput = str | tuple[str, str]
"""An input in the order in which the model gets it."""
Span = tuple[int, int]
"""The start and end of a part of a text, in code points."""


def paired(text: str, pair: str | None) -> Input:
    """The classifier's input for a text and its pair, if it has one."""
    return text if pair is None else Paired(text, pair)


def text_of(input: Input) -> str:
    """The text of an input that is edited."""
    return input if isinstance(input, str) else input.text


def to_model_input(input: Input, pair_last: bool) -> ModelInput:
    """An input in the order in which the model takes it."""
    if isinstance(input, str):
        return input
    return (input.text, input.pair) if pair_last else (input.pair, input.text)


def from_model_input(model_input: ModelInput, pair_last: bool) -> Input:
    """The inverse of `to_model_input`."""
    if isinstance(model_input, str):
        return model_input
    return Paired(*model_input) if pair_last else Paired(model_input[1], model_input[0])


@dataclass(frozen=True)
class Tokens:
    """One tokenized input: the model's arguments without padding, and where each token is in the text."""

    inputs: dict[str, list[int]]
    offsets: list[Span]
    """Each token's span in the text that is edited. Special tokens and the pair's tokens have (0, 0)."""

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def ids(self) -> list[int]:
        return self.inputs["input_ids"]


def pieces(offsets: Sequence[Span], span: Span) -> range:
    """The positions of the tokens that overlap a span of the text."""
    positions = [position for position, (start, end) in enumerate(offsets) if start < span[1] and end > span[0]]
    return range(positions[0], positions[-1] + 1) if positions else range(0)


class TokenWindow:
    """A tokenizer with a model's maximum length. It truncates inputs, and tells which part of a text is left."""

    def __init__(self, tokenizer: "PreTrainedTokenizerBase", length: int, pair_last: bool = False) -> None:
        self.tokenizer, self.length, self.pair_last = tokenizer, length, pair_last
        self.has_offsets = bool(getattr(tokenizer, "is_fast", False))
        self.lock = threading.RLock()
        """This lock guards the tokenizer, which keeps the settings of its last call."""

    def tokenize(self, inputs: Sequence[Input]) -> list[Tokens]:
        # The chunks are small, since an encoding keeps all the tokens that were cut off in memory.
        return [
            tokens
            for _, same_type in groupby(inputs, type)
            for chunk in chunks(same_type, 32)
            for tokens in self._encode(chunk)
        ]

    def _encode(self, inputs: list[Input]) -> list[Tokens]:
        model_inputs = [to_model_input(input, self.pair_last) for input in inputs]
        is_paired = isinstance(inputs[0], Paired)
        with self.lock:
            encoded = self.tokenizer(
                *(map(list, zip(*model_inputs, strict=True)) if is_paired else [model_inputs]),
                truncation=True,
                max_length=self.length,
                return_offsets_mapping=self.has_offsets,
                return_attention_mask=True,
            )
        offsets = encoded.pop("offset_mapping", None) or [[(0, 0)] * len(ids) for ids in encoded["input_ids"]]
        if is_paired and self.has_offsets:
            edited = 0 if self.pair_last else 1
            offsets = [
                [
                    span if side == edited else (0, 0)
                    for span, side in zip(spans, encoded.sequence_ids(row), strict=True)
                ]
                for row, spans in enumerate(offsets)
            ]
        return [Tokens({name: rows[row] for name, rows in encoded.items()}, spans) for row, spans in enumerate(offsets)]

    def visible_span(self, input: Input) -> Span:
        """The span of the edited text that the model reads."""
        text, from_start = text_of(input), self.tokenizer.truncation_side == "right"
        room = self.length - self.tokenizer.num_special_tokens_to_add(pair=isinstance(input, Paired))
        if isinstance(input, Paired):  # The longer of the two is cut first.
            room = max(room - self._token_count(input.pair), room // 2)
        if self._token_count(text) <= room:
            return 0, len(text)
        if room <= 0:
            return 0, 0
        if self.has_offsets:
            offsets = self._encode_whole(text, return_offsets_mapping=True)["offset_mapping"]
            return (0, offsets[room - 1][1]) if from_start else (offsets[-room][0], len(text))

        def span(characters: int) -> Span:
            return (0, characters) if from_start else (len(text) - characters, len(text))

        return span(bisect_right(range(len(text)), room, key=lambda n: self._token_count(text[slice(*span(n))])) - 1)

    def _token_count(self, text: str) -> int:
        return len(self._encode_whole(text)["input_ids"])

    def _encode_whole(self, text: str, **options: object) -> "BatchEncoding":
        with self.lock:
            return self.tokenizer(text, add_special_tokens=False, verbose=False, **options)
