"""The audit of a table's columns: each is given its other values, one at a time."""

from collections.abc import Sequence
from math import isnan
from typing import Any

from datamodules.tabular.coding import levels_of
from datamodules.tabular.columns import Categories, Cells, Numbers, Schema
from datamodules.tabular.format import FeatureFormat
from explainers.audit.engine import AuditEngine, Case, Variant
from explainers.table.classifiers.classifier import TableClassifier
from explainers.table.records import AuditedRow, CellChange, SwappedRow, row_key, shown
from explainers.table.rows import RowReader, TableRow

_CELLS_TOGETHER = 2**20
"""Of the variants that are held at once."""
_CATEGORIES_OF_REVISION_1 = 100


class TableAuditEngine(AuditEngine[TableRow]):
    def __init__(self, classifier: TableClassifier, columns: Sequence[str]) -> None:
        schema = classifier.schema
        names = list(dict.fromkeys(FeatureFormat().named("columns", columns, schema.names)))
        super().__init__(classifier, names, names, classifier.hardware)
        self.reader, self.label_check = RowReader(schema, classifier.clean_schema), classifier.label_check
        self.values = {
            place: column.values[: column.offered]
            if isinstance(column := schema.columns[place], Categories)
            else levels_of(column, classifier.training.cells[:, place])
            for place in map(schema.names.index, names)
        }
        cells = sum(map(len, self.values.values())) * len(schema.names)
        self.width = self.hardware.batch_size or max(1, min(self.width, _CELLS_TOGETHER // max(1, cells)))
        self.is_known_by_weights = classifier.is_known_by_weights
        self.changed_since_revision_1 = any(len(values) > _CATEGORIES_OF_REVISION_1 for values in self.values.values())

    def case(self, row: TableRow) -> Case:
        """A missing cell has no value to swap."""
        schema, cells = self.reader(row)
        original, variants = schema.row(cells), []
        for place, values in self.values.items():
            column, old = schema.columns[place], original[schema.names[place]]
            for value in (value for value in values if value != old and not isnan(cells[place])):
                swapped = cells.copy()
                swapped[place] = value if isinstance(column, Numbers) else column.place(value)
                changes = (CellChange(column.name, old, value),)
                tried = shown(value) if isinstance(column, Numbers) else f"{shown(old)} → {shown(value)}"
                found = SwappedRow(schema.row(swapped), 0, changes, check=column.name, value=tried)
                variants.append(Variant((schema, swapped), found))
        record = AuditedRow(
            id=row.id, label=row.label, row=original, codes=schema.codes, markers=schema.markers, status="skipped"
        )
        return Case(record, (schema, cells), variants)

    def ask(self, inputs: Sequence[tuple[Schema, Cells]]) -> Any:
        return self.classifier.answers(inputs)

    def probabilities(self, rows: Sequence[TableRow]) -> Any:
        return self.ask(list(map(self.reader, rows)))

    def key(self, row: TableRow) -> str:
        return row_key(row.id, Schema.row(*self.reader(row)))

    def check(self, rows: Sequence[TableRow]) -> None:
        self.label_check.on_sample(rows, self.probabilities, "rows")

    def identity(self, rows: Sequence[TableRow]) -> dict[str, object]:
        return {**self.classifier.identity(), "input": self.reader.digest(rows)}
