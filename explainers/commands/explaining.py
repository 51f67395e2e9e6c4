"""What the commands that fill a results folder share. Models load only once the flags and the input are sound."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from jsonargparse import Namespace

from datamodules.messages import require
from explainers.commands.flags import Parser, settings_of
from explainers.core.engine import Engine
from explainers.core.records import Row
from explainers.core.runtime.hardware import Hardware
from explainers.runs.folder import ResultsFolder
from explainers.runs.kind import Kind, Results
from explainers.runs.presenting import present
from explainers.runs.processes import Processes, ProcessGroup
from explainers.runs.run import Destination, Job, run, show
from explainers.runs.selection import Selection

Loaded = TypeVar("Loaded", bound=Engine[Any, Any, Any, Any])


def explain_rows(
    parser: Parser,
    flags: Namespace,
    kind: Kind[Any],
    rows: Sequence[Row],
    identity: Callable[[], Mapping[str, Any]],
    load: Callable[[Hardware], Loaded],
    conclude: Callable[[Results[Any]], object] = present,
    starts_afresh: Callable[[Loaded, ResultsFolder], str | None] = lambda *_: None,
) -> Loaded:
    """`identity` gives the subcommand, the settings and the input's digest. It is called only with an --output.

    `starts_afresh` may give a reason for which the folder's records are replaced.
    """
    selection, hardware = settings_of(Selection, flags), settings_of(Hardware, flags)
    processes, destination = settings_of(Processes, flags), None
    if flags.output is not None:
        known = {**identity(), **selection.identity()}
        destination = Destination(ResultsFolder(flags.output), known, parser.stored(flags), parser.earlier)
        destination.check()
    team = ProcessGroup(processes, hardware)
    require(destination or team.size == 1, "Several processes need a folder for their results. Name one with --output.")
    engine = load(hardware)
    job = Job(kind, engine, rows, selection, flags.seed)
    if destination is None:
        show(job)
    else:
        destination = replace(destination, afresh=starts_afresh(engine, destination.folder))
        run(job, team, destination.knowing(engine.identity(rows)), conclude)
    return engine
