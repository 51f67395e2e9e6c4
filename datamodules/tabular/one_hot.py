"""One-hot groups: finding them in the training data, and showing each as the one categorical column that it encodes."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from datamodules.files.formats import indices_named
from datamodules.messages import listed, require
from datamodules.tabular.columns import CategoricalColumn, Cells, Column, DateColumn, Schema, Value
from datamodules.tabular.rows import FeatureRows

OTHER = "(other)"
"""The level of a row that has none of a group's dummies, as `drop_first` makes it."""
_SEPARATOR = re.compile(r"[\W_]+")
_LEAST_EXPECTED = 4
"""Dummies that may all be off form a group only if chance would have put two of them on together this often."""

Levels = Mapping[str, str]
"""The level that each dummy column of a group stands for."""


@dataclass(frozen=True)
class OneHotGroup:
    """Dummy columns of which a row has one on, or none if the group has the level `OTHER`."""

    name: str
    levels: Levels
    offered: tuple[str, ...]
    """The levels that the training data has."""

    @cached_property
    def column(self) -> CategoricalColumn:
        values = tuple(dict.fromkeys([*self.offered, *self.levels.values()]))
        return CategoricalColumn(self.name, object, values, len(self.offered))


def grouped_row(row: Mapping[str, Value], groups: Mapping[str, Levels]) -> dict[str, Value]:
    """A row as a person reads it: each group's dummies are replaced by its name and its level."""
    names = {dummy: name for name, levels in groups.items() for dummy in levels}
    shown = {
        name: " and ".join(level for dummy, level in levels.items() if row[dummy]) for name, levels in groups.items()
    }
    return {names.get(key, key): shown[names[key]] or OTHER if key in names else value for key, value in row.items()}


def _off_and_on(column: Column) -> tuple[float, float]:
    """The cells that stand for 0 and 1 in a dummy column. One that the column lacks is NaN."""
    if not isinstance(column, CategoricalColumn):
        return 0, 1
    off, on = (column.values.index(value) if value in column.values else np.nan for value in (0, 1))
    return off, on


class GroupedSchema:
    """A model's columns, and the schema in which each one-hot group among them is one categorical column."""

    def __init__(self, model: Schema, groups: Sequence[OneHotGroup] = ()) -> None:
        self.model, self.groups = model, groups
        owners = {dummy: group.column for group in groups for dummy in group.levels}
        shown = {(own := owners.get(column.name, column)).name: own for column in model.columns}
        self.schema = Schema(tuple(shown.values())) if groups else model
        places, indices = ({name: index for index, name in enumerate(names)} for names in (shown, model.names))
        self.places = np.array([places[owners.get(column.name, column).name] for column in model.columns])
        """For each of the model's columns, the index in `schema` of itself or of its group."""
        self._plain = np.array([name not in owners for name in model.names])
        self.is_group = np.isin(self.schema.names, [group.name for group in groups])
        self._dummies = [
            (places[group.name], [indices[dummy] for dummy in group.levels], self._patterns(group, indices))
            for group in groups
        ]

    def _patterns(self, group: OneHotGroup, indices: Mapping[str, int]) -> Cells:
        """The (levels, dummies) cells that encode each level of a group."""
        off, on = np.array([_off_and_on(self.model.columns[indices[dummy]]) for dummy in group.levels], float).T
        is_on = [[value == level for level in group.levels.values()] for value in group.column.values]
        return np.asarray(np.where(is_on, on, off), float)

    @cached_property
    def levels(self) -> dict[str, dict[str, str]]:
        """The groups as a record stores them."""
        return {group.name: dict(group.levels) for group in self.groups}

    def collapse(self, cells: Cells) -> Cells:
        """The (rows, columns) cells of the model in `schema`. A group whose dummies encode no level is NaN."""
        if not self.groups:
            return cells
        rows = np.empty((len(cells), len(self.schema.columns)))
        rows[:, self.places[self._plain]] = cells[:, self._plain]
        for place, dummies, patterns in self._dummies:
            numbers = {pattern.tobytes(): float(number) for number, pattern in enumerate(patterns)}
            rows[:, place] = [numbers.get(own.tobytes(), np.nan) for own in cells[:, dummies] + 0.0]
        return rows

    def expand(self, rows: Cells, originals: Cells) -> Cells:
        """The model's cells for rows in `schema`. Where a group is NaN, its dummies are those of the `originals`."""
        if not self.groups:
            return rows.copy()
        cells = rows[:, self.places]
        for place, dummies, patterns in self._dummies:
            unknown = np.isnan(rows[:, place])
            encoded = patterns[np.where(unknown, 0, rows[:, place]).astype(np.intp)]
            cells[:, dummies] = np.where(unknown[:, None], originals[:, dummies], encoded) if unknown.any() else encoded
        return cells

    def place_of(self, name: str, flag: str) -> int:
        """The index in `schema` of the column that a flag names. A dummy's name stands for its group."""
        if len(indices := indices_named(name, self.schema.names)) == 1:
            return indices[0]
        require(
            len(indices := indices_named(name, self.model.names)) == 1,
            f'{flag} names "{name}", which is not one of the columns: {listed(self.schema.names, 100)}.',
        )
        return int(self.places[indices[0]])


