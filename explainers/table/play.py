"""A table's rows on the page of `explain.py play`."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import gradio as gr

from datamodules.files.cells import cell
from datamodules.files.formats import indices_named
from datamodules.messages import require
from datamodules.tabular.columns import CategoricalColumn, Column, DateColumn, Value
from datamodules.tabular.one_hot import grouped_row
from explainers.core.engine import Query
from explainers.play.player import Player, Values, safe_choices, safe_label
from explainers.table.audit import TableAuditEngine
from explainers.table.engine import TableEngine
from explainers.table.records import SwappedRow, TableCounterfactual, TableExplanation, shown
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

    def fields(self) -> list[gr.Dropdown | gr.Textbox]:
        with gr.Row(elem_id="cells"):
            return [_field(column, place) for place, column in enumerate(self.schema.columns)]

    def row(self, id: str, values: Values) -> TableRow:
        cells = [None if value in ("", shown(None)) else value for value in values]
        require(any(value is not None for value in cells), "Fill in a row, and its probabilities appear here.")
        longest = max(len(str(value)) for value in cells)
        require(longest <= _LONGEST_CELL, f"A cell has {longest:,} characters, and the limit is {_LONGEST_CELL:,}.")
        row = dict(zip(self.schema.names, map(_typed, self.schema.columns, cells), strict=True))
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
            shown(row[column.name]) if isinstance(column, CategoricalColumn) else cell(row[column.name])
            for column in self.schema.columns
        ]

    def lockable(self, values: Values) -> list[str]:
        return self.schema.names

    def has(self, row: TableRow, part: str) -> bool:
        return len(indices_named(part, self.schema.names)) == 1

    def touches(self, row: TableRow, locked: Sequence[str]) -> Callable[[SwappedRow], bool]:
        names = {self.schema.names[self.grouped.place_of(part, "")] for part in locked}
        return lambda variant: variant.check in names

    def warnings(self, row: TableRow) -> list[str]:
        (schema, cells), warnings = self.engine.predictor.read(row), []
        for known, column, number in zip(self.grouped.model.columns, schema.columns, cells.tolist(), strict=True):
            value = shown(column.value(number))
            if math.isnan(number):
                warnings.append(f"{known.name} is empty, so the model gets a missing value.")
            elif isinstance(known, CategoricalColumn) and number >= known.offered:
                similar = get_close_matches(value, list(map(shown, known.values[: known.offered])), 1)
                guess = f' Did you mean "{similar[0]}"?' if similar else ""
                warnings.append(f'The training data has no "{value}" in {known.name}.{guess}')
            elif not known.low <= number <= known.high:
                low, high = (shown(known.value(end)) for end in (known.low, known.high))
                warnings.append(f"{known.name} is {value}, and the training data has only {low} to {high}.")
        return warnings

    def search(self, query: Query[TableRow], locked: Sequence[str]) -> Iterator[TableExplanation]:
        settings = self.engine.settings
        return self.engine.with_settings(replace(settings, keep=(*settings.keep, *locked))).follow(query)


def _field(column: Column, place: int) -> gr.Dropdown | gr.Textbox:
    options: dict[str, Any] = {"value": None, "label": safe_label(column.name), "min_width": 150, "interactive": True}
    if isinstance(column, CategoricalColumn):
        choices = [shown(value) for value in (*column.values[: min(column.offered, _MOST_CHOICES)], None)]
        # The page's script finds a menu's choices by its id.
        return gr.Dropdown(safe_choices(choices), allow_custom_value=True, elem_id=f"cell-{place}", **options)
    # A browser's field for numbers would drop a word without a message.
    return gr.Textbox(
        placeholder=f"{shown(column.value(column.low))} to {shown(column.value(column.high))}", max_lines=1, **options
    )


def _typed(column: Column, value: Any) -> Any:
    """A field's value as a cell. It raises a `UserError` if a column of numbers has anything else."""
    if value is None or isinstance(column, CategoricalColumn | DateColumn):
        return value
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    require(math.isfinite(number), f'"{value}" is not a number. Give {column.name} one, with a point for decimals.')
    return int(number) if number.is_integer() and not column.decimals else number
