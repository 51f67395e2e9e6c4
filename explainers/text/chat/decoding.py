"""What is added to a local editor's logits at each step, so that it copies its text and changes the right words.

Every row is treated on its own, but all rows are computed at once, on the model's device.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import LogitsProcessor

from explainers.text.chat.messages import MOST_FAVOUR, TEMPERATURE, ChatRequest, WordBias

_SAMPLING_CUTOFF = 3.0
"""A token is never sampled if it is this many nats or more below the likeliest one."""
_COPY_BONUS = 4.0
_FIRST_TOKEN_BONUS = 12.0
"""This bonus, in nats, is larger because an answer that starts differently from its text seldom returns to it."""
_REPETITION_PENALTY = 8.0
_TOP_K = 32
"""The number of likeliest tokens among which steering and sampling choose."""
_NO_TOKEN = -1
"""Pads rows of tokens. As an index it stands for the bias's spare last column."""


def _padded(rows: Sequence[Sequence[int]], device: torch.device) -> torch.Tensor:
    return pad_sequence([torch.tensor(row, dtype=torch.long) for row in rows], True, _NO_TOKEN).to(device)


def _columns(tokens: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return tokens % bias.shape[1]


class WordBan:
    """Forbids the first token of each of a row's words. Forbidding the last one would make the model misspell it."""

    def __init__(self, first_tokens: Sequence[Sequence[int]], device: torch.device) -> None:
        self.tokens = _padded(first_tokens, device)

    def add_to(self, bias: torch.Tensor) -> None:
        bias.scatter_(1, _columns(self.tokens, bias), -torch.inf)


class CopyBias:
    """Raises each token that follows the last generated one somewhere in the row's text, but never for a bigram twice.

    It also penalises repetition, into which steering toward a word can lead a model. A row without a text gets neither.
    """

    def __init__(self, texts: Sequence[list[int]], end: int, device: torch.device) -> None:
        self.texts = _padded([[*text, end] if text else [_NO_TOKEN] for text in texts], device)

    def add_to(self, bias: torch.Tensor, written: torch.Tensor) -> None:
        """Write into a bias of zeros, given the (rows, steps) tokens that were generated so far."""
        if not written.shape[1]:
            bias.scatter_(1, _columns(self.texts[:, :1], bias), _FIRST_TOKEN_BONUS)
            return
        bias.scatter_(1, _columns(_followers(self.texts, written[:, -1:]), bias), _COPY_BONUS)
        bias.scatter_(1, _columns(_followers(written, written[:, -1:]), bias), 0.0)
        # A token is penalised if it would repeat a trigram more often than the text does.
        repeats, allowed = (_followers(tokens, written[:, -2:]) for tokens in (written, self.texts))
        made, most = ((repeats[:, :, None] == tokens[:, None]).sum(dim=2) for tokens in (repeats, allowed))
        columns = _columns(repeats.where((made >= most) & (self.texts[:, :1] != _NO_TOKEN), _NO_TOKEN), bias)
        bias.scatter_(1, columns, bias.gather(1, columns) - _REPETITION_PENALTY)


def _followers(tokens: torch.Tensor, ending: torch.Tensor) -> torch.Tensor:
    """Each row's tokens that come right after its `ending` of one or two tokens, with `_NO_TOKEN` in other places."""
    length = ending.shape[1]
    if tokens.shape[1] <= length:
        return tokens[:, :0]
    matches = (tokens[:, :-1].unfold(1, length, 1) == ending[:, None]).all(dim=2)
    return tokens[:, length:].where(matches, _NO_TOKEN)


class WordSteering:
    """A bias on the words that the model finds likely anyway. Where it is sure of a token, none is computed."""

    def __init__(self, requests: Sequence[ChatRequest], bias: WordBias, decode: Callable[[list[int]], str]) -> None:
        self.requests, self.bias = requests, bias
        self.word_of = cache(lambda token: decode([token]).strip())

    def of(self, logits: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        """The bias on each row's likeliest tokens, which come in order. It waits for the device once."""
        near = logits > logits[:, :1] - 2 * MOST_FAVOUR
        candidates = tokens.where(near & near[:, 1:2], _NO_TOKEN).cpu().numpy()
        places = zip(*(candidates != _NO_TOKEN).nonzero(), strict=True)
        decoded = {place: self.word_of(int(candidates[place])) for place in places}
        biases = torch.zeros(tokens.shape)
        if words := {place: word for place, word in decoded.items() if len(word) > 2 and word.isalpha()}:
            values = self.bias([(self.requests[row], word) for (row, _), word in words.items()])
            biases[torch.tensor(list(words)).unbind(dim=1)] = torch.tensor(values)
        return biases.to(logits.device)


class SeededSampling:
    """Turns greedy decoding into sampling for each row that has a seed, by adding Gumbel noise from that seed."""

    def __init__(self, requests: Sequence[ChatRequest], device: torch.device) -> None:
        noise = torch.zeros(len(requests), max(request.max_tokens for request in requests), _TOP_K)
        for row, request in zip(noise, requests, strict=True):
            if request.seed is not None:
                generator = torch.Generator().manual_seed(request.seed)
                row[: request.max_tokens].exponential_(generator=generator).log_().neg_()
        self.noise = noise.to(device)

    def of(self, logits: torch.Tensor, step: int) -> torch.Tensor:
        """The noise for each row's likeliest tokens. None is negative, so no unlikely token can overtake them."""
        noise = self.noise[:, step, : logits.shape[1]]
        likely = logits > logits.amax(dim=1, keepdim=True) - _SAMPLING_CUTOFF
        return TEMPERATURE * (noise - noise.amin(dim=1, keepdim=True)) * likely


@dataclass
class DecodingBias(LogitsProcessor):
    """Adds one bias to the logits of a step, which is the sum of its parts."""

    ban: WordBan
    copying: CopyBias
    steering: WordSteering | None
    sampling: SeededSampling
    prompt_length: int = 0

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        self.prompt_length = self.prompt_length or input_ids.shape[1]
        written = input_ids[:, self.prompt_length :]
        bias = scores.new_zeros(len(scores), scores.shape[1] + 1)
        self.copying.add_to(bias, written)
        self.ban.add_to(bias)
        biased = scores + bias[:, :-1]
        logits, tokens = biased.topk(min(_TOP_K, scores.shape[1]))
        if self.steering:
            logits += self.steering.of(logits, tokens)
        return biased.scatter_(1, tokens, logits + self.sampling.of(logits, written.shape[1]))
