"""An explainer of any kind of input, as a run and the Python classes use it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Generic, Protocol, TypeVar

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
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Query(Generic[AnyRow]):
    row: AnyRow
    target: int | None = None
    """The runner-up if it is None."""
    refusal: str | None = None
    """A reason to skip it."""


class Engine(Protocol[AnyRow, Explained]):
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

    def preview(self, rows: Sequence[AnyRow]) -> None:
        """Says what a user should know before a run, given a sample of its rows."""

    def timing(self) -> Mapping[str, float]:
        """Sums over all searches so far, which `evaluate` reports."""


def answers_despite_failures(
    classify: Callable[[Sequence[AnyRow]], list[Answer | None]], rows: Sequence[AnyRow]
) -> list[Answer | None]:
    """None for each row on which a black box raises."""
    try:
        return classify(rows)
    except ClassifierFailed:
        if len(rows) == 1:
            return [None]
    middle = len(rows) // 2
    return answers_despite_failures(classify, rows[:middle]) + answers_despite_failures(classify, rows[middle:])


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
                    yield replace(query, refusal=str(failure))
