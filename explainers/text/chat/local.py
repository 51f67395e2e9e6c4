"""A local transformers chat or sequence-to-sequence model, and logits processors that treat each row on its own."""

import inspect
import os
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise, takewhile
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, LogitsProcessor, LogitsProcessorList
from transformers.cache_utils import DynamicCache, DynamicLayer
from transformers.utils import ModelOutput

from datamodules.messages import require
from explainers.core.digests import digest
from explainers.core.runtime.batching import chunks, map_by_length
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.inference import for_inference
from explainers.text.chat.messages import MOST_FAVOUR, TEMPERATURE, ChatRequest, WordBias, first_named_option
from lightning_modules import pretrained

_SAMPLING_CUTOFF = 3.0
"""A token is never sampled if it is this many nats or more below the likeliest one."""
_COPY_BONUS = 4.0
_FIRST_TOKEN_BONUS = 12.0
"""This bonus, in nats, is larger because an answer that starts differently from its text seldom returns to it."""
_REPETITION_PENALTY = 8.0
_STEERING_TOP_K = 32
"""The number of likeliest tokens among which steering chooses."""


class SeededSampling(LogitsProcessor):
    """Turns greedy decoding into sampling for each row that has a seed, by adding Gumbel noise from its generator."""

    def __init__(self, seeds: Sequence[int | None]) -> None:
        self.generators = {
            row: torch.Generator().manual_seed(seed) for row, seed in enumerate(seeds) if seed is not None
        }

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> torch.FloatTensor:
        for row, generator in self.generators.items():
            (likely,) = torch.where(scores[row] > scores[row].max() - _SAMPLING_CUTOFF)
            noise = -torch.empty(len(likely)).exponential_(generator=generator).log()
            scores[row, likely] += TEMPERATURE * (noise - noise.min()).to(scores.device)
        return scores


class WordBan(LogitsProcessor):
    """Forbids the first token of each of a row's words. Forbidding the last one would make the model misspell it."""

    def __init__(self, words: Sequence[Sequence[list[int]]]) -> None:
        self.first_tokens = [[tokens[0] for tokens in spellings if tokens] for spellings in words]

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> torch.FloatTensor:
        for row, tokens in enumerate(self.first_tokens):
            scores[row, tokens] = -torch.inf
        return scores


class WordSteering(LogitsProcessor):
    """Adds a bias to the words that the model finds likely anyway. Where it is sure of a token, none is computed."""

    def __init__(self, requests: Sequence[ChatRequest], bias: WordBias, decode: Callable[[list[int]], str]) -> None:
        self.requests, self.bias, self.decode = requests, bias, decode

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> torch.FloatTensor:
        best = scores.topk(min(_STEERING_TOP_K, scores.shape[1]))
        near = best.values > best.values[:, :1] - 2 * MOST_FAVOUR
        rows, ranks = torch.where(near & near[:, 1:2])
        decoded = (
            (row, token, self.decode([token]).strip())
            for row, token in zip(rows.tolist(), best.indices[rows, ranks].tolist(), strict=True)
        )
        if words := [(row, token, word) for row, token, word in decoded if len(word) > 2 and word.isalpha()]:
            biases = self.bias([(self.requests[row], word) for row, _, word in words])
            scores[[row for row, _, _ in words], [token for _, token, _ in words]] += scores.new_tensor(biases)
        return scores


class CopyBias(LogitsProcessor):
    """Raises each token that follows the last generated one somewhere in the row's text, but never for a bigram twice.

    It also penalises repetition, into which steering toward a word can lead a model.
    """

    def __init__(self, texts: Sequence[list[int]], end: int) -> None:
        self.texts, self.end = texts, end
        self.prompt_length: int | None = None

    def __call__(self, input_ids: torch.LongTensor, scores: torch.FloatTensor) -> torch.FloatTensor:
        self.prompt_length = self.prompt_length or input_ids.shape[1]
        generated = input_ids[:, self.prompt_length :].tolist()
        for row, (text, written) in enumerate(zip(self.texts, generated, strict=True)):
            steps = set(pairwise([None, *text, self.end])) - set(pairwise([None, *written])) if text else set()
            following = [token for last, token in steps if last == (written[-1] if written else None)]
            scores[row, following] += _COPY_BONUS if written else _FIRST_TOKEN_BONUS
            scores[row, _repeating_tokens(text, written) if text else []] -= _REPETITION_PENALTY
        return scores


