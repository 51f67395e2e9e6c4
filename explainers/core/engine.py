"""An explainer of any kind of input, as a run and the Python classes use it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Generic, Protocol, TypeVar

from datamodules.messages import ClassifierFailed, UserError
from explainers.core.classes import Decision
from explainers.core.records import Explanation

MOST_FAILURES = 10
"""Rows in succession on which a black box may raise."""


class Row(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def label(self) -> str | None: ...


AnyRow = TypeVar("AnyRow", bound=Row)
Explained = TypeVar("Explained", bound=Explanation, covariant=True)
Item = TypeVar("Item")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Query(Generic[AnyRow]):
    row: AnyRow
    target: int | None = None
    """The runner-up if it is None."""
    refusal: str | None = None
    """A reason to skip it."""
    failed: bool = False
    """Whether that reason is that the classifier raised."""


class Engine(Protocol[AnyRow, Explained]):
    label_check: Any

    @property
    def classes(self) -> list[str]: ...

    @property
    def decision(self) -> Decision: ...

    def probabilities(self, rows: Sequence[AnyRow]) -> list[list[float] | None]:
        """The classifier's own. None for a row that cannot be given to it."""

    def explain(self, queries: Iterable[Query[AnyRow]]) -> Iterator[Explained]:
        """Lazily, in order, and batched across the queries."""

    def identity(self, rows: Sequence[AnyRow]) -> dict[str, object]:
        """What tells its models from others, by the flag that names each."""

    def key(self, row: AnyRow) -> str:
        """What `Kind.key` gives for the row's explanation."""

    def check(self, rows: Sequence[AnyRow]) -> None:
        """Compare the classifier's predictions with the labels of these rows, and with the model's own."""

    def preview(self, rows: Sequence[AnyRow]) -> None:
        """Says what a user should know before a run, given a sample of its rows."""

    def timing(self) -> Mapping[str, float]:
        """Sums over all searches so far, which `evaluate` reports."""


def answers_or_failures(
    classify: Callable[[Sequence[Item]], Iterable[Answer]], items: Sequence[Item]
) -> list[Answer | ClassifierFailed]:
    """Each item's answer, or the failure if a black box raises on it. A batch that fails is bisected."""
    try:
        return list(classify(items))
    except ClassifierFailed as failure:
        if len(items) <= 1:
            return [failure] * len(items)
    middle = len(items) // 2
    return answers_or_failures(classify, items[:middle]) + answers_or_failures(classify, items[middle:])


def answers_despite_failures(
    classify: Callable[[Sequence[Item]], Iterable[Answer | None]], items: Sequence[Item]
) -> list[Answer | None]:
    """Each item's answer, or None if a black box raises on it."""
    outcomes = answers_or_failures(classify, items)
    return [None if isinstance(outcome, ClassifierFailed) else outcome for outcome in outcomes]


def explain_despite_failures(
    explain: Callable[[Iterable[Query[AnyRow]]], Iterator[Explained]], queries: Iterable[Query[AnyRow]]
) -> Iterator[Explained]:
    """A row on which a black box raises is skipped with the reason. If failures go on, none of them is recorded."""
    failed: list[Query[AnyRow]] = []
    for outcome in _outcomes(explain, iter(queries)):
        if isinstance(outcome, Query):
            failed.append(outcome)
            if len(failed) == MOST_FAILURES:
                raise UserError(
                    f"{outcome.refusal} That happened on {MOST_FAILURES} rows in succession, from row "
                    f"{failed[0].row.id} on. Mend the classifier, and the same command goes on from there."
                )
        else:
            yield from chain(explain(failed) if failed else (), [outcome])
            failed = []
    yield from explain(failed)


def _outcomes(
    explain: Callable[[Iterable[Query[AnyRow]]], Iterator[Explained]], queries: Iterator[Query[AnyRow]]
) -> Iterator[Explained | Query[AnyRow]]:
    """Each query's explanation, or the query with its refusal. Those of a batch that failed are tried one by one."""
    under_way: deque[Query[AnyRow]] = deque()

    def noted() -> Iterator[Query[AnyRow]]:
        for query in queries:
            under_way.append(query)
            yield query

    while True:
        try:
            for explanation in explain(noted()):
                under_way.popleft()
                yield explanation
            return
        except ClassifierFailed:
            while under_way:
                query = under_way.popleft()
                try:
                    yield from explain([query])
                except ClassifierFailed as failure:
                    yield replace(query, refusal=str(failure), failed=True)
