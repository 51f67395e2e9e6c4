"""A run over an input's rows: shared among the processes, shown as it goes, and stored so that it can go on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Generic

from datamodules.messages import ClassifierFailed, log, require
from explainers.core.engine import Engine
from explainers.core.records import AnyRow, Explanation
from explainers.reports.terminal import RunSummary, show_explanations, show_summary
from explainers.runs.folder import ResultsFolder
from explainers.runs.kind import Kind, Results
from explainers.runs.presenting import present
from explainers.runs.processes import ProcessGroup, raise_first_error
from explainers.runs.resuming import RowKey, missing_numbers, refuse_corrected_predictions
from explainers.runs.selection import Selection
from lightning_modules.training.cluster import StopSignal, exit_as_signalled, requeue_if_asked

_PREVIEWED = 100


@dataclass(frozen=True)
class Job(Generic[AnyRow]):
    kind: Kind[Any]
    engine: Engine[AnyRow, Any, Any, Any]
    rows: Sequence[AnyRow]
    selection: Selection = field(default_factory=Selection)
    seed: int = 0

    def __post_init__(self) -> None:
        self.selection.check(self.rows, self.engine.classes)

    def choose(self) -> Sequence[int]:
        """The places of the rows to explain. Only the first process is asked."""
        self.engine.predictor.check(self.rows)
        chosen = self.selection.choose(self.rows, self.engine.predictor, self.seed, self.kind.keeps_unanswered)
        spread = chosen[:: max(1, len(chosen) // _PREVIEWED)][:_PREVIEWED]
        with suppress(ClassifierFailed):  # The run itself names the row.
            self.engine.preview([self.rows[place] for place in spread])
        return chosen

    def check_labels(self, tally: RunSummary) -> None:
        """All of a run's predictions may show a slip in the class order that a sample did not."""
        if self.selection.only is None:
            pairs = [(label, self.engine.classes.index(name)) for label, name in tally.predictions.elements()]
            self.engine.predictor.label_check.on_predictions(pairs, f"{self.kind.view.noun}s")

    def explain(self, places: Iterable[int]) -> Iterator[Explanation]:
        classes = self.engine.classes
        queries = (self.selection.query(self.rows[place], classes) for place in places)
        return self.engine.explain(queries)


@dataclass(frozen=True)
class Destination:
    folder: ResultsFolder
    identity: Mapping[str, Any]
    config: str
    earlier: Mapping[str, Any] = field(default_factory=dict)
    """Each setting's value in a run that was stored before the setting existed."""
    afresh: str | None = None
    """A reason to replace the folder's records."""

    def check(self) -> None:
        self.folder.refuse_another_run(self.identity, self.earlier, bool(self.afresh))

    def knowing(self, more: Mapping[str, Any]) -> "Destination":
        known = replace(self, identity={**self.identity, **more})
        known.check()
        return known


def show(job: Job[Any]) -> None:
    """A run that stores nothing."""
    places, tally = job.choose(), RunSummary(job.kind.view)
    show_explanations(job.kind.view, job.explain(places), len(places), tally.add)
    show_summary(tally)
    job.check_labels(tally)


def run(
    job: Job[Any], team: ProcessGroup, destination: Destination, conclude: Callable[[Results[Any]], object] = present
) -> None:
    """`conclude` is called by the first process, once every row has its record."""
    folder, tally, stop = destination.folder, RunSummary(job.kind.view), StopSignal()
    results = Results(folder, job.kind)
    claim = folder.claimed(destination.identity, destination.earlier, destination.config, destination.afresh)
    if team.leads and not destination.afresh:
        refuse_corrected_predictions(results, job.engine.predictor, job.rows)
    with claim if team.leads else nullcontext():
        places, missing = team.start(_plan(job, results) if team.leads else None)

        def work() -> tuple[int, Mapping[str, float]]:
            require(folder.identity.exists(), f"{folder.path} is not on a disk that all nodes share. Choose another.")
            destination.check()
            _work(job, team, folder, places, missing[team.rank :: team.size], stop)
            return stop.number, job.engine.timing()

        with stop.watched():
            outcomes = team.gather(work)
            if not team.leads:
                return
            folder.journal.settle()
            signals, timings = zip(*raise_first_error(outcomes), strict=True)
            folder.add_timing(timings)
            if any(signals):
                requeue_if_asked(max(signals))
                exit_as_signalled(max(signals))
        for explanation in results.explanations():
            tally.add(explanation)
        show_summary(tally)
        job.check_labels(tally)
        log.info("The records are in %s.", folder.journal.path)
        folder.unfinished.unlink(missing_ok=True)
        conclude(results)


def _plan(job: Job[Any], results: Results[Any]) -> tuple[Sequence[int], Sequence[int]]:
    """The chosen rows, and the numbers among them that have no record yet."""
    results.folder.journal.require_no_writer()
    places = job.choose()

    def key_of(number: int) -> RowKey:
        row = job.rows[places[number]]
        return job.engine.predictor.key(row), row.label

    missing = missing_numbers(results, len(places), key_of)
    results.folder.unfinished.touch()
    return places, missing


def _work(
    job: Job[Any],
    team: ProcessGroup,
    folder: ResultsFolder,
    places: Sequence[int],
    own: Sequence[int],
    stop: StopSignal,
) -> None:
    def written() -> Iterator[Explanation]:
        explained = zip(own, job.explain(places[number] for number in own), strict=True)
        with folder.journal.writing(alone=team.size == 1) as write:
            for number, explanation in stop.until_signalled(explained):
                stored = job.kind.stored(folder.path, explanation, number)
                write(number, stored)
                yield stored

    if not team.leads:
        for _ in written():
            pass
        return
    if team.size > 1:
        log.info("%d processes share the work. Shown here are the first one's results.", team.size)
    show_explanations(job.kind.view, written(), len(own))
