"""The steps that all explaining commands share. Models load only once the flags and the input have been checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from jsonargparse import Namespace

from datamodules.messages import require
from explainers.commands.flags import Parser, settings_of
from explainers.core.records import Explained, Row
from explainers.core.runtime.hardware import Hardware
from explainers.runs.folder import ResultsFolder
from explainers.runs.kind import AnyEngine, Kind, Results
from explainers.runs.presenting import write_reports
from explainers.runs.processes import Processes, ProcessGroup
from explainers.runs.run import Destination, Job, run, run_in_terminal
from explainers.runs.selection import Selection

LoadedEngine = TypeVar("LoadedEngine", bound=AnyEngine)


def explain_rows(
    parser: Parser,
    flags: Namespace,
    kind: Kind[Explained],
    rows: Sequence[Row],
    identity: Callable[[], Mapping[str, object]],
    load: Callable[[Hardware], LoadedEngine],
    on_finish: Callable[[Results[Explained]], object] = write_reports,
    restart_reason: Callable[[LoadedEngine, ResultsFolder], str | None] = lambda *_: None,
) -> LoadedEngine:
    """Load an engine, explain the rows that the flags select, and return the engine.

    `identity` gives the subcommand, the settings and the input's digest. It is called only with an --output, and
    again after `load`, which may settle some flags.
    `restart_reason` may give a reason to replace the folder's records and not to resume from them.
    """
    selection, hardware = settings_of(Selection, flags), settings_of(Hardware, flags)
    processes = settings_of(Processes, flags)

    def destination() -> Destination:
        entries = {**identity(), **selection.identity()}
        return Destination(ResultsFolder(flags.output), entries, parser.as_config(flags), parser.legacy_values)

    if flags.output is not None:
        destination().check()
    group = ProcessGroup(processes, hardware)
    require(
        flags.output is not None or group.size == 1,
        "Several processes need a folder for their results. Name one with --output.",
    )
    engine = load(hardware)
    job = Job(kind, engine, rows, selection, flags.seed)
    if flags.output is None:
        run_in_terminal(job)
    else:
        loaded = replace(destination(), restart_reason=restart_reason(engine, ResultsFolder(flags.output)))
        run(job, group, loaded.with_identity(engine.identity(rows)), on_finish)
    return engine
