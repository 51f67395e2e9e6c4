"""What kind of column each one is, judged by the training data."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from datamodules.labels import name_key, natural_order
from datamodules.messages import listed, log, require
from datamodules.tabular.columns import OBJECT_TYPES, Categories, Cells, Column, Numbers, plain
from datamodules.tabular.numerals import NumberReader, are_numbers, have_leading_zeros, have_units

_MISSING_MARKS = {"?", "na", "n/a", "#n/a", "<na>", "nan", "null"}
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|index|no\.?|nr\.?)|unnamed: \d+|row.?n\w+)|.*[a-z]I[dD]")
_FEW_VALUES = 10
_MOST_DECIMALS = 6


def looks_missing(value: object) -> bool:
    return isinstance(value, str) and name_key(value) in _MISSING_MARKS


def refuse_unnamed_marks(values: Sequence[object], name: str, numbers: NumberReader) -> None:
    """Whether a model was trained on `?` as a category or as a missing value cannot be told from the file."""
    flag = numbers.layout.flag
    marks = [] if numbers.layout.missing else list(filter(looks_missing, values))
    require(
        not marks,
        f'{numbers.source} has "{next(iter(marks), "")}" in "{name}". If it stands for a missing value, name it in '
        f"{flag}missing. If the classifier knows it as a category, pass {flag}missing ''.",
    )


def typed(cells: pd.Series, name: str, numbers: NumberReader, are_codes: bool) -> pd.Series:
    """A column of strings in the dtype that pandas would give its clean file, except that 007 stays text."""
    if (plain_numbers := numbers.plain(cells)) is not None:
        return plain_numbers
    distinct = cells.dropna().drop_duplicates()
    numeric = are_numbers(distinct)
    words = distinct[~numeric]
    refuse_unnamed_marks(words[words.str.len() < 5].tolist(), name, numbers)
    flag = numbers.layout.flag
    require(
        are_codes or not _are_amounts(words),
        f'{numbers.source} has units in "{name}", such as "{next(iter(words), "")}". Save plain numbers, '
        f"or name the column in {flag}categorical or {flag}drop.",
    )
    mostly_numbers = not are_codes and numeric.sum() > max(_FEW_VALUES, 9 * len(words))
    if (words.empty or mostly_numbers) and not have_leading_zeros(distinct).any():
        return numbers.read(cells, name)
    if len(distinct) <= _FEW_VALUES and {*distinct.str.lower()} <= {"true", "false"}:
        return (cells.str.lower() == "true").astype(object).where(cells.notna(), np.nan).infer_objects()
    cells = cells if are_codes else _in_one_case(cells, distinct, name, flag)
    return pd.Series(cells.to_numpy(object, na_value=np.nan)).infer_objects()


def _are_amounts(words: pd.Series) -> bool:
    """A few terms such as `36 months` are categories, and so are `1st` to `12th`."""
    if len(words) > _FEW_VALUES and words.str.fullmatch(r"-?[0-9][0-9.,]* ?[^0-9]{1,6}").all():
        return bool(words.str.replace(r"^[-0-9., ]+", "", regex=True).nunique() == 1 or have_units(words).all())
    return bool(len(words) and have_units(words).all())


def _in_one_case(cells: pd.Series, distinct: pd.Series, name: str, flag: str) -> pd.Series:
    """Categories that differ in letter case alone get their commonest spelling."""
    if distinct.str.lower().is_unique:
        return cells
    spellings = cells.value_counts(sort=False).sort_values(ascending=False, kind="stable").index.to_series()
    usual = spellings.groupby(spellings.str.lower()).transform("first")
    rare = usual[usual != spellings]
    log.warning(
        'In "%s", "%s" is read as "%s", and so on. To keep letter case apart, name the column in %scategorical.',
        *(name, rare.index[0], rare.iloc[0], flag),
    )
    return cells.map(usual)


def is_like_an_id(series: pd.Series, name: str) -> bool:
    """Texts that hardly repeat, a running number, or many whole numbers under a name such as customer_id."""
    is_named = bool(_ID_NAME.fullmatch(name))
    if not _is_numeric(series):
        filled = series.count()
        return filled > 2 * _FEW_VALUES and series.nunique() / filled > (0.5 if is_named else 0.9)
    values = series.to_numpy(np.float64, na_value=np.nan)
    values = values[~np.isnan(values)]
    is_running = len(values) > 10 * _FEW_VALUES and bool((np.diff(values) == 1).all())
    return (is_named or is_running) and series.nunique() > len(values) / 2 and bool((values == values.round()).all())


def _object_type(series: pd.Series) -> type | None:
    """The class of the cells, if they are decimals, dates or times, as those of a Parquet file may be."""
    return OBJECT_TYPES.get(pd.api.types.infer_dtype(series)) if series.dtype == object else None


def _is_numeric(series: pd.Series) -> bool:
    return series.dtype.kind in "iuf" or _object_type(series) is Decimal


def numbers_of(series: pd.Series) -> Cells:
    if series.dtype.kind == "f" and series.dtype.itemsize == 4:
        # By way of its shortest spelling, 0.1 does not become 0.10000000149.
        series = pyarrow.array(series).cast("string").cast("double").to_pandas()
    return np.asarray(series.to_numpy(np.float64, na_value=np.nan))


def numbers_column(name: str, dtype: Any, numbers: Cells) -> Numbers:
    known = numbers[np.isfinite(numbers)]
    spread = float(known.std()) or 1.0
    return Numbers(name, dtype, float(known.min()), float(known.max()), _decimals(known, spread), spread)


def column_of(series: pd.Series, name: str, are_codes: bool) -> Column:
    dtype = _object_type(series) or series.dtype
    if _is_numeric(series) and not are_codes and np.isfinite(numbers := numbers_of(series)).any():
        return numbers_column(name, dtype, numbers)
    values = sorted(map(plain, series.dropna().unique()), key=lambda value: (natural_order(str(value)), str(value)))
    if is_ordered := isinstance(series.dtype, pd.CategoricalDtype) and bool(series.dtype.ordered):
        values.sort(key=list(map(plain, series.dtype.categories)).index)
    values.sort(key=looks_missing)
    return Categories(name, dtype, tuple(values), len(values) - sum(map(looks_missing, values)), is_ordered)


def in_order(column: Categories, spellings: Sequence[str], flag: str) -> Categories:
    """A listed category that the data lacks is passed over."""
    places = list(dict.fromkeys(place for one in spellings if (place := column.place(one.strip())) is not None))
    places = [place for place in places if place < column.offered]
    unlisted = [value for place, value in enumerate(column.values[: column.offered]) if place not in places]
    require(not unlisted, f'{flag}order leaves out {listed(unlisted)} of "{column.name}". List all its categories.')
    values = (*(column.values[place] for place in places), *column.values[column.offered :])
    return replace(column, values=values, ordered=True)


def _decimals(numbers: Cells, spread: float) -> int:
    """Those of all the numbers, unless a few have many more, as a mean that filled the gaps has."""
    distinct = np.unique(numbers)
    shares = [(distinct.round(decimals) == distinct).sum() / len(distinct) for decimals in range(_MOST_DECIMALS + 1)]
    usual = next((decimals for decimals, share in enumerate(shares) if share >= 0.95), None)
    if usual is None:
        return max(1, 4 - math.floor(math.log10(spread)))
    return shares.index(1) if 1 in shares[: usual + 3] else usual
