"""The metrics of a run over rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from datamodules.labels import class_names, name_key
from datamodules.tabular.columns import Cells
from datamodules.tabular.one_hot import OTHER, GroupedSchema, Levels, OneHotGroup
from datamodules.tabular.rows import FeatureRows
from explainers.core.classes import classes_of_labels
from explainers.core.judges import Judge
from explainers.core.metrics import Measurement, Metrics, MetricValues
from explainers.table import stored
from explainers.table.groups import group_row, outcomes_by_group
from explainers.table.records import TableExplanation
from explainers.table.search.choosing import NEIGHBOUR_COUNT
from explainers.table.search.neighbours import RowNeighbours, nearest


class TableMetrics(Metrics[TableExplanation]):
    """The metrics of counterfactual rows: their sparsity, probability, distance, plausibility and transfer."""

    names = ("columns_changed", "cost", "probability", "distance", "nn_distance", "transfer")

    def __init__(
        self,
        classes: Sequence[str],
        training: FeatureRows | None,
        labels: Sequence[str | None],
        judge: Judge[TableExplanation] | None,
        groups: Mapping[str, Levels] | None = None,
    ) -> None:
        """`labels` holds each training row's class name, or None where it has none. `groups` are the one-hot ones."""
        super().__init__(judge)
        self.training = training
        self.groups = [OneHotGroup(name, levels, (OTHER,)) for name, levels in (groups or {}).items()]
        self.reasons |= {"cost": "These records have no costs.", "probability": "A regressor has no probabilities."}
        self.neighbours: dict[str, RowNeighbours] = {}
        if training is None:
            self.reasons |= dict.fromkeys(("distance", "nn_distance"), "It needs --train_data.")
        elif by_name := classes_of_labels(class_names(filter(None, labels)), "--train_data", classes):
            numbers = np.array([by_name.get(name_key(label or ""), -1) for label in labels])
            grouped = GroupedSchema(training.schema, self.groups)
            for number, name in enumerate(classes):
                self.neighbours[name] = RowNeighbours(
                    grouped.schema, grouped.collapse(training.cells[numbers == number])
                )
        else:
            self.reasons["nn_distance"] = "It needs the --label_column that has the training rows' classes."

    def of_counterfactuals(self, explanations: Sequence[TableExplanation]) -> list[list[MetricValues]]:
        rows = self.training and stored.originals_and_counterfactuals(explanations, self.training.schema)
        grouped = rows and GroupedSchema(rows.schema, self.groups)
        cells: Iterator[Cells] = iter(grouped.collapse(rows.cells) if rows and grouped else ())

        def figures_of(explanation: TableExplanation) -> Iterator[MetricValues]:
            original = next(cells, None)
            for found in explanation.counterfactuals:
                figures: MetricValues = {"columns_changed": len(explanation.chosen_changes(found))}
                figures |= {"probability": found.probability} if explanation.value is None else {}
                figures |= {} if found.cost is None else {"cost": found.cost}
                if grouped and original is not None:
                    changed, chosen = next(cells), ~np.isin(grouped.schema.names, explanation.derived)
                    figures["distance"] = float(grouped.schema.cell_distances(original, changed)[chosen].sum())
                    if self.neighbours:
                        distances = self.neighbours[explanation.class_of(found)].distances(changed)
                        figures["nn_distance"] = float(distances[nearest(distances, NEIGHBOUR_COUNT)].mean())
                yield figures

        return [list(figures_of(explanation)) for explanation in explanations]

    def size_in_words(self, summary: Mapping[str, Any]) -> str:
        return f"A counterfactual changes {summary['columns_changed']:.1f} columns on average."

    def measure(self, explanations: Sequence[TableExplanation]) -> list[Measurement]:
        measured = zip(super().measure(explanations), explanations, strict=True)
        return [replace(measurement, group=group_row(explanation)) for measurement, explanation in measured]

    def summary(self, measured: Sequence[Measurement], timing: Mapping[str, float]) -> dict[str, Any]:
        """The summary, with each group of --by under "by". A difference is from the largest group."""
        summary = super().summary(measured, timing)
        outcomes = outcomes_by_group(measurement.group for measurement in measured if measurement.group)
        for outcome in outcomes:
            has_one_target = all(other.target == outcome.target for other in outcomes)
            name = outcome.name if has_one_target else f"{outcome.name}, to {outcome.target}"
            figures: dict[str, object] = {"inputs": outcome.inputs, "success": outcome.success, "cost": outcome.cost}
            for key in ("success_difference", "cost_difference"):
                if difference := getattr(outcome, key):
                    figures[key] = difference[0]
                    summary["intervals"].setdefault("by", {}).setdefault(name, {})[key] = list(difference[1])
            summary.setdefault("by", {})[name] = figures
        return summary
