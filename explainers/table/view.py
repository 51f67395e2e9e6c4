"""Rows in the report, TensorBoard and exports: which columns flip a model, which way, and by how much."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from datamodules.files.cells import cell
from datamodules.messages import counted, require
from explainers.core.cards import escape_markdown
from explainers.reports.exports import SHARED_NAMES
from explainers.reports.view import Direction, Group, Records, View
from explainers.table.groups import group_row, outcomes_by_group
from explainers.table.records import CellChange, TableCounterfactual, TableExplanation, keeping_advice, shown

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


MOST_CHANGES_SHOWN = 6
MOST_RELATIONS = 5
_OWN_COLUMNS = {*SHARED_NAMES, "changes", "sentence", "cost", "value", "value_before", "check"}


_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:+]+)?")
_BREAKS = "breaks "


def _amount(explanation: TableExplanation, change: CellChange) -> float | None:
    """The signed size of a change between numbers, or in days between dates. None for any other change."""
    if _is_of_dates(change):
        with suppress(ValueError, TypeError):
            return (datetime.fromisoformat(str(change.new)) - datetime.fromisoformat(str(change.old))) / timedelta(1)
    marker = explanation.markers.get(change.column)
    numbers = [value for value in (change.old, change.new) if type(value) in (int, float) and value != marker]
    if len(numbers) != 2 or change.column in explanation.codes:
        return None
    return float(numbers[1]) - float(numbers[0])  # type: ignore[arg-type]


def _is_of_dates(change: CellChange) -> bool:
    return all(isinstance(value, str) and _DATE.fullmatch(value) for value in (change.old, change.new))


def _way(explanation: TableExplanation, change: CellChange) -> str:
    """The way in which a cell changed: "up", "down", "later", "earlier", or "to" and its new value."""
    if (amount := _amount(explanation, change)) is None:
        return f"to {shown(change.new)}"
    return (("down", "up"), ("earlier", "later"))[_is_of_dates(change)][amount > 0]


def groups_of(explanation: TableExplanation) -> Iterator[Group]:
    """The report's groups that an explanation belongs to, judged by its best counterfactual."""
    if row := group_row(explanation):
        yield from [("by", *row[:2])] + [("by, flipped", *row[:2])] * bool(explanation.counterfactuals)
    for best in explanation.counterfactuals[:1]:
        changes = explanation.chosen_changes(best)
        yield "changes", min(len(changes), MOST_CHANGES_SHOWN)
        yield from (("breaks", rule) for rule in best.breaks)
        for change in changes:
            key = (explanation.prediction, explanation.target, change.column)
            yield from [("changed", change.column), ("column", *key), ("way", *key, _way(explanation, change))]
            if len(changes) == 1:
                yield from [("changed alone", change.column), ("alone", *key)]


@dataclass
class ChangeSummary:
    """The number of rows in which a column changed in one way, and the sizes of those changes."""

    rows: int = 0
    amounts: Counter[float] = field(default_factory=Counter)
    """The count of each size of change. Sizes are rounded to four significant digits, so that there are few."""

    def quantile(self, share: float) -> str:
        """A quantile of the sizes, interpolated as a median of two values is."""
        return cell(float(f"{np.quantile(list(self.amounts.elements()), share):.5g}"))


