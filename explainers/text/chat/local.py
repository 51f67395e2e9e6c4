"""A transformers chat or sequence-to-sequence model, which decodes each row of a batch on its own terms."""

import inspect
import os
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, LogitsProcessor, LogitsProcessorList
from transformers.cache_utils import DynamicCache, DynamicLayer

from datamodules.messages import require
from explainers.core.digests import digest
from explainers.core.runtime.batching import chunks, map_by_length
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.inference import for_inference
from explainers.text.chat.messages import MOST_FAVOUR, TEMPERATURE, ChatRequest, Favour, named_in
from lightning_modules import pretrained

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
    """LogitBias some of the words that the model finds likely anyway. Where it is sure, none is asked about."""

    def __init__(self, requests: Sequence[ChatRequest], favour: Favour, decode: Callable[[list[int]], str]) -> None:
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
    """LogitBias each token that comes after the last one written somewhere in the row's text, but no such step twice.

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


def _weights_in(hardware: Hardware) -> torch.dtype:
    """Writing is bound by reading the weights, so they are halved where the device can multiply in bfloat16."""
    kind = hardware.device.type
    able = torch.cuda.is_bf16_supported() if kind == "cuda" else torch.cpu._is_avx512_bf16_supported()
    wanted = hardware.precision == "bf16-mixed" or (hardware.precision in ("auto", "int8", "16-mixed") and able)
    return torch.bfloat16 if wanted else torch.float32


class LocalChat:
    def __init__(self, source: str | os.PathLike[str], flag: str, hardware: Hardware) -> None:
        self.hardware, self.requests = hardware, 0
        self.has_encoder = pretrained.from_folder_or_hub(AutoConfig.from_pretrained, source, flag).is_encoder_decoder
        self.tokenizer = pretrained.load_tokenizer(source, flag)
        require(
            self.has_encoder or self.tokenizer.chat_template,
            f"{flag} {source} has no chat template. Give a chat (instruct) model, or a sequence-to-sequence one.",
        )
        auto = AutoModelForSeq2SeqLM if self.has_encoder else AutoModelForCausalLM
        model = pretrained.load_model(auto, source, flag, dtype=_weights_in(hardware))
        self.model = for_inference(model, hardware) if model.dtype == torch.float32 else model.to(hardware.device)
        self.window = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 2**20
        ends = model.generation_config.eos_token_id
        self.ends = [*({*(ends if isinstance(ends, list) else [ends]), self.tokenizer.eos_token_id} - {None})]
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.tokenizer.padding_side = "right" if self.has_encoder else "left"

    @property
    def identity(self) -> str:
        """The same in either precision."""
        weights = self.model.state_dict().values()
        return digest(one.bfloat16().flatten().view(torch.int16).cpu().numpy().tobytes() for one in weights)

    def answer(self, requests: list[ChatRequest], favour: Favour | None = None) -> list[str | None]:
        prompts = {request: self._tokens(request) for request in requests}
        fitting = [one for one, ids in prompts.items() if len(ids) + one.room <= self.window]
        fitting.sort(key=lambda one: one.size)
        longest = max((len(prompts[one]) + one.room for one in fitting), default=1)
        answers: dict[ChatRequest, str | None] = {}
        for batch in chunks(fitting, max(1, 4 * self.hardware.token_budget // longest)):
            answers.update(zip(batch, self._write(batch, [prompts[one] for one in batch], favour), strict=True))
        self.requests += len(fitting)
        return [answers.get(request) for request in requests]

    def choose(self, questions: list[str], options: Sequence[str]) -> list[list[float]]:
        """Read at the answer's first token, if that tells the options apart, and else from its words."""
        spellings = [{option.lower(), option.capitalize()} for option in options]
        starts = [{self.tokenizer.encode(one, add_special_tokens=False)[0] for one in some} for some in spellings]
        counts = Counter(token for tokens in starts for token in tokens)
        firsts = [[token for token in tokens if counts[token] == 1] for tokens in starts]
        requests = [ChatRequest((question,), 2 * max(map(len, options))) for question in questions]
        if not all(firsts):
            return [named_in(answer, options) for answer in self.answer(requests)]

        def read(batch: list[list[int]]) -> list[list[float]]:
            (logits,) = self._generate(batch, max_new_tokens=1, output_logits=True).logits
            sums = [logits[:, tokens].float().logsumexp(dim=1) for tokens in firsts]
            return torch.stack(sums, dim=1).softmax(dim=1).tolist()

        self.requests += len(requests)
        prompts = [self._tokens(request)[1 - self.window :] for request in requests]
        return map_by_length(read, prompts, list(map(len, prompts)), self.hardware.token_budget)

    def _tokens(self, request: ChatRequest) -> list[int]:
        if not self.tokenizer.chat_template:
            return list(self.tokenizer("\n\n".join(request.turns), verbose=False)["input_ids"])
        options = {"add_generation_prompt": True, "enable_thinking": False, "return_dict": True}
        return list(self.tokenizer.apply_chat_template(request.messages, **options)["input_ids"])

    def _spellings(self, words: Sequence[str]) -> list[list[int]]:
        forms = {space + form for word in words for form in (word, word.lower(), word.title()) for space in ("", " ")}
        return [self.tokenizer.encode(form, add_special_tokens=False) for form in forms]

    def _write(self, requests: list[ChatRequest], prompts: list[list[int]], favour: Favour | None) -> list[str | None]:
        avoiding = Avoiding([self._spellings(request.avoided) for request in requests])
        followed = [self.tokenizer.encode(request.followed, add_special_tokens=False) for request in requests]
        following = Following(followed, self.ends[0])
        steering = [Steering(requests, favour, self.tokenizer.decode)] if favour else []
        sampling = LogitsProcessorList(
            [avoiding, following, *steering, Sampling([request.seed for request in requests])]
        )
        rows = self._generate(
            prompts, max_new_tokens=max(one.room for one in requests), logits_processor=sampling
        ).sequences
        answers = []
        for request, row in zip(requests, rows[:, 1 if self.has_encoder else max(map(len, prompts)) :], strict=True):
            ids = row[: request.room].tolist()
            ended = not {*ids}.isdisjoint(self.ends)
            answers.append(self.tokenizer.decode(ids, skip_special_tokens=True) if ended else None)
        return answers

    @torch.inference_mode()
    def _generate(self, prompts: list[list[int]], **options: Any) -> Any:
        shared, cache = self._opening(prompts)
        rest = self.tokenizer.pad(
            {"input_ids": [ids[len(shared) :] for ids in prompts]}, return_tensors="pt", verbose=False
        )
        opening = torch.tensor(shared, dtype=torch.long).expand(len(prompts), -1)
        openings = {"input_ids": opening, "attention_mask": torch.ones_like(opening)}
        inputs = {name: torch.cat([one, rest[name]], dim=1).to(self.hardware.device) for name, one in openings.items()}
        plain = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "return_dict_in_generate": True}
        marks = {"eos_token_id": self.ends, "pad_token_id": self.tokenizer.pad_token_id}
        return self.model.generate(**inputs, **plain, **marks, **cache, **options)

    def _opening(self, prompts: list[list[int]]) -> tuple[list[int], dict[str, DynamicCache]]:
        """What all prompts start with is read once. Padding then follows it, which a sliding window would count."""
        alike = takewhile(lambda tokens: len({*tokens}) == 1, zip(*(ids[:-1] for ids in prompts), strict=False))
        shared, cache = [token for token, *_ in alike], DynamicCache(config=self.model.config)
        if self.has_encoder or not shared or any(type(layer) is not DynamicLayer for layer in cache.layers):
            return [], {}
        # The argument is being renamed.
        named = {"cache" if "cache" in inspect.signature(self.model.forward).parameters else "past_key_values": cache}
        self.model.base_model(torch.tensor([shared], device=self.hardware.device), use_cache=True, **named)
        cache.batch_repeat_interleave(len(prompts))
        return shared, named
