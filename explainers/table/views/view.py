"""Rows in the report, TensorBoard and exports."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from datamodules.messages import require
from explainers.reports.markdown import literal
from explainers.reports.notes import Group
from explainers.reports.view import Direction, View
from explainers.table.records import CellChange, TableCounterfactual, TableExplanation, shown
from explainers.table.views.columns import ColumnFindings, groups_of

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


class TableView(View[TableExplanation]):
    noun = TableExplanation.noun
    package = "explainers.table.views"
    size_name = "columns_changed"
    audit_sampling = "Each row got every category of a column, or a sample of up to 24 of its numbers."

    def columns(self, first: TableExplanation) -> dict[str, type]:
        return {"changes": str} | {f"{side}_{name}": object for side in ("orig", "gen") for name in first.row}

    def cells(self, one: TableExplanation, found: TableCounterfactual | None) -> dict[str, object]:
        cells: dict[str, object] = {f"orig_{name}": value for name, value in one.row.items()}
        if found:
            cells |= {f"gen_{name}": value for name, value in found.row.items()}
            cells["changes"] = "; ".join("{}: {} → {}".format(*change) for change in _spelled(found.changes))
        return cells

    def training_row(self, one: TableExplanation, found: TableCounterfactual, label: str) -> dict[str, Any]:
        require("label" not in found.row, 'A feature is named "label", as --for_training names the classes. Rename it.')
        return found.row | {"label": label}

    def example(self, one: TableExplanation) -> dict[str, object]:
        def result(found: TableCounterfactual) -> dict[str, object]:
            half = found.semifactual
            return {"changes": _spelled(found.changes), "semifactual": half and _spelled(half.changes)}

        cells = [(name, shown(value)) for name, value in one.row.items()]
        return {"cells": cells, "results": list(map(result, one.counterfactuals))}

    def groups(self, one: TableExplanation) -> Iterable[Group]:
        return groups_of(one)

    def size(self, one: TableExplanation) -> float:
        return len(one.counterfactuals[0].changes)

    def findings(
        self,
        explanations: Callable[[], Iterable[TableExplanation]],
        restored: Callable[[TableExplanation], TableExplanation],
        directions: Collection[Direction],
    ) -> ColumnFindings:
        return ColumnFindings(explanations())

    def add_findings(self, writer: "SummaryWriter", findings: ColumnFindings, step: int) -> None:
        rows = [
            f"| {literal(name)} | {findings.counts['changed', name]} | {findings.counts['changed alone', name]} |"
            for name in findings.columns()
        ]
        if rows:
            writer.add_text("findings/columns", "\n".join(["| Column | Flips | Alone |", "|---|---|---|", *rows]), step)

    def counts(self, one: TableExplanation) -> Mapping[str, int]:
        return {"changes": sum(len(best.changes) for best in one.counterfactuals[:1])}

    def closing_remark(self, counts: Counter[str], found: int) -> str:
        return f", with {counts['changes'] / found:.1f} columns changed on average." if found else "."


def _spelled(changes: Iterable[CellChange]) -> list[tuple[str, str, str]]:
    return [(change.column, shown(change.old), shown(change.new)) for change in changes]
