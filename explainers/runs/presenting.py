"""A results folder for people: its report and its TensorBoard events."""

from dataclasses import replace
from typing import Any

from datamodules.messages import log
from explainers.audit.records import Audited
from explainers.audit.summary import AuditSummary
from explainers.reports.audit import audit_page
from explainers.reports.findings import Findings
from explainers.reports.html import Page
from explainers.reports.tensorboard import write_events
from explainers.runs.folder import write_json
from explainers.runs.judging import judged_run
from explainers.runs.kind import Results
from lightning_modules.training.shared_files import write_whole


def present(results: Results[Any]) -> AuditSummary | None:
    """An audit gets its audit.json too, and its figures are returned."""
    folder, run = results.folder, judged_run(results)
    findings, summary = Findings(run), None
    if run.metrics.get("inputs") != findings.searched:  # They are those of fewer records.
        run = replace(run, metrics={})
    if isinstance(next(results.explanations(), None), Audited):
        summary = AuditSummary(results.explanations())
        write_json(folder.audit, summary.to_dict())
        page = audit_page(run, findings, summary)
    else:
        page = Page(run, [findings.notes]).render("findings.html", findings=findings)
    write_whole(folder.report, page)
    write_events(folder.path / "tensorboard", run, findings, summary)
    run.view.save_overview(map(run.restored, run.explanations()), folder.path)
    log.info("The report is %s.", folder.report)
    return summary
