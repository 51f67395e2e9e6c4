"""A local transformers chat or sequence-to-sequence model."""

import inspect
import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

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

from datamodules.messages import ClassifierFailed, require
from explainers.core.digests import digest
from explainers.core.runtime.batching import chunks, map_by_length
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.inference import for_inference
from explainers.text.chat.decoding import CopyBias, DecodingBias, SeededSampling, WordBan, WordSteering
from explainers.text.chat.messages import CUT_OFF, CUT_OFF_THINKING, ChatRequest, WordBias
from explainers.text.chat.replies import END_OF_THINKING, THINK, after_reasoning, option_begun_by, read_choice
from lightning_modules import pretrained

_REASONING_TOKENS = 2048
_TOO_LONG = "was not asked for, as the prompt is too long for the model's window"


class _Reply(NamedTuple):
    text: str = ""
    fault: str | None = None
    """Why it is not whole, as the end of a sentence that starts with "The reply"."""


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
        self.hardware, self.requests, self.dropped = hardware, 0, Counter[str]()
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
        self._opens_reasoning = self.tokenizer.decode(self._tokens(ChatRequest(("?",), 1))).rstrip().endswith(THINK)
        """Whether the chat template ends in <think>, so that every reply starts with reasoning."""

    @property
    def identity(self) -> str:
        """A digest of the weights, which is the same in float32 and in bfloat16."""
        weights = self.model.state_dict().values()
        return digest(tensor.bfloat16().flatten().view(torch.int16).cpu().numpy().tobytes() for tensor in weights)

    def answer(self, requests: list[ChatRequest], bias: WordBias | None = None) -> list[str | None]:
        """The answer to each request. The model does not reason first, since the decoding bias would steer that too."""
        closing = f"{END_OF_THINKING}\n\n" * self._opens_reasoning
        ending = self.tokenizer.encode(closing, add_special_tokens=False)
        self.requests += len(requests)
        replies = self._replies(requests, [self._tokens(request) + ending for request in requests], bias)
        self.dropped.update(reply.fault for reply in replies if reply.fault)
        return [None if reply.fault else reply.text for reply in replies]

    def choose(self, questions: list[str], options: Sequence[str]) -> list[list[float] | ClassifierFailed]:
        """Each option's probability as the answer to each question.

        It is read from the logits of the answer's first token if that begins an option and tells the options apart.
        Otherwise the model writes its answer, after any reasoning, and the answer's words are read.
        """
        self.requests += len(questions)
        requests = [ChatRequest((question,), 2 * max(map(len, options))) for question in questions]
        prompts = [self._tokens(request) for request in requests]
        answers = self._at_first_token(prompts, options)
        unread = [place for place, answer in enumerate(answers) if answer is None]
        replies = self._replies(
            [requests[place] for place in unread], [prompts[place] for place in unread], reasons=True
        )
        written = iter(
            read_choice(text, options) if fault in (None, CUT_OFF) else ClassifierFailed(f"The model's reply {fault}.")
            for text, fault in replies
        )
        return [answer or next(written) for answer in answers]

    def _at_first_token(self, prompts: list[list[int]], options: Sequence[str]) -> list[list[float] | None]:
        """The options' probabilities after each prompt, or None where the likeliest token begins no option."""
        spellings = [{option, option.lower(), option.capitalize()} for option in options]
        starts = [{self.tokenizer.encode(form, add_special_tokens=False)[0] for form in forms} for forms in spellings]
        first_tokens = [
            [token for token in tokens if option_begun_by(self.tokenizer.decode([token]), options) == number]
            for number, tokens in enumerate(starts)
        ]
        if self._opens_reasoning or not all(first_tokens):
            return [None] * len(prompts)

        def read(batch: list[list[int]]) -> list[list[float] | None]:
            (logits,) = self._generate(batch, max_new_tokens=1, output_logits=True).logits
            scores = torch.stack([logits[:, tokens].float().amax(dim=1) for tokens in first_tokens], dim=1)
            begun = (scores.amax(dim=1) == logits.float().amax(dim=1)).tolist()
            return [row if is_begun else None for row, is_begun in zip(scores.softmax(1).tolist(), begun, strict=True)]

        cut = [ids[1 - self.window :] for ids in prompts]
        return map_by_length(read, cut, list(map(len, cut)), self.hardware.token_budget)

    def _replies(
        self, requests: list[ChatRequest], prompts: list[list[int]], bias: WordBias | None = None, reasons: bool = False
    ) -> list[_Reply]:
        """Generate the reply to each prompt. With `reasons`, a model that reasons first gets room for that."""
        may_reason = self._opens_reasoning or END_OF_THINKING in (self.tokenizer.chat_template or "")
        limits = {
            place: min(request.max_tokens + _REASONING_TOKENS * (reasons and may_reason), self.window - len(ids))
            for place, (request, ids) in enumerate(zip(requests, prompts, strict=True))
            if len(ids) + request.max_tokens <= self.window
        }
        longest = max((len(prompts[place]) + limit for place, limit in limits.items()), default=1)
        replies = [_Reply(fault=_TOO_LONG)] * len(requests)
        by_size = sorted(limits, key=lambda place: requests[place].size)
        for batch in chunks(by_size, max(1, 4 * self.hardware.token_budget // longest)):
            processors = [] if reasons else [self._decoding_bias([requests[place] for place in batch], bias)]
            own = [prompts[place] for place in batch]
            most = max(limits[place] for place in batch)
            output = self._generate(own, max_new_tokens=most, logits_processor=LogitsProcessorList(processors))
            start = 1 if self.is_encoder_decoder else max(map(len, own))
            for place, row in zip(batch, output.sequences.tolist(), strict=True):
                replies[place] = self._reply(row[start:][: limits[place]], reasons and self._opens_reasoning)
        return replies

    def _reply(self, ids: list[int], is_reasoning: bool) -> _Reply:
        """The reply that these tokens spell. `is_reasoning` says whether they start inside a <think> block."""
        ended = not {*ids}.isdisjoint(self.end_tokens)
        if (closing := self.tokenizer.added_tokens_encoder.get(END_OF_THINKING)) in ids:  # Decoding may drop it.
            ids, is_reasoning = ids[ids.index(closing) + 1 :], False
        text = after_reasoning(THINK * is_reasoning + self.tokenizer.decode(ids, skip_special_tokens=True))
        return _Reply(text, None if ended else CUT_OFF if text.strip() else CUT_OFF_THINKING)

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
