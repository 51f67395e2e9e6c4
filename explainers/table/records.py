"""The explanation of a table's row."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, TypeVar

from datamodules.files.cells import cell
from datamodules.tabular.columns import Value
from datamodules.tabular.one_hot import grouped_row
from explainers.audit.records import Audited
from explainers.core.cards import Change, Passage, shown_value
from explainers.core.records import OPTIONAL, Explanation, Record, from_known_fields

ChangedRow = TypeVar("ChangedRow")


@dataclass(frozen=True)
class CellChange:
    """A column's old and new value. None stands for a missing value."""

    column: str
    old: Value
    new: Value


@dataclass(frozen=True)
class TableSemifactual:
    """The most changed row on the way to a counterfactual that still has the original class."""

    row: dict[str, Value]
    probability: float
    changes: tuple[CellChange, ...]
    value: float | None = field(default=None, metadata=OPTIONAL)


@dataclass(frozen=True)
class TableCounterfactual:
    """A changed row that the classifier gives the target class, with its probability of that class."""

    row: dict[str, Value]
    probability: float
    changes: tuple[CellChange, ...]
    """The changed cells, in the columns' order."""
    semifactual: TableSemifactual | None = None
    value: float | None = field(default=None, metadata=OPTIONAL)
    """A regressor's prediction. Its `probability` is then 1."""
    cost: float | None = field(default=None, metadata=OPTIONAL)
    """The sum over the changed columns of each one's --cost times 1 plus its distance."""
    breaks: tuple[str, ...] = field(default=(), metadata=OPTIONAL)
    """The relations that every training row has and this row lacks, each as a --rule."""


@dataclass(frozen=True, kw_only=True)
class TableExplanation(Explanation):
    """A row, the classifier's prediction for it, and the counterfactuals that were found."""

    noun: ClassVar[str] = "row"
    found_class: ClassVar[type] = TableCounterfactual

    row: dict[str, Value]
    """The row's features by column name. None stands for a missing value."""
    codes: tuple[str, ...] = ()
    """The columns whose numbers stand for categories."""
    markers: dict[str, float] = field(default_factory=dict)
    """The number that stands for a missing value, for each column that has one."""
    groups: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)
    """For each one-hot group, the level that each of its dummy columns stands for."""
    derived: tuple[str, ...] = ()
    """The columns that are computed from others."""
    others: dict[str, Value] = field(default_factory=dict)
    """The input's other columns, which are no features."""
    by: tuple[str, str] | None = None
    """The column of --by, and the group that the row is in."""
    value: float | None = None
    """A regressor's prediction. Its `probabilities` are then 0 and 1, and `threshold` is the value that parts them."""
    counterfactuals: tuple[TableCounterfactual, ...] = ()

    @classmethod
    def implied(cls, record: Record) -> dict[str, Any]:
        return super().implied(record) | {
            "markers": {},
            "groups": {},
            "derived": (),
            "others": {},
            "by": None,
            "value": None,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        def changed(kind: type[ChangedRow], stored: Record, **more: object) -> ChangedRow:
            changes = tuple(from_known_fields(CellChange, change) for change in stored["changes"])
            return from_known_fields(kind, stored, changes=changes, **more)

        def counterfactual(stored: Record) -> TableCounterfactual:
            semifactual = stored.get("semifactual")
            semifactual = semifactual and changed(TableSemifactual, semifactual)
            return changed(cls.found_class, stored, semifactual=semifactual, breaks=tuple(stored.get("breaks", ())))

        found = tuple(map(counterfactual, record["counterfactuals"]))
        lists = {name: tuple(record[name]) for name in ("codes", "derived", "by") if record.get(name) is not None}
        return from_known_fields(cls, record, counterfactuals=found, **lists)

    @property
    def shown_row(self) -> dict[str, Value]:
        """The row with each one-hot group as one column."""
        return grouped_row(self.row, self.groups)

    def shown_changes(self, found: TableCounterfactual | TableSemifactual) -> tuple[CellChange, ...]:
        """A result's changes with each one-hot group as one column."""
        return changes_between(self.shown_row, grouped_row(found.row, self.groups)) if self.groups else found.changes

    def chosen_changes(self, found: TableCounterfactual) -> list[CellChange]:
        """A result's shown changes, without those of derived columns, which only follow."""
        return [change for change in self.shown_changes(found) if change.column not in self.derived]

    def sentence(self, found: TableCounterfactual) -> str:
        """A counterfactual in a sentence, such as: With hours 47 instead of 35, the model says "granted"."""
        *others, last = (
            f"{change.column} {shown(change.new)} instead of {shown(change.old)}"
            for change in self.shown_changes(found)
        )
        changes = f"{', '.join(others)} and {last}" if others else last
        figure = self.figure(found)
        says = f'says "{self.class_of(found)}"' if figure is None else f"predicts {figure}, which is {self.target}"
        return f"With {changes}, the model {says}{'' if figure is None else ' the threshold'}."

    def figure(self, found: TableCounterfactual | None = None) -> str | None:
        if self.value is None or self.threshold is None:
            return None
        return shown_value(self.value if found is None else float(found.value or 0), self.threshold)

    @property
    def threshold_note(self) -> str | None:
        return super().threshold_note if self.value is None else f"with a threshold of {shown(self.threshold)}"

    def _original(self) -> Passage:
        return [described_row(self.shown_row)]

    def _changed(self, found: TableCounterfactual) -> Passage:
        passage: list[str | Change] = []
        for change in self.shown_changes(found):
            passage += [f"{', ' * bool(passage)}{change.column} ", Change(shown(change.old), shown(change.new))]
        return passage


def shown(value: Value) -> str:
    """A value as it is displayed to a person."""
    return "(missing)" if value is None else cell(value)


def keeping_advice(rule: str) -> str:
    """A sentence with the flag that keeps a relation, quoted for a shell."""
    is_plain = not any(sign in rule for sign in '"`$\\!')
    return "To keep it, add: --rule " + (f'"{rule}"' if is_plain else shlex.quote(rule))


def described_row(row: Mapping[str, Value]) -> str:
    """A row on one line, as in `age = 30, hours = 40`."""
    return ", ".join(f"{name} = {shown(value)}" for name, value in row.items())


def row_key(id: str, row: Mapping[str, Value]) -> str:
    """The key that tells a row from others with the same id.

    Categories are stripped, because a stored record may have them without their spaces.
    """
    return ascii([id, *(cell(value).strip() for value in row.values())])


def changes_between(row: Mapping[str, Value], other: Mapping[str, Value]) -> tuple[CellChange, ...]:
    return tuple(CellChange(name, value, other[name]) for name, value in row.items() if value != other[name])


@dataclass(frozen=True, kw_only=True)
class SwappedRow(TableCounterfactual):
    """An audit's variant of a row, in which one column has another value."""

    check: str
    """The name of the column that was swapped."""
    value: str = field()  # type: ignore[assignment]
    """What the check tried."""
    prediction: str = ""


@dataclass(frozen=True, kw_only=True)
class AuditedRow(Audited, TableExplanation):
    """A row's audit, with the variants that flipped its prediction."""

    found_class: ClassVar[type] = SwappedRow

    def has_input_of(self, other: Self) -> bool:
        """Whether the rows agree in the columns that both have, since a new model may take other columns."""
        shared = [name for name in self.row if name in other.row]
        first, second = (row_key("", {name: record.row[name] for name in shared}) for record in (self, other))
        return first == second

    def _changed(self, found: TableCounterfactual) -> Passage:
        """The change without the name of its check in front, because the change already names the column."""
        return TableExplanation._changed(self, found)
