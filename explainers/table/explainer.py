"""The table explainer, as Python programs use it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import partial
from typing import Any, Self, TypeAlias

import pandas as pd

from datamodules.messages import python_argument_names, require, with_python_argument_names
from datamodules.tabular.format import FeatureFormat
from datamodules.tabular.source import training_rows
from explainers.core.classes import ClassOptions, target_index
from explainers.core.engine import Query, explain_despite_failures
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import overridden
from explainers.table.engine import TableEngine
from explainers.table.records import TableExplanation
from explainers.table.rows import rows_of
from explainers.table.settings import TableSettings, TableSources

Row: TypeAlias = Mapping[str, object] | pd.Series


class TableCVC:
    """Finds the fewest changes to a table's row that make a classifier answer differently. Make one with `load`."""

    def __init__(self, engine: TableEngine) -> None:
        self._engine = engine

    @classmethod
    @python_argument_names()
    def load(
        cls,
        classifier: object,
        train_data: str | os.PathLike[str] | pd.DataFrame | None = None,
        c2c_vae: str | os.PathLike[str] | None = None,
        *,
        method: str | Callable[[dict[str, Any], str, str], Sequence[Row]] | None = None,
        accelerator: Any = "auto",
        batch_size: int | None = None,
        **settings: Any,
    ) -> Self:
        """Load the classifier and read its training data. The arguments are the flags of `explain.py table`.

        In memory, `classifier` may be an estimator, a booster, or a function from a DataFrame to probabilities.
        `range` may be a dict such as `{"hours": (20, 60)}`, and `order` one such as `{"grade": ["low", "high"]}`.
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
    def classes(self) -> list[str]:
        """The class names, in the classifier's order."""
        return self._engine.classes

    @property
    def columns(self) -> dict[str, str]:
        """Each feature's kind, as it was inferred from the training data."""
        return {column.name: str(column) for column in self._engine.schema.columns}

    @python_argument_names()
    def explain(self, row: Row | pd.DataFrame, target: str | None = None, **settings: Any) -> TableExplanation:
        """Counterfactuals of one row, toward the class `target` or else the runner-up.

        The `settings`, such as `keep` or `count`, hold for this call.
        """
        is_frame = isinstance(row, pd.DataFrame)
        require(not is_frame or len(row) == 1, "explain takes one row. For several, use explain_many.")
        queries = self._queries(row if is_frame else [row], target)
        return next(self._engine.explain(queries, self._settings(settings)))

    @python_argument_names()
    def explain_many(
        self, rows: pd.DataFrame | Iterable[Row], target: str | None = None, **settings: Any
    ) -> Iterator[TableExplanation]:
        """An explanation for each row: lazily, in order, and batched across rows."""
        explain = partial(self._engine.explain, settings=self._settings(settings))
        return with_python_argument_names(explain_despite_failures(explain, self._queries(rows, target)))

    def _settings(self, overrides: Mapping[str, Any]) -> TableSettings | None:
        return overridden(self._engine.settings, overrides) if overrides else None

    def _queries(self, rows: Any, target: str | None) -> Iterator[Query[Any]]:
        index = target_index(target, self.classes)
        return (Query(row, index) for row in rows_of(rows, self._engine.schema.names, self._engine.layout))
