"""What is asked of a language model, and the address at which one may be served."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import regex

from datamodules.labels import class_index
from datamodules.messages import require

KEY = "OPENAI_API_KEY"
TIMEOUT = 120.0


def names_a_server(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))


def check_address(source: object, model: str | None, flag: str) -> None:
    if not names_a_server(source):
        require(model is None, f"{flag}_model names a model on a server. Give its URL as {flag}, or leave it out.")
        return
    require(
        not any(sign in str(source) for sign in "@?"),
        f"The address in {flag} has a password or a query, which would be stored. Put the key in {KEY}.",
    )
    require(model, f"{flag} {source} is a server. Name its model with {flag}_model.")


TEMPERATURE = 0.7
MOST_FAVOUR = 3.0

Favour = Callable[[list[tuple["ChatRequest", str]]], list[float]]
"""For words that may come next in the answers to requests, the nats to add to each, up to `MOST_FAVOUR` either way."""


@dataclass(frozen=True)
class ChatRequest:
    turns: tuple[str, ...]
    """The user's and the model's in turn. The first and the last are the user's."""
    size: int
    """About as many bytes as the answer should have."""
    seed: int | None = None
    """Samples the answer. Without one, it is the likeliest."""
    avoided: tuple[str, ...] = ()
    """Words that a model on this machine is kept from writing. Small ones would copy them."""
    followed: str = ""
    """A text that such a model is nudged to go on copying, wherever it can."""

    @property
    def room(self) -> int:
        """The most tokens of an answer."""
        return self.size // 3 + 24

    @property
    def messages(self) -> list[dict[str, str]]:
        return [{"role": "assistant" if place % 2 else "user", "content": one} for place, one in enumerate(self.turns)]


class Chat(Protocol):
    @property
    def requests(self) -> int:
        """Made so far."""

    @property
    def identity(self) -> str:
        """What tells it from another model."""

    def answer(self, requests: list[ChatRequest], favour: Favour | None = None) -> list[str | None]:
        """None where there is no answer, or it was cut off. Only a model on this machine heeds `favour`."""

    def choose(self, questions: list[str], options: Sequence[str]) -> list[list[float]]:
        """For each question, how likely each option is as its answer. All are 0 if it names none."""


def class_descriptions(classes: Sequence[str], descriptions: Mapping[str, str] | None) -> list[str]:
    """The classes as a prompt names them."""
    given = {
        class_index(str(name), classes, "Check --descriptions."): str(one) for name, one in (descriptions or {}).items()
    }
    return [given.get(number, name.replace("_", " ")) for number, name in enumerate(classes)]


def named_in(answer: str | None, options: Sequence[str]) -> list[float]:
    """1 for the option that the answer names first, the longest if several start there."""

    def place(option: str) -> tuple[float, int]:
        pattern = r"[\s_-]+".join(map(regex.escape, regex.split(r"[\s_-]+", option)))
        match = regex.search(rf"(?<!\w){pattern}(?!\w)", answer or "", regex.IGNORECASE)
        return match.start() if match else float("inf"), -len(option)

    first = min(options, key=place)
    return [float(option == first and place(first)[0] < float("inf")) for option in options]
