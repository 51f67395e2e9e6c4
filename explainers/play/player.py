"""What the page needs to know of a kind of input."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic

from datamodules.messages import printable
from explainers.audit.engine import AuditEngine
from explainers.core.cards import Passage
from explainers.core.engine import Engine, Query
from explainers.core.interface import Interface
from explainers.core.records import AnyRow, Explanation

_LIKE_A_KEY = re.compile(r"\w+\.[a-z][\w.]*", re.ASCII)


def safe_label(name: str) -> str:
    """Gradio shows its own translation for a label such as `audio.play`, unless a zero-width space follows."""
    return f"{name}\u200b" if _LIKE_A_KEY.fullmatch(name) else printable(name)


def safe_choices(names: Iterable[str]) -> list[tuple[str, str]]:
    return [(safe_label(name), name) for name in names]


Values = Sequence[Any]
"""One for each of a player's fields. They come from a browser, so each may be anything that JSON has."""


class Player(Interface, Generic[AnyRow], abstract=True):
    """A loaded engine and the form for its input. Each kind's `play.py` has a subclass. All tabs share one."""

    parts: str | None = None
    """What a user can lock, if anything, such as "words"."""

    def __init__(
        self, engine: Engine[AnyRow, Any, Any, Any], auditor: AuditEngine[AnyRow, Any, Any, Any] | None = None
    ) -> None:
        self.engine, self.auditor, self.noun = engine, auditor, engine.predictor.noun

    @abstractmethod
    def fields(self) -> list[Any]:
        """Make the form's Gradio components. None may take a file, since the server refuses uploads."""

    @abstractmethod
    def row(self, id: str, values: Values) -> AnyRow:
        """The row that the form holds. It raises a `UserError` if the classifier cannot be given it."""

    @abstractmethod
    def values_of(self, row: AnyRow) -> Values:
        """The form's values for a row."""

    @abstractmethod
    def values_after(self, explanation: Any, found: Any) -> Values:
        """The form's values for one of an explanation's counterfactuals."""

    def lockable(self, values: Values) -> list[str]:
        return []

    def seen(self, row: AnyRow) -> Passage:
        """The input as the classifier gets it, if the form does not show that."""
        return ()

    def search(self, query: Query[AnyRow], locked: Sequence[str]) -> Iterator[Explanation]:
        """The explanation so far, after each of any number of steps. Other tabs have their turn between two."""
        return self.engine.follow(query)
