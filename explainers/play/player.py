"""The interface through which the page works with one kind of input."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic

from datamodules.messages import printable
from explainers.core.cards import Passage
from explainers.core.engine import Query
from explainers.core.interface import Interface
from explainers.core.records import AnyRow, Explanation
from explainers.runs.kind import AnyAuditEngine, AnyEngine

MAX_LOCKED = 1000
_TRANSLATION_KEY = re.compile(r"\w+\.[a-z][\w.]*", re.ASCII)


def safe_label(name: str) -> str:
    """A name as a label that Gradio shows unchanged.

    Gradio replaces a label such as `audio.play` with its own translation, unless a zero-width space follows.
    """
    return f"{name}\u200b" if _TRANSLATION_KEY.fullmatch(name) else printable(name)


def safe_choices(names: Iterable[str]) -> list[tuple[str, str]]:
    """The choices of a dropdown: each name's safe label, with the name as its value."""
    return [(safe_label(name), name) for name in names]


Values = Sequence[Any]
"""The form's values, one for each field. They come from a browser, so each may be any JSON value."""


class Player(Interface, Generic[AnyRow], abstract=True):
    """A loaded engine and the form for its input. Each kind's `play.py` has a subclass. All tabs share one."""

    parts: str | None = None
    """The name of the parts that a user can lock against changes, such as "words". It is None if there are none."""

    def __init__(self, engine: AnyEngine[AnyRow], auditor: AnyAuditEngine[AnyRow] | None = None) -> None:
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
    def values_of_counterfactual(self, explanation: Any, found: Any) -> Values:
        """The form's values for one of an explanation's counterfactuals."""

    def lockable(self, values: Values) -> list[str]:
        """The parts of the form's input that a user can lock."""
        return []

    def has(self, row: AnyRow, part: str) -> bool:
        """Whether a lock matches a part of the row."""
        return False

    def touches(self, row: AnyRow, locked: Sequence[str]) -> Callable[[Any], bool]:
        """A function that tells whether an audit's variant of the row changes a locked part."""
        return lambda variant: False

    def warnings(self, row: AnyRow) -> list[str]:
        """What is odd about the row, although the classifier can be given it."""
        return []

    def classifier_input(self, row: AnyRow) -> Passage:
        """The input as the classifier gets it. It is empty if the form shows that already."""
        return ()

    def search(self, query: Query[AnyRow], locked: Sequence[str]) -> Iterator[Explanation]:
        """Yield the explanation so far after each step of a search. Other tabs' work runs between the steps."""
        return self.engine.follow(query)
