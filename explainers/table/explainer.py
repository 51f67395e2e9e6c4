"""The table explainer, as Python programs use it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any, Self, TypeAlias

import pandas as pd

from datamodules.messages import python_argument_names, require
from datamodules.tabular.format import FeatureFormat
from datamodules.tabular.source import training_rows
from explainers.core.classes import ClassOptions
from explainers.core.engine import Query
from explainers.core.explainer import Explainer
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import overridden
from explainers.table.engine import TableEngine
from explainers.table.records import TableExplanation
from explainers.table.rows import TableRow, rows_of
from explainers.table.settings import TableSettings, TableSources

RowValues: TypeAlias = Mapping[str, object] | pd.Series


class TableCVC(Explainer[TableRow, TableExplanation]):
    """Finds the fewest changes to a table's row that make a classifier answer differently. Make one with `load`.

    Several threads may share an explainer. They take turns at its models.
    """

    _engine: TableEngine

    @classmethod
    @python_argument_names()
    def load(
        cls,
        classifier: object,
        train_data: str | os.PathLike[str] | pd.DataFrame | None = None,
        c2c_vae: str | os.PathLike[str] | None = None,
        *,
        method: str | Callable[[dict[str, Any], str, str], Sequence[RowValues]] | None = None,
        accelerator: Any = "auto",
        batch_size: int | None = None,
        **settings: Any,
    ) -> Self:
        """Load the classifier and read its training data. The arguments are the flags of `explain.py table`.

        In memory, `classifier` may be an estimator, a booster, or a function from a DataFrame to probabilities.
        `range` may be a dict such as `{"hours": (20, 60)}`, and `order` one such as `{"grade": ["low", "high"]}`.
        `cost` and `derive` may be dicts too. A `rule` may be a function of two DataFrames, `old` and `new`, and a
        derived column's formula a function of one.
        """
        layout, options = (
            {field.name: settings.pop(field.name) for field in fields(group) if field.name in settings}
            for group in (FeatureFormat, ClassOptions)
        )
        given = {name: value for name, value in layout.items() if value is not None}
        chosen, sources = overridden(TableSettings(), settings), TableSources(train_data, c2c_vae, method)
        training, hardware = training_rows(train_data, FeatureFormat(**given)), Hardware(accelerator, 32, batch_size)
        return cls(TableEngine(classifier, training, ClassOptions(**options), sources, chosen, hardware))

    @property
    def columns(self) -> dict[str, str]:
        """Each feature's kind, as it was inferred from the training data."""
        return {column.name: str(column) for column in self._engine.schema.columns}

    @python_argument_names()
    def explain(self, row: RowValues | pd.DataFrame, target: str | None = None, **settings: Any) -> TableExplanation:
        """Find counterfactuals of one row, toward the class `target` or else the runner-up.

        The `settings`, such as `keep` or `count`, apply to this call only.
        """
        is_frame = isinstance(row, pd.DataFrame)
        require(not is_frame or len(row) == 1, "explain takes one row. For several, use explain_many.")
        return self._explain(next(self._queries(row if is_frame else [row])), target, settings)

    @python_argument_names()
    def explain_many(
        self,
        rows: pd.DataFrame | Iterable[RowValues],
        target: str | None = None,
        *,
        ids: Iterable[object] | None = None,
        labels: Iterable[object] | None = None,
        **settings: Any,
    ) -> Iterator[TableExplanation]:
        """Yield an explanation for each row, lazily and in order. The searches are batched across rows.

        `ids` and `labels` go into the rows' records, in place of an id column and a label column.
        """
        return self._explain_many(rows, self._queries(rows), target, ids, labels, settings)

    def _queries(self, rows: object) -> Iterator[Query[TableRow]]:
        return map(Query, rows_of(rows, self._engine.schema.names, self._engine.layout))
