"""A run over an input's rows. It is shared among the processes, shown as it goes, and stored so that it can resume."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Generic

from datamodules.messages import ClassifierFailed, counted, log, require
from explainers.core.records import AnyRow, Explained, Explanation
from explainers.reports.terminal import RunSummary, show_explanations, show_summary
from explainers.runs.folder import ResultsFolder
from explainers.runs.kind import AnyEngine, Kind, Results
from explainers.runs.presenting import write_reports
from explainers.runs.processes import ProcessGroup, raise_first_error
from explainers.runs.resuming import RowKey, missing_numbers, refuse_outdated_records
from explainers.runs.selection import Selection
from lightning_modules.training.cluster import StopSignal, exit_as_signalled, requeue_if_asked

_PREVIEW_ROWS = 100


@dataclass(frozen=True)
class Job(Generic[AnyRow]):
    """The work of a run: an engine, the input's rows, and the selection of those to explain."""

    kind: Kind[Any]
    engine: AnyEngine[AnyRow]
    rows: Sequence[AnyRow]
    selection: Selection = field(default_factory=Selection)
    seed: int = 0

    def __post_init__(self) -> None:
        self.selection.check(self.rows, self.engine.classes)

    def choose(self) -> Sequence[int]:
        """The indices of the rows to explain. The engine previews a sample. Only the first process calls this."""
        self.engine.predictor.check(self.rows)
        chosen = self.selection.choose(self.rows, self.engine.predictor, self.seed, self.kind.keeps_unanswered)
        if self.engine.predictor.is_remote:
            most = self.engine.most_queries(self.rows[index] for index in chosen)
            limit = (
                "has no limit on its queries. --max_queries sets one"
                if most is None
                else f"makes at most {most:,} queries"
            )
            log.warning("For %s, this run %s.", counted(len(chosen), self.engine.predictor.noun), limit)
        sample = chosen[:: max(1, len(chosen) // _PREVIEW_ROWS)][:_PREVIEW_ROWS]
        with suppress(ClassifierFailed):  # The run reports the failure when it reaches that row.
            self.engine.preview([self.rows[index] for index in sample])
        return chosen

    def check_labels(self, summary: RunSummary) -> None:
        """Compare all predictions with the labels. They may reveal a wrong class order that a sample did not."""
        if self.selection.only is None:
            pairs = [(label, self.engine.classes.index(name)) for label, name in summary.predictions.elements()]
            self.engine.predictor.label_check.on_predictions(pairs, f"{self.kind.view.noun}s")

    def explain(self, indices: Iterable[int]) -> Iterator[Explanation]:
        classes = self.engine.classes
        queries = (self.selection.query(self.rows[index], classes) for index in indices)
        return self.engine.explain(queries)


@dataclass(frozen=True)
class Destination:
    """A run's results folder, with the identity and the config.yaml that are stored there."""

    folder: ResultsFolder
    identity: Mapping[str, object]
    config: str
    legacy_values: Mapping[str, object] = field(default_factory=dict)
    """Each setting's value in a run that was stored before the setting existed."""
    restart_reason: str | None = None
    """The reason why the folder's records are replaced, or None to resume from them."""

    def check(self) -> None:
        """Raise a `UserError` if the folder holds another run."""
        self.folder.refuse_another_run(self.identity, self.legacy_values, bool(self.restart_reason))

    def with_identity(self, entries: Mapping[str, object]) -> "Destination":
        """A copy with more entries in its identity, which are checked against the folder."""
        extended = replace(self, identity={**self.identity, **entries})
        extended.check()
        return extended


def run_in_terminal(job: Job[AnyRow]) -> None:
    """Explain the chosen rows and print the results, without storing anything."""
    indices, summary = job.choose(), RunSummary(job.kind.view)
    show_explanations(job.kind.view, job.explain(indices), len(indices), summary.add)
    show_summary(summary)
    job.check_labels(summary)


def run(
    job: Job[AnyRow],
    group: ProcessGroup,
    destination: Destination,
    on_finish: Callable[[Results[Any]], object] = write_reports,
) -> None:
    """Explain the chosen rows that have no record in the folder yet, and store the results.

    The first process calls `on_finish` once every row has its record.
    """
    folder, summary, stop = destination.folder, RunSummary(job.kind.view), StopSignal(group.signal_workers)
    results = Results(folder, job.kind)
    lock = folder.locked_for_run(
        destination.identity, destination.legacy_values, destination.config, destination.restart_reason
    )
    if group.is_first and not destination.restart_reason:
        refuse_outdated_records(results, job.engine.predictor, job.rows)
    with lock if group.is_first else nullcontext():
        if group.is_first:
            job.engine.keep_answers_in(folder.answers)
        indices, missing = group.start(_plan(job, results) if group.is_first else None)

        def work() -> tuple[int, Mapping[str, float]]:
            require(folder.identity.exists(), f"{folder.path} is not on a disk that all nodes share. Choose another.")
            destination.check()
            if not group.is_first:  # By now the first process has stored its answers for the probes.
                job.engine.keep_answers_in(folder.answers)
            _explain_share(job, group, folder, indices, missing[group.rank :: group.size], stop)
            return stop.number, job.engine.timing()

        with stop.watched():
            outcomes = group.gather(work)
            if not group.is_first:
                return
            folder.journal.merge_parts()
            signals, timings = zip(*raise_first_error(outcomes), strict=True)
            folder.add_timing(timings)
            if any(signals):
                requeue_if_asked(max(signals))
                exit_as_signalled(max(signals))
        for explanation in results.explanations():
            summary.add(explanation)
        show_summary(summary)
        job.check_labels(summary)
        log.info("The records are in %s.", folder.journal.path)
        folder.unfinished.unlink(missing_ok=True)
        on_finish(results)


def _plan(job: Job[AnyRow], results: Results[Explained]) -> tuple[Sequence[int], Sequence[int]]:
    """The indices of the chosen rows, and the numbers (positions in that list) of those that have no record yet."""
    results.folder.journal.require_no_writer()
    indices = job.choose()

    def key_of(number: int) -> RowKey:
        row = job.rows[indices[number]]
        return job.engine.predictor.key(row), row.label

    missing = missing_numbers(results, len(indices), key_of)
    results.folder.unfinished.touch()
    return indices, missing


def _explain_share(
    job: Job[AnyRow],
    group: ProcessGroup,
    folder: ResultsFolder,
    indices: Sequence[int],
    numbers: Sequence[int],
    stop: StopSignal,
) -> None:
    """Explain and store this process's share of the rows.

    `indices` has the position in the input of each chosen row, and a record's number is a position in `indices`.
    """

    def written() -> Iterator[Explanation]:
        explained = zip(numbers, job.explain(indices[number] for number in numbers), strict=True)
        with folder.journal.writing(alone=group.size == 1) as write:
            for number, explanation in stop.until_signalled(explained):
                stored = job.kind.save_files(folder.path, explanation, number)
                write(number, stored)
                yield stored

    if not group.is_first:
        for _ in written():
            pass
        return
    if group.size > 1:
        log.info("%d processes share the work. Shown here are the first one's results.", group.size)
    show_explanations(job.kind.view, written(), len(numbers))
