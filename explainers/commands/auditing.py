"""What `audit` does for every kind of input: its flags, its run, its figures and its exit status."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jsonargparse import Namespace

from datamodules.messages import listed, log, require
from explainers.audit.engine import AuditEngine
from explainers.audit.summary import AuditSummary
from explainers.commands.explaining import explain_rows
from explainers.commands.flags import Parser
from explainers.core.engine import Row
from explainers.core.runtime.hardware import Hardware
from explainers.runs.folder import ResultsFolder
from explainers.runs.kind import Kind
from explainers.runs.presenting import present
from explainers.runs.processes import Processes

NO_TARGETS = ["target", "target_from_label"]
"""The fields of `Selection` that an audit has no flags for."""


def add_audit_flags(parser: Parser) -> None:
    parser.add_run_flags()
    about = "Exit with status 1 if a check flips more than this share of the inputs that it applies to, "
    about += "or if it could not be made. A function or a black box is then asked afresh, whatever is in --output."
    parser.add_flag("fail_above", type=float | None, help=about)
    for settings in (Hardware, Processes):
        parser.add_settings(settings, without=["precision"])


def audit_rows(
    parser: Parser,
    flags: Namespace,
    kind: Kind[Any],
    rows: Sequence[Row],
    identity: Callable[[], Mapping[str, Any]],
    load: Callable[[Hardware], Any],
) -> None:
    """As `explain_rows`, with an `AuditEngine`."""
    limit = flags.fail_above
    require(limit is None or 0 <= limit < 1, f"--fail_above is a share from 0 to under 1, such as 0.02, not {limit}.")

    def known() -> dict[str, Any]:
        return {"subcommand": "audit", "kind": kind.name, **identity()}

    def starts_afresh(engine: AuditEngine[Any], folder: ResultsFolder) -> str | None:
        if limit is not None and not engine.is_known_by_weights:
            return "A gate uses no stored answer of a classifier that cannot be recognised by its weights."
        if folder.revision == 1 and engine.changed_since_revision_1:
            return "These checks now try other variants."
        return None

    summaries = []
    engine = explain_rows(
        parser, flags, kind, rows, known, load, lambda out: summaries.append(present(out)), starts_afresh
    )
    for summary in [engine.summary] if flags.output is None else summaries:  # Only the first process has one.
        summary = summary or AuditSummary()
        summary.named = set(engine.named_checks)
        _gate(summary, limit)


def _gate(summary: AuditSummary, limit: float | None) -> None:
    print(summary)
    if summary.with_errors:
        verdict = "Incomplete" if limit is None else "Failed"
        log.error("%s: %s could not be checked in full. %s", verdict, listed(summary.with_errors), summary.first_error)
    if limit is None:
        return
    if above := summary.above(limit):
        log.error("Failed: %s flipped more than --fail_above %s.", listed(above), limit)
    if summary.missed or not summary.checks:
        named = [name for name in summary.missed if name in summary.named]
        what = f"{listed(named)} applied to no" if named else "no check applied to any"
        log.error("Failed: %s %s, so it cannot pass. Give inputs that have what it changes.", what, summary.noun)
    if summary.failures(limit):
        raise SystemExit(1)
