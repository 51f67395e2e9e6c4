"""Rules between columns, and columns that are derived from others."""

import graphlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datamodules.messages import UserError, first_line, listed, log, require
from datamodules.tabular.columns import CategoricalColumn, Cells, Column, DateColumn, categories_at
from datamodules.tabular.format import FeatureFormat
from datamodules.tabular.one_hot import GroupedSchema
from explainers.table.search.constraints import Constraints, differ
from explainers.table.settings import TableSettings

_OLD = "old_"
_STRING = "\"[^\"]*\"|'[^']*'"
_NAME = r"`([^`]*)`|(?<![\w.])([^\W\d]\w*)"
_LITERAL = rf"{_STRING}|-?\d+(?:\.\d+)?"
_TOKENS = re.compile(f"{_STRING}|{_NAME}")
_COMPARISONS = re.compile(
    rf"{_STRING}|(?:{_NAME})\s*(?:[=!<>]=|[<>]|\b(?:not\s+)?in\b)\s*({_LITERAL}|[\[(](?:\s*(?:{_LITERAL})\s*,?)+[\])])"
)
_SAMPLE = 256
_MOST_UNLIKE_THE_FORMULA = 0.05


class _Rows:
    """Rows in the model's columns, whose values are decoded only if an expression names them."""

    def __init__(self, grouped: GroupedSchema, cells: Cells, collapsed: Cells | None = None) -> None:
        """`collapsed` has the same rows with each one-hot group as one column."""
        self.grouped, self.cells, self._collapsed = grouped, cells, collapsed

    def values(self, name: str) -> Any:
        schema, cells = self.grouped.model, self.cells
        if name not in schema.names:
            self._collapsed = self.grouped.collapse(cells) if self._collapsed is None else self._collapsed
            schema, cells = self.grouped.schema, self._collapsed
        return _comparable(schema.columns[index := schema.names.index(name)], cells[:, index])

    def frame(self) -> pd.DataFrame:
        """The rows as a user's function gets them: the model's columns, and one more for each one-hot group."""
        groups = {group.name: self.values(group.name) for group in self.grouped.groups}
        return self.grouped.model.frame(self.cells).assign(**groups)


def _comparable(column: Column, cells: Cells) -> Any:
    """A column's values in a dtype in which comparisons follow its order, and arithmetic cannot overflow."""
    if not isinstance(column, CategoricalColumn):
        return column.times(cells) if isinstance(column, DateColumn) else cells
    if column.ordered:
        return pd.Categorical.from_codes(np.nan_to_num(cells, nan=-1).astype(int), list(column.values), ordered=True)
    are_words = any(isinstance(value, str) for value in column.values)
    return categories_at(np.array(column.values, object if are_words else None), cells)


def _columns(grouped: GroupedSchema) -> dict[str, Column]:
    """The columns that an expression may name: the model's, and each one-hot group."""
    return {column.name: column for column in (*grouped.schema.columns, *grouped.model.columns)}


def _bound(source: str, columns: Mapping[str, Column]) -> tuple[str, dict[str, object]]:
    """The expression and its constants. pandas finds no date equal to a string, and no " Male" equal to "Male"."""
    constants: dict[str, object] = {}

    def constant(column: Column | None, literal: re.Match[str]) -> str:
        spelling, name = literal[0].strip("'\""), f"constant_{len(constants)}"
        if isinstance(column, CategoricalColumn) and (index := column.index_of(spelling)) is not None:
            constants[name] = column.values[index]
        elif isinstance(column, DateColumn):
            constants[name] = column.times(column.cells_of([spelling]))[0]
            require(pd.notna(constants[name]), f"In \"{source}\", write {literal[0]} as a date such as '2024-03-01'.")
        return f"@{name}" if name in constants else literal[0]

    def comparison(found: re.Match[str]) -> str:
        if found[3] is None:
            return found[0]
        literals = re.sub(_LITERAL, partial(constant, columns.get(found[1] or found[2])), found[3])
        return found[0].removesuffix(found[3]) + literals

    return _COMPARISONS.sub(comparison, source), constants


