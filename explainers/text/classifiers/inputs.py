"""What a text classifier is given: a text or a pair, cut to its window, as the user's options say."""

import threading
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

from explainers.core.classes import ClassOptions
from explainers.core.runtime.batching import chunks
from explainers.core.settings import setting


@dataclass(frozen=True, kw_only=True)
class TextClassifierOptions(ClassOptions):
    """The classifier.

    Args:
        tokenizer: A folder or Hub id, for a classifier saved without its tokenizer.
        max_length: Tokens that the classifier reads. Default: its window.
        zero_shot: The classifier is an NLI model, and --labels are the candidate classes.
        pair_last: The classifier gets the pair after the text that is edited, not before it.
    """

    tokenizer: Any = setting(None, path=True, type=str | None)
    max_length: int | None = None
    zero_shot: bool = False
    pair_last: bool = False

    def identity(self) -> dict[str, object]:
        return super().identity() | {"zero_shot": self.zero_shot, "pair_last": self.pair_last}


class Paired(NamedTuple):
    text: str
    pair: str


Input = str | Paired
Given = str | tuple[str, str]
"""An input in the order in which the model gets it."""
Span = tuple[int, int]
"""Start and end, in code points."""


def paired(text: str, pair: str | None) -> Input:
    return text if pair is None else Paired(text, pair)


def text_of(input: Input) -> str:
    return input if isinstance(input, str) else input.text


def as_given(input: Input, pair_last: bool) -> Given:
    if isinstance(input, str):
        return input
    return (input.text, input.pair) if pair_last else (input.pair, input.text)


def from_given(given: Given, pair_last: bool) -> Input:
    if isinstance(given, str):
        return given
    return Paired(*given) if pair_last else Paired(given[1], given[0])


@dataclass(frozen=True)
class Tokens:
    inputs: dict[str, list[int]]
    offsets: list[Span]
    """In the text that is edited. A special token has (0, 0), and so has one of the pair."""

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def ids(self) -> list[int]:
        return self.inputs["input_ids"]


def pieces(offsets: Sequence[Span], span: Span) -> range:
    """The places of the tokens that overlap a span of the text."""
    places = [place for place, (start, end) in enumerate(offsets) if start < span[1] and end > span[0]]
    return range(places[0], places[-1] + 1) if places else range(0)


class Window:
    def __init__(self, tokenizer: Any, length: int, pair_last: bool = False) -> None:
        self.tokenizer, self.length, self.pair_last = tokenizer, length, pair_last
        self.has_offsets = bool(getattr(tokenizer, "is_fast", False))
        self.lock = threading.RLock()
        """A tokenizer keeps the settings of its last call."""

    def tokenize(self, inputs: Sequence[Input]) -> list[Tokens]:
        # In small chunks, since an encoding holds on to all that was cut off.
        return [one for _, alike in groupby(inputs, type) for chunk in chunks(alike, 32) for one in self._encode(chunk)]

    def _encode(self, inputs: list[Input]) -> list[Tokens]:
        given = [as_given(input, self.pair_last) for input in inputs]
        is_paired = isinstance(inputs[0], Paired)
        with self.lock:
            encoded = self.tokenizer(
                *(map(list, zip(*given, strict=True)) if is_paired else [given]),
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

    def reach(self, input: Input) -> Span:
        """The part of the edited text that is read."""
        text, from_start = text_of(input), self.tokenizer.truncation_side == "right"
        room = self.length - self.tokenizer.num_special_tokens_to_add(pair=isinstance(input, Paired))
        if isinstance(input, Paired):  # The longer of the two is cut first.
            room = max(room - self._count(input.pair), room // 2)
        if self._count(text) <= room:
            return 0, len(text)
        if room <= 0:
            return 0, 0
        if self.has_offsets:
            offsets = self._bare(text, return_offsets_mapping=True)["offset_mapping"]
            return (0, offsets[room - 1][1]) if from_start else (offsets[-room][0], len(text))

        def span(characters: int) -> Span:
            return (0, characters) if from_start else (len(text) - characters, len(text))

        return span(bisect_right(range(len(text)), room, key=lambda n: self._count(text[slice(*span(n))])) - 1)

    def _count(self, text: str) -> int:
        return len(self._bare(text)["input_ids"])

    def _bare(self, text: str, **options: Any) -> Any:
        with self.lock:
            return self.tokenizer(text, add_special_tokens=False, verbose=False, **options)
