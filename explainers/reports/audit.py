"""How an audit is shown, where that differs from explanations of the same kind of input."""

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from explainers.audit.baseline import ACCURACY, Baseline, test_name
from explainers.audit.records import Audited
from explainers.audit.summary import FIGURES_FILE, NOTICEABLE, AuditSummary, by_value
from explainers.core.judges import JudgeAnswers
from explainers.core.records import Explained, Explanation
from explainers.reports.findings import Findings
from explainers.reports.view import Annotator, Direction, Group, Note, Records, View, quoted
from lightning_modules.training.shared_files import write_json

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


class AuditView(View[Any], abstract=True):
    """How audits are shown. A kind's audit view inherits from this class, and then from the kind's own view."""

    template = "audit.html"
    outcomes = ("flipped", "held")
    flips_first = True
    counts_first_only = False
    keeps_meaning = True
    noticeable = NOTICEABLE

    def findings(self, run: Records[Any], directions: Collection[Direction]) -> Any:
        return AuditSummary(run.explanations(), run.baseline and run.baseline())

    def annotators(self, findings: Any) -> list[Annotator[Any]]:
        return [_notes, *([partial(_baseline_notes, findings.baseline)] if findings.baseline else [])]

    def leading_words(self, findings: Any) -> list[str]:
        return []

    def held(self, explanation: Any) -> list[Note]:
        confidence = (explanation.probabilities or {}).get(explanation.prediction, 0)
        return [
            Note(
                [("tried", check), ("tried", check, trial.value), ("fixed", test_name(check))],
                f"{check}: {quoted(trial.change or trial.value)}, probability {confidence + trial.shift:.2f}",
            )
            for check, trials in explanation.checks.items()
            for trial in trials
            if not trial.flipped
        ]

    def is_printed(self, explanation: Any) -> bool:
        """Whether the input flipped or could not be checked. Most inputs keep their class, and are not printed."""
        return bool(explanation.counterfactuals or explanation.errors or not explanation.prediction)

    def columns(self, first: Explanation) -> dict[str, type]:
        return {"check": str, "value": str} | super().columns(first)  # type: ignore[safe-super]

    def cells(self, explanation: Explanation, found: Any) -> dict[str, object]:
        check_cells = {"check": found.check, "value": found.value} if found else {}
        return super().cells(explanation, found) | check_cells  # type: ignore[safe-super]

    def training_labels(self, explanation: Explanation, answers: JudgeAnswers | None) -> Sequence[str | None]:
        """The original's label for each variant, since a variant keeps the meaning."""
        return [explanation.label] * len(explanation.counterfactuals)

    def add_figures(self, writer: "SummaryWriter", findings: Findings[Explained], step: int) -> dict[str, float]:
        tested = [(check, effect) for check, effect in findings.own.checks.items() if effect.inputs]
        names = ("rate", "mean_shift")
        return {f"audit/{check}.{name}": getattr(effect, name) for check, effect in tested for name in names}

    def save_overview(self, explanations: Iterable[Explanation], findings: Any, folder: Path) -> None:
        write_json(folder / FIGURES_FILE, findings.to_dict())


def _notes(_: int, explanation: Audited) -> list[Note]:
    applied = {check: trials for check, trials in explanation.checks.items() if trials}
    groups: list[Group] = [("tried", check) for check in applied]
    groups += [("tried", check, value) for check, trials in applied.items() for value in by_value(trials)]
    all_trials = [(check, trial) for check, trials in applied.items() for trial in trials]
    check, largest = max(all_trials, key=lambda pair: abs(pair[1].shift), default=("", None))
    remark = None
    if largest and not explanation.counterfactuals and abs(largest.shift) >= NOTICEABLE:
        remark = f"moved most by {check}, {quoted(largest.value)}: {largest.shift:+.2f}"
    flips = [
        Note(
            [
                *((name, found.check, *value) for name in ("tried", "flips") for value in ((), (found.value,))),
                *(
                    ("way", explanation.prediction, found.prediction, found.check, *value)
                    for value in ((), (found.value,))
                ),
            ],
            f"{found.check}: {quoted(found.value)}",
        )
        for found in explanation.counterfactuals
    ]
    groups += [("control", check) for check in explanation.controls]
    groups += [
        ("control flips", check)
        for check, trials in explanation.controls.items()
        if any(trial.flipped for trial in trials)
    ]
    groups += [("errors", check) for check in explanation.errors]
    groups += [("labelled for accuracy",)] * (explanation.is_wrong is not None) + [("wrong",)] * bool(
        explanation.is_wrong
    )
    error = explanation.error_note if explanation.counterfactuals else None  # Otherwise the reason has it.
    return [Note(groups, error or remark, warns=bool(error)), *flips]


def _baseline_notes(baseline: Baseline, number: int, explanation: Audited) -> list[Note]:
    """The notes on what was fixed and what was broken, with each variant that broke a check in that check's group."""
    before, outcomes = baseline.changes.get(number, (None, {}))
    remarks = [
        f"{outcome}: the baseline said {quoted(before)}"
        if name == ACCURACY
        else f"{outcome}: {name} {'did not flip' if outcome == 'broken' else 'flipped'} it in the baseline"
        for name, outcome in outcomes.items()
    ]
    groups = [(outcome, name) for name, outcome in outcomes.items()]
    flips = [
        Note([("broken", name)] if outcomes.get(name) == "broken" else [])
        for name in (test_name(found.check) for found in explanation.counterfactuals)
    ]
    return [Note(groups, "; ".join(remarks), "broken" in outcomes.values()), *flips]
