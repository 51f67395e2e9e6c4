"""What every explanation has, and the JSON record that stores it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, Self, TypeVar

from datamodules.labels import name_key
from explainers.core.cards import Card, Flip, Passage

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

FORMAT = 1
OPTIONAL = {"optional": True}
"""The metadata of a field that its record leaves out while it has its default."""

Status = Literal["found", "not_found", "skipped"]
Record = Mapping[str, Any]
"""A stored explanation, or a part of one, as it is parsed from JSON."""
Part = TypeVar("Part")


class Row(Protocol):
    """One input as it was read: a text, an image or a table's row."""

    @property
    def id(self) -> str: ...

    @property
    def label(self) -> str | None: ...


AnyRow = TypeVar("AnyRow", bound=Row)


@cache
def _field_names(kind: "type[DataclassInstance]") -> frozenset[str]:
    return frozenset(declared.name for declared in fields(kind))


def from_known_fields(kind: type[Part], record: Record, **converted: object) -> Part:
    """Build a dataclass from its record, ignoring any field that a later version or a user's script added."""
    names = _field_names(kind)  # type: ignore[arg-type]
    return kind(**{name: value for name, value in record.items() if name in names} | converted)


def threshold_note(threshold: float | None = None, positive_class: str | None = None) -> str | None:
    """The note that is shown beside a prediction that a threshold decided, or None without a threshold."""
    return None if threshold is None else f"with a threshold of {threshold:.3g} for {positive_class}"


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What was found for one input. An input that the classifier never saw has no prediction."""

    noun: ClassVar[str]
    """The word for its input, such as "text". It is also the name of the field that holds the input."""
    folder_name: ClassVar[str] = "explanations"
    """What `play` calls a folder of such records."""

    format: int = FORMAT
    id: str
    label: str | None = None
    """The input's true label, if it has one."""
    prediction: str | None = None
    probabilities: dict[str, float] | None = None
    threshold: float | None = None
    """The probability from which `positive_class` is predicted. Both are None where the likeliest class wins."""
    positive_class: str | None = None
    target: str | None = None
    status: Status
    reason: str | None = None
    queries: int | None = field(default=None, repr=False)
    """The number of distinct inputs that the search asked the classifier about, the row itself included."""
    cut_short: bool = field(default=False, repr=False)
    """Whether --max_queries stopped the search early. Its counterfactuals are then valid, but may not be minimal."""
    counterfactuals: tuple[Any, ...] = ()
    """The counterfactuals, best first. Their type depends on the kind of input, and each has a `probability`."""

    @property
    def is_mistake(self) -> bool | None:
        """Whether the prediction differs from the label. None if there is no prediction or no label of a class."""
        label = name_key(self.label or "")
        names_a_class = label in map(name_key, self.probabilities or ())
        return label != name_key(self.prediction or "") if names_a_class else None

    @property
    def threshold_note(self) -> str | None:
        """The note that is shown beside the prediction, if a threshold decided it."""
        return threshold_note(self.threshold, self.positive_class)

    @property
    def notes(self) -> list[str]:
        """The remarks that every kind of input shows beside its prediction."""
        cut = "cut short by --max_queries, so a smaller change may exist"
        return [note for note in (self.threshold_note, self.cut_short and cut) if note]

    def to_json(self) -> str:
        record = _stored_fields(self)
        implied = self.implied(record)
        record = {name: value for name, value in record.items() if name not in implied or value != implied[name]}
        record["counterfactuals"] = record.pop("counterfactuals")  # Last, so that a reader sees the input first.
        return json.dumps(record, ensure_ascii=False, allow_nan=False, default=_stored_fields)

    @classmethod
    def implied(cls, record: Record) -> dict[str, Any]:
        """The default of each field that a record may leave out. Records of earlier versions leave out all of them."""
        return {"threshold": None, "positive_class": None, "queries": None, "cut_short": False}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """Build an explanation from its parsed JSON record."""
        raise NotImplementedError

    def class_of(self, found: Any) -> str:
        """The class that the classifier gives one of the counterfactuals."""
        return str(self.target)

    def figure(self, found: Any = None) -> str | None:
        """A regressor's value for the original or a counterfactual, which is shown in place of a probability."""
        return None

    def sections(self) -> Iterator[tuple[str | None, str, Sequence[Any]]]:
        """The counterfactuals in the groups that `play` shows, each as (heading, remark, counterfactuals)."""
        yield None, "", self.counterfactuals

    def tried(self, heading: str | None) -> list[str]:
        """A line for each change that was tried under one of the `sections`, if the record has them."""
        return []

    def card(self) -> Card:
        """The short form of this explanation that the terminal, a notebook and TensorBoard show."""

        def stated(name: str) -> str:
            return self.figure() or f"{(self.probabilities or {})[name]:.2f}"

        flips = [
            Flip(name, stated(name), self.figure(found) or f"{found.probability:.2f}", self._changed(found))
            for found in self.counterfactuals
            for name in [self.class_of(found)]
        ]
        predicted = None if self.prediction is None else (self.prediction, stated(self.prediction))
        remark = self.reason and f"{self.status.replace('_', ' ')}: {self.reason}"
        caveat = ", ".join(filter(None, [*self.notes, self._caveat()])) or None
        return Card(self.id, self._original(), predicted, caveat, remark, flips)

    def _original(self) -> Passage:
        raise NotImplementedError

    def _changed(self, found: Any) -> Passage:
        raise NotImplementedError

    def _caveat(self) -> str | None:
        """A warning to show beside the prediction, if there is one."""
        return None

    def __str__(self) -> str:
        return self.card().in_terminal().plain

    def _repr_html_(self) -> str:
        return self.card().in_notebook()


Explained = TypeVar("Explained", bound=Explanation)


def _stored_fields(part: "DataclassInstance") -> dict[str, Any]:
    values = ((declared, getattr(part, declared.name)) for declared in fields(part))
    return {one.name: value for one, value in values if one.metadata != OPTIONAL or value != one.default}
