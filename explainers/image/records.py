"""The explanation of an image."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from explainers.core.cards import Figure, Passage
from explainers.core.records import Explanation, Record, from_known_fields

Picture = Any
"""In memory, a float32 array (C, H, W) in [0, 1] with 8-bit levels. In a stored record, the path of its PNG."""

VISIBLE = 8
"""Of 255 levels: a pixel that changes by more counts toward the area."""


def changed_area(query: Picture, counterfactual: Picture) -> float:
    return float((abs(counterfactual - query).max(axis=0) * 255 > VISIBLE + 0.5).mean())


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
    """Every point from the query to the guide, or each region added in turn, side by side in one picture."""
    path_probabilities: tuple[float, ...] = field(default=(), repr=False)
    mask: Picture = field(default=None, repr=False)
    """Where regions were taken: white at each pixel that changed."""
    area: float | None = None
    """The share of pixels that changed by more than 8 levels."""
    guide_id: str | None = None
    """The training image that lent the regions."""
    other_guide_ids: tuple[str, ...] = ()
    """Further training images, whose detail stands in for its own in parts of `guide`."""

    @property
    def lenders(self) -> tuple[str, ...]:
        return () if self.guide_id is None else (self.guide_id, *self.other_guide_ids)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        semifactual = record["semifactual"] and from_known_fields(Semifactual, record["semifactual"])
        sequences = {name: tuple(record.get(name, ())) for name in ("path_probabilities", "other_guide_ids")}
        return from_known_fields(cls, record, semifactual=semifactual, **sequences)


@dataclass(frozen=True, kw_only=True)
class ImageExplanation(Explanation):
    noun: ClassVar[str] = "image"

    image: Picture = None
    """The query as the classifier saw it."""
    counterfactuals: tuple[ImageCounterfactual, ...] = ()

    @classmethod
    def from_record(cls, record: Record) -> Self:
        counterfactuals = tuple(map(ImageCounterfactual.from_record, record["counterfactuals"]))
        return from_known_fields(cls, record, counterfactuals=counterfactuals)

    def _original(self) -> Passage:
        return _figures(query=self.image)

    def _changed(self, found: ImageCounterfactual) -> Passage:
        note = "" if found.weight is None else f"lambda {found.weight:.2f}  "
        note += "" if found.area is None else f"{found.area:.0%} of the area  "
        note += f"from {', '.join(found.lenders)}  " if found.lenders else ""
        if isinstance(found.image, str):
            return [note + found.image]
        semifactual = found.semifactual and found.semifactual.image
        return [*_figures(semifactual=semifactual, counterfactual=found.image, guide=found.guide), note]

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
                mask=converted(found.mask, f"{rank}-mask"),
                semifactual=semi and replace(semi, image=converted(semi.image, f"{rank}-semifactual")),
            )

        counterfactuals = tuple(counterfactual(*ranked) for ranked in enumerate(self.counterfactuals, start=1))
        return replace(self, image=converted(self.image, "query"), counterfactuals=counterfactuals)


def _figures(**pictures: Picture) -> list[Figure]:
    """Those that are in memory."""
    return [Figure(name, one) for name, one in pictures.items() if not isinstance(one, str | None)]
