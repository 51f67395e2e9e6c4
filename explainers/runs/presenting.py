"""Writes what people read of a results folder: its report and its TensorBoard events."""

from dataclasses import replace

from datamodules.messages import log
from explainers.core.records import Explained
from explainers.reports.findings import Findings
from explainers.reports.html import Page
from explainers.reports.tensorboard import write_events
from explainers.runs.evaluating import judged_run
from explainers.runs.kind import Results
from explainers.runs.precedents import with_precedents
from lightning_modules.training.shared_files import write_atomically


def write_reports(results: Results[Explained]) -> Findings:
    """Write the folder's report, its TensorBoard events and its view's own files, and return what they show."""
    folder, run = results.folder, with_precedents(judged_run(results), results)
    findings, view = Findings(run), run.view
    if run.metrics.get("inputs") != findings.searched:  # The metrics were measured on fewer records.
        run = replace(run, metrics={})
    annotators = [*view.annotators(findings.own), findings.notes, *([run.precedents.notes] if run.precedents else [])]
    page = Page(run, annotators, view.flips_first)
    view.save_overview(map(run.load_files, run.explanations()), findings.own, folder.path)
    write_atomically(folder.report, page.render(view.template, findings=findings))
    write_events(folder.path / "tensorboard", run, findings)
    log.info("The report is %s.", folder.report)
    return findings
