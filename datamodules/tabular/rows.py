"""Rows of features: the training data, which sets the columns, and other rows, which are brought to them."""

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
from datamodules.files.formats import places_named
from datamodules.messages import UserError, listed, log, require
from datamodules.tabular.column_kinds import (
    column_of,
    in_order,
    is_like_an_id,
    numbers_column,
    numbers_of,
    refuse_unnamed_marks,
    typed,
)
from datamodules.tabular.columns import Categories, Cells, Column, Numbers, Schema, plain
from datamodules.tabular.format import FeatureFormat
from datamodules.tabular.numerals import TEXT, NumberReader, are_numbers

_MOST_EXACT = 2**53


@dataclass(frozen=True)
class FeatureRows:
    schema: Schema
    cells: Cells
    """(rows, columns)"""
    keys: Sequence[Hashable] = ()
    """The columns' names as the table had them, which need not be strings."""

    def __len__(self) -> int:
        return len(self.cells)

    def replacing(self, changed: Mapping[int, tuple[Column, Cells]]) -> "FeatureRows":
        """These rows, with another column and other cells at each of some places."""
        if not changed:
            return self
        columns, cells = list(self.schema.columns), self.cells.copy()
        for place, (column, own) in changed.items():
            columns[place], cells[:, place] = column, own
        return FeatureRows(Schema(tuple(columns)), cells, self.keys)

    def with_markers(self, markers: Mapping[str, float], masked: Collection[float] = ()) -> "FeatureRows":
        """These rows, in which each named column's marker, such as -999, is a missing value and no quantity.

        A column that lacks its marker is left alone, unless --missing has already `masked` that number.
        """
        changed = {}
        for place, column in enumerate(self.schema.columns):
            if isinstance(column, Numbers) and (marker := markers.get(column.name)) is not None:
                marked = self.cells[:, place] == marker
                cells = np.where(marked, np.nan, self.cells[:, place])
                if (np.isnan(cells) if marker in masked else marked).any() and not np.isnan(cells).all():
                    changed[place] = replace(numbers_column(column.name, column.dtype, cells), marker=marker), cells
        return self.replacing(changed)


