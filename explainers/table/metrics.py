"""The metrics of a run over rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from datamodules.labels import class_names, name_key
from datamodules.tabular.columns import Cells
from datamodules.tabular.rows import FeatureRows
from explainers.core.classes import classes_of_labels
from explainers.core.judges import Judge
from explainers.core.metrics import Metrics, MetricValues
from explainers.table import stored
from explainers.table.records import TableExplanation
from explainers.table.search.choosing import NEIGHBOUR_COUNT
from explainers.table.search.neighbours import RowNeighbours, nearest


class TableMetrics(Metrics[TableExplanation]):
    """The metrics of counterfactual rows: their sparsity, probability, distance, plausibility and transfer."""

    names = ("columns_changed", "probability", "distance", "nn_distance", "transfer")

    def __init__(
        self,
        classes: Sequence[str],
        training: FeatureRows | None,
        labels: Sequence[str | None],
        judge: Judge[TableExplanation] | None,
    ) -> None:
        """`labels` holds the class name of each training row, or None where it has none."""
        super().__init__(judge)
        self.training = training
        self.neighbours: dict[str, RowNeighbours] = {}
        if training is None:
            self.reasons |= dict.fromkeys(("distance", "nn_distance"), "It needs --train_data.")
        elif by_name := classes_of_labels(class_names(filter(None, labels)), "--train_data", classes):
            numbers = np.array([by_name.get(name_key(label or ""), -1) for label in labels])
            for number, name in enumerate(classes):
                self.neighbours[name] = RowNeighbours(training.schema, training.cells[numbers == number])
        else:
            self.reasons["nn_distance"] = "It needs the --label_column that has the training rows' classes."

    def of_counterfactuals(self, explanations: Sequence[TableExplanation]) -> list[list[MetricValues]]:
        rows = self.training and stored.originals_and_counterfactuals(explanations, self.training.schema)
        cells: Iterator[Cells] = iter(rows.cells if rows else ())

        def figures_of(explanation: TableExplanation) -> Iterator[MetricValues]:
            original = next(cells, None)
            for found in explanation.counterfactuals:
                figures: MetricValues = {"columns_changed": len(found.changes), "probability": found.probability}
                if rows and original is not None:
                    changed = next(cells)
                    figures["distance"] = float(rows.schema.cell_distances(original, changed).sum())
                    if self.neighbours:
                        distances = self.neighbours[explanation.class_of(found)].distances(changed)
                        figures["nn_distance"] = float(distances[nearest(distances, NEIGHBOUR_COUNT)].mean())
                yield figures

        return [list(figures_of(explanation)) for explanation in explanations]
