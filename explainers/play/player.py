"""What the page needs to know of a kind of input."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic

from datamodules.messages import printable
from explainers.audit.engine import AuditEngine
from explainers.core.cards import Passage
from explainers.core.classes import Decision
from explainers.core.engine import AnyRow, Engine, Query
from explainers.core.records import Explanation

_LIKE_A_KEY = re.compile(r"\w+\.[a-z][\w.]*", re.ASCII)


def safe_label(name: str) -> str:
    """Gradio shows its own translation for a label such as `audio.play`, unless a zero-width space follows."""
    return f"{name}\u200b" if _LIKE_A_KEY.fullmatch(name) else printable(name)


def safe_choices(names: Iterable[str]) -> list[tuple[str, str]]:
    return [(safe_label(name), name) for name in names]


Values = Sequence[Any]
"""One for each of a player's fields. They come from a browser, so each may be anything that JSON has."""


class Player(Generic[AnyRow]):
    """A loaded engine and the form for its input. Each kind's `play.py` has a subclass. All tabs share one."""

    noun: str
    parts: str | None = None
    """What can be locked, if anything: "words", say."""

    def __init__(
        self, engine: Engine[AnyRow, Any], decision: Decision, auditor: AuditEngine[AnyRow] | None = None
    ) -> None:
        self.engine, self.decision, self.auditor = engine, decision, auditor

    def fields(self) -> list[Any]:
        """Makes the form's Gradio components. None may take a file: the server refuses uploads."""
        raise NotImplementedError

    def row(self, id: str, values: Values) -> AnyRow:
        """Raises a `UserError` if the classifier cannot be given it."""
        raise NotImplementedError

    def values_of(self, row: AnyRow) -> Values:
        raise NotImplementedError

    def values_after(self, explanation: Any, found: Any) -> Values:
        """The form, filled with one of the counterfactuals."""
        raise NotImplementedError

    def lockable(self, values: Values) -> list[str]:
        return []

    def seen(self, row: AnyRow) -> Passage:
        """The input as the classifier gets it, if the form does not show that."""
        return ()

    def search(self, query: Query[AnyRow], locked: Sequence[str]) -> Iterator[Explanation]:
        """The explanation so far, after each of any number of steps. Other tabs have their turn between two."""
        return self.engine.explain([query])