@dataclass(frozen=True)
class _Formula:
    """A user's expression or function of rows."""

    source: str | Callable[..., Any]
    flag: str
    names: Mapping[str, tuple[bool, str]]
    """For each name in an expression, whether it means the original's cell, and its column."""
    expression: str = ""
    """The source, with each date or category that a column is compared with replaced by one of the `constants`."""
    constants: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def of(cls, source: object, flag: str, grouped: GroupedSchema) -> "_Formula":
        if callable(source):
            return cls(source, flag, {})
        require(isinstance(source, str) and source.strip(), f"{flag} needs an expression, and not {source!r}.")
        tokens = (quoted or plain for quoted, plain in _TOKENS.findall(str(source)))
        columns = _columns(grouped)
        meanings = {f"{_OLD}{name}": (True, name) for name in columns} | {name: (False, name) for name in columns}
        names = {token: meanings[token] for token in tokens if token in meanings}
        return cls(str(source), flag, names, *_bound(str(source), {token: columns[names[token][1]] for token in names}))

    def __str__(self) -> str:
        return f'{self.flag} "{getattr(self.source, "__name__", self.source)}"'

    def __call__(self, *sides: _Rows) -> pd.Series:
        """The value for each row. `sides` are the original and the changed rows, or the changed ones alone."""
        old, new = sides[0], sides[-1]
        try:
            if callable(self.source):
                result = self.source(*(side.frame() for side in sides))
            else:
                named = {token: (old if is_old else new).values(name) for token, (is_old, name) in self.names.items()}
                result = pd.DataFrame(named).eval(
                    self.expression, engine="python", local_dict=self.constants, global_dict={}
                )
        except Exception as error:  # A user's expression can raise anything.
            columns = listed(new.grouped.schema.names, 100)
            advice = f"The columns are: {columns}. Put a name with a space or a sign between backticks (`)."
            raise UserError(f"{self} failed with {type(error).__name__} ({first_line(error)}). {advice}") from error
        require(np.shape(result) == (len(new.cells),), f"{self} must give one value for each row.")
        return pd.Series(result).reset_index(drop=True)


@dataclass(frozen=True)
class _Derivation:
    """How one column follows from others."""

    index: int
    formula: _Formula
    decimals: int | None
    """The decimals to which the training data rounds the column, or None if it does not."""

    def cells(self, rows: _Rows) -> Cells:
        """The column's cell for each row. Infinity stands for a value that the column cannot hold."""
        column, values = rows.grouped.model.columns[self.index], self.formula(rows)
        if isinstance(column, CategoricalColumn):
            codes, distinct = pd.factorize(values)
            known = (column.values.index(value) if value in column.values else np.inf for value in distinct.tolist())
            return np.array([*known, np.nan], float)[codes]
        if isinstance(column, DateColumn):
            return column.cells_of(values.tolist())
        require(values.dtype.kind in "biuf", f'{self.formula} must give numbers, as "{column.name}" has.')
        numbers = values.to_numpy(float, na_value=np.nan)
        return np.where(np.isinf(numbers), np.inf, numbers if self.decimals is None else numbers.round(self.decimals))


