"""Inferring from the training data whether each column holds numbers, categories or ids."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow

from datamodules.labels import name_key, natural_order
from datamodules.messages import listed, log, require
from datamodules.tabular.columns import (
    DAY,
    OBJECT_TYPES,
    CategoricalColumn,
    Cells,
    Column,
    DateColumn,
    DType,
    NumericColumn,
    json_value,
)
from datamodules.tabular.numerals import NumberReader, are_numbers, have_leading_zeros, have_units

_MISSING_MARKS = {"?", "na", "n/a", "#n/a", "<na>", "nan", "null"}
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|index|no\.?|nr\.?)|unnamed: \d+|row.?n\w+)|.*[a-z]I[dD]")
_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d")
_DATE_PATTERNS = ("%Y-%m-%d", "%Y/%m/%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S+00:00")
_FEW_VALUES = 10
_MOST_DECIMALS = 6


def looks_missing(value: object) -> bool:
    """Whether a value is a common mark for a missing value, such as `?` or `NA`."""
    return isinstance(value, str) and name_key(value) in _MISSING_MARKS


def refuse_unnamed_marks(values: Sequence[object], name: str, numbers: NumberReader) -> None:
    """Refuse values that look like marks for a missing value, unless --missing was given.

    The file cannot tell whether a model was trained on `?` as a category or as a missing value.
    """
    flag = numbers.layout.flag
    marks = [] if numbers.layout.missing else list(filter(looks_missing, values))
    require(
        not marks,
        f'{numbers.source} has "{next(iter(marks), "")}" in "{name}". If it stands for a missing value, name it in '
        f"{flag}missing. If the classifier knows it as a category, pass {flag}missing ''.",
    )


def with_inferred_dtype(cells: pd.Series, name: str, numbers: NumberReader, are_codes: bool) -> pd.Series:
    """A column of strings converted to the dtype that pandas would give a clean file, except that 007 stays text."""
    if (plain_numbers := numbers.read_plain(cells)) is not None:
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
    """Whether the words are numbers with units. `1st` to `12th`, or a few terms such as `36 months`, are categories."""
    if len(words) > _FEW_VALUES and words.str.fullmatch(r"-?[0-9][0-9.,]* ?[^0-9]{1,6}").all():
        return bool(words.str.replace(r"^[-0-9., ]+", "", regex=True).nunique() == 1 or have_units(words).all())
    return bool(len(words) and have_units(words).all())


def _in_one_case(cells: pd.Series, distinct: pd.Series, name: str, flag: str) -> pd.Series:
    """The cells, with categories that differ only in letter case merged into their commonest spelling."""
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
    """Whether a column looks like an id.

    An id is a text that hardly repeats, a running number, or a whole number with many values under a name such as
    customer_id.
    """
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
    """The series as float64 numbers, with NaN for missing values."""
    if series.dtype.kind == "f" and series.dtype.itemsize == 4:
        # Converting through the shortest string keeps a float32's 0.1 from becoming 0.10000000149.
        series = pyarrow.array(series).cast("string").cast("double").to_pandas()
    return np.asarray(series.to_numpy(np.float64, na_value=np.nan))


def numbers_column(name: str, dtype: DType, numbers: Cells) -> NumericColumn:
    """A numeric column with the range, decimals and standard deviation of these numbers."""
    finite = numbers[np.isfinite(numbers)]
    spread = float(finite.std()) or 1.0
    return NumericColumn(name, dtype, float(finite.min()), float(finite.max()), _decimals(finite, spread), spread)


def infer_column(series: pd.Series, name: str, are_codes: bool) -> Column:
    """The numeric or categorical column that describes a series. With `are_codes`, numbers are categories too."""
    dtype = _object_type(series) or series.dtype
    if _is_numeric(series) and not are_codes and np.isfinite(numbers := numbers_of(series)).any():
        return numbers_column(name, dtype, numbers)
    values = sorted(
        map(json_value, series.dropna().unique()), key=lambda value: (natural_order(str(value)), str(value))
    )
    if is_ordered := isinstance(series.dtype, pd.CategoricalDtype) and bool(series.dtype.ordered):
        values.sort(key=list(map(json_value, series.dtype.categories)).index)
    values.sort(key=looks_missing)
    return CategoricalColumn(name, dtype, tuple(values), len(values) - sum(map(looks_missing, values)), is_ordered)


def as_dates(column: Column) -> tuple[DateColumn, Cells] | None:
    """A column of dates and the cell for each of this column's categories, if those are dates in an ISO spelling.

    A few dates that are only strings may as well be cohorts, and stay categories.
    """
    if not isinstance(column, CategoricalColumn) or not all(_DATE.match(str(value)) for value in column.values):
        return None
    if len(column.values) <= (
        1 if getattr(column.dtype, "kind", "") == "M" or isinstance(column.dtype, type) else _FEW_VALUES
    ):
        return None
    for pattern in _DATE_PATTERNS:
        dates = DateColumn(column.name, column.dtype, 0, 0, 0, 1, pattern=pattern, unit=1)
        seconds = dates.cells_of(column.values)
        if all(dates.value(cell) == value for cell, value in zip(seconds.tolist(), column.values, strict=True)):
            unit = 1 if (seconds % DAY).any() else DAY
            cells = seconds / unit
            return replace(dates, low=cells.min(), high=cells.max(), unit=unit), cells
    return None


def with_category_order(column: CategoricalColumn, spellings: Sequence[str], flag: str) -> CategoricalColumn:
    """The column with its categories in the order of `spellings`. A listed category that the data lacks is ignored."""
    indices = list(
        dict.fromkeys(index for spelling in spellings if (index := column.index_of(spelling.strip())) is not None)
    )
    indices = [index for index in indices if index < column.offered]
    unlisted = [value for index, value in enumerate(column.values[: column.offered]) if index not in indices]
    require(not unlisted, f'{flag}order leaves out {listed(unlisted)} of "{column.name}". List all its categories.')
    values = (*(column.values[index] for index in indices), *column.values[column.offered :])
    return replace(column, values=values, ordered=True)


def _decimals(numbers: Cells, spread: float) -> int:
    """The decimals that all the numbers need, ignoring a few that have many more, as an imputed mean does."""
    distinct = np.unique(numbers)
    shares = [(distinct.round(decimals) == distinct).sum() / len(distinct) for decimals in range(_MOST_DECIMALS + 1)]
    usual = next((decimals for decimals, share in enumerate(shares) if share >= 0.95), None)
    if usual is None:
        return max(1, 4 - math.floor(math.log10(spread)))
    return shares.index(1) if 1 in shares[: usual + 3] else usual
