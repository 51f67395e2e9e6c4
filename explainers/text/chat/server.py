"""A model on an OpenAI-compatible server, such as vLLM, Ollama or llama.cpp."""

import ipaddress
import math
import os
import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

from datamodules.messages import ClassifierFailed, UserError, WarnOnce, first_line, log
from explainers.core.plugins import import_extra
from explainers.text.chat.messages import (
    API_KEY_VARIABLE,
    CUT_OFF,
    CUT_OFF_THINKING,
    TEMPERATURE,
    ChatRequest,
    ServerOptions,
    WordBias,
    check_server_options,
)
from explainers.text.chat.replies import after_reasoning, named_option, option_begun_by, read_choice

if TYPE_CHECKING:
    from openai.types.chat.chat_completion import Choice
    from openai.types.chat.chat_completion_token_logprob import ChatCompletionTokenLogprob

RETRIES = 4
CONCURRENT_REQUESTS = 8
_PROBE = ChatRequest(("Say yes.",), 3)
_SPARE_TOKENS, _REASONING_TOKENS = 512, 8192
"""The extra tokens that a request allows: at first, and once a reply has been cut off in its reasoning."""
_LIMITS = ("max_tokens", "max_completion_tokens")
_OPTIONAL = (*_LIMITS, "temperature", "logprobs")
"""The parameters that some servers or models refuse, and that a request can do without."""


@dataclass(frozen=True)
class _Reply:
    """What came of one request."""

    text: str = ""
    """The answer, without any reasoning before it."""
    fault: str | None = None
    """Why it is not whole, as the end of a sentence that starts with "The reply"."""
    tokens: "Sequence[ChatCompletionTokenLogprob]" = ()
    error: Exception | None = None

    @classmethod
    def of(cls, choice: "Choice") -> Self:
        text = after_reasoning(choice.message.content or "")
        faults = {"length": CUT_OFF if text.strip() else CUT_OFF_THINKING, "content_filter": "was filtered"}
        fault = faults.get(choice.finish_reason) or (None if text.strip() else "was empty")
        if getattr(choice.message, "refusal", None):
            text, fault = "", "was a refusal"
        return cls(text, fault, getattr(choice.logprobs, "content", None) or ())


