"""The explanation of a table's row."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from datamodules.files.cells import cell
from datamodules.tabular.columns import Value
from explainers.audit.records import Audited
from explainers.core.cards import Change, Passage
from explainers.core.records import Explanation, Record, from_known_fields

"""None is a missing value."""


@dataclass(frozen=True)
class CellChange:
    column: str
    old: Value
    new: Value


@dataclass(frozen=True)
class TableSemifactual:
    """The row on the way to a counterfactual that is changed most and keeps its class."""

    row: dict[str, Value]
    probability: float
    changes: tuple[CellChange, ...]


@dataclass(frozen=True)
class TableCounterfactual:
    row: dict[str, Value]
    probability: float
    changes: tuple[CellChange, ...]
    """In the columns' order."""
    semifactual: TableSemifactual | None = None


@dataclass(frozen=True, kw_only=True)
class TableExplanation(Explanation):
    noun: ClassVar[str] = "row"
    found_class: ClassVar[type] = TableCounterfactual

    row: dict[str, Value]
    """Its features."""
    codes: tuple[str, ...] = ()
    """The columns whose numbers stand for categories."""
    markers: dict[str, float] = field(default_factory=dict)
    """For each column that has one, the number that stands for a missing value."""
    counterfactuals: tuple[TableCounterfactual, ...] = ()

    @classmethod
    def implied(cls, record: Record) -> dict[str, Any]:
        return super().implied(record) | {"markers": {}}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        def changed(kind: Any, one: Record, **more: object) -> Any:
            changes = tuple(from_known_fields(CellChange, change) for change in one["changes"])
            return from_known_fields(kind, one, changes=changes, **more)

        found = tuple(
            changed(
                cls.found_class, one, semifactual=(half := one.get("semifactual")) and changed(TableSemifactual, half)
            )
            for one in record["counterfactuals"]
        )
        return from_known_fields(cls, record, counterfactuals=found, codes=tuple(record.get("codes", ())))

    def _original(self) -> Passage:
        return [described_row(self.row)]

    def _changed(self, found: TableCounterfactual) -> Passage:
        passage: list[str | Change] = []
        for change in found.changes:
            passage += [f"{', ' * bool(passage)}{change.column} ", Change(shown(change.old), shown(change.new))]
        return passage


def shown(value: Value) -> str:
    return "(missing)" if value is None else cell(value)


def described_row(row: Mapping[str, Value]) -> str:
    return ", ".join(f"{name} = {shown(value)}" for name, value in row.items())


def row_key(id: str, row: Mapping[str, Value]) -> str:
    """What tells a row from others of the same id. Earlier records have their categories without spaces."""
    return ascii([id, *(cell(value).strip() for value in row.values())])


def changes_between(row: Mapping[str, Value], other: Mapping[str, Value]) -> tuple[CellChange, ...]:
    return tuple(CellChange(name, value, other[name]) for name, value in row.items() if value != other[name])


@dataclass(frozen=True, kw_only=True)
class SwappedRow(TableCounterfactual):
    check: str
    """The column."""
    value: str
    prediction: str = ""


@dataclass(frozen=True, kw_only=True)
class AuditedRow(Audited, TableExplanation):
    found_class: ClassVar[type] = SwappedRow

    def _changed(self, found: Any) -> Passage:
        """The change names its check."""
        return TableExplanation._changed(self, found)
