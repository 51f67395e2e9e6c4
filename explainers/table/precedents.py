"""Training rows as precedents, which are compared by the distance that the search uses."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier

from datamodules.tabular.columns import CategoricalColumn, Value
from datamodules.tabular.format import FeatureFormat
from datamodules.tabular.one_hot import OTHER, GroupedSchema, OneHotGroup, grouped_row
from explainers.core.precedents import TrainingSet
from explainers.runs.kind import Results
from explainers.table.records import TableExplanation, described_row, shown
from explainers.table.rows import TableRows
from explainers.table.search.neighbours import RowNeighbours
from explainers.table.stored import StoredTable, as_table

_MOST_CATEGORIES = 255
"""The most categories that scikit-learn's boosted trees take in a column."""


class TrainingTable(TrainingSet[TableExplanation]):
    def __init__(self, results: Results[TableExplanation], source: str, layout: FeatureFormat) -> None:
        stored = StoredTable(results, source, expects_changes=True, **vars(layout))
        rows = TableRows(replace(stored.whole, layout=layout))
        self.ids, self.labels, self.training = [row.id for row in rows], rows.labels, stored.training()
        self.levels = stored.groups
        self.groups = [OneHotGroup(name, levels, (OTHER,)) for name, levels in stored.groups.items()]
        self.grouped = GroupedSchema(self.training.schema, self.groups)
        self.features = self.grouped.collapse(self.training.cells)
        self.neighbours = RowNeighbours(self.grouped.schema, self.features)

    def label_model(self) -> Any:
        """Boosted trees, since a table's classes are seldom parted by a plane."""
        are_categories = [
            isinstance(column, CategoricalColumn) and not column.ordered and len(column.values) <= _MOST_CATEGORIES
            for column in self.grouped.schema.columns
        ]
        leaf = min(20, max(1, len(self.ids) // 20))
        return HistGradientBoostingClassifier(
            max_iter=60,
            max_depth=5,
            min_samples_leaf=leaf,
            l2_regularization=5,
            categorical_features=are_categories,
            early_stopping=False,
        )

    def distances(self, explanations: Sequence[TableExplanation]) -> NDArray[np.floating]:
        rows = as_table([replace(record, counterfactuals=()) for record in explanations]).in_schema(
            self.training.schema
        )
        return np.stack(
            [self.neighbours.distances(row) for row in GroupedSchema(rows.schema, self.groups).collapse(rows.cells)]
        )

    def is_copy(self, explanation: TableExplanation, index: int) -> bool:
        return not self._differences(explanation, index)

    def cells(self, index: int) -> Mapping[str, Value]:
        return self.training.schema.row(self.training.cells[index])

    def _differences(self, explanation: TableExplanation, index: int) -> dict[str, Value]:
        own = grouped_row(explanation.row, self.levels)
        cells = grouped_row(self.cells(index), self.levels).items()
        return {name: value for name, value in cells if _spelled(value) != _spelled(own[name])}

    def shown(self, index: int, folder: Path, beside: TableExplanation | None = None) -> Mapping[str, str]:
        """A whole row, or the cells in which it differs from an input."""
        if beside is None:
            return {"text": described_row(grouped_row(self.cells(index), self.levels))}
        differences = self._differences(beside, index)
        return {"text": f"The same but for {described_row(differences)}." if differences else "The same row."}


def _spelled(value: Value) -> str:
    """A cell without the spaces and the letter case in which a model's spelling may differ from its file's."""
    return shown(value).strip().casefold()
