"""The engine that turns rows into explanations. Each kind of input adds only its search.

For each row it reads the input, predicts its class, chooses the target and then awaits the search. Rows are searched
together, so that they share the models' batches.
"""

import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, Self, TypeVar

from datamodules.messages import ClassifierFailed, Skipped, UserError
from explainers.core.budget import OutOfQueries, QueryBudget, QueryLimit
from explainers.core.interface import Interface
from explainers.core.predictor import AnyInput, Predictor
from explainers.core.records import AnyRow, Explained
from explainers.core.runtime.batching import answers_or_failures, chunks, run_together, step_by_step

MOST_FAILURES = 10
"""The number of rows in succession on which a black box may raise before the run stops."""

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class Query(Generic[AnyRow]):
    """A row to explain."""

    row: AnyRow
    target: int | None = None
    """The class to reach. None stands for the runner-up."""
    skip_reason: str | None = None
    """The reason to skip the row, if one is known before it is read."""


@dataclass
class ClassifiedQuery(Generic[AnyRow, AnyInput, Explained]):
    """A row with its prediction and its target, as a search gets it."""

    row: AnyRow
    input: AnyInput
    probabilities: list[float]
    source: int
    """The predicted class."""
    target: int
    record: Explained
    """The row's record with its prediction, for the search to complete."""
    budget: QueryBudget
    so_far: Callable[[], Explained] | None = None
    """A search may set this to a function that gives its results up to now, which `follow` then shows."""


@dataclass(frozen=True)
class _Outcome(Generic[Explained]):
    """A row's finished record, with the classifier's failure if that may stop the run."""

    record: Explained
    failure: ClassifierFailed | None = None
    """The classifier's error, which counts toward `MOST_FAILURES` because the classifier may have stopped working.

    It is None if there was no error, or if the classifier did predict other rows of the same batch.
    """


