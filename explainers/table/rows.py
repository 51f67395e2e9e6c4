"""The rows to explain, and the predictor that conforms them to the training data's columns and classifies them."""

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, overload
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from datamodules.messages import WarnOnce, listed, require
from datamodules.tabular.columns import CategoricalColumn, Cells, Schema, Value
from datamodules.tabular.format import FeatureFormat
from datamodules.tabular.rows import FeatureRows, RawRows
from explainers.core.classes import Regressed
from explainers.core.digests import digest
from explainers.core.predictor import Predictor
from explainers.core.runtime.batching import chunks
from explainers.table.records import row_key

if TYPE_CHECKING:
    from explainers.table.classifiers.classifier import LoadedTableClassifier

_ROWS_AT_ONCE = 256


@dataclass(frozen=True, slots=True)
class TableRow:
    """A reference to one row of a table, with its id and its label."""

    id: str
    label: str | None
    table: RawRows
    index: int


class TableRows(Sequence[TableRow]):
    """The rows of a table. Those without an id are numbered from `first_number`."""

    def __init__(self, table: RawRows, first_number: int = 0) -> None:
        self.table, self.first_number = table, first_number
        self.ids, self.labels = table.names_in("id_column"), table.names_in("label_column")

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, key: int) -> TableRow: ...

    @overload
    def __getitem__(self, key: slice) -> list[TableRow]: ...

    def __getitem__(self, key: int | slice) -> TableRow | list[TableRow]:
        if isinstance(index := range(len(self))[key], range):
            return [self[number] for number in index]
        return TableRow(self.ids[index] or str(self.first_number + index), self.labels[index], self.table, index)


def rows_of(given: Any, names: Sequence[str], layout: FeatureFormat) -> Iterator[TableRow]:
    """The rows of a DataFrame, of an array in the order of `names`, or of any iterable of dicts or Series."""
    require(
        isinstance(given, Iterable) and not isinstance(given, str | os.PathLike | Mapping | pd.Series),
        "explain_many takes a DataFrame, or a dict for each row. For one row, use explain.",
    )
    frames = (
        [given] if isinstance(given, pd.DataFrame) else (_frame(chunk, names) for chunk in chunks(given, _ROWS_AT_ONCE))
    )

    def rows() -> Iterator[TableRow]:
        done = 0
        for frame in frames:
            yield from TableRows(RawRows(frame, "The input", layout), done)
            done += len(frame)

    return rows()


def _frame(rows: Sequence[object], names: Sequence[str]) -> pd.DataFrame:
    def named(row: Any) -> dict[Hashable, object]:
        if isinstance(row, Mapping | pd.Series):
            return dict(row)
        require(
            isinstance(row, list | tuple | np.ndarray) and len(row) == len(names),
            f"A row is a dict, a Series, or the values of {listed(names)} in that order, and this is a "
            f"{type(row).__name__} of another kind or length.",
        )
        return dict(zip(names, row, strict=True))

    return pd.DataFrame(list(map(named, rows)))


RowInput = tuple[Schema, Cells]
"""A row's encoded cells, and the schema that decodes them.

That is the training data's schema, unless the row has an unseen category. Then it also has the input's new categories.
"""


class TablePredictor(Predictor[TableRow, RowInput]):
    noun = "row"

    def __init__(self, classifier: "LoadedTableClassifier") -> None:
        super().__init__(classifier, classifier.hardware)
        self.classifier, self.schema, self.label_check = classifier, classifier.schema, classifier.label_check
        self._tables: WeakKeyDictionary[RawRows, FeatureRows] = WeakKeyDictionary()
        self._others: WeakKeyDictionary[RawRows, dict[str, list[Value]]] = WeakKeyDictionary()
        self._warn_once = WarnOnce()

    def read(self, row: TableRow) -> RowInput:
        rows = self.in_schema(row.table)
        cells = rows.cells[row.index]
        return rows.schema if self.schema.unoffered(cells).any() else self.schema, cells

    def in_schema(self, table: RawRows) -> FeatureRows:
        """The table encoded in the training data's columns, with a warning about categories that those lack."""
        if (rows := self._tables.get(table)) is None:
            rows = self._tables[table] = table.in_schema(self.schema)
            for column, wider in zip(self.schema.columns, rows.schema.columns, strict=True):
                if isinstance(wider, CategoricalColumn) and wider is not column:
                    unseen = listed(wider.values[wider.offered :], 3)
                    message = f'The training data has no {unseen} in "{column.name}". That is passed on as it is.'
                    self._warn_once(message, topic=column.name)
        return rows

    def classify(self, inputs: Sequence[RowInput]) -> list[list[float]]:
        return self.classifier.answers(inputs)

    def key(self, row: TableRow) -> str:
        return row_key(row.id, Schema.row(*self.read(row)))

    def row_fields(self, row: TableRow) -> dict[str, Any]:
        schema, cells = self.read(row)
        if (others := self._others.get(row.table)) is None:
            others = self._others[row.table] = row.table.other_columns(schema.names)
        return {
            "row": schema.row(cells),
            "codes": schema.codes,
            "markers": schema.markers,
            "groups": self.classifier.grouped(self.schema).levels,
            "others": {name: values[row.index] for name, values in others.items()},
        }

    def answer_fields(self, answer: list[float]) -> dict[str, Any]:
        if not isinstance(answer, Regressed):
            return {}
        return {"value": answer.value, "threshold": answer.threshold, "positive_class": self.classes[1]}

    def identity(self, rows: Sequence[TableRow]) -> dict[str, object]:
        """The classifier's identity, with a digest of the rows' values, however their file spells them."""
        schema = self.classifier.clean_schema
        clean = cache(self.in_schema if schema is self.schema else lambda table: table.in_schema(schema))
        cells = (clean(row.table).schema.row(clean(row.table).cells[row.index]) for row in rows)
        content = digest(ascii((row.id, row.label, values)).encode() for row, values in zip(rows, cells, strict=True))
        return self.classifier.identity() | {"input": content}