class ServerChat:
    """A `Chat` whose model runs on a server."""

    def __init__(self, url: str, model: str, flag: str, timeout: float, options: ServerOptions | None = None) -> None:
        check_server_options(options)
        self.openai = import_extra("openai", "server", f"{flag} with a server")
        self.name, self.model, self.key = f"{flag} {url}", model, os.environ.get(API_KEY_VARIABLE)
        self.options, self.dropped = dict(options or {}), Counter[str]()
        self.requests, self._count_lock, self._warn_once = 0, threading.Lock(), WarnOnce()
        self._refused: set[str] = set()
        """The parameters that the server has refused."""
        self._extra_tokens = _SPARE_TOKENS
        is_local = _is_this_machine(urlsplit(url).hostname or "")
        # Without the environment, a proxy that it names does not get the texts that are meant for this machine.
        connection = self.openai.DefaultHttpxClient(event_hooks={"request": [self._count]}, trust_env=not is_local)
        self.client = self.openai.OpenAI(
            base_url=url, api_key=self.key or "none", timeout=timeout, max_retries=RETRIES, http_client=connection
        )
        log.warning(
            "Texts are sent to %s, %s.", url, "a server on this machine" if is_local else "so they leave this machine"
        )

    @property
    def identity(self) -> str:
        """The model's name. The address is left out, since it changes from job to job on a cluster."""
        return self.model

    def answer(self, requests: list[ChatRequest], bias: WordBias | None = None) -> list[str | None]:
        replies = self._replies(requests)
        self.dropped.update(reply.fault for reply in replies if reply.fault)
        return [None if reply.fault else reply.text for reply in replies]

    def choose(self, questions: list[str], options: Sequence[str]) -> list[list[float] | ClassifierFailed]:
        """Each option's probability as the answer to each question.

        The answer's words choose the option. If the server gives log-probabilities, they say how sure the model was.
        """
        requests = [ChatRequest((question,), 2 * max(map(len, options))) for question in questions]
        return [self._choice(reply, options) for reply in self._replies(requests, logprobs=True, top_logprobs=5)]

    def _choice(self, reply: _Reply, options: Sequence[str]) -> list[float] | ClassifierFailed:
        if reply.error:
            return ClassifierFailed(f"{self.name} failed on a request ({self._redacted(reply.error)}).")
        if reply.fault not in (None, CUT_OFF):
            return ClassifierFailed(f"The language model's reply {reply.fault}.")
        return _option_probabilities(reply, options) or read_choice(reply.text, options)

    def _count(self, _request: object) -> None:
        with self._count_lock:
            self.requests += 1

    def _replies(self, requests: list[ChatRequest], **wanted: object) -> list[_Reply]:
        """Send the requests in parallel. If all fail, a probe tells bad texts from a server that is down."""
        pool = ThreadPoolExecutor(CONCURRENT_REQUESTS)
        try:
            replies = list(pool.map(lambda request: self._ask(request, wanted), requests))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        errors = [reply.error for reply in replies if reply.error]
        if errors and len(errors) == len(replies):
            if failure := self._ask(_PROBE, {}).error:
                raise UserError(
                    f"{self.name} does not answer ({self._redacted(failure)}). Check the server, its address (most end "
                    f"in /v1), the model's name and {API_KEY_VARIABLE}. A run with --output can then resume."
                )
            if wanted and "logprobs" not in self._refused and self._ask(_PROBE, wanted).error:
                self._refused.add("logprobs")  # Some servers fail on it without naming it.
                return self._replies(requests)
        for error in errors:
            message = f"{self.name} failed on a request ({self._redacted(error)}). Such tries are dropped."
            self._warn_once(message, topic=type(error).__name__)
        return replies

    def _ask(self, request: ChatRequest, wanted: dict[str, object]) -> _Reply:
        """Send one request, and again if the server refuses a parameter or the model needs more room to reason."""
        body = self._body(request, wanted)
        try:
            completion = self.client.chat.completions.create(
                model=self.model, messages=request.messages, extra_body=body
            )
            reply = _Reply.of(completion.choices[0])
            if reply.fault == CUT_OFF_THINKING:
                self._extra_tokens = _REASONING_TOKENS
        # The built-in errors arise when the response is not a completion.
        except (self.openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError) as error:
            reply = _Reply(fault="never came, as the request failed", error=error)
            if getattr(error, "status_code", None) in (400, 422):
                self._refused.update(name for name in _OPTIONAL if name in body and name in str(error))
        may_mend = reply.error or reply.fault == CUT_OFF_THINKING
        return self._ask(request, wanted) if may_mend and self._body(request, wanted) != body else reply

    def _body(self, request: ChatRequest, wanted: dict[str, object]) -> dict[str, Any]:
        """A request's parameters. It has no `n` and no `seed`, since servers treat those differently."""
        own: dict[str, object] = {"temperature": 0.0 if request.seed is None else TEMPERATURE, **wanted}
        if self.options.keys().isdisjoint(_LIMITS) and "max_completion_tokens" not in self._refused:
            own["max_tokens"] = request.max_tokens + self._extra_tokens
        dropped = {"temperature": ["temperature"], "logprobs": ["logprobs", "top_logprobs"]}
        for name in self._refused & dropped.keys():
            own = {key: value for key, value in own.items() if key not in dropped[name]}
        body = {name: value for name, value in (own | self.options).items() if value is not None}
        if "max_tokens" in self._refused and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        return body

    def _redacted(self, error: Exception) -> str:
        """The start of an error's first line without the API key, which some servers quote."""
        line = first_line(error)
        return (line.replace(self.key, "...") if self.key else line)[:300]


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def _option_probabilities(reply: _Reply, options: Sequence[str]) -> list[float] | None:
    """The options' probabilities at the token where the answer names one. None if those do not tell them apart."""
    if (named := named_option(reply.text, options)) is None:
        return None
    written = "".join(token.token for token in reply.tokens)
    if (start := written.rfind(reply.text.strip())) < 0:
        return None
    before = start + named[1] - (len(reply.text) - len(reply.text.lstrip()))
    token = next(token for token in reply.tokens if (before := before - len(token.token)) < 0)
    probabilities = [0.0] * len(options)
    for other in token.top_logprobs or ():
        if (number := option_begun_by(other.token, options)) is not None:
            probabilities[number] = max(probabilities[number], math.exp(other.logprob))
    if not probabilities[named[0]] or probabilities[named[0]] < max(probabilities):
        return None
    return [probability / sum(probabilities) for probability in probabilities]
