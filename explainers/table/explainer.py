"""The table explainer and the table audit, as Python programs use them."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeAlias

import pandas as pd

from datamodules.messages import listed, python_argument_names, require
from datamodules.tabular.format import FeatureFormat, as_names
from datamodules.tabular.source import training_rows
from explainers.core.classes import ClassOptions
from explainers.core.engine import Query
from explainers.core.explainer import Explainer
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import overridden, taken_from
from explainers.table.audit import TableAuditEngine
from explainers.table.classifiers.classifier import LoadedTableClassifier
from explainers.table.engine import TableEngine
from explainers.table.records import AuditedRow, TableExplanation
from explainers.table.rows import TablePredictor, TableRow, rows_of
from explainers.table.settings import TableSettings, TableSources

RowValues: TypeAlias = Mapping[str, object] | pd.Series


def _format_and_options(arguments: dict[str, Any]) -> tuple[FeatureFormat, ClassOptions]:
    """The table's format and the classifier's options, whose entries are removed from the arguments."""
    layout = {name: value for name, value in taken_from(arguments, FeatureFormat).items() if value is not None}
    return FeatureFormat(**layout), ClassOptions(**taken_from(arguments, ClassOptions))


def _one_row(row: RowValues | pd.DataFrame, method: str) -> pd.DataFrame | list[RowValues]:
    """The argument of a `method` that takes one row, in the form that `rows_of` takes."""
    if not isinstance(row, pd.DataFrame):
        return [row]
    require(len(row) == 1, f"{method} takes one row. For several, use {method}_many.")
    return row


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
        sources = TableSources(train_data, c2c_vae, method)
        layout, options = _format_and_options(settings)
        search, training = overridden(TableSettings(), settings), training_rows(train_data, layout)
        return cls(TableEngine(classifier, training, options, sources, search, Hardware(accelerator, 32, batch_size)))

    @property
    def columns(self) -> dict[str, str]:
        """Each feature's kind, as it was inferred from the training data."""
        return {column.name: str(column) for column in self._engine.schema.columns}

    @python_argument_names()
    def explain(self, row: RowValues | pd.DataFrame, target: str | None = None, **settings: Any) -> TableExplanation:
        """Find counterfactuals of one row, toward the class `target` or else the runner-up.

        The `settings`, such as `keep` or `count`, apply to this call only.
        """
        return self._explain(next(self._queries(_one_row(row, "explain"))), target, settings)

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


class TableAudit(Explainer[TableRow, AuditedRow]):
    """Finds where a classifier flips when a column that should not matter changes. Make one with `load`."""

    _engine: TableAuditEngine

    @classmethod
    @python_argument_names()
    def load(
        cls,
        classifier: object,
        train_data: str | os.PathLike[str] | pd.DataFrame,
        columns: Sequence[str],
        *,
        accelerator: Any = "auto",
        batch_size: int | None = None,
        **options: Any,
    ) -> Self:
        """Load the classifier, which may be any that `TableCVC.load` takes.

        The arguments are the flags of `explain.py audit table`. The values to try are those of `train_data`.
        """
        layout, chosen = _format_and_options(options)
        require(not options, f"An audit of a table has no setting {listed(options)}.")
        require(as_names(columns), "--columns must name a column that should not matter.")
        loaded = LoadedTableClassifier(
            classifier, training_rows(train_data, layout), chosen, Hardware(accelerator, 32, batch_size)
        )
        engine = TableAuditEngine(TablePredictor(loaded), as_names(columns))
        engine.refuse_regressor()
        return cls(engine, layout)

    def __init__(self, engine: TableAuditEngine, layout: FeatureFormat) -> None:
        super().__init__(engine)
        self._layout = layout

    @python_argument_names()
    def audit(self, row: RowValues | pd.DataFrame) -> AuditedRow:
        """The audit of one row."""
        return next(self.audit_many(_one_row(row, "audit")))

    @python_argument_names()
    def audit_many(
        self,
        rows: pd.DataFrame | Iterable[RowValues],
        labels: Iterable[object] | None = None,
        *,
        ids: Iterable[object] | None = None,
    ) -> Iterator[AuditedRow]:
        """A record for each row, computed lazily, in order and in batches."""
        queries = map(Query, rows_of(rows, self._engine.predictor.schema.names, self._layout))
        return self._explain_many(rows, queries, None, ids, labels, {})