class ColumnFindings:
    """Counts of the columns that the best counterfactuals changed, and of the ways in which they changed."""

    most_changes = MOST_CHANGES_SHOWN

    def __init__(self, explanations: Iterable[TableExplanation]) -> None:
        self.counts: Counter[Group] = Counter()
        self._ways: dict[Group, dict[str, ChangeSummary]] = defaultdict(lambda: defaultdict(ChangeSummary))
        self.first: TableExplanation | None = None
        """The first record with a prediction, which shows the threshold and the column of --by."""
        grouped_rows = []
        for explanation in explanations:
            self.first = self.first or (explanation if explanation.prediction else None)
            self.counts.update(groups_of(explanation))
            grouped_rows.append(group_row(explanation))
            for change in (
                explanation.chosen_changes(explanation.counterfactuals[0]) if explanation.counterfactuals else ()
            ):
                way = self._ways[explanation.prediction, explanation.target, change.column][_way(explanation, change)]
                way.rows += 1
                if (amount := _amount(explanation, change)) is not None:
                    way.amounts[float(f"{abs(amount):.4g}")] += 1
        self.outcomes = outcomes_by_group(filter(None, grouped_rows))

    @property
    def broken(self) -> list[tuple[str, str, int]]:
        """Each relation of the training rows that first results break, with the advice to keep it and their number."""
        rules = ((str(group[1]), count) for group, count in self.counts.most_common() if group[0] == "breaks")
        return [(rule, keeping_advice(rule), count) for rule, count in rules]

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
    suggests = True
    audit_sampling = "Each row got every category of a column, or a sample of up to 24 of its numbers."

    def columns(self, first: TableExplanation) -> dict[str, type]:
        own: dict[str, type] = {"changes": str} | ({"sentence": str, "cost": float} if self.suggests else {})
        own |= {} if first.value is None else {"value_before": float, "value": float}
        own |= {f"{side}_{name}": object for side in ("orig", "gen") for name in first.row}
        return own | {_export_name(name): object for name in first.others}

    def cells(self, explanation: TableExplanation, found: TableCounterfactual | None) -> dict[str, object]:
        cells: dict[str, object] = {f"orig_{name}": value for name, value in explanation.row.items()}
        cells |= {_export_name(name): value for name, value in explanation.others.items()}
        cells["value_before"] = explanation.value
        if found:
            cells |= {f"gen_{name}": value for name, value in found.row.items()}
            spelled = _spelled(explanation.shown_changes(found))
            cells["changes"] = "; ".join("{}: {} → {}".format(*change) for change in spelled)
            cells |= {"sentence": explanation.sentence(found), "cost": found.cost, "value": found.value}
        return cells

    def training_row(self, explanation: TableExplanation, found: TableCounterfactual, label: str) -> dict[str, Any]:
        require("label" not in found.row, 'A feature is named "label", as --for_training names the classes. Rename it.')
        return found.row | {"label": label}

    def example(self, explanation: TableExplanation) -> dict[str, object]:
        def result(found: TableCounterfactual) -> dict[str, object]:
            semifactual = found.semifactual
            return {
                "changes": _spelled(explanation.shown_changes(found)),
                "semifactual": semifactual and _spelled(explanation.shown_changes(semifactual)),
            }

        cells = [(name, shown(value)) for name, value in explanation.shown_row.items()]
        if explanation.by and explanation.by[0] not in explanation.shown_row:
            cells.append(explanation.by)
        return {
            "cells": cells,
            "derived": explanation.derived,
            "results": list(map(result, explanation.counterfactuals)),
        }

    def groups(self, explanation: TableExplanation) -> Iterable[Group]:
        return groups_of(explanation)

    def size(self, explanation: TableExplanation) -> float:
        return len(explanation.chosen_changes(explanation.counterfactuals[0]))

    def findings(self, run: Records[TableExplanation], directions: Collection[Direction]) -> ColumnFindings:
        return ColumnFindings(run.explanations())

    def add_findings(self, writer: "SummaryWriter", findings: ColumnFindings, step: int) -> None:
        rows = [
            f"| {escape_markdown(name)} | {findings.counts['changed', name]} "
            f"| {findings.counts['changed alone', name]} |"
            for name in findings.columns()
        ]
        if rows:
            writer.add_text("findings/columns", "\n".join(["| Column | Flips | Alone |", "|---|---|---|", *rows]), step)

    def counts(self, explanation: TableExplanation) -> Mapping[str, int]:
        best = explanation.counterfactuals[:1]
        broken = Counter(_BREAKS + rule for found in explanation.counterfactuals for rule in found.breaks)
        return {"changes": sum(len(explanation.chosen_changes(found)) for found in best), **broken}

    def closing_remark(self, counts: Counter[str], found: int) -> str:
        return f", with {counts['changes'] / found:.1f} columns changed on average." if found else "."

    def closing_notices(self, counts: Counter[str]) -> list[str]:
        rules = [(key.removeprefix(_BREAKS), count) for key, count in counts.most_common() if key.startswith(_BREAKS)]
        return [
            f"{counted(count, 'result')} {'breaks' if count == 1 else 'break'} a relation that every training row has. "
            + keeping_advice(rule)
            for rule, count in rules[:MOST_RELATIONS]
        ]


def _export_name(column: str) -> str:
    """The name under which an export has one of the input's other columns. It is clear of the export's own names."""
    return f"input_{column}" if column in _OWN_COLUMNS or column.startswith(("orig_", "gen_", "input_")) else column


def _spelled(changes: Iterable[CellChange]) -> list[tuple[str, str, str]]:
    """Each change as its column, old value and new value, ready to display."""
    return [(change.column, shown(change.old), shown(change.new)) for change in changes]
