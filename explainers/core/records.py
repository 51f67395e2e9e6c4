"""What every explanation has, and the JSON record that stores it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cache
from typing import Any, ClassVar, Literal, Protocol, Self, TypeVar

from datamodules.labels import name_key
from explainers.core.cards import Card, Flip, Passage

FORMAT = 1

Status = Literal["found", "not_found", "skipped"]
Record = Mapping[str, Any]
"""As JSON gives it."""
Part = TypeVar("Part")


class Row(Protocol):
    """One input as it was read: a text, an image or a table's row."""

    @property
    def id(self) -> str: ...

    @property
    def label(self) -> str | None: ...


AnyRow = TypeVar("AnyRow", bound=Row)


@cache
def _field_names(kind: Any) -> frozenset[str]:
    return frozenset(field.name for field in fields(kind))


def from_known_fields(kind: type[Part], record: Record, **converted: object) -> Part:
    """A dataclass from its record. A field that a later version, or a user's script, added is passed over."""
    known = _field_names(kind)  # type: ignore[arg-type]
    return kind(**{name: value for name, value in record.items() if name in known} | converted)


def threshold_note(threshold: float | None = None, positive_class: str | None = None) -> str | None:
    """What stands beside a prediction that a threshold has decided."""
    return None if threshold is None else f"with a threshold of {threshold:.3g} for {positive_class}"


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What was found for one input. An input that the classifier never saw has no prediction."""

    noun: ClassVar[str]
    """What its input is called, and the field that holds it."""
    folder_name: ClassVar[str] = "explanations"
    """What `play` calls a folder of such records."""

    format: int = FORMAT
    id: str
    label: str | None = None
    """The input's own, if it has one."""
    prediction: str | None = None
    probabilities: dict[str, float] | None = None
    threshold: float | None = None
    """The probability from which `positive_class` is predicted. Both are None where the likeliest class wins."""
    positive_class: str | None = None
    target: str | None = None
    status: Status
    reason: str | None = None
    counterfactuals: tuple[Any, ...] = ()
    """Best first. Each has the target's `probability`."""

    @property
    def is_mistake(self) -> bool | None:
        """None without a prediction, or without a label that names one of the classes."""
        label = name_key(self.label or "")
        known = label in map(name_key, self.probabilities or ())
        return label != name_key(self.prediction or "") if known else None

    @property
    def threshold_note(self) -> str | None:
        return threshold_note(self.threshold, self.positive_class)

    def to_json(self) -> str:
        record = asdict(self)
        implied = self.implied(record)
        record = {name: value for name, value in record.items() if name not in implied or value != implied[name]}
        record["counterfactuals"] = record.pop("counterfactuals")  # After the input, for who reads the file.
        return json.dumps(record, ensure_ascii=False, allow_nan=False)

    @classmethod
    def implied(cls, record: Record) -> dict[str, Any]:
        """The value of each field that a record may leave out, as every earlier one does."""
        return {"threshold": None, "positive_class": None}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        raise NotImplementedError

    def class_of(self, found: Any) -> str:
        """The class that the classifier gives one of the counterfactuals."""
        return str(self.target)

    def sections(self) -> Iterator[tuple[str | None, str, Sequence[Any]]]:
        """The counterfactuals as `play` groups them, each group after its heading and a remark."""
        yield None, "", self.counterfactuals

    def card(self) -> Card:
        """What the terminal, a notebook and TensorBoard show."""
        before = self.probabilities or {}
        flips = [
            Flip(name := self.class_of(found), before[name], found.probability, self._changed(found))
            for found in self.counterfactuals
        ]
        predicted = None if self.prediction is None else (self.prediction, before[self.prediction])
        remark = self.reason and f"{self.status.replace('_', ' ')}: {self.reason}"
        caveat = ", ".join(filter(None, [self.threshold_note, self._caveat()])) or None
        return Card(self.id, self._original(), predicted, caveat, remark, flips)

    def _original(self) -> Passage:
        raise NotImplementedError

    def _changed(self, found: Any) -> Passage:
        raise NotImplementedError

    def _caveat(self) -> str | None:
        """About the prediction."""
        return None

    def __str__(self) -> str:
        return self.card().in_terminal().plain

    def _repr_html_(self) -> str:
        return self.card().in_notebook()


Explained = TypeVar("Explained", bound=Explanation)
