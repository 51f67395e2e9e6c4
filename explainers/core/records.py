"""Explanations, and the JSON records that store them."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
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
        return replace(cls(**record), counterfactuals=counterfactuals)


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


@dataclass(frozen=True, kw_only=True)
class ImageExplanation(Explanation):
    noun: ClassVar[str] = "image"

    image: Picture = None
    """The query as the classifier saw it."""
    counterfactuals: tuple[ImageCounterfactual, ...] = ()

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        counterfactuals = tuple(
            ImageCounterfactual(**found | {"semifactual": found["semifactual"] and Semifactual(**found["semifactual"])})
            for found in record["counterfactuals"]
        )
        return replace(cls(**record), counterfactuals=counterfactuals)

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
                semifactual=semi and replace(semi, image=converted(semi.image, f"{rank}-semifactual")),
            )

        counterfactuals = tuple(counterfactual(*ranked) for ranked in enumerate(self.counterfactuals, start=1))
        return replace(self, image=converted(self.image, "query"), counterfactuals=counterfactuals)
