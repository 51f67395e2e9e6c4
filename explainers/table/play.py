"""A table's rows on the page of `explain.py play`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import gradio as gr

from datamodules.messages import require
from datamodules.tabular.columns import CategoricalColumn, Column, DateColumn, Value
from datamodules.tabular.one_hot import grouped_row
from explainers.core.engine import Query
from explainers.play.player import Player, Values, safe_choices, safe_label
from explainers.table.audit import TableAuditEngine
from explainers.table.engine import TableEngine
from explainers.table.records import TableCounterfactual, TableExplanation, shown
from explainers.table.rows import TableRow, rows_of

_MOST_CHOICES = 1000
"""The most categories that a dropdown lists. Any other category can be typed."""
_LONGEST_CELL = 10_000


class TablePlayer(Player[TableRow]):
    """The form in which a user edits a row, with one field for each column."""

    parts = "columns"
    engine: TableEngine

    def __init__(self, engine: TableEngine, auditor: TableAuditEngine) -> None:
        super().__init__(engine, auditor)
        self.grouped, self.schema = engine.grouped, engine.grouped.schema

    def fields(self) -> list[gr.Dropdown | gr.Number | gr.Textbox]:
        with gr.Row(elem_id="cells"):
            return [_field(column) for column in self.schema.columns]

    def row(self, id: str, values: Values) -> TableRow:
        cells = [None if value in ("", shown(None)) else value for value in values]
        require(any(value is not None for value in cells), "Fill in a row, and its probabilities appear here.")
        longest = max(len(str(value)) for value in cells)
        require(longest <= _LONGEST_CELL, f"A cell has {longest:,} characters, and the limit is {_LONGEST_CELL:,}.")
        row = dict(zip(self.schema.names, cells, strict=True))
        for group in self.grouped.groups:
            level = row.pop(group.name)
            require(level in group.column.values, f'Choose one of the listed values for "{group.name}".')
            for dummy, own in group.levels.items():
                column = self.grouped.model.columns[self.grouped.model.names.index(dummy)]
                row[dummy] = own == level if isinstance(column.value(0), bool) else int(own == level)
        return replace(next(rows_of([row], (), self.engine.layout)), id=id)

    def values_of(self, row: TableRow) -> Values:
        schema, cells = self.engine.predictor.read(row)
        return self._values(schema.row(cells))

    def values_of_counterfactual(self, explanation: TableExplanation, found: TableCounterfactual) -> Values:
        return self._values(found.row)

    def _values(self, row: Mapping[str, Value]) -> Values:
        row = grouped_row(row, self.grouped.levels)
        return [
            shown(row[column.name]) if isinstance(column, CategoricalColumn) else row[column.name]
            for column in self.schema.columns
        ]

    def lockable(self, values: Values) -> list[str]:
        return self.schema.names

    def search(self, query: Query[TableRow], locked: Sequence[str]) -> Iterator[TableExplanation]:
        settings = self.engine.settings
        return self.engine.with_settings(replace(settings, keep=(*settings.keep, *locked))).follow(query)


def _field(column: Column) -> gr.Dropdown | gr.Number | gr.Textbox:
    options: dict[str, Any] = {"value": None, "label": safe_label(column.name), "min_width": 150, "interactive": True}
    if isinstance(column, CategoricalColumn):
        choices = [shown(value) for value in (*column.values[: min(column.offered, _MOST_CHOICES)], None)]
        return gr.Dropdown(safe_choices(choices), allow_custom_value=True, **options)
    if isinstance(column, DateColumn):
        return gr.Textbox(placeholder=str(column.value(column.high)), **options)
    return gr.Number(step=10**-column.decimals, **options)
