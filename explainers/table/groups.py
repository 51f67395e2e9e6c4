"""The groups of --by: which one a row is in, and how success and cost differ between them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from datamodules.files.formats import indices_named
from datamodules.messages import UserError, listed
from datamodules.tabular.columns import NumericColumn
from datamodules.tabular.rows import FeatureRows
from explainers.audit.summary import wilson
from explainers.table.records import TableExplanation, shown

_MOST_NUMBERS = 12
"""A numeric feature with more distinct values than this is divided at its quartiles in the training data."""
MOST_GROUPS = 50

Interval = tuple[float, float]


class Grouping:
    """Assigns rows to the groups of one column, which may be a feature, a one-hot group or any other of the input."""

    def __init__(self, name: str, training: FeatureRows) -> None:
        self.name, self.quartiles = name, np.empty(0)
        for index in indices_named(name, training.schema.names)[:1]:
            self.column, cells = training.schema.columns[index], training.cells[:, index]
            if isinstance(self.column, NumericColumn) and len(np.unique(cells[~np.isnan(cells)])) > _MOST_NUMBERS:
                self.quartiles = np.unique(np.nanquantile(cells, [0.25, 0.5, 0.75], method="lower"))

    def of(self, record: TableExplanation, label_column: str) -> tuple[str, str]:
        """The column's name as the input spells it, and the row's group."""
        values = {label_column: record.label} | record.others | record.row | record.shown_row
        if not (indices := indices_named(self.name, list(values))):
            raise UserError(f'--by names "{self.name}", which is not one of the columns: {listed(values, 100)}.')
        name, value = list(values.items())[indices[0]]
        if not len(self.quartiles) or value is None or value == record.markers.get(name):
            return name, shown(value)
        ends: list[Any] = [self.column.value(end) for end in self.quartiles.tolist()]
        place = sum(value > end for end in ends)
        limits = [f"over {shown(end)}" for end in ends[:place][-1:]] + [
            f"up to {shown(end)}" for end in ends[place:][:1]
        ]
        return name, ", ".join(limits)


@dataclass
class GroupOutcome:
    """The searched rows of one group that had one target."""

    name: str
    target: str
    inputs: int = 0
    costs: list[float] = field(default_factory=list)
    """The cost of the first counterfactual of each row that has one."""
    reference: "GroupOutcome | None" = None
    """The largest group with the same target, from which differences are taken. It is None for that group itself."""

    @property
    def success(self) -> float:
        return len(self.costs) / self.inputs

    @property
    def cost(self) -> float | None:
        return fmean(self.costs) if self.costs else None

    @property
    def success_difference(self) -> tuple[float, Interval] | None:
        """The difference in success, with Newcombe's 95% interval."""
        if (other := self.reference) is None:
            return None
        (low, high), (other_low, other_high) = (wilson(len(group.costs), group.inputs) for group in (self, other))
        difference = self.success - other.success
        below, above = np.hypot(
            [self.success - low, high - self.success], [other_high - other.success, other.success - other_low]
        )
        return difference, (difference - float(below), difference + float(above))

    @property
    def cost_difference(self) -> tuple[float, Interval] | None:
        """The difference in mean cost, with Welch's 95% interval. It needs two results in each group."""
        from scipy.stats import ttest_ind

        if (other := self.reference) is None or min(len(self.costs), len(other.costs)) < 2:
            return None
        difference = fmean(self.costs) - fmean(other.costs)
        if not (np.ptp(self.costs) or np.ptp(other.costs)):
            return difference, (difference, difference)
        low, high = ttest_ind(self.costs, other.costs, equal_var=False).confidence_interval()
        return difference, (float(low), float(high))


def outcomes_by_group(rows: Iterable[tuple[str, str, float | None]]) -> list[GroupOutcome]:
    """Each group's outcome, the largest first, from each row's group, its target, and its cost if it was flipped.

    Rows with different targets are never compared, since they had different ways to go.
    """
    targets: dict[str, dict[str, GroupOutcome]] = defaultdict(dict)
    for name, target, cost in rows:
        outcome = targets[target].setdefault(name, GroupOutcome(name, target))
        outcome.inputs += 1
        outcome.costs += [] if cost is None else [cost]
    outcomes = []
    for _, groups in sorted(targets.items()):
        largest, *others = sorted(groups.values(), key=lambda outcome: (-outcome.inputs, outcome.name))[:MOST_GROUPS]
        for other in others:
            other.reference = largest
        outcomes += [largest, *others]
    return outcomes


def group_row(explanation: TableExplanation) -> tuple[str, str, float | None] | None:
    """A record as `outcomes_by_group` takes it, or None if it was skipped or has no group."""
    if explanation.by is None or explanation.status == "skipped":
        return None
    return explanation.by[1], str(explanation.target), next((found.cost for found in explanation.counterfactuals), None)