@dataclass(frozen=True, eq=False)
class RawRows:
    """A table as it was given."""

    frame: pd.DataFrame
    source: str
    layout: FeatureFormat
    is_text: bool = False
    """Whether the cells are a file's strings, and have no types of their own."""
    delimiter: str | None = None
    has_header: bool = True
    """If not, the frame's first row is the file's first, and `named` has yet to give the columns their names."""

    @cached_property
    def header(self) -> list[str]:
        return [str(name).strip() if self.is_text else str(name) for name in self.frame.columns]

    def named(self, *headers: Sequence[str] | None) -> "RawRows":
        """This table. If it has no header, it takes the first of these that has a name for each of its columns."""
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
        known = next(filter(None, headers), None)
        raise UserError(
            f"{self.source} seems to have no header: its first row ({listed(first, 5)}) "
            "looks like the rows under it. "
            + (f"It has {len(self.header)} columns, so they cannot be {listed(known)}. " if known else "")
            + "Add a first line that names the columns in words."
        )

    def for_training(
        self, needed: Sequence[str] | None = None, kept: Collection[str] = (), codes: Collection[str] = ()
    ) -> FeatureRows:
        """`needed` are the columns that the classifier names. Like the `kept` ones, they may look like ids.

        The `codes` are categories, like those of --categorical, if the table has them.
        """
        if not self.has_header:
            return self.named(needed).for_training(needed, kept, codes)
        header, layout = self.header, self.layout
        require(len(self.frame), f"{self.source} has no rows.")
        known = (header[place] for name in codes for place in places_named(name, header))
        codes = {*layout.named("categorical", layout.categorical, header), *self._orders, *known}
        wanted = {*codes, *layout.named("keep", kept, header)}
        names = self.features(needed)
        numbers = self._number_reader([name for name in names if name not in codes])
        ways_in = f"name it in {layout.flag}categorical" + " or --keep" * (layout.flag == FeatureFormat.flag)
        columns, cells = [], []
        for name in names:
            series = self._series(name)
            series = typed(series, name, numbers, name in codes) if self.is_text else series
            is_id = name not in wanted and is_like_an_id(series, name)
            if is_id and needed is None:
                log.warning('Left out "%s", which looks like an id. If it is a feature, %s.', name, ways_in)
                continue
            column = column_of(series, name, name in codes or is_id)
            if isinstance(column, Categories) and name in self._orders:
                column = in_order(column, self._orders[name].split(","), layout.flag)
            elif isinstance(column, Categories) and is_id:
                log.warning('"%s" looks like an id, so it never changes.', name)
                column = replace(column, offered=0)
            columns.append(column)
            cells.append(self._encoded(column, series, numbers)[1])
        require(columns, f"{self.source} has no feature column (it has: {listed(header)}).")
        key_of = dict(zip(header, self.frame.columns, strict=True))
        keys = [key_of[column.name] for column in columns]
        return FeatureRows(Schema(tuple(columns)), np.column_stack(cells), keys)

    @cached_property
    def _orders(self) -> dict[str, str]:
        return self.layout.assigned("order", self.layout.order, self.header, "grade=low,mid,high")

    def verbatim(self, column: Categories) -> tuple[Categories, Cells]:
        """One of the training data's columns, with the categories that `pandas.read_csv` gives it."""
        series = self._as_pandas_reads(column.name)
        read = column_of(series, column.name, are_codes=True)
        assert isinstance(read, Categories)
        if column.ordered:  # Each spelling takes the place of its clean form.
            values = sorted(read.values, key=lambda value: column.place(value) or 0)
            read = replace(read, values=tuple(values), ordered=True)
        read = replace(read, verbatim=True, offered=column.offered and read.offered)
        return read, self._encoded(read, series, self._number_reader([]))[1]

    def conformed(self, schema: Schema) -> FeatureRows:
        """Its schema is the given one, with the categories that only these rows have."""
        if not self.has_header:
            return self.named(schema.names).conformed(schema)
        absent = [name for name in schema.names if not places_named(name, self.header)]
        require(
            not absent,
            f"{self.source} lacks the training data's {listed(absent)} (it has: {listed(self.header, 100)}). Add them, "
            f"or name those that are no features in {self.layout.flag}label_column or {self.layout.flag}drop.",
        )
        numbers = self._number_reader([one.name for one in schema.columns if not isinstance(one, Categories)])
        columns, cells = zip(
            *(self._encoded(column, self._cells_for(column, numbers), numbers) for column in schema.columns),
            strict=True,
        )
        same = all(one is other for one, other in zip(columns, schema.columns, strict=True))
        return FeatureRows(schema if same else Schema(columns), np.column_stack(cells))

    def features(self, needed: Sequence[str] | None = None) -> list[str]:
        """The `needed` columns in the table's order, or else all that no flag names as something else."""
        header, layout = self.header, self.layout
        label, row_id = (layout.place(field, header, self.source) for field in ("label_column", "id_column"))
        others = {
            *layout.named("drop", layout.drop, header),
            *(header[one] for one in (label, row_id) if one is not None),
        }
        if needed is None:
            return [name for name in header if name not in others]
        absent = [name for name in needed if not places_named(name, header)]
        require(
            not absent, f"The classifier takes {listed(absent)}, which {self.source} lacks ({listed(header, 100)})."
        )
        names = layout.named("classifier", needed, header)
        dropped = [name for name in names if name in others and header.index(name) != row_id]
        require(not dropped, f"The classifier takes {listed(dropped)} as a feature. To hold one still, use --keep.")
        if unused := [name for name in header if name not in others and name not in names]:
            log.warning("Left out %s, which the classifier does not take.", listed(unused))
        return [name for name in header if name in names]

    def given(self, name: str) -> pd.Series:
        """The column of that name, untouched."""
        places = places_named(name, self.header)
        require(len(places) == 1, f'{self.source} has {len(places)} columns named "{name}". Rename all but one.')
        return self._columns[places[0]]

    @cached_property
    def _columns(self) -> list[pd.Series]:
        return [series for _, series in self.frame.reset_index(drop=True).items()]

    def _series(self, name: str) -> pd.Series:
        """The column of that name, with its missing values masked and a file's strings stripped."""
        series = self.given(name)
        marks: list[Any] = [*filter(None, self.layout.missing)]
        if self.is_text:
            spellings = ["", *(mark.lower() + zero for mark in marks for zero in ("", ".0", ",0"))]
            strings = compute.utf8_trim_whitespace(pyarrow.array(series.array))
            is_missing = compute.is_in(compute.utf8_lower(strings), pyarrow.array(spellings, strings.type))
            return pd.Series(pd.arrays.ArrowStringArray(compute.if_else(is_missing, None, strings)), copy=False)
        if series.dtype == object:
            nested = pd.api.types.infer_dtype(series) == "mixed" and not all(map(pd.api.types.is_scalar, series))
            require(not nested, f'{self.source} has lists or objects in "{name}". Name it in {self.layout.flag}drop.')
        found = series.isin([*marks, *pd.to_numeric(pd.Series(marks), errors="coerce").dropna()]) if marks else None
        return series if found is None or not found.any() else series.mask(found)

    def _as_pandas_reads(self, name: str) -> pd.Series:
        """A column of a file's strings as `pandas.read_csv` gives it, where --missing has named its missing values."""
        given = self.given(name)
        places, distinct = pd.factorize(given.mask(self._series(name).isna() & (given.str.strip() != ""), ""))
        csv.writer(file := StringIO(), quoting=csv.QUOTE_ALL).writerows([text] for text in distinct)
        file.seek(0)
        options = {"keep_default_na": "" not in self.layout.missing, "na_values": [""], "skip_blank_lines": False}
        return pd.read_csv(file, header=None, low_memory=False, **options)[0].take(places).reset_index(drop=True)

    def _cells_for(self, column: Column, numbers: NumberReader) -> pd.Series:
        """A column's cells, of the type that the training data's categories have where a file leaves that open."""
        series = self._series(column.name)
        if not (self.is_text and isinstance(column, Categories)):
            return series
        if column.verbatim:
            read = self._as_pandas_reads(column.name)
            return read if read.dtype.kind == "O" else self.given(column.name).where(read.notna())
        are_codes = all(type(value) in (int, float) for value in column.values[:1])
        return numbers.read(series, column.name) if are_codes and are_numbers(series.dropna()).all() else series

    def is_missing(self, number: float) -> bool:
        """Whether --missing names this number."""
        return bool(pd.to_numeric(pd.Series(self.layout.missing, dtype=object), errors="coerce").eq(number).any())

    def spellings_in(self, name: str) -> set[str]:
        """A column's distinct cells, with each number in its shortest form. Empty if there is no such column."""
        if not places_named(name, self.header):
            return set()
        distinct = self._series(name).dropna().drop_duplicates()
        numbers = pd.to_numeric(distinct.astype(object), errors="coerce")
        return {cell(plain(value)).strip() for value in (numbers if numbers.notna().all() else distinct)}

    def names_in(self, field: str) -> list[str | None]:
        """Each row's label or id, as its field says. None where it has none."""
        if not places_named(name := getattr(self.layout, field), self.header):
            return [None] * len(self.frame)
        places, values = pd.factorize(self._series(name))
        names = [*(cell(plain(value)).strip() or None for value in values), None]
        return [names[place] for place in places.tolist()]

    def _number_reader(self, names: Sequence[str]) -> NumberReader:
        return NumberReader(self.source, self.layout, lambda: map(self._series, names), self.delimiter)

    def _encoded(self, column: Column, series: pd.Series, numbers: NumberReader) -> tuple[Column, Cells]:
        if isinstance(column, Categories):
            codes, values = pd.factorize(series)
            given = list(map(plain, values))
            unseen = [value for value in given if column.place(value) is None]
            if self.is_text:
                refuse_unnamed_marks(unseen, column.name, numbers)
            column = column.including(unseen)
            return column, np.array([*map(column.place, given), np.nan])[codes]
        if series.dtype.kind in "iuf":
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
