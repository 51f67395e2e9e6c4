"""The explanation of a table's row."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, TypeVar

from datamodules.files.cells import cell
from datamodules.tabular.columns import Value
from explainers.audit.records import Audited
from explainers.core.cards import Change, Passage
from explainers.core.records import Explanation, Record, from_known_fields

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


@dataclass(frozen=True)
class TableCounterfactual:
    """A changed row that the classifier gives the target class, with its probability of that class."""

    row: dict[str, Value]
    probability: float
    changes: tuple[CellChange, ...]
    """The changed cells, in the columns' order."""
    semifactual: TableSemifactual | None = None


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
    counterfactuals: tuple[TableCounterfactual, ...] = ()

    @classmethod
    def implied(cls, record: Record) -> dict[str, Any]:
        return super().implied(record) | {"markers": {}}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        def changed(kind: type[ChangedRow], stored: Record, **more: object) -> ChangedRow:
            changes = tuple(from_known_fields(CellChange, change) for change in stored["changes"])
            return from_known_fields(kind, stored, changes=changes, **more)

        def counterfactual(stored: Record) -> TableCounterfactual:
            semifactual = stored.get("semifactual")
            return changed(cls.found_class, stored, semifactual=semifactual and changed(TableSemifactual, semifactual))

        found = tuple(map(counterfactual, record["counterfactuals"]))
        return from_known_fields(cls, record, counterfactuals=found, codes=tuple(record.get("codes", ())))

    def _original(self) -> Passage:
        return [described_row(self.row)]

    def _changed(self, found: TableCounterfactual) -> Passage:
        passage: list[str | Change] = []
        for change in found.changes:
            passage += [f"{', ' * bool(passage)}{change.column} ", Change(shown(change.old), shown(change.new))]
        return passage


def shown(value: Value) -> str:
    """A value as it is displayed to a person."""
    return "(missing)" if value is None else cell(value)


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
    value: str
    prediction: str = ""


@dataclass(frozen=True, kw_only=True)
class AuditedRow(Audited, TableExplanation):
    """A row's audit, with the variants that flipped its prediction."""

    found_class: ClassVar[type] = SwappedRow

    def _changed(self, found: TableCounterfactual) -> Passage:
        """The change without the name of its check in front, because the change already names the column."""
        return TableExplanation._changed(self, found)
