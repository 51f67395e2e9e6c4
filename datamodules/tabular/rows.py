"""Encoding tables as rows of features. The training data defines the columns, and other rows are read into them."""

import csv
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from io import StringIO
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from datamodules.files.cells import cell
from datamodules.files.formats import indices_named
from datamodules.messages import UserError, listed, log, require
from datamodules.tabular.column_kinds import (
    as_dates,
    infer_column,
    is_like_an_id,
    numbers_column,
    numbers_of,
    refuse_unnamed_marks,
    with_category_order,
    with_inferred_dtype,
)
from datamodules.tabular.columns import (
    CategoricalColumn,
    Cells,
    Column,
    DateColumn,
    NumericColumn,
    Schema,
    Value,
    json_value,
)
from datamodules.tabular.format import FeatureFormat
from datamodules.tabular.numerals import TEXT, NumberReader, are_numbers

_MOST_EXACT = 2**53


@dataclass(frozen=True)
class FeatureRows:
    """Rows that are encoded as floats, with the schema that decodes them."""

    schema: Schema
    cells: Cells
    """The encoded cells, of shape (rows, columns)."""
    keys: Sequence[Hashable] = ()
    """The columns' names as the table had them, which need not be strings."""

    def __len__(self) -> int:
        return len(self.cells)

    def replacing(self, changed: Mapping[int, tuple[Column, Cells]]) -> "FeatureRows":
        """These rows, with the column and its cells replaced at each of the given indices."""
        if not changed:
            return self
        columns, cells = list(self.schema.columns), self.cells.copy()
        for index, (column, column_cells) in changed.items():
            columns[index], cells[:, index] = column, column_cells
        return FeatureRows(Schema(tuple(columns)), cells, self.keys)

    def with_markers(self, markers: Mapping[str, float], masked: Collection[float] = ()) -> "FeatureRows":
        """These rows, with each named column's marker, such as -999, read as a missing value and not as a number.

        A column that lacks its marker is left alone, unless --missing has already `masked` that number.
        """
        changed = {}
        for index, column in enumerate(self.schema.columns):
            if isinstance(column, NumericColumn) and (marker := markers.get(column.name)) is not None:
                marked = self.cells[:, index] == marker
                cells = np.where(marked, np.nan, self.cells[:, index])
                if (np.isnan(cells) if marker in masked else marked).any() and not np.isnan(cells).all():
                    changed[index] = replace(numbers_column(column.name, column.dtype, cells), marker=marker), cells
        return self.replacing(changed)

    def without_unique_dates(self) -> "FeatureRows":
        """These rows without the columns that `RawRows.for_training` keeps only with `keeps_dates`."""
        columns = self.schema.columns
        kept = [index for index, column in enumerate(columns) if getattr(column, "offered", 1) or not as_dates(column)]
        if len(kept) == len(columns):
            return self
        return FeatureRows(
            Schema(tuple(columns[index] for index in kept)), self.cells[:, kept], [self.keys[index] for index in kept]
        )

    def with_dates(self, categorical: Collection[str] = ()) -> "FeatureRows":
        """These rows, with each column of dates as ordered values, unless it is among the `categorical` ones."""
        changed = {}
        for index, column in enumerate(self.schema.columns):
            if column.name not in categorical and (dates := as_dates(column)):
                cells = np.append(dates[1], np.nan)[np.nan_to_num(self.cells[:, index], nan=-1).astype(np.intp)]
                changed[index] = replace(dates[0], spread=float(np.nanstd(cells)) or 1.0), cells
        return self.replacing(changed)