class Rules:
    """Everything that a result must meet: the constraints on each column, and the rules and formulas between them."""

    def __init__(self, grouped: GroupedSchema, training: Cells, settings: TableSettings) -> None:
        """`training` has the model's cells of the training rows, on which each rule and formula is tried."""
        sample = training[:: max(1, len(training) // _SAMPLE)]
        self._rules = [_Formula.of(rule, "--rule", grouped) for rule in settings.rule]
        for rule in self._rules:
            _warn_of_unknown_categories(rule, grouped)
        self._derivations = _derivations(grouped, sample, settings)
        self.derived = tuple(grouped.model.names[derivation.index] for derivation in self._derivations)
        self.constraints = Constraints(grouped, settings, self.derived)
        self.count = len(self._rules) + len(self._derivations) + len(self.constraints.followers)
        """The number of conditions that a changed row may break."""
        self.involved = self._involved(grouped, sample) if self.count else grouped.is_group & False
        """A mask of the columns whose changes may break or mend a rule."""

    def completed(self, grouped: GroupedSchema, old: Cells, rows: Cells) -> Cells:
        """The model's cells for changed rows: their groups are expanded, and their derived columns brought up to date.

        `old` has the model's cells of each row's original.
        """
        cells = grouped.expand(rows, old)
        for derivation in self._derivations:
            after, formula = derivation.cells(_Rows(grouped, cells, rows)), derivation.formula
            if callable(formula.source):
                is_due = differ(after, derivation.cells(_Rows(grouped, old)))
            else:
                inputs = np.isin(grouped.places, [grouped.place_of(name, "") for _, name in formula.names.values()])
                is_due = np.asarray(differ(cells[:, inputs], old[:, inputs]).any(axis=1))
            cells[is_due, derivation.index] = after[is_due]
        return cells

    def violations(self, grouped: GroupedSchema, old: Cells, rows: Cells) -> NDArray[np.int_]:
        """For each changed row, the number of conditions that it breaks. A group without a level is one."""
        counts = np.isnan(rows[:, grouped.is_group]).sum(axis=1, dtype=int)
        if not self.count:
            return counts
        cells = self.completed(grouped, old, rows)
        derived = [derivation.index for derivation in self._derivations]
        impossible = np.isinf(cells)
        impossible[:, derived] |= np.isnan(cells[:, derived]) & ~np.isnan(old[:, derived])
        cells[impossible] = np.nan
        sides = _Rows(grouped, old), _Rows(grouped, cells, rows)
        for rule in self._rules:
            holds = rule(*sides)
            require(holds.dtype.kind == "b", f"{rule} is no condition. Compare its value with something.")
            counts += ~holds.to_numpy(bool, na_value=False)
        return counts + impossible.sum(axis=1) + sum(~limits.allow(old, cells) for limits in self.constraints.followers)

    def _involved(self, grouped: GroupedSchema, sample: Cells) -> NDArray[np.bool_]:
        """The columns that the expressions name, and those to which a function reacts when they are shuffled."""
        formulas = [*self._rules, *(derivation.formula for derivation in self._derivations)]
        involved, rows = np.zeros(len(grouped.schema.columns), bool), grouped.collapse(sample)
        involved[[grouped.place_of(name, "") for formula in formulas for _, name in formula.names.values()]] = True
        shuffled = np.random.default_rng(0).permuted(rows, axis=0)
        for start, other in ((rows, shuffled), (shuffled, rows)):
            before = self.violations(grouped, sample, start)
            for column in np.flatnonzero(~involved) if any(callable(formula.source) for formula in formulas) else ():
                changed = np.where(np.arange(len(involved)) == column, other, start)
                involved[column] = (self.violations(grouped, sample, changed) != before).any()
        return involved


def _warn_of_unknown_categories(rule: _Formula, grouped: GroupedSchema) -> None:
    """A misspelt category would make a rule forbid nothing, or everything."""
    named = [grouped.schema.columns[grouped.place_of(name, "")] for _, name in rule.names.values()]
    if callable(rule.source) or ".str." in rule.source or any(isinstance(column, DateColumn) for column in named):
        return
    known = dict.fromkeys(value for column in named if isinstance(column, CategoricalColumn) for value in column.values)
    quoted = (token[0][1:-1] for token in _TOKENS.finditer(rule.expression) if token[0][0] in "'\"")
    if unknown := [word for word in quoted if word not in known]:
        log.warning(
            '%s names "%s", which is none of its columns\' categories: %s.', rule, unknown[0], listed(known, 30)
        )


def _derivations(grouped: GroupedSchema, sample: Cells, settings: TableSettings) -> list[_Derivation]:
    """The derived columns, each after those that it is computed from."""
    flags, model, names = FeatureFormat(), grouped.model, list(_columns(grouped))
    texts = [entry for entry in settings.derive if isinstance(entry, str)]
    sources: dict[str, object] = {**flags.assignments("derive", texts, names, '"total=tenure * monthly"')}
    for name, function in (entry for entry in settings.derive if not isinstance(entry, str)):
        sources[flags.columns_named("derive", [name], names)[0]] = function
    formulas = {name: _Formula.of(source, f"--derive {name}", grouped) for name, source in sources.items()}
    inputs = {name: [column for _, column in formula.names.values()] for name, formula in formulas.items()}
    for name, formula in formulas.items():
        is_plain = name in model.names and name in grouped.schema.names
        require(is_plain, f'--derive names "{name}", which is or belongs to a one-hot group. Use a --rule.')
        require(not any(is_old for is_old, _ in formula.names.values()), f"{formula} may not use old_ values.")
    try:
        order = [name for name in graphlib.TopologicalSorter(inputs).static_order() if name in formulas]
    except graphlib.CycleError as error:
        raise UserError(f"--derive computes {listed(dict.fromkeys(error.args[1]))} in a circle.") from None
    derivations = []
    for name in order:
        column, cells = model.columns[index := model.names.index(name)], sample[:, index]
        decimals = None if differ(cells.round(column.decimals), cells).any() else column.decimals
        derivations.append(derivation := _Derivation(index, formulas[name], decimals))
        slack = 0 if isinstance(column, CategoricalColumn) else 1.01 * 10.0**-column.decimals
        unlike = np.mean(np.abs(derivation.cells(_Rows(grouped, sample)) - cells) > slack)
        if unlike > _MOST_UNLIKE_THE_FORMULA:
            log.warning(
                "%s does not give the value that %.0f%% of the training rows have.", formulas[name], 100 * unlike
            )
    return derivations
