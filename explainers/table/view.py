"""Rows in the report, TensorBoard and exports: which columns flip a model, which way, and by how much."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from datamodules.files.cells import cell
from datamodules.messages import require
from explainers.core.cards import escape_markdown
from explainers.reports.view import Direction, Group, View
from explainers.table.records import CellChange, TableCounterfactual, TableExplanation, shown

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


MOST_CHANGES_SHOWN = 6


def _amount(explanation: TableExplanation, change: CellChange) -> float | None:
    """The signed size of a change from one number to another, or None for any other change."""
    marker = explanation.markers.get(change.column)
    numbers = [value for value in (change.old, change.new) if type(value) in (int, float) and value != marker]
    if len(numbers) != 2 or change.column in explanation.codes:
        return None
    return float(numbers[1]) - float(numbers[0])  # type: ignore[arg-type]


def _way(explanation: TableExplanation, change: CellChange) -> str:
    """The way in which a cell changed: "up", "down", or "to" and its new value."""
    amount = _amount(explanation, change)
    return f"to {shown(change.new)}" if amount is None else "up" if amount > 0 else "down"


def groups_of(explanation: TableExplanation) -> Iterator[Group]:
    """The report's groups that an explanation belongs to, judged by its best counterfactual."""
    for best in explanation.counterfactuals[:1]:
        yield "changes", min(len(best.changes), MOST_CHANGES_SHOWN)
        for change in best.changes:
            key = (explanation.prediction, explanation.target, change.column)
            yield from [("changed", change.column), ("column", *key), ("way", *key, _way(explanation, change))]
            if len(best.changes) == 1:
                yield from [("changed alone", change.column), ("alone", *key)]


@dataclass
class ChangeSummary:
    """The number of rows in which a column changed in one way, and the sizes of those changes."""

    rows: int = 0
    amounts: Counter[float] = field(default_factory=Counter)
    """The count of each size of change. Sizes are rounded to four significant digits, so that there are few."""

    def quantile(self, share: float) -> str:
        amounts = sorted(self.amounts)
        totals = accumulate(self.amounts[amount] for amount in amounts)
        return cell(next(amount for amount, total in zip(amounts, totals, strict=True) if total >= share * self.rows))


class ColumnFindings:
    """Counts of the columns that the best counterfactuals changed, and of the ways in which they changed."""

    most_changes = MOST_CHANGES_SHOWN

    def __init__(self, explanations: Iterable[TableExplanation]) -> None:
        self.counts: Counter[Group] = Counter()
        self._ways: dict[Group, dict[str, ChangeSummary]] = defaultdict(lambda: defaultdict(ChangeSummary))
        for explanation in explanations:
            self.counts.update(groups_of(explanation))
            for change in explanation.counterfactuals[0].changes if explanation.counterfactuals else ():
                way = self._ways[explanation.prediction, explanation.target, change.column][_way(explanation, change)]
                way.rows += 1
                if (amount := _amount(explanation, change)) is not None:
                    way.amounts[float(f"{abs(amount):.4g}")] += 1

    def columns(self, direction: Direction | None = None) -> list[str]:
        """The columns that changed, in all flips or in those of one direction, the commonest first."""
        start = ("changed",) if direction is None else ("column", *direction)
        return [str(group[-1]) for group, _ in self.counts.most_common() if group[:-1] == start]

    def ways(self, direction: Direction, column: str) -> list[tuple[str, ChangeSummary]]:
        """The ways in which a column changed in the flips of one direction, the commonest first."""
        return sorted(self._ways[*direction, column].items(), key=lambda named: -named[1].rows)

    @property
    def sizes(self) -> dict[int, int]:
        """The number of rows for each number of changes. `most_changes` also counts the rows that took more."""
        sizes = range(1, MOST_CHANGES_SHOWN + 1)
        largest = max((size for size in sizes if self.counts["changes", size]), default=0)
        return {size: self.counts["changes", size] for size in sizes[:largest]}


class TableView(View[TableExplanation]):
    noun = TableExplanation.noun
    package = "explainers.table"
    size_name = "columns_changed"
    audit_sampling = "Each row got every category of a column, or a sample of up to 24 of its numbers."

    def columns(self, first: TableExplanation) -> dict[str, type]:
        return {"changes": str} | {f"{side}_{name}": object for side in ("orig", "gen") for name in first.row}

    def cells(self, explanation: TableExplanation, found: TableCounterfactual | None) -> dict[str, object]:
        cells: dict[str, object] = {f"orig_{name}": value for name, value in explanation.row.items()}
        if found:
            cells |= {f"gen_{name}": value for name, value in found.row.items()}
            cells["changes"] = "; ".join("{}: {} → {}".format(*change) for change in _spelled(found.changes))
        return cells

    def training_row(self, explanation: TableExplanation, found: TableCounterfactual, label: str) -> dict[str, Any]:
        require("label" not in found.row, 'A feature is named "label", as --for_training names the classes. Rename it.')
        return found.row | {"label": label}

    def example(self, explanation: TableExplanation) -> dict[str, object]:
        def result(found: TableCounterfactual) -> dict[str, object]:
            semifactual = found.semifactual
            return {"changes": _spelled(found.changes), "semifactual": semifactual and _spelled(semifactual.changes)}

        cells = [(name, shown(value)) for name, value in explanation.row.items()]
        return {"cells": cells, "results": list(map(result, explanation.counterfactuals))}

    def groups(self, explanation: TableExplanation) -> Iterable[Group]:
        return groups_of(explanation)

    def size(self, explanation: TableExplanation) -> float:
        return len(explanation.counterfactuals[0].changes)

    def findings(
        self,
        explanations: Callable[[], Iterable[TableExplanation]],
        restored: Callable[[TableExplanation], TableExplanation],
        directions: Collection[Direction],
    ) -> ColumnFindings:
        return ColumnFindings(explanations())

    def add_findings(self, writer: "SummaryWriter", findings: ColumnFindings, step: int) -> None:
        rows = [
            f"| {escape_markdown(name)} | {findings.counts['changed', name]} "
            f"| {findings.counts['changed alone', name]} |"
            for name in findings.columns()
        ]
        if rows:
            writer.add_text("findings/columns", "\n".join(["| Column | Flips | Alone |", "|---|---|---|", *rows]), step)

    def counts(self, explanation: TableExplanation) -> Mapping[str, int]:
        return {"changes": sum(len(best.changes) for best in explanation.counterfactuals[:1])}

    def closing_remark(self, counts: Counter[str], found: int) -> str:
        return f", with {counts['changes'] / found:.1f} columns changed on average." if found else "."


def _spelled(changes: Iterable[CellChange]) -> list[tuple[str, str, str]]:
    """Each change as its column, old value and new value, ready to display."""
    return [(change.column, shown(change.old), shown(change.new)) for change in changes]
