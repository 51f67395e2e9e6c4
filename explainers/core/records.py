"""Explanations, and the JSON records that store them."""

import json
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal, Self

FORMAT = 1

Status = Literal["found", "not_found", "skipped"]


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What was found for one input. An input that the classifier never saw has no prediction."""

    format: int = FORMAT
    id: str
    prediction: str | None = None
    probabilities: dict[str, float] | None = None
    target: str | None = None
    status: Status
    reason: str | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False, allow_nan=False)


@dataclass(frozen=True, order=True)
class Edit:
    """`old`, at the code points from `start` to `end` of the original text, becomes `new`."""

    start: int
    end: int
    old: str
    new: str


@dataclass(frozen=True)
class TextCounterfactual:
    text: str
    probability: float
    """Of the target class."""
    edits: tuple[Edit, ...]


@dataclass(frozen=True, kw_only=True)
class TextExplanation(Explanation):
    noun: ClassVar[str] = "text"

    text: str
    truncated: bool = False
    """Whether the text is longer than the classifier reads."""
    counterfactuals: tuple[TextCounterfactual, ...] = ()

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        counterfactuals = tuple(
            TextCounterfactual(found["text"], found["probability"], tuple(Edit(**edit) for edit in found["edits"]))
            for found in record["counterfactuals"]
        )
        return cls(**record | {"counterfactuals": counterfactuals})
