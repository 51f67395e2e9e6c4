"""Explanations, and the JSON records that store them."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

from datamodules.labels import name_key
from explainers.core import notebook

FORMAT = 1

Status = Literal["found", "not_found", "skipped"]


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What was found for one input. An input that the classifier never saw has no prediction."""

    format: int = FORMAT
    id: str
    label: str | None = None
    """The input's own, if it has one."""
    prediction: str | None = None
    probabilities: dict[str, float] | None = None
    target: str | None = None
    status: Status
    reason: str | None = None

    @property
    def is_mistake(self) -> bool | None:
        """None without a prediction, or without a label that names one of the classes."""
        label = name_key(self.label or "")
        known = label in map(name_key, self.probabilities or ())
        return label != name_key(self.prediction or "") if known else None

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


@dataclass(frozen=True)
class TraceNode:
    """A text that the search queued: its parent's, with one more edit. The original has neither."""

    parent: int | None
    edit: Edit | None
    probability: float
    cost: float
    verified: bool
    """Whether the figures are the real classifier's and not estimates."""
    outcome: Literal["accepted", "expanded", "waiting"]


@dataclass(frozen=True, kw_only=True)
class TextExplanation(Explanation):
    noun: ClassVar[str] = "text"

    text: str
    truncated: bool = False
    """Whether the text is longer than the classifier reads."""
    counterfactuals: tuple[TextCounterfactual, ...] = ()
    importance: tuple[tuple[int, int, float], ...] = field(default=(), repr=False)
    """Each editable word's start, end and weight."""
    trace: tuple[TraceNode, ...] | None = field(default=None, repr=False)

    def _repr_html_(self) -> str:
        return notebook.text_html(self)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        counterfactuals = tuple(
            TextCounterfactual(found["text"], found["probability"], tuple(Edit(**edit) for edit in found["edits"]))
            for found in record["counterfactuals"]
        )
        importance = tuple(map(tuple, record.get("importance", ())))
        nodes = (
            TraceNode(**node | {"edit": node["edit"] and Edit(**node["edit"])}) for node in record.get("trace") or ()
        )
        return replace(
            cls(**record), counterfactuals=counterfactuals, importance=importance, trace=tuple(nodes) or None
        )


Picture = Any
"""In memory, a float32 array (C, H, W) in [0, 1] with 8-bit levels. In a stored record, the path of its PNG."""


@dataclass(frozen=True)
class Semifactual:
    """The last image on the way to the counterfactual that keeps the original class."""

    image: Picture
    probability: float
    """Of the target class."""
    weight: float | None = None


@dataclass(frozen=True)
class ImageCounterfactual:
    image: Picture
    probability: float
    """Of the target class."""
    weight: float | None = None
    """Lambda: how far it lies on the path from the query to the guide."""
    guide: Picture = None
    semifactual: Semifactual | None = None
    midpoint: Picture = None
    """The path at lambda = 0.5, whatever its class."""
    path: Picture = field(default=None, repr=False)
    """Every point from the query to the guide, side by side in one picture."""
    path_probabilities: tuple[float, ...] = field(default=(), repr=False)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        semifactual = record["semifactual"] and Semifactual(**record["semifactual"])
        along = tuple(record.get("path_probabilities", ()))
        return replace(cls(**record), semifactual=semifactual, path_probabilities=along)


@dataclass(frozen=True, kw_only=True)
class ImageExplanation(Explanation):
    noun: ClassVar[str] = "image"

    image: Picture = None
    """The query as the classifier saw it."""
    counterfactuals: tuple[ImageCounterfactual, ...] = ()

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        counterfactuals = tuple(map(ImageCounterfactual.from_record, record["counterfactuals"]))
        return replace(cls(**record), counterfactuals=counterfactuals)

    def _repr_html_(self) -> str:
        return notebook.image_html(self)

    def with_pictures(self, convert: Callable[[Picture, str], Picture]) -> Self:
        """A copy with `convert(picture, name)` in the place of each picture. Each has another name."""

        def converted(picture: Picture, name: str) -> Picture:
            return None if picture is None else convert(picture, name)

        def counterfactual(rank: int, found: ImageCounterfactual) -> ImageCounterfactual:
            semi = found.semifactual
            return replace(
                found,
                image=converted(found.image, f"{rank}-counterfactual"),
                guide=converted(found.guide, f"{rank}-guide"),
                midpoint=converted(found.midpoint, f"{rank}-midpoint"),
                path=converted(found.path, f"{rank}-path"),
                semifactual=semi and replace(semi, image=converted(semi.image, f"{rank}-semifactual")),
            )

        counterfactuals = tuple(counterfactual(*ranked) for ranked in enumerate(self.counterfactuals, start=1))
        return replace(self, image=converted(self.image, "query"), counterfactuals=counterfactuals)
