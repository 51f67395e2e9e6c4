"""Batches of bounded size, and batches shared between searches.

A search is a coroutine written for one input. Where it needs a model it awaits `batched(function, items)`.
`run_together` advances several searches and answers those that wait for the same function with one call.
There is no event loop and no thread, so it also works inside a notebook.
"""

import operator
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

from datamodules.messages import ClassifierFailed

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_HELD_PER_SEARCH = 8
"""Bounds the finished results that wait behind a slow search."""
_PRICE_OF_A_PASS = 1 / 32
"""As a share of the budget. Padding that costs more is better spared by another pass."""


def length_batches(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Indices in batches of like length, whose padded size is within `budget` or which have one member."""
    batch, padding = list[int](), 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        length = lengths[index]
        padding += len(batch) * (length - lengths[batch[-1]]) if batch else 0
        if batch and ((len(batch) + 1) * length > budget or padding > _PRICE_OF_A_PASS * budget):
            yield batch
            batch, padding = [], 0
        batch.append(index)
    if batch:
        yield batch


def map_by_length(
    function: Callable[[list[Item]], Iterable[Answer]], items: Sequence[Item], lengths: Sequence[int], budget: int
) -> list[Answer]:
    """`function` over `length_batches` of the items, with the answers in the items' order."""
    answers: dict[int, Answer] = {}
    for batch in length_batches(lengths, budget):
        answers.update(zip(batch, function([items[index] for index in batch]), strict=True))
    return [answers[index] for index in range(len(items))]


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def answers_or_failures(
    classify: Callable[[Sequence[Item]], Iterable[Answer]], items: Sequence[Item]
) -> list[Answer | ClassifierFailed]:
    """Each item's answer, or the failure if a black box raises on it. A batch that fails is bisected."""
    try:
        return list(classify(items)) if items else []
    except ClassifierFailed as failure:
        if len(items) == 1:
            return [failure]
    middle = len(items) // 2
    return answers_or_failures(classify, items[:middle]) + answers_or_failures(classify, items[middle:])


def answers_despite_failures(
    classify: Callable[[Sequence[Item]], Iterable[Answer | None]], items: Sequence[Item]
) -> list[Answer | None]:
    """Each item's answer, or None if a black box raises on it."""
    outcomes = answers_or_failures(classify, items)
    return [None if isinstance(outcome, ClassifierFailed) else outcome for outcome in outcomes]


@dataclass(frozen=True)
class _Request(Generic[Item, Answer]):
    function: Callable[[list[Item]], Iterable[Answer]]
    items: Sequence[Item]

    def __await__(self) -> Generator["_Request[Item, Answer]", list[Answer], list[Answer]]:
        return (yield self)


async def batched(function: Callable[[list[Item]], Iterable[Answer]], items: Sequence[Item]) -> list[Answer]:
    """`function(items)`, in one call with the items of the other searches that are waiting for it."""
    return await _Request(function, items) if items else []


class _Task(Generic[Answer]):
    request: _Request[Any, Any]
    result: Answer

    def __init__(self, search: Coroutine[Any, Any, Answer]) -> None:
        self.search = search
        self.done = False
        self.resume(None)

    def resume(self, outcome: list[Any] | ClassifierFailed | None) -> None:
        """Run the search up to its next request. A failure is raised inside it, where it awaits the answers."""
        try:
            failed = isinstance(outcome, ClassifierFailed)
            self.request = self.search.throw(outcome) if failed else self.search.send(outcome)  # type: ignore[arg-type]
        except StopIteration as stop:
            self.result, self.done = stop.value, True


Turn = Callable[[], AbstractContextManager[object]]


def run_together(
    searches: Iterable[Coroutine[Any, Any, Answer]],
    width: int,
    call: Callable[..., Any] = operator.call,
    turn: Turn = nullcontext,
) -> Iterator[Answer]:
    """The searches' results, lazily and in order, with at most `width` under way.

    `call` makes each batched call. All work happens within a `turn`, and no turn is held while the caller's code runs.
    """
    upcoming = iter(searches)
    tasks: deque[_Task[Answer]] = deque()
    running: list[_Task[Answer]] = []
    while True:
        while tasks and tasks[0].done:
            yield tasks.popleft().result
        if len(running) < width and len(tasks) < width * _HELD_PER_SEARCH and (search := next(upcoming, None)):
            with turn():
                tasks.append(task := _Task(search))
            running += [task] * (not task.done)
        elif running:
            # Serving the oldest first gets results out early; the others fall into step as it comes round.
            function = running[0].request.function
            with turn():
                _serve([task for task in running if task.request.function == function], call)
            running = [task for task in running if not task.done]
        else:
            return


def step_by_step(
    search: Coroutine[Any, Any, Answer], call: Callable[..., Any], turn: Turn
) -> Generator[None, None, Answer]:
    """Run one search, and pause before each of its batched calls."""
    with turn():
        task = _Task(search)
    while not task.done:
        yield
        with turn():
            _serve([task], call)
    return task.result


def _serve(tasks: Sequence[_Task[Any]], call: Callable[..., Any]) -> None:
    """Answer searches that wait for one function. If a black box raises, only the searches that caused it fail."""

    def answer(some: Sequence[_Task[Any]]) -> list[list[Any]]:
        answers = iter(call(some[0].request.function, [item for task in some for item in task.request.items]))
        return [list(islice(answers, len(task.request.items))) for task in some]

    for task, outcome in zip(tasks, answers_or_failures(answer, tasks), strict=True):
        task.resume(outcome)
