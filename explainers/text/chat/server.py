"""A model on an OpenAI-compatible server, such as vLLM, Ollama or llama.cpp."""

import math
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

from datamodules.messages import UserError, WarnOnce, first_line, log
from explainers.core.plugins import import_extra
from explainers.text.chat.messages import KEY, TEMPERATURE, ChatRequest, Favour, named_in

RETRIES = 4
AT_ONCE = 8
_PROBE = ChatRequest(("Say yes.",), 3)
_THINKING = 512
"""More tokens, since a server's model may reason before it answers."""


class ServerChat:
    def __init__(self, url: str, model: str, flag: str, timeout: float) -> None:
        self.openai = import_extra("openai", "server", f"{flag} with a server")
        self.name, self.model, self.key = f"{flag} {url}", model, os.environ.get(KEY)
        self.requests, self._counting, self._warn_once = 0, threading.Lock(), WarnOnce()
        self._gives_odds = True
        self.client = self.openai.OpenAI(
            base_url=url,
            api_key=self.key or "none",
            timeout=timeout,
            max_retries=RETRIES,
            http_client=self.openai.DefaultHttpxClient(event_hooks={"request": [self._count]}),
        )
        here = urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")
        log.warning(
            "Texts are sent to %s, %s.", url, "a server on this machine" if here else "so they leave this machine"
        )

    @property
    def identity(self) -> str:
        """Not the address, which changes from job to job on a cluster."""
        return self.model

    def answer(self, requests: list[ChatRequest], favour: Favour | None = None) -> list[str | None]:
        return list(map(_text_of, self._choices(requests)))

    def choose(self, questions: list[str], options: Sequence[str]) -> list[list[float]]:
        """Read at the answer's first token, if the server gives its odds, and else from its words."""
        requests = [ChatRequest((question,), 2 * max(map(len, options))) for question in questions]
        choices = self._choices(requests, logprobs=True, top_logprobs=5) if self._gives_odds else []
        if not any(choices):
            self._gives_odds, choices = False, self._choices(requests)
        return [_odds_of(choice, options) or named_in(_text_of(choice), options) for choice in choices]

    def _count(self, _request: object) -> None:
        with self._counting:
            self.requests += 1

    def _choices(self, requests: list[ChatRequest], **options: object) -> list[Any]:
        """None for a request that failed. If all did, a probe tells bad texts from a server that is down."""
        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            outcomes = list(pool.map(lambda request: self._ask(request, **options), requests))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        errors = [one for one in outcomes if isinstance(one, Exception)]
        if errors and len(errors) == len(outcomes) and isinstance(down := self._ask(_PROBE), Exception):
            raise UserError(
                f"{self.name} does not answer ({self._told(down)}). Check the server, its address (most end in "
                f"/v1), the model's name and {KEY}. A run with --output then goes on where it stopped."
            )
        for error in errors:
            message = f"{self.name} failed on a request ({self._told(error)}). Such tries are dropped."
            self._warn_once(message, topic=type(error).__name__)
        return [None if isinstance(one, Exception) else one for one in outcomes]

    def _ask(self, request: ChatRequest, **options: object) -> Any:
        """Without `n` and `seed`, which servers treat differently."""
        try:
            completion = self.client.chat.completions.create(
                model=self.model,
                messages=request.messages,
                max_tokens=request.room + _THINKING,
                temperature=0.0 if request.seed is None else TEMPERATURE,
                **options,
            )
            return next(iter(completion.choices), None)
        except (self.openai.OpenAIError, AttributeError, TypeError, ValueError) as error:  # Or it is no completion.
            return error

    def _told(self, error: Exception) -> str:
        """Some servers quote the key in their errors."""
        line = first_line(error)
        return (line.replace(self.key, "...") if self.key else line)[:300]


def _text_of(choice: Any) -> str | None:
    content = getattr(getattr(choice, "message", None), "content", None)
    if not isinstance(content, str) or choice.finish_reason in ("length", "content_filter"):
        return None
    return content.rpartition("</think>")[2]


def _odds_of(choice: Any, options: Sequence[str]) -> list[float] | None:
    """None unless the likeliest first token is the start of exactly one option."""
    tokens = getattr(getattr(choice, "logprobs", None), "content", None)
    odds = [0.0] * len(options)
    for one in sorted(tokens[0].top_logprobs or () if tokens else (), key=lambda one: -one.logprob):
        start = one.token.strip().lower()
        begun = [place for place, option in enumerate(options) if start and option.lower().startswith(start)]
        if len(begun) == 1:
            odds[begun[0]] += math.exp(one.logprob)
        elif not any(odds):
            return None
    return [one / sum(odds) for one in odds] if any(odds) else None
