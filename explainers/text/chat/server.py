"""A model on an OpenAI-compatible server, such as vLLM, Ollama or llama.cpp."""

import math
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from datamodules.messages import UserError, WarnOnce, first_line, log
from explainers.core.plugins import import_extra
from explainers.text.chat.messages import API_KEY_VARIABLE, TEMPERATURE, ChatRequest, WordBias, first_named_option

if TYPE_CHECKING:
    from openai.types.chat.chat_completion import Choice

RETRIES = 4
CONCURRENT_REQUESTS = 8
_PROBE = ChatRequest(("Say yes.",), 3)
_REASONING_TOKENS = 512
"""The extra tokens that each request allows, since a server's model may reason before it answers."""


class ServerChat:
    """A `Chat` whose model runs on a server."""

    def __init__(self, url: str, model: str, flag: str, timeout: float) -> None:
        self.openai = import_extra("openai", "server", f"{flag} with a server")
        self.name, self.model, self.key = f"{flag} {url}", model, os.environ.get(API_KEY_VARIABLE)
        self.requests, self._count_lock, self._warn_once = 0, threading.Lock(), WarnOnce()
        self._gives_logprobs = True
        self.client = self.openai.OpenAI(
            base_url=url,
            api_key=self.key or "none",
            timeout=timeout,
            max_retries=RETRIES,
            http_client=self.openai.DefaultHttpxClient(event_hooks={"request": [self._count]}),
        )
        is_local = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
        log.warning(
            "Texts are sent to %s, %s.", url, "a server on this machine" if is_local else "so they leave this machine"
        )

    @property
    def identity(self) -> str:
        """The model's name. The address is left out, since it changes from job to job on a cluster."""
        return self.model

    def answer(self, requests: list[ChatRequest], bias: WordBias | None = None) -> list[str | None]:
        return list(map(_text_of, self._choices(requests)))

    def choose(self, questions: list[str], options: Sequence[str]) -> list[list[float]]:
        """Each option's probability as the answer to each question.

        It is read from the log-probabilities of the answer's first token if the server gives them, and otherwise from
        the answer's words.
        """
        requests = [ChatRequest((question,), 2 * max(map(len, options))) for question in questions]
        choices = self._choices(requests, logprobs=True, top_logprobs=5) if self._gives_logprobs else []
        if not any(choices):
            self._gives_logprobs, choices = False, self._choices(requests)
        return [
            _option_probabilities(choice, options) or first_named_option(_text_of(choice), options)
            for choice in choices
        ]

    def _count(self, _request: object) -> None:
        with self._count_lock:
            self.requests += 1

    def _choices(self, requests: list[ChatRequest], **options: object) -> "list[Choice | None]":
        """The server's first choice for each request, or None if the request failed.

        If all fail, a probe tells bad texts from a server that is down.
        """
        pool = ThreadPoolExecutor(CONCURRENT_REQUESTS)
        try:
            outcomes = list(pool.map(lambda request: self._ask(request, **options), requests))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        errors = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
        if errors and len(errors) == len(outcomes) and isinstance(failure := self._ask(_PROBE), Exception):
            raise UserError(
                f"{self.name} does not answer ({self._redacted(failure)}). Check the server, its address (most end in "
                f"/v1), the model's name and {API_KEY_VARIABLE}. A run with --output then goes on where it stopped."
            )
        for error in errors:
            message = f"{self.name} failed on a request ({self._redacted(error)}). Such tries are dropped."
            self._warn_once(message, topic=type(error).__name__)
        return [None if isinstance(outcome, Exception) else outcome for outcome in outcomes]

    def _ask(self, request: ChatRequest, **options: object) -> "Choice | Exception | None":
        """Send one request, and return its first choice or its error.

        The request has no `n` and no `seed`, since servers treat those differently.
        """
        try:
            completion = self.client.chat.completions.create(
                model=self.model,
                messages=request.messages,
                max_tokens=request.max_tokens + _REASONING_TOKENS,
                temperature=0.0 if request.seed is None else TEMPERATURE,
                **options,
            )
            return next(iter(completion.choices), None)
        # The built-in errors arise when the response is not a completion.
        except (self.openai.OpenAIError, AttributeError, TypeError, ValueError) as error:
            return error

    def _redacted(self, error: Exception) -> str:
        """The start of an error's first line without the API key, which some servers quote."""
        line = first_line(error)
        return (line.replace(self.key, "...") if self.key else line)[:300]


def _text_of(choice: "Choice | None") -> str | None:
    """The text of an answer after any reasoning, or None if it is missing, cut off or filtered."""
    content = getattr(getattr(choice, "message", None), "content", None)
    if choice is None or not isinstance(content, str) or choice.finish_reason in ("length", "content_filter"):
        return None
    return content.rpartition("</think>")[2]


def _option_probabilities(choice: "Choice | None", options: Sequence[str]) -> list[float] | None:
    """Each option's probability at the first token, or None unless the likeliest token starts exactly one option."""
    tokens = getattr(getattr(choice, "logprobs", None), "content", None)
    probabilities = [0.0] * len(options)
    for candidate in sorted(tokens[0].top_logprobs or () if tokens else (), key=lambda candidate: -candidate.logprob):
        start = candidate.token.strip().lower()
        matching = [index for index, option in enumerate(options) if start and option.lower().startswith(start)]
        if len(matching) == 1:
            probabilities[matching[0]] += math.exp(candidate.logprob)
        elif not any(probabilities):
            return None
    return [probability / sum(probabilities) for probability in probabilities] if any(probabilities) else None
