"""An audit's page and its TensorBoard figures."""

from typing import Any

from explainers.audit.records import Audited
from explainers.audit.summary import NOTICEABLE, AuditSummary, by_value
from explainers.reports.findings import Findings, Run
from explainers.reports.html import Page
from explainers.reports.view import Group, Note, quoted


def _notes(_: int, one: Audited) -> list[Note]:
    applied = {check: trials for check, trials in one.checks.items() if trials}
    groups: list[Group] = [("tried", check) for check in applied]
    groups += [("tried", check, value) for check, trials in applied.items() for value in by_value(trials)]
    every = [(check, trial) for check, trials in applied.items() for trial in trials]
    check, largest = max(every, key=lambda pair: abs(pair[1].shift), default=("", None))
    remark = None
    if largest and not one.counterfactuals and abs(largest.shift) >= NOTICEABLE:
        remark = f"moved most by {check}, {quoted(largest.value)}: {largest.shift:+.2f}"
    flips = [
        Note([("flips", found.check), ("flips", found.check, found.value)], f"{found.check}: {quoted(found.value)}")
        for found in one.counterfactuals
    ]
    groups += [("errors", check) for check in one.errors]
    error = one.error_note if one.counterfactuals else None  # Otherwise the reason has it.
    return [Note(groups, error or remark, warns=bool(error)), *flips]


def audit_page(run: Run[Any], findings: Findings, summary: AuditSummary) -> str:
    page = Page(run, [_notes, findings.notes], flips_first=True)
    return page.render("audit.html", findings=findings, audit=summary, noticeable=NOTICEABLE)
