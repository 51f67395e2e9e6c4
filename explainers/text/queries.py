"""From what a Python program calls its texts to an explainer's queries."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from itertools import islice, repeat
from typing import Any

import numpy as np

from datamodules.files.texts import TextRow
from datamodules.messages import require
from explainers.core.engine import Query

_CHECKED = 500


def queries_of(
    texts: Iterable[object], pair: str | Iterable[object] | None, target: int | None = None
) -> Iterator[Query[TextRow]]:
    """The form of the arguments is checked at once, and each text when its turn comes."""
    return (_query(number, *both, target) for number, both in enumerate(_with_pairs(column(texts, "texts"), pair)))


def first_rows(texts: Iterable[object], pair: str | Iterable[object] | None) -> list[TextRow]:
    """The rows on which a model can be checked before any is explained. An iterator has none to spare."""
    if not all(isinstance(values, Sized | None) for values in (texts, pair)):
        return []
    return [query.row for query in islice(queries_of(texts, pair), _CHECKED)]


def column(values: Any, name: str) -> Iterable[object]:
    """Going through a DataFrame or a dict would give its columns' names."""
    require(not isinstance(values, Mapping), f"The {name} are a mapping. Give a list, such as one of its values.")
    shape: tuple[int, ...] = getattr(values, "shape", ())
    if len(shape) != 2:
        return values
    require(shape[1] == 1, f'The {name} are a table of {shape[1]} columns. Give one of them, as in frame["text"].')
    return values[values.column_names[0]] if hasattr(values, "column_names") else np.asarray(values, object)[:, 0]


def _with_pairs(texts: Iterable[object], pair: str | Iterable[object] | None) -> Iterator[tuple[object, object]]:
    if pair is None or isinstance(pair, str):
        return zip(texts, repeat(pair))
    pairs = column(pair, "pairs")
    if isinstance(texts, Sized) and isinstance(pairs, Sized):
        require(len(texts) == len(pairs), f"There are {len(texts)} texts and {len(pairs)} pairs. Give one for each.")
    return zip(texts, pairs, strict=True)


def _query(number: int, text: object, pair: object, target: int | None) -> Query[TextRow]:
    if not isinstance(text, str):
        return Query(TextRow(str(number), ""), refusal=f"It is a {type(text).__name__}, not a string.")
    if pair is not None and not isinstance(pair, str):
        return Query(TextRow(str(number), str(text)), refusal=f"Its pair is a {type(pair).__name__}, not a string.")
    return Query(TextRow(str(number), str(text), pair=pair and str(pair)), target)
