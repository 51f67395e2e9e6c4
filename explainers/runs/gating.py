"""An audit's gates, --fail_above and --baseline: what they need before a run, and their verdict after it."""

from dataclasses import dataclass
from typing import Any

from datamodules.messages import UserError, listed, log, require
from explainers.audit.baseline import Baseline
from explainers.audit.summary import AuditSummary
from explainers.core.settings import setting
from explainers.runs.folder import ResultsFolder
from explainers.runs.journal import Journal
from explainers.runs.kind import AnyAuditEngine, Results
from explainers.runs.presenting import write_reports


@dataclass(frozen=True)
class Gates:
    """Gates. With either, a check that could not be made fails, and a black box is asked afresh.

    Args:
        fail_above: Exit with status 1 if a check flips more than this share of the inputs that it applies to.
        baseline: An earlier audit's folder, of the same inputs and variants. Exit with status 1 if accuracy or a
            check's flips are clearly worse.
    """

    fail_above: float | None = None
    baseline: str | None = setting(None, path=True)

    def __post_init__(self) -> None:
        limit = self.fail_above
        require(
            limit is None or 0 <= limit < 1, f"--fail_above is a share from 0 to under 1, such as 0.02, not {limit}."
        )

    @property
    def are_set(self) -> bool:
        return self.fail_above is not None or self.baseline is not None

    def restart_reason(self, engine: AnyAuditEngine, folder: ResultsFolder) -> str | None:
        """The reason why the records in the folder cannot be kept, if there is one."""
        if self.are_set and not engine.is_known_by_weights:
            return "A gate uses no stored answer of a classifier that cannot be recognised by its weights."
        if folder.revision == 1 and engine.changed_since_revision_1:
            return "These checks now try other variants."
        return None

    def apply(self, summary: AuditSummary) -> None:
        """Print an audit's summary, and exit with status 1 if it fails a gate."""
        failures = summary.failures(self.fail_above)
        print(summary)
        if summary.with_errors:
            verdict, checks = "Failed" if self.are_set else "Incomplete", listed(summary.with_errors)
            log.error("%s: %s could not be checked in full. %s", verdict, checks, summary.first_error)
        if not self.are_set:
            return
        if self.fail_above is not None and (above := summary.above(self.fail_above)):
            log.error("Failed: %s flipped more than --fail_above %s.", listed(above), self.fail_above)
        if summary.baseline and summary.baseline.worse:
            log.error("Failed: the model is worse than its --baseline in %s.", listed(summary.baseline.worse))
        if summary.missed or not summary.checks:
            named = [name for name in summary.missed if name in summary.named]
            subject = f"{listed(named)} applied to no" if named else "no check applied to any"
            log.error("Failed: %s %s, so it cannot pass. Give inputs that have what it changes.", subject, summary.noun)
        if failures:
            raise SystemExit(1)


def check_baseline(baseline: Results[Any], record: type, settings: dict[str, object], output: str | None) -> None:
    """Refuse a --baseline that cannot match, before any model loads. `settings` are those that decide the variants."""
    folder = baseline.folder
    require(baseline.kind.record is record, f"--baseline {folder.path} is no audit of this kind of input.")
    require(not folder.unfinished.exists(), f"--baseline {folder.path} is unfinished. Run its command again.")
    own = () if output is None else (ResultsFolder(output).path, ResultsFolder(output).baseline)
    require(
        not any(path.exists() and path.samefile(folder.path) for path in own),
        "--baseline is this audit's own --output, whose records would be replaced. Choose another --output.",
    )
    stored = folder.read_identity()
    other = [f"--{name}" for name, value in settings.items() if stored.get(name, value) != value]
    require(not other, f"--baseline {folder.path} had another {listed(other)}, and so other variants. Use the same.")


def write_audit_reports(results: Results[Any], baseline: Results[Any] | None) -> AuditSummary:
    """Write a finished audit's reports, and return its summary. The folder keeps a copy of the baseline's records."""
    if baseline is not None:
        try:
            paired = Baseline(baseline.explanations())
            for record in results.explanations():
                paired.add(record)
            paired.require_complete()
        except UserError:
            write_reports(results)
            raise
        results.folder.baseline.mkdir(exist_ok=True)
        with Journal(results.folder.baseline).writing(alone=True) as write:
            for number, record in enumerate(baseline.explanations()):
                write(number, record)
    summary: AuditSummary = write_reports(results).own
    return summary
