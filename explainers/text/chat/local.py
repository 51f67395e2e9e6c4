"""A local transformers chat or sequence-to-sequence model."""

import inspect
import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import torch
from transformers import (
    AttentionInterface,
    AttentionMaskInterface,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    LogitsProcessorList,
    PreTrainedModel,
)
from transformers.cache_utils import DynamicCache, DynamicLayer
from transformers.utils import ModelOutput

from datamodules.messages import require
from explainers.core.digests import digest
from explainers.core.runtime.batching import chunks, map_by_length
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.inference import for_inference
from explainers.text.chat.decoding import CopyBias, DecodingBias, SeededSampling, WordBan, WordSteering
from explainers.text.chat.messages import ChatRequest, WordBias, first_named_option
from lightning_modules import pretrained


def _weight_dtype(hardware: Hardware) -> torch.dtype:
    """The dtype in which to load the weights.

    Generation is bound by reading the weights, so by default they are bfloat16 where the device can multiply in it.
    """
    use_bfloat16 = hardware.precision == "bf16-mixed" or (
        hardware.precision in ("auto", "int8", "16-mixed") and hardware.has_fast_bfloat16
    )
    return torch.bfloat16 if use_bfloat16 else torch.float32


def _always_build_the_mask(model: PreTrainedModel) -> None:
    """Make attention skip its check for padding, which waits for the device at every token."""
    if model.config._attn_implementation == "sdpa" and model.is_backend_compatible():
        name, build = "always_masked", AttentionMaskInterface()["sdpa"]
        AttentionInterface.register(name, AttentionInterface()["sdpa"])
        AttentionMaskInterface.register(name, lambda **given: build(**given | {"allow_is_causal_skip": False}))
        model.set_attn_implementation(name)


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
        if hardware.device.type != "cpu":
            _always_build_the_mask(self.model)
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

    def _decoding_bias(self, requests: list[ChatRequest], bias: WordBias | None) -> DecodingBias:
        encode, device = partial(self.tokenizer.encode, add_special_tokens=False), self.hardware.device

        def first_tokens(words: Sequence[str]) -> list[int]:
            forms = {form for word in words for form in (word, word.lower(), word.title())}
            return [token for form in forms for space in ("", " ") for token in encode(space + form)[:1]]

        return DecodingBias(
            WordBan([first_tokens(request.avoided) for request in requests], device),
            CopyBias([encode(request.followed) for request in requests], self.end_tokens[0], device),
            bias and WordSteering(requests, bias, self.tokenizer.decode),
            SeededSampling(requests, device),
        )

    def _answer_batch(
        self, requests: list[ChatRequest], prompts: list[list[int]], bias: WordBias | None
    ) -> list[str | None]:
        processors = LogitsProcessorList([self._decoding_bias(requests, bias)])
        rows = self._generate(
            prompts, max_new_tokens=max(request.max_tokens for request in requests), logits_processor=processors
        ).sequences.tolist()
        answers = []
        start = 1 if self.is_encoder_decoder else max(map(len, prompts))
        for request, row in zip(requests, rows, strict=True):
            ids = row[start:][: request.max_tokens]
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
