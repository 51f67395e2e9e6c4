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
Search = Coroutine[Any, Any, Answer]
"""The search for one input, which awaits `batched` and returns its result."""

_HELD_PER_SEARCH = 8
"""The number of results that may be held for each running search, which bounds the queue behind a slow one."""
_PASS_OVERHEAD = 1 / 32
"""The fixed cost of a forward pass, as a share of the budget. Padding that would cost more starts a new batch."""


def length_batches(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Group indices into batches of similar length. Each one's padded size fits `budget`, unless it has one item."""
    batch, padding = list[int](), 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        length = lengths[index]
        padding += len(batch) * (length - lengths[batch[-1]]) if batch else 0
        if batch and ((len(batch) + 1) * length > budget or padding > _PASS_OVERHEAD * budget):
            yield batch
            batch, padding = [], 0
        batch.append(index)
    if batch:
        yield batch


def map_by_length(
    function: Callable[[list[Item]], Iterable[Answer]], items: Sequence[Item], lengths: Sequence[int], budget: int
) -> list[Answer]:
    """Apply `function` to the items in `length_batches`, and return the answers in the items' order."""
    answers: dict[int, Answer] = {}
    for batch in length_batches(lengths, budget):
        answers.update(zip(batch, function([items[index] for index in batch]), strict=True))
    return [answers[index] for index in range(len(items))]


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """The items in lists of `size`, of which the last may be shorter."""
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
    """A search's call of a batch function. Awaiting it suspends the search until the answers are sent."""

    function: Callable[[list[Item]], Iterable[Answer]]
    items: Sequence[Item]

    def __await__(self) -> Generator["_Request[Item, Answer]", list[Answer], list[Answer]]:
        return (yield self)


async def batched(function: Callable[[list[Item]], Iterable[Answer]], items: Sequence[Item]) -> list[Answer]:
    """Return `function(items)`, computed in one call with the items of the other searches that wait for it."""
    return await _Request(function, items) if items else []


class _Task(Generic[Answer]):
    """A search that has started, with the request that it waits for or with its result."""

    request: _Request[Any, Any]
    result: Answer

    def __init__(self, search: Search[Answer]) -> None:
        self.search = search
        self.done = False
        self.resume(None)

    def resume(self, outcome: list[object] | ClassifierFailed | None) -> None:
        """Run the search up to its next request. A failure is raised inside it, where it awaits the answers."""
        try:
            failed = isinstance(outcome, ClassifierFailed)
            self.request = self.search.throw(outcome) if failed else self.search.send(outcome)  # type: ignore[arg-type]
        except StopIteration as stop:
            self.result, self.done = stop.value, True


StepContext = Callable[[], AbstractContextManager[object]]
"""Makes the context in which one step of work runs, such as holding the engine's lock."""


def run_together(
    searches: Iterable[Search[Answer]],
    batch_size: int,
    call: Callable[..., Any] = operator.call,
    step_context: StepContext = nullcontext,
) -> Iterator[Answer]:
    """Run at most `batch_size` searches at a time, and yield their results lazily and in order.

    `call` makes each batched call. All work happens within a `step_context`, and the caller's code runs outside it.
    """
    upcoming = iter(searches)
    tasks: deque[_Task[Answer]] = deque()
    running: list[_Task[Answer]] = []
    while True:
        while tasks and tasks[0].done:
            yield tasks.popleft().result
        if (
            len(running) < batch_size
            and len(tasks) < batch_size * _HELD_PER_SEARCH
            and (search := next(upcoming, None))
        ):
            with step_context():
                tasks.append(task := _Task(search))
            running += [task] * (not task.done)
        elif running:
            # Serving the oldest first gets results out early. The others join in when they need the same function.
            function = running[0].request.function
            with step_context():
                _serve([task for task in running if task.request.function == function], call)
            running = [task for task in running if not task.done]
        else:
            return


def step_by_step(
    search: Search[Answer], call: Callable[..., Any], step_context: StepContext
) -> Generator[None, None, Answer]:
    """Run one search, and pause before each of its batched calls."""
    with step_context():
        task = _Task(search)
    while not task.done:
        yield
        with step_context():
            _serve([task], call)
    return task.result


def _serve(tasks: Sequence[_Task[Answer]], call: Callable[..., Any]) -> None:
    """Answer searches that wait for one function. If a black box raises, only the searches that caused it fail."""

    def answer(group: Sequence[_Task[Answer]]) -> list[list[object]]:
        answers = iter(call(group[0].request.function, [item for task in group for item in task.request.items]))
        return [list(islice(answers, len(task.request.items))) for task in group]

    for task, outcome in zip(tasks, answers_or_failures(answer, tasks), strict=True):
        task.resume(outcome)
