"""How an audit is shown, where that differs from explanations of the same kind of input."""

from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from explainers.audit.records import Audited
from explainers.audit.summary import FIGURES_FILE, NOTICEABLE, AuditSummary, by_value
from explainers.core.judges import Answers
from explainers.reports.view import Direction, Group, Note, View, quoted
from lightning_modules.training.shared_files import write_json

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


class AuditView(View[Any], abstract=True):
    """The view of a kind's audits inherits from this, and then from the kind's own view."""

    template = "audit.html"
    outcomes = ("flipped", "held")
    flips_first = True
    noticeable = NOTICEABLE

    def findings(
        self,
        explanations: Callable[[], Iterable[Any]],
        restored: Callable[[Any], Any],
        directions: Collection[Direction],
    ) -> Any:
        return AuditSummary(explanations())

    def notes(self, explanation: Any) -> list[Note]:
        return _notes(explanation)

    def is_printed(self, explanation: Any) -> bool:
        """Most inputs hold, so only those are printed that flip or could not be checked."""
        return bool(explanation.counterfactuals or explanation.errors or not explanation.prediction)

    def columns(self, first: Any) -> dict[str, type]:
        return {"check": str, "value": str} | super().columns(first)  # type: ignore[safe-super]

    def cells(self, explanation: Any, found: Any) -> dict[str, object]:
        own = {"check": found.check, "value": found.value} if found else {}
        return own | super().cells(explanation, found)  # type: ignore[safe-super]

    def training_labels(self, explanation: Any, answers: Answers | None) -> Sequence[str | None]:
        """A variant keeps the meaning, and so the label."""
        return [explanation.label] * len(explanation.counterfactuals)

    def add_figures(self, writer: "SummaryWriter", findings: Any, step: int) -> dict[str, float]:
        tested = [(check, effect) for check, effect in findings.own.checks.items() if effect.inputs]
        names = ("rate", "mean_shift")
        return {f"audit/{check}.{name}": getattr(effect, name) for check, effect in tested for name in names}

    def save_overview(self, explanations: Iterable[Any], findings: Any, folder: Path) -> None:
        write_json(folder / FIGURES_FILE, findings.to_dict())


def _notes(record: Audited) -> list[Note]:
    applied = {check: trials for check, trials in record.checks.items() if trials}
    groups: list[Group] = [("tried", check) for check in applied]
    groups += [("tried", check, value) for check, trials in applied.items() for value in by_value(trials)]
    every = [(check, trial) for check, trials in applied.items() for trial in trials]
    check, largest = max(every, key=lambda pair: abs(pair[1].shift), default=("", None))
    remark = None
    if largest and not record.counterfactuals and abs(largest.shift) >= NOTICEABLE:
        remark = f"moved most by {check}, {quoted(largest.value)}: {largest.shift:+.2f}"
    flips = [
        Note([("flips", found.check), ("flips", found.check, found.value)], f"{found.check}: {quoted(found.value)}")
        for found in record.counterfactuals
    ]
    groups += [("errors", check) for check in record.errors]
    error = record.error_note if record.counterfactuals else None  # Otherwise the reason has it.
    return [Note(groups, error or remark, warns=bool(error)), *flips]