def find_groups(training: FeatureRows, named: Sequence[str], flag: str = "--one_hot") -> list[OneHotGroup]:
    """The groups that are `named`, as in job=job_*, and those that the data shows, unless one entry is "none"."""
    finder = _GroupFinder(training)
    groups = [finder.named(entry, flag) for entry in named if entry.lower() != "none"]
    if all(entry.lower() != "none" for entry in named):
        found, rest = finder.by_prefix(list(finder.hot), 0)
        groups += [finder.group(dummies) for dummies in found + finder.by_neighbours(rest)]
    return groups


def _shared_start(names: list[str]) -> str:
    return os.path.commonprefix(names)  # noqa: RUF071  These are no paths, and letters are what should be compared.


class _GroupFinder:
    """Looks among the columns of 0 and 1 for those that share the start of their names and are never on together."""

    def __init__(self, training: FeatureRows) -> None:
        self.taken_names = set(training.schema.names)
        self.hot: dict[str, NDArray[np.bool_]] = {}
        """For each dummy column that is in no group yet, the rows in which it is on."""
        for column, cells in zip(training.schema.columns, training.cells.T, strict=True):
            off, on = _off_and_on(column)
            if not isinstance(column, DateColumn) and column.high <= 1 and np.isin(cells, (off, on)).all():
                self.hot[column.name] = cells == on

    def _counts(self, dummies: Sequence[str]) -> NDArray[np.integer]:
        return np.sum([self.hot[dummy] for dummy in dummies], axis=0)

    def _is_complete(self, dummies: Sequence[str]) -> bool:
        return len(dummies) > 1 and bool((self._counts(dummies) == 1).all())

    def _is_group(self, dummies: Sequence[str]) -> bool:
        if len(dummies) < 2 or (counts := self._counts(dummies)).max() > 1:
            return False
        shares = np.array([self.hot[dummy].mean() for dummy in dummies])
        return bool(counts.all() or len(counts) * (shares.sum() ** 2 - shares @ shares) / 2 >= _LEAST_EXPECTED)

    def by_prefix(self, names: list[str], start: int) -> tuple[list[list[str]], list[str]]:
        """The groups among names that agree up to `start`, where a separator ends, and the names that are left."""
        if start and self._is_group(names):
            return [names], []
        branches, rest, groups = defaultdict[str, list[str]](list), list[str](), list[list[str]]()
        for name in names:
            separator = _SEPARATOR.search(name, start + 1)
            (branches[name[: separator.start() + 1]] if separator else rest).append(name)
        for prefix, branch in branches.items():
            found, left = self.by_prefix(branch, len(prefix)) if len(branch) > 1 else ([], branch)
            groups, rest = groups + found, rest + left
        complete = list(filter(self._is_complete, groups))
        # Levels may start alike, as "job_high pay" and "job_high risk" do, and still belong with the others.
        merged = rest + [dummy for group in groups if group not in complete for dummy in group]
        if start and self._is_group(merged):
            return [*complete, merged], []
        return ([*groups, rest], []) if start and self._is_group(rest) else (groups, rest)

    def by_neighbours(self, names: list[str]) -> list[list[str]]:
        """The groups among adjacent columns whose names start alike but have no separator."""
        runs: list[list[str]] = [[]]
        for name in filter(set(names).__contains__, self.hot):
            longer = [*runs[-1], name]
            prefix = _shared_start(longer)
            fits = len(prefix) > 1 and not _SEPARATOR.fullmatch(prefix[-1]) and self._counts(longer).max() <= 1
            runs[-1:] = [longer] if fits else [runs[-1], [name]]
        return list(filter(self._is_group, runs))

    def named(self, entry: str, flag: str) -> OneHotGroup:
        name, _, pattern = entry.partition("=")
        require(name and pattern.count("*") == 1, f'{flag} takes the form job=job_*, or none, and not "{entry}".')
        before, after = map(re.escape, pattern.split("*"))
        matches = (re.fullmatch(f"{before}(.+){after}", dummy, re.IGNORECASE) for dummy in self.hot)
        levels = {match[0]: match[1] for match in matches if match}
        require(levels, f"{flag} {entry} matches no column that has only 0 and 1 and is in no other group.")
        require(
            self._counts(list(levels)).max() <= 1,
            f"{flag} {entry} is no one-hot group, since a training row has several of {listed(levels)}.",
        )
        require(
            name not in self.taken_names, f'{flag} {entry}: there is a column "{name}". Give the group another name.'
        )
        return self._taken(name, levels)

    def group(self, dummies: list[str]) -> OneHotGroup:
        """The group of these dummies, named by the start that they share."""
        dummies = [dummy for dummy in self.hot if dummy in dummies]
        prefix = _shared_start([dummy[:-1] for dummy in dummies])
        separators = [match for match in _SEPARATOR.finditer(prefix) if match.start()]
        # A space or a sign after the separator is more likely the start of every level, as in "savings_<100".
        name = prefix
        if cut := [match for match in separators if "_" in match[0]] or separators[:1]:
            name = prefix[: cut[-1].start()]
            prefix = name + cut[-1][0][0] + cut[-1][0][1:].rstrip("<>=([-")
        name = f"{prefix}*" if name in self.taken_names or not name else name
        return self._taken(name, {dummy: dummy.removeprefix(prefix) for dummy in dummies})

    def _taken(self, name: str, levels: dict[str, str]) -> OneHotGroup:
        offered = [level for dummy, level in levels.items() if self.hot[dummy].any()]
        offered += [OTHER] * (not self._counts(list(levels)).all())
        self.taken_names.add(name)
        self.hot = {dummy: rows for dummy, rows in self.hot.items() if dummy not in levels}
        return OneHotGroup(name, levels, tuple(offered))