def _repeating_tokens(text: list[int], written: list[int]) -> list[int]:
    """The next tokens that would repeat a trigram more often than the text does."""

    def after_the_last_two(tokens: list[int]) -> Counter[int]:
        return Counter(token for index, token in enumerate(tokens[2:]) if tokens[index : index + 2] == written[-2:])

    allowed = after_the_last_two(text)
    return [token for token, count in after_the_last_two(written).items() if count >= allowed[token]]


def _weight_dtype(hardware: Hardware) -> torch.dtype:
    """The dtype in which to load the weights.

    Generation is bound by reading the weights, so by default they are bfloat16 where the device can multiply in it.
    """
    device_type = hardware.device.type
    is_supported = torch.cuda.is_bf16_supported() if device_type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    use_bfloat16 = hardware.precision == "bf16-mixed" or (
        hardware.precision in ("auto", "int8", "16-mixed") and is_supported
    )
    return torch.bfloat16 if use_bfloat16 else torch.float32


class LocalChat:
    """A `Chat` whose model runs on this machine."""

    def __init__(self, source: str | os.PathLike[str], flag: str, hardware: Hardware) -> None:
        self.hardware, self.requests = hardware, 0
        config = pretrained.from_folder_or_hub(AutoConfig.from_pretrained, source, flag)
        self.is_encoder_decoder = config.is_encoder_decoder
        self.tokenizer = pretrained.load_tokenizer(source, flag)
        require(
            self.is_encoder_decoder or self.tokenizer.chat_template,
            f"{flag} {source} has no chat template. Give a chat (instruct) model, or a sequence-to-sequence one.",
        )
        auto = AutoModelForSeq2SeqLM if self.is_encoder_decoder else AutoModelForCausalLM
        model = pretrained.load_model(auto, source, flag, dtype=_weight_dtype(hardware))
        self.model = for_inference(model, hardware) if model.dtype == torch.float32 else model.to(hardware.device)
        self.window = getattr(model.config.get_text_config(), "max_position_embeddings", None) or 2**20
        ends = model.generation_config.eos_token_id
        self.end_tokens = [*({*(ends if isinstance(ends, list) else [ends]), self.tokenizer.eos_token_id} - {None})]
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.tokenizer.padding_side = "right" if self.is_encoder_decoder else "left"

    @property
    def identity(self) -> str:
        """A digest of the weights, which is the same in float32 and in bfloat16."""
        weights = self.model.state_dict().values()
        return digest(tensor.bfloat16().flatten().view(torch.int16).cpu().numpy().tobytes() for tensor in weights)

    def answer(self, requests: list[ChatRequest], bias: WordBias | None = None) -> list[str | None]:
        prompts = {request: self._tokens(request) for request in requests}
        fitting = [request for request, ids in prompts.items() if len(ids) + request.max_tokens <= self.window]
        fitting.sort(key=lambda request: request.size)
        longest = max((len(prompts[request]) + request.max_tokens for request in fitting), default=1)
        answers: dict[ChatRequest, str | None] = {}
        for batch in chunks(fitting, max(1, 4 * self.hardware.token_budget // longest)):
            answers.update(
                zip(batch, self._answer_batch(batch, [prompts[request] for request in batch], bias), strict=True)
            )
        self.requests += len(fitting)
        return [answers.get(request) for request in requests]

    def choose(self, questions: list[str], options: Sequence[str]) -> list[list[float]]:
        """Each option's probability as the answer to each question.

        It is read from the logits of the answer's first token if that tells the options apart, and otherwise from the
        answer's words.
        """
        spellings = [{option.lower(), option.capitalize()} for option in options]
        starts = [{self.tokenizer.encode(form, add_special_tokens=False)[0] for form in forms} for forms in spellings]
        counts = Counter(token for tokens in starts for token in tokens)
        first_tokens = [[token for token in tokens if counts[token] == 1] for tokens in starts]
        requests = [ChatRequest((question,), 2 * max(map(len, options))) for question in questions]
        if not all(first_tokens):
            return [first_named_option(answer, options) for answer in self.answer(requests)]

        def read(batch: list[list[int]]) -> list[list[float]]:
            (logits,) = self._generate(batch, max_new_tokens=1, output_logits=True).logits
            sums = [logits[:, tokens].float().logsumexp(dim=1) for tokens in first_tokens]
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

    def _answer_batch(
        self, requests: list[ChatRequest], prompts: list[list[int]], bias: WordBias | None
    ) -> list[str | None]:
        ban = WordBan([self._spellings(request.avoided) for request in requests])
        followed = [self.tokenizer.encode(request.followed, add_special_tokens=False) for request in requests]
        copy_bias = CopyBias(followed, self.end_tokens[0])
        steering = [WordSteering(requests, bias, self.tokenizer.decode)] if bias else []
        processors = LogitsProcessorList(
            [ban, copy_bias, *steering, SeededSampling([request.seed for request in requests])]
        )
        rows = self._generate(
            prompts, max_new_tokens=max(request.max_tokens for request in requests), logits_processor=processors
        ).sequences
        answers = []
        start = 1 if self.is_encoder_decoder else max(map(len, prompts))
        for request, row in zip(requests, rows[:, start:], strict=True):
            ids = row[: request.max_tokens].tolist()
            ended = not {*ids}.isdisjoint(self.end_tokens)
            answers.append(self.tokenizer.decode(ids, skip_special_tokens=True) if ended else None)
        return answers

    @torch.inference_mode()
    def _generate(self, prompts: list[list[int]], **options: Any) -> ModelOutput:
        shared, cache = self._shared_prefix(prompts)
        rest = self.tokenizer.pad(
            {"input_ids": [ids[len(shared) :] for ids in prompts]}, return_tensors="pt", verbose=False
        )
        prefix = torch.tensor(shared, dtype=torch.long).expand(len(prompts), -1)
        prefix_inputs = {"input_ids": prefix, "attention_mask": torch.ones_like(prefix)}
        inputs = {
            name: torch.cat([tensor, rest[name]], dim=1).to(self.hardware.device)
            for name, tensor in prefix_inputs.items()
        }
        greedy = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "return_dict_in_generate": True}
        special_tokens = {"eos_token_id": self.end_tokens, "pad_token_id": self.tokenizer.pad_token_id}
        return self.model.generate(**inputs, **greedy, **special_tokens, **cache, **options)

    def _shared_prefix(self, prompts: list[list[int]]) -> tuple[list[int], dict[str, DynamicCache]]:
        """The tokens that all prompts start with, and the argument that passes their key-value cache to the model.

        The prefix is computed only once. Padding then comes after it, and a sliding window would count the padding, so
        a model with such a window gets no prefix.
        """
        common = takewhile(lambda tokens: len({*tokens}) == 1, zip(*(ids[:-1] for ids in prompts), strict=False))
        shared, cache = [token for token, *_ in common], DynamicCache(config=self.model.config)
        if self.is_encoder_decoder or not shared or any(type(layer) is not DynamicLayer for layer in cache.layers):
            return [], {}
        # Models differ in what they call this argument.
        name = "cache" if "cache" in inspect.signature(self.model.forward).parameters else "past_key_values"
        cache_argument = {name: cache}
        self.model.base_model(torch.tensor([shared], device=self.hardware.device), use_cache=True, **cache_argument)
        cache.batch_repeat_interleave(len(prompts))
        return shared, cache_argument
