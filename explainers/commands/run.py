"""A run over queries: shown as it goes, and stored if there is a results folder."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from datamodules.messages import counted, log
from explainers.commands.results import ResultsFolder
from explainers.reports.terminal import Tally, show_run

Query = TypeVar("Query")


def run(
    queries: Sequence[Query],
    explain: Callable[[Sequence[Query]], Iterable[Any]],
    kind: Any,
    folder: ResultsFolder | None,
    identity: Mapping[str, Any],
    config: str,
) -> None:
    tally = Tally()
    if folder is None:
        show_run(explain(queries), len(queries), tally, kind.noun)
        return
    with folder.claimed(identity, config):
        folder.drop_torn_line()
        for record in folder.finished():
            tally.add(kind.from_record(record))
        if done := tally.statuses.total():
            log.info("%s has %s already.", folder.path, counted(done, "record"))
        show_run(folder.written(explain(queries[done:])), len(queries), tally, kind.noun)
    log.info("The records are in %s.", folder.records)
