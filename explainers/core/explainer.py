"""What the explainer classes of the Python API share: from a program's arguments to the engine's queries."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from datamodules.files.cells import cell
from datamodules.messages import require, with_python_argument_names
from explainers.core.classes import target_index
from explainers.core.engine import Engine, Query
from explainers.core.records import AnyRow, Explained
from explainers.core.settings import overridden

_CHECKED = 500
"""The number of inputs on which the classifier is checked before the first one is explained."""
_END: Any = object()

Item = TypeVar("Item")


class Explainer(Generic[AnyRow, Explained]):
    """A loaded engine, as Python programs use it. Several threads may share one, and take turns at its models."""

    def __init__(self, engine: Engine[AnyRow, Any, Any, Explained]) -> None:
        self._engine = engine

    @property
    def classes(self) -> list[str]:
        """The class names, in the classifier's order."""
        return list(self._engine.classes)

    def _explain(self, query: Query[AnyRow], target: str | None, settings: Mapping[str, object]) -> Explained:
        query, engine = replace(query, target=target_index(target, self.classes)), self._engine_with(settings)
        engine.predictor.check([query.row])
        return engine.explain_one(query)

    def _explain_many(
        self,
        inputs: object,
        queries: Iterable[Query[AnyRow]],
        target: str | None,
        ids: Iterable[object] | None,
        labels: Iterable[object] | None,
        settings: Mapping[str, object],
    ) -> Iterator[Explained]:
        """Explain the queries lazily. The arguments are checked at once, and each input when its query is reached."""
        index, engine = target_index(target, self.classes), self._engine_with(settings)
        queries = (replace(query, target=index) for query in queries)
        queries = with_ids_and_labels(queries, inputs, f"{engine.predictor.noun}s", ids, labels)
        if isinstance(inputs, Sized):  # An iterator is not read ahead, since its next input may be slow to come.
            first = list(islice(queries, _CHECKED))
            engine.predictor.check([query.row for query in first])
            queries = chain(first, queries)
        return with_python_argument_names(engine.explain(queries))

    def _engine_with(self, settings: Mapping[str, object]) -> Engine[AnyRow, Any, Any, Explained]:
        return self._engine.with_settings(overridden(self._engine.settings, settings)) if settings else self._engine


def column_values(values: Any, name: str) -> Iterable[object]:
    """The values of a list, a Series or a table of one column. Iterating over a table would give its column names."""
    require(not isinstance(values, Mapping), f"The {name} are a mapping. Give a list, such as one of its values.")
    require(not isinstance(values, str), f"The {name} are one string. Give a list, with one for each input.")
    shape: tuple[int, ...] = getattr(values, "shape", ())
    if len(shape) != 2:
        return values
    require(shape[1] == 1, f'The {name} are a table of {shape[1]} columns. Give one of them, as in frame["text"].')
    return values[values.column_names[0]] if hasattr(values, "column_names") else np.asarray(values, object)[:, 0]


def zip_column(
    items: Iterable[Item], inputs: object, noun: str, values: object, name: str
) -> Iterator[tuple[Item, Any]]:
    """Pair each item with its value in a column, which must be as long as the `inputs` that the items came from."""
    values = column_values(values, name)
    if isinstance(inputs, Sized) and isinstance(values, Sized):
        sizes = f"{len(inputs)} {noun} and {len(values)} {name}"
        require(len(inputs) == len(values), f"There are {sizes}. Give one for each.")

    def pairs() -> Iterator[tuple[Item, object]]:
        for item, value in zip_longest(items, values, fillvalue=_END):
            require(item is not _END and value is not _END, f"The {noun} and the {name} differ in number.")
            yield item, value

    return pairs()


def with_ids_and_labels(
    queries: Iterable[Query[AnyRow]], inputs: object, noun: str, ids: object, labels: object
) -> Iterable[Query[AnyRow]]:
    """The queries that came from the `inputs`, with the `ids` and the `labels` that are given."""
    for field, values in (("id", ids), ("label", labels)):
        if values is not None:
            queries = _with_field(zip_column(queries, inputs, noun, values, f"{field}s"), field)
    return queries


def _with_field(pairs: Iterable[tuple[Query[Any], Any]], field: str) -> Iterator[Query[Any]]:
    """The queries, with each one's value as the id or label of its row. A missing value changes nothing."""
    for query, value in pairs:
        text = "" if value is pd.NA else cell(value.item() if getattr(value, "ndim", None) == 0 else value).strip()
        yield replace(query, row=replace(query.row, **{field: text})) if text else query