@dataclass(frozen=True, eq=False)
class RawRows:
    """A table as it was given, before its cells are encoded."""

    frame: pd.DataFrame
    source: str
    layout: FeatureFormat
    is_text: bool = False
    """Whether the cells are a file's strings, and have no types of their own."""
    delimiter: str | None = None
    has_header: bool = True
    """Whether the columns have names. If not, the first row is data, and `with_header` adds the names."""

    @cached_property
    def header(self) -> list[str]:
        return [str(name).strip() if self.is_text else str(name) for name in self.frame.columns]

    def with_header(self, *headers: Sequence[str] | None) -> "RawRows":
        """This table with a header. If it has none, it takes the first of `headers` that names all its columns."""
        if self.has_header:
            return self
        first = list(self.frame.iloc[0].str.strip())
        for header in filter(None, headers):
            if {*header} <= {*first}:  # The columns are named by numbers after all.
                return replace(
                    self, frame=self.frame[1:].set_axis(first, axis=1).reset_index(drop=True), has_header=True
                )
            if len(header) == len(first):
                return replace(self, frame=self.frame.set_axis(header, axis=1), has_header=True)
        expected = next(filter(None, headers), None)
        raise UserError(
            f"{self.source} seems to have no header: its first row ({listed(first, 5)}) "
            "looks like the rows under it. "
            + (f"It has {len(self.header)} columns, so they cannot be {listed(expected)}. " if expected else "")
            + "Add a first line that names the columns in words."
        )

    def for_training(
        self,
        needed: Sequence[str] | None = None,
        kept: Collection[str] = (),
        codes: Collection[str] = (),
        keeps_dates: bool = False,
    ) -> FeatureRows:
        """The table encoded as training data, with the kind of each column inferred from its cells.

        `needed` are the columns that the classifier names. They and the `kept` columns are features even if they look
        like ids. The `codes` that the table has are categorical, like the columns of --categorical. With
        `keeps_dates`, a column of dates that hardly repeat is kept too, for `FeatureRows.with_dates`.
        """
        if not self.has_header:
            return self.with_header(needed).for_training(needed, kept, codes, keeps_dates)
        header, layout = self.header, self.layout
        require(len(self.frame), f"{self.source} has no rows.")
        present_codes = (header[index] for name in codes for index in indices_named(name, header))
        codes = {
            *layout.columns_named("categorical", layout.categorical, header),
            *self.ordered_columns,
            *present_codes,
        }
        wanted = {*codes, *layout.columns_named("keep", kept, header)}
        names = self.features(needed)
        numbers = self._number_reader([name for name in names if name not in codes])
        advice = f"name it in {layout.flag}categorical" + " or --keep" * (layout.flag == FeatureFormat.flag)
        columns, cells = [], []
        for name in names:
            series = self._series(name)
            series = with_inferred_dtype(series, name, numbers, name in codes) if self.is_text else series
            is_id = name not in wanted and is_like_an_id(series, name)
            is_date = is_id and keeps_dates and as_dates(infer_column(series, name, are_codes=True)) is not None
            if is_id and needed is None and not is_date:
                log.warning('Left out "%s", which looks like an id. If it is a feature, %s.', name, advice)
                continue
            column = infer_column(series, name, name in codes or is_id)
            if isinstance(column, CategoricalColumn) and name in self.ordered_columns:
                column = with_category_order(column, self.ordered_columns[name].split(","), layout.flag)
            elif isinstance(column, CategoricalColumn) and is_id:
                if not is_date:
                    log.warning('"%s" looks like an id, so it never changes.', name)
                column = replace(column, offered=0)
            columns.append(column)
            cells.append(self._encoded(column, series, numbers)[1])
        require(columns, f"{self.source} has no feature column (it has: {listed(header)}).")
        key_of = dict(zip(header, self.frame.columns, strict=True))
        keys = [key_of[column.name] for column in columns]
        return FeatureRows(Schema(tuple(columns)), np.column_stack(cells), keys)

    @cached_property
    def ordered_columns(self) -> dict[str, str]:
        """The categories that --order lists for each column."""
        return self.layout.assignments("order", self.layout.order, self.header, "grade=low,mid,high")

    def verbatim_column(self, column: CategoricalColumn) -> tuple[CategoricalColumn, Cells]:
        """A training column and its cells, with the categories that `pandas.read_csv` gives it."""
        series = self._as_pandas_reads(column.name)
        read = infer_column(series, column.name, are_codes=True)
        assert isinstance(read, CategoricalColumn)
        if column.ordered:  # Each spelling is ranked where its clean form is.
            values = sorted(read.values, key=lambda value: column.index_of(value) or 0)
            read = replace(read, values=tuple(values), ordered=True)
        read = replace(read, verbatim=True, offered=column.offered and read.offered)
        return read, self._encoded(read, series, self._number_reader([]))[1]

    def in_schema(self, schema: Schema) -> FeatureRows:
        """The table encoded in the given schema, which is extended by the categories that only these rows have."""
        if not self.has_header:
            return self.with_header(schema.names).in_schema(schema)
        absent = [name for name in schema.names if not indices_named(name, self.header)]
        require(
            not absent,
            f"{self.source} lacks the training data's {listed(absent)} (it has: {listed(self.header, 100)}). Add them, "
            f"or name those that are no features in {self.layout.flag}label_column or {self.layout.flag}drop.",
        )
        numbers = self._number_reader(
            [column.name for column in schema.columns if not isinstance(column, CategoricalColumn)]
        )
        columns, cells = zip(
            *(self._encoded(column, self._cells_for(column, numbers), numbers) for column in schema.columns),
            strict=True,
        )
        same = all(encoded is original for encoded, original in zip(columns, schema.columns, strict=True))
        return FeatureRows(schema if same else Schema(columns), np.column_stack(cells))

    def features(self, needed: Sequence[str] | None = None) -> list[str]:
        """The names of the features in the table's order: the `needed` columns, or else all that no flag excludes."""
        header, layout = self.header, self.layout
        label, row_id = (layout.place(field, header, self.source) for field in ("label_column", "id_column"))
        excluded = {
            *layout.columns_named("drop", layout.drop, header),
            *(header[index] for index in (label, row_id) if index is not None),
        }
        if needed is None:
            return [name for name in header if name not in excluded]
        absent = [name for name in needed if not indices_named(name, header)]
        require(
            not absent, f"The classifier takes {listed(absent)}, which {self.source} lacks ({listed(header, 100)})."
        )
        names = layout.columns_named("classifier", needed, header)
        dropped = [name for name in names if name in excluded and header.index(name) != row_id]
        require(not dropped, f"The classifier takes {listed(dropped)} as a feature. To hold one still, use --keep.")
        if unused := [name for name in header if name not in excluded and name not in names]:
            log.warning("Left out %s, which the classifier does not take.", listed(unused))
        return [name for name in header if name in names]

    def raw_column(self, name: str) -> pd.Series:
        """The column of that name, untouched."""
        indices = indices_named(name, self.header)
        require(len(indices) == 1, f'{self.source} has {len(indices)} columns named "{name}". Rename all but one.')
        return self._columns[indices[0]]

    @cached_property
    def _columns(self) -> list[pd.Series]:
        return [series for _, series in self.frame.reset_index(drop=True).items()]

    def _series(self, name: str) -> pd.Series:
        """The column of that name, with its missing values masked and a file's strings stripped."""
        series = self.raw_column(name)
        marks: list[str] = [*filter(None, self.layout.missing)]
        if self.is_text:
            spellings = ["", *(mark.lower() + zero for mark in marks for zero in ("", ".0", ",0"))]
            strings = compute.utf8_trim_whitespace(pyarrow.array(series.array))
            is_missing = compute.is_in(compute.utf8_lower(strings), pyarrow.array(spellings, strings.type))
            return pd.Series(pd.arrays.ArrowStringArray(compute.if_else(is_missing, None, strings)), copy=False)
        if series.dtype == object:
            nested = pd.api.types.infer_dtype(series) == "mixed" and not all(map(pd.api.types.is_scalar, series))
            require(not nested, f'{self.source} has lists or objects in "{name}". Name it in {self.layout.flag}drop.')
        masked = series.isin([*marks, *pd.to_numeric(pd.Series(marks), errors="coerce").dropna()]) if marks else None
        return series if masked is None or not masked.any() else series.mask(masked)

    def _as_pandas_reads(self, name: str) -> pd.Series:
        """A column of a file's strings as `pandas.read_csv` reads it, with the marks of --missing as missing values."""
        given = self.raw_column(name)
        indices, distinct = pd.factorize(given.mask(self._series(name).isna() & (given.str.strip() != ""), ""))
        csv.writer(file := StringIO(), quoting=csv.QUOTE_ALL).writerows([text] for text in distinct)
        file.seek(0)
        options = {"keep_default_na": "" not in self.layout.missing, "na_values": [""], "skip_blank_lines": False}
        return pd.read_csv(file, header=None, low_memory=False, **options)[0].take(indices).reset_index(drop=True)

    def _cells_for(self, column: Column, numbers: NumberReader) -> pd.Series:
        """A column's cells. A file's strings are converted to the type of the training data's categories."""
        series = self._series(column.name)
        if not (self.is_text and isinstance(column, CategoricalColumn)):
            return series
        if column.verbatim:
            read = self._as_pandas_reads(column.name)
            return read if read.dtype.kind == "O" else self.raw_column(column.name).where(read.notna())
        are_codes = all(type(value) in (int, float) for value in column.values[:1])
        return numbers.read(series, column.name) if are_codes and are_numbers(series.dropna()).all() else series

    def is_missing(self, number: float) -> bool:
        """Whether --missing names this number."""
        return bool(pd.to_numeric(pd.Series(self.layout.missing, dtype=object), errors="coerce").eq(number).any())

    def spellings_in(self, name: str) -> set[str]:
        """A column's distinct cells, with numbers in their shortest form. The set is empty if the column is absent."""
        if not indices_named(name, self.header):
            return set()
        distinct = self._series(name).dropna().drop_duplicates()
        numbers = pd.to_numeric(distinct.astype(object), errors="coerce")
        return {cell(json_value(value)).strip() for value in (numbers if numbers.notna().all() else distinct)}

    def names_in(self, field: str) -> list[str | None]:
        """Each row's label or id, or None where it has none. `field` is "label_column" or "id_column"."""
        if not indices_named(name := getattr(self.layout, field), self.header):
            return [None] * len(self.frame)
        indices, values = pd.factorize(self._series(name))
        names = [*(cell(json_value(value)).strip() or None for value in values), None]
        return [names[index] for index in indices.tolist()]

    def other_columns(self, features: Sequence[str]) -> dict[str, list[Value]]:
        """The cells of each column that is neither one of the `features`, nor the id or the label."""
        named = (*features, self.layout.id_column, self.layout.label_column)
        used = {index for name in named for index in indices_named(name, self.header)}
        return {
            name: [_storable(value) for value in column.tolist()]
            for index, (name, column) in enumerate(zip(self.header, self._columns, strict=True))
            if index not in used and name
        }

    def _number_reader(self, names: Sequence[str]) -> NumberReader:
        return NumberReader(self.source, self.layout, lambda: map(self._series, names), self.delimiter)

    def _encoded(self, column: Column, series: pd.Series, numbers: NumberReader) -> tuple[Column, Cells]:
        """The column, extended by any unseen categories, and the series as that column's cells."""
        if isinstance(column, CategoricalColumn):
            codes, values = pd.factorize(series) if len(series) != 1 or series.hasnans else ([0], series.tolist())
            given = list(map(json_value, values))
            unseen = [value for value in given if column.index_of(value) is None]
            if self.is_text:
                refuse_unnamed_marks(unseen, column.name, numbers)
            column = column.including(unseen)
            return column, np.array([*map(column.index_of, given), np.nan])[codes]
        if isinstance(column, DateColumn):
            cells = column.cells_of(series.tolist())
            wrong = series[np.isnan(cells) & series.notna()]
            require(
                wrong.empty,
                f'{self.source} has "{next(iter(wrong), "")}" among the dates of "{column.name}". '
                f"Write it as in {column.value(column.low)}.",
            )
        elif series.dtype.kind in "iuf":
            cells = numbers_of(series)
        else:
            strings = series if self.is_text else series.astype(TEXT).str.strip().replace("", None)
            cells = numbers_of(numbers.read(strings, column.name))
        require(
            not (np.abs(cells) >= (np.inf if column.decimals else _MOST_EXACT)).any(),
            f'{self.source} has a number in "{column.name}" that is infinite or has more than 15 digits. Mend it, '
            f"or name the column in {self.layout.flag}categorical or {self.layout.flag}drop.",
        )
        return column, cells if column.marker is None else np.where(cells == column.marker, np.nan, cells)


def _storable(value: Any) -> Value:
    """Any cell as a value that JSON can hold, or None if it is empty."""
    plain = None if pd.isna(value) is True else json_value(value)
    return str(plain) if plain in (np.inf, -np.inf) else None if plain == "" else plain
