"""The audit of a table's columns, which swaps each cell for its column's other values, one at a time."""

from collections.abc import Sequence

import numpy as np

from datamodules.messages import require
from datamodules.tabular.coding import number_levels
from datamodules.tabular.columns import CategoricalColumn, Cells, Column, DateColumn, NumericColumn
from explainers.audit.engine import AuditEngine, Variant
from explainers.table.records import AuditedRow, SwappedRow, changes_between, shown
from explainers.table.rows import RowInput, TablePredictor, TableRow

_CELLS_TOGETHER = 2**20
"""The most cells in the variants that are held in memory at once."""
_CATEGORIES_OF_REVISION_1 = 100


class TableAuditEngine(AuditEngine[TableRow, RowInput, None, AuditedRow]):
    record_type = AuditedRow
    predictor: TablePredictor

    def __init__(self, predictor: TablePredictor, columns: Sequence[str]) -> None:
        classifier, self.grouped = predictor.classifier, predictor.classifier.grouped(predictor.schema)
        schema, training = self.grouped.schema, self.grouped.collapse(classifier.training.cells)
        places = dict.fromkeys(self.grouped.place_of(name, "--columns") for name in columns)
        self.cells = {place: _cells_to_try(schema.columns[place], training[:, place]) for place in places}
        names, size = [schema.names[place] for place in places], sum(map(len, self.cells.values())) * len(schema.names)
        super().__init__(predictor, None, names, names, most_rows=max(1, _CELLS_TOGETHER // max(1, size)))
        self.is_known_by_weights = classifier.is_known_by_weights
        self.changed_since_revision_1 = any(
            len(cells) > _CATEGORIES_OF_REVISION_1
            or self.grouped.is_group[place]
            or isinstance(schema.columns[place], DateColumn)
            for place, cells in self.cells.items()
        )

    def refuse_regressor(self) -> None:
        require(
            self.predictor.classifier.regression is None,
            "An audit takes no regressor. Give a function that returns a class's name for each row, with --labels.",
        )

    def variants(self, row: TableRow) -> list[Variant[RowInput]]:
        """The row with each other value of each audited column. A missing cell is skipped, having no value to swap."""
        self.refuse_regressor()
        schema, cells = self.predictor.read(row)
        grouped = self.predictor.classifier.grouped(schema)
        original, (collapsed,), variants = schema.row(cells), grouped.collapse(cells[None]), []
        for place, values in self.cells.items():
            column, old = grouped.schema.columns[place], collapsed[place]
            others = values[values != old] if not np.isnan(old) else values[:0]
            rows = np.where(np.arange(len(collapsed)) == place, others[:, None], collapsed)
            for value, swapped in zip(others.tolist(), grouped.expand(rows, cells[None]), strict=True):
                tried = shown(column.value(value))
                tried = tried if isinstance(column, NumericColumn) else f"{shown(column.value(old))} → {tried}"
                changed = schema.row(swapped)
                found = SwappedRow(changed, 0, changes_between(original, changed), check=column.name, value=tried)
                variants.append(Variant((schema, swapped), found))
        return variants


def _cells_to_try(column: Column, training: Cells) -> Cells:
    """Every category of a column, or up to 24 of its numbers."""
    return np.arange(column.offered, dtype=float) if isinstance(column, CategoricalColumn) else number_levels(training)