class Engine(Interface, Generic[AnyRow, AnyInput, Settings, Explained], abstract=True):
    """Explains rows with one classifier. Several threads may share it."""

    record_type: type[Explained]
    budget_advice = "Raise it."
    """What to do about a search that used up its queries."""

    def __init__(self, predictor: Predictor[AnyRow, AnyInput], settings: Settings, batch_size: int) -> None:
        """`batch_size` is the number of rows that are searched together, unless --batch_size gives another."""
        self.predictor, self.hardware, self.settings = predictor, predictor.hardware, settings
        self.classes, self.decision = predictor.classes, predictor.decision
        self.batch_size = self.hardware.batch_size or batch_size
        self._spent: Counter[str] = Counter(inputs=0, seconds=0)
        self.prepare()

    @abstractmethod
    async def search(self, query: ClassifiedQuery[AnyRow, AnyInput, Explained]) -> Explained:
        """Search for counterfactuals, and return the query's completed record.

        It awaits `batched` for each call of a model, and pays the query's budget for each input of the classifier. It
        may raise `Skipped` or `OutOfQueries`.
        """

    def prepare(self) -> None:
        """Build the attributes that depend on `settings`. It runs again on each copy that `with_settings` makes."""

    def identity(self, rows: Sequence[AnyRow]) -> dict[str, object]:
        """The facts that tell this engine's models from others, keyed by the flag that names each model."""
        return self.predictor.identity(rows)

    def preview(self, rows: Sequence[AnyRow]) -> None:
        """Log what a user should know before a run, given a sample of its rows."""

    @property
    def max_queries(self) -> int | None:
        return self.settings.max_queries if isinstance(self.settings, QueryLimit) else None

    def most_queries(self, rows: Iterable[AnyRow]) -> int | None:
        """The most inputs that the classifier may be asked about for these rows, or None if there is no limit."""
        return None if self.max_queries is None else self.max_queries * sum(1 for _ in rows)

    def keep_answers_in(self, folder: Path) -> None:
        """Store the classifier's answers in a folder and use those that are there, if queries are worth saving."""
        if self.max_queries is not None or self.predictor.is_costly:
            self.predictor.keep_answers_in(folder)

    def timing(self) -> Mapping[str, float]:
        """The inputs searched so far and the seconds that they took, without reading and writing files."""
        return dict(self._spent)

    def blank_record(self, row: AnyRow) -> Explained:
        """The record of a row about which nothing is known yet."""
        return self.record_type(id=row.id, label=row.label, status="skipped", **self.predictor.row_fields(row))

    def skip(self, record: Explained, row: AnyRow, cause: UserError) -> Explained:
        """The record of a row that was skipped for this cause."""
        return replace(record, reason=str(cause))

    def with_settings(self, settings: Settings) -> Self:
        """An engine with other settings, which shares this one's models, lock and timing."""
        if settings is self.settings:
            return self
        engine = copy(self)
        engine.settings = settings
        with self.predictor.lock:
            engine.prepare()
        return engine

    def explain(self, queries: Iterable[Query[AnyRow]]) -> Iterator[Explained]:
        """Yield each query's record, lazily and in order.

        A row on which a black box raises is skipped with the reason. If such failures go on, the run stops and none
        of them is recorded, so that they are tried again when it resumes.
        """
        failed: list[Explained] = []
        started = (query for batch in chunks(queries, self.batch_size) for query in self._classify(batch))
        for outcome in run_together(
            map(self._finish, started), self.batch_size, self.hardware.within_memory, self._timed_step
        ):
            if outcome.failure is None:
                yield from (*failed, outcome.record)
                failed = []
                continue
            failed.append(outcome.record)
            if len(failed) == MOST_FAILURES:
                raise UserError(
                    f"{outcome.failure} That happened on {MOST_FAILURES} rows in succession, from row "
                    f"{failed[0].id} on. Mend the classifier, and the same command goes on from there."
                )
        yield from failed

    def explain_one(self, query: Query[AnyRow]) -> Explained:
        """The record of one query. If a black box fails on it, the failure is raised."""
        searches = map(self._finish, self._classify([query]))
        return _record_of(next(run_together(searches, 1, self.hardware.within_memory, self._timed_step)))

    def follow(self, query: Query[AnyRow]) -> Iterator[Explained]:
        """Yield one query's partial record before each of the search's calls of a model, and then the finished one."""
        (started,) = self._classify([query])
        steps = step_by_step(self._finish(started), self.hardware.within_memory, self._timed_step)
        try:
            while True:
                next(steps)
                if isinstance(started, ClassifiedQuery) and started.so_far:
                    yield started.so_far()
        except StopIteration as end:
            yield _record_of(end.value)

    @contextmanager
    def _timed_step(self) -> Iterator[None]:
        """Hold the lock for one step of the work, and count the step's time."""
        with self.predictor.lock:
            start = time.perf_counter()
            try:
                yield
            finally:
                self._spent["seconds"] += time.perf_counter() - start  # type: ignore[assignment]

    def _classify(
        self, batch: list[Query[AnyRow]]
    ) -> list[ClassifiedQuery[AnyRow, AnyInput, Explained] | _Outcome[Explained]]:
        """Each query with its prediction, or its outcome if it cannot have one."""
        started: dict[int, ClassifiedQuery[AnyRow, AnyInput, Explained] | _Outcome[Explained]] = {}
        inputs: dict[int, AnyInput] = {}
        with self.predictor.lock:
            for place, query in enumerate(batch):
                try:
                    if query.skip_reason:
                        raise Skipped(query.skip_reason)
                    inputs[place] = self.predictor.read(query.row)
                except Skipped as cause:
                    started[place] = _Outcome(self.skip(self.blank_record(query.row), query.row, cause))
            with self._timed_step():
                answers = answers_or_failures(self.predictor.answers, list(inputs.values()))
            is_down = all(isinstance(answer, ClassifierFailed) for answer in answers)
            for (place, input), answer in zip(inputs.items(), answers, strict=True):
                if isinstance(answer, ClassifierFailed):
                    started[place] = self._failed(batch[place].row, answer, is_down)
                else:
                    started[place] = self._with_prediction(batch[place], input, answer)
        return [started[place] for place in range(len(batch))]

    def _with_prediction(
        self, query: Query[AnyRow], input: AnyInput, probabilities: list[float]
    ) -> ClassifiedQuery[AnyRow, AnyInput, Explained]:
        source, runner_up = self.decision.top_two(probabilities)
        target = runner_up if query.target is None else query.target
        record = replace(
            self.blank_record(query.row),
            prediction=self.classes[source],
            probabilities=dict(zip(self.classes, probabilities, strict=True)),
            target=self.classes[target],
            **self.decision.as_fields(self.classes),
            **self.predictor.input_fields(input),
            **self.predictor.answer_fields(probabilities),
        )
        return ClassifiedQuery(query.row, input, probabilities, source, target, record, QueryBudget(self.max_queries))

    async def _finish(
        self, query: ClassifiedQuery[AnyRow, AnyInput, Explained] | _Outcome[Explained]
    ) -> _Outcome[Explained]:
        """Run the search for a classified row. A row that was already skipped is passed through."""
        if isinstance(query, _Outcome):
            return query
        try:
            if query.target == query.source:
                raise Skipped("It is in the target class already.")
            record = await self._within_budget(query)
        except Skipped as cause:
            return _Outcome(self.skip(query.record, query.row, cause))
        except ClassifierFailed as failure:
            return self._failed(query.row, failure, may_be_down=True)
        self._spent["inputs"] += record.status != "skipped"
        return _Outcome(record)

    async def _within_budget(self, query: ClassifiedQuery[AnyRow, AnyInput, Explained]) -> Explained:
        """The search's record, with its number of queries and with what their limit did to it."""
        try:
            record = await self.search(query)
        except OutOfQueries:
            record = query.so_far() if query.so_far else replace(query.record, status="not_found")
        if not isinstance(self.settings, QueryLimit):
            return record
        budget, found = query.budget, bool(record.counterfactuals)
        if budget.ran_out and not found:
            record = replace(
                record, reason=f"Nothing was found within --max_queries {budget.limit}. {self.budget_advice}"
            )
        return replace(record, queries=budget.spent, cut_short=budget.ran_out and found)

    def _failed(self, row: AnyRow, failure: ClassifierFailed, may_be_down: bool) -> _Outcome[Explained]:
        return _Outcome(self.skip(self.blank_record(row), row, failure), failure if may_be_down else None)


def _record_of(outcome: _Outcome[Explained]) -> Explained:
    if outcome.failure:
        raise outcome.failure
    return outcome.record
