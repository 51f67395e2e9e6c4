"""The audit of a table's columns, which swaps each cell for its column's other values, one at a time."""

from collections.abc import Sequence
from math import isnan

from datamodules.tabular.coding import levels_of
from datamodules.tabular.columns import CategoricalColumn, NumericColumn
from datamodules.tabular.format import FeatureFormat
from explainers.audit.engine import AuditEngine, Variant
from explainers.table.records import AuditedRow, CellChange, SwappedRow, shown
from explainers.table.rows import RowInput, TablePredictor, TableRow

_CELLS_TOGETHER = 2**20
"""The most cells in the variants that are held in memory at once."""
_CATEGORIES_OF_REVISION_1 = 100


class TableAuditEngine(AuditEngine[TableRow, RowInput, None, AuditedRow]):
    record_type = AuditedRow
    predictor: TablePredictor

    def __init__(self, predictor: TablePredictor, columns: Sequence[str]) -> None:
        classifier, schema = predictor.classifier, predictor.schema
        names = list(dict.fromkeys(FeatureFormat().columns_named("columns", columns, schema.names)))
        self.values = {
            index: column.values[: column.offered]
            if isinstance(column := schema.columns[index], CategoricalColumn)
            else levels_of(column, classifier.training.cells[:, index])
            for index in map(schema.names.index, names)
        }
        cells = sum(map(len, self.values.values())) * len(schema.names)
        super().__init__(predictor, None, names, names, most_rows=max(1, _CELLS_TOGETHER // max(1, cells)))
        self.is_known_by_weights = classifier.is_known_by_weights
        self.changed_since_revision_1 = any(len(values) > _CATEGORIES_OF_REVISION_1 for values in self.values.values())

    def variants(self, row: TableRow) -> list[Variant[RowInput]]:
        """The row with each other value of each audited column. A missing cell is skipped, having no value to swap."""
        schema, cells = self.predictor.read(row)
        original, variants = schema.row(cells), []
        for index, values in self.values.items():
            column, old = schema.columns[index], original[schema.names[index]]
            for value in (value for value in values if value != old and not isnan(cells[index])):
                swapped = cells.copy()
                swapped[index] = value if isinstance(column, NumericColumn) else column.index_of(value)
                changes = (CellChange(column.name, old, value),)
                tried = shown(value) if isinstance(column, NumericColumn) else f"{shown(old)} → {shown(value)}"
                found = SwappedRow(schema.row(swapped), 0, changes, check=column.name, value=tried)
                variants.append(Variant((schema, swapped), found))
        return variants
