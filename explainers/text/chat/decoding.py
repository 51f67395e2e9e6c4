"""How each row of a batch chooses its next token, whatever the other rows are."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from transformers import LogitsProcessor

from explainers.text.chat.messages import MOST_FAVOUR, TEMPERATURE, Favour, Request

_UNLIKELY = 3.0
"""Nats below the likeliest token, from which on none is sampled."""
_FOLLOWING = 4.0
_STARTING = 12.0
"""Nats. An answer that starts otherwise than its text seldom finds back to it."""
_LOOPING = 8.0
_WEIGHED = 32
"""The likeliest tokens, among which steering chooses."""


class Sampling(LogitsProcessor):
    """Gumbel noise, from a generator for each row that has a seed."""

    def __init__(self, seeds: Sequence[int | None]) -> None:
        self.draws = {row: torch.Generator().manual_seed(seed) for row, seed in enumerate(seeds) if seed is not None}

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> torch.FloatTensor:
        for row, draw in self.draws.items():
            (likely,) = torch.where(scores[row] > scores[row].max() - _UNLIKELY)
            noise = -torch.empty(len(likely)).exponential_(generator=draw).log()
            scores[row, likely] += TEMPERATURE * (noise - noise.min()).to(scores.device)
        return scores


class Avoiding(LogitsProcessor):
    """Forbids the first token of each of a row's words. Forbidding its last would have the word misspelled."""

    def __init__(self, words: Sequence[Sequence[list[int]]]) -> None:
        self.firsts = [[tokens[0] for tokens in some if tokens] for some in words]

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> torch.FloatTensor:
        for row, tokens in enumerate(self.firsts):
            scores[row, tokens] = -torch.inf
        return scores


class Steering(LogitsProcessor):
    """Favours some of the words that the model finds likely anyway. Where it is sure, none is asked about."""

    def __init__(self, requests: Sequence[Request], favour: Favour, decode: Callable[[list[int]], str]) -> None:
        self.requests, self.favour, self.decode = requests, favour, decode

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> torch.FloatTensor:
        best = scores.topk(min(_WEIGHED, scores.shape[1]))
        near = best.values > best.values[:, :1] - 2 * MOST_FAVOUR
        rows, places = torch.where(near & near[:, 1:2])
        spelled = (
            (row, token, self.decode([token]).strip())
            for row, token in zip(rows.tolist(), best.indices[rows, places].tolist(), strict=True)
        )
        if words := [(row, token, word) for row, token, word in spelled if len(word) > 2 and word.isalpha()]:
            favours = self.favour([(self.requests[row], word) for row, _, word in words])
            scores[[row for row, _, _ in words], [token for _, token, _ in words]] += scores.new_tensor(favours)
        return scores


class Following(LogitsProcessor):
    """Favours each token that comes after the last one written somewhere in the row's text, but no such step twice.

    It also holds back a model that goes round in circles, as steering toward a word can make it.
    """

    def __init__(self, texts: Sequence[list[int]], end: int) -> None:
        self.texts, self.end = texts, end
        self.opening: int | None = None

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> torch.FloatTensor:
        self.opening = self.opening or input_ids.shape[1]
        for row, (text, written) in enumerate(zip(self.texts, input_ids[:, self.opening :].tolist(), strict=True)):
            steps = set(pairwise([None, *text, self.end])) - set(pairwise([None, *written])) if text else set()
            following = [token for last, token in steps if last == (written[-1] if written else None)]
            scores[row, following] += _FOLLOWING if written else _STARTING
            scores[row, _loops(text, written) if text else []] -= _LOOPING
        return scores


def _loops(text: list[int], written: list[int]) -> list[int]:
    """The next tokens that would repeat a run of three more often than the text does."""

    def after_the_last_two(tokens: list[int]) -> Counter[int]:
        return Counter(token for place, token in enumerate(tokens[2:]) if tokens[place : place + 2] == written[-2:])

    allowed = after_the_last_two(text)
    return [token for token, count in after_the_last_two(written).items() if count >= allowed[token]]
