"""Requests to a language model, the interface that answers them, and checks of a server's address."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from datamodules.labels import class_index
from datamodules.messages import ClassifierFailed, listed, require

API_KEY_VARIABLE = "OPENAI_API_KEY"
TIMEOUT = 120.0

ServerOptions = Mapping[str, Any]
"""Entries for the body of each request to a server."""


def names_a_server(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


def check_server_options(options: ServerOptions | None) -> None:
    reserved = [name for name in ("model", "messages", "stream", "n") if name in (options or {})]
    require(not reserved, f"--server_options may not set {listed(reserved)}. Leave that out.")


def check_address(source: object, model: str | None, flag: str) -> None:
    """Raise a `UserError` unless a model is named exactly when `source` is a URL, and the URL holds no secret."""
    if not names_a_server(source):
        require(model is None, f"{flag}_model names a model on a server. Give its URL as {flag}, or leave it out.")
        return
    require(
        not any(sign in str(source) for sign in "@?"),
        f"The address in {flag} has a password or a query, which would be stored. Put the key in {API_KEY_VARIABLE}.",
    )
    require(model, f"{flag} {source} is a server. Name its model with {flag}_model.")


CUT_OFF, CUT_OFF_THINKING = "was cut off at the limit of tokens", "was cut off while the model was still reasoning"
TEMPERATURE = 0.7
MOST_FAVOUR = 3.0

WordBias = Callable[[list[tuple["ChatRequest", str]]], list[float]]
"""A function from requests, each with a word that may come next in its answer, to the nats to add to each word's logit.

It adds or subtracts at most `MOST_FAVOUR`.
"""


@dataclass(frozen=True)
class ChatRequest:
    """A conversation for a language model to continue, and how its answer is to be decoded."""

    turns: tuple[str, ...]
    """The user's and the model's messages, alternating. The first and the last are the user's."""
    size: int
    """The expected length of the answer, in bytes."""
    seed: int | None = None
    """The seed with which the answer is sampled. Without one, decoding is greedy."""
    avoided: tuple[str, ...] = ()
    """The words that a local model may not write, since a small model would copy them."""
    followed: str = ""
    """A text that a local model is nudged to keep copying wherever it can."""

    @property
    def max_tokens(self) -> int:
        """The largest number of tokens that the answer may have."""
        return self.size // 3 + 24

    @property
    def messages(self) -> list[dict[str, str]]:
        """The turns in the format of chat templates and of OpenAI's API."""
        return [
            {"role": "assistant" if index % 2 else "user", "content": turn} for index, turn in enumerate(self.turns)
        ]


class Chat(Protocol):
    """A language model that answers requests, on this machine or on a server."""

    @property
    def requests(self) -> int:
        """The number of requests made so far."""

    @property
    def dropped(self) -> Counter[str]:
        """The number of requests for which `answer` gave None, by a reason that completes "The reply ..."."""

    @property
    def identity(self) -> str:
        """A string that tells this model from any other."""

    def answer(self, requests: list[ChatRequest], bias: WordBias | None = None) -> list[str | None]:
        """The answer to each request, or None if there is none or it was cut off. Only a local model uses `bias`."""

    def choose(self, questions: list[str], options: Sequence[str]) -> list[list[float] | ClassifierFailed]:
        """Each option's probability as the answer to each question, or the failure if the model chooses no option."""


def class_descriptions(classes: Sequence[str], descriptions: Mapping[str, str] | None) -> list[str]:
    """What a prompt calls each class: the user's description, or else its name with spaces for underscores."""
    described = {
        class_index(str(name), classes, "Check --descriptions."): str(description)
        for name, description in (descriptions or {}).items()
    }
    return [described.get(number, name.replace("_", " ")) for number, name in enumerate(classes)]
