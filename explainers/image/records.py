"""The records that hold the explanation of an image."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from explainers.core.cards import Figure, Passage
from explainers.core.records import Explanation, Record, from_known_fields

Picture = Any
"""A float32 array (C, H, W) in [0, 1] with 8-bit levels. In a stored record it is the path of a PNG instead."""

VISIBLE_CHANGE = 8
"""A pixel counts as changed if it differs by more than this many of 255 levels."""


def changed_area(query: Picture, counterfactual: Picture) -> float:
    """Return the share of pixels that visibly differ between a query and its counterfactual."""
    return float((abs(counterfactual - query).max(axis=0) * 255 > VISIBLE_CHANGE + 0.5).mean())


@dataclass(frozen=True)
class Semifactual:
    """The last image on the way to the counterfactual that keeps the original class."""

    image: Picture
    probability: float
    """The probability of the target class."""
    weight: float | None = None
    """Lambda: how far the image lies along the path from the query to the guide."""


@dataclass(frozen=True)
class ImageCounterfactual:
    """A changed image that the classifier gives the target class, with the steps that led to it."""

    image: Picture
    probability: float
    """The probability of the target class."""
    weight: float | None = None
    """Lambda: how far the image lies along the path from the query to the guide."""
    guide: Picture = None
    """The image of the target class toward which the query was changed."""
    semifactual: Semifactual | None = None
    midpoint: Picture = None
    """The image on the path at lambda = 0.5, whatever its class."""
    path: Picture = field(default=None, repr=False)
    """One picture of all steps side by side: the points from query to guide, or the regions added in turn."""
    path_probabilities: tuple[float, ...] = field(default=(), repr=False)
    """The probability of the target class at each step of `path`."""
    mask: Picture = field(default=None, repr=False)
    """A picture that is white at each changed pixel. Only a search by regions gives one."""
    area: float | None = None
    """The share of pixels that changed by more than 8 levels."""
    guide_id: str | None = None
    """The id of the training image from which the regions were copied."""
    other_guide_ids: tuple[str, ...] = ()
    """The ids of further training images, whose detail replaces the first one's in parts of `guide`."""

    @property
    def lenders(self) -> tuple[str, ...]:
        """The ids of all training images that went into the guide."""
        return () if self.guide_id is None else (self.guide_id, *self.other_guide_ids)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        semifactual = record["semifactual"] and from_known_fields(Semifactual, record["semifactual"])
        sequences = {name: tuple(record.get(name, ())) for name in ("path_probabilities", "other_guide_ids")}
        return from_known_fields(cls, record, semifactual=semifactual, **sequences)


@dataclass(frozen=True, kw_only=True)
class ImageExplanation(Explanation):
    """The classifier's prediction for one image, and the counterfactuals that were found for it."""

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
        """Return a copy with each picture replaced by `convert(picture, name)`. Each picture has a unique name."""

        def converted(picture: Picture, name: str) -> Picture:
            return None if picture is None else convert(picture, name)

        def counterfactual(rank: int, found: ImageCounterfactual) -> ImageCounterfactual:
            semifactual = found.semifactual
            return replace(
                found,
                image=converted(found.image, f"{rank}-counterfactual"),
                guide=converted(found.guide, f"{rank}-guide"),
                midpoint=converted(found.midpoint, f"{rank}-midpoint"),
                path=converted(found.path, f"{rank}-path"),
                mask=converted(found.mask, f"{rank}-mask"),
                semifactual=semifactual
                and replace(semifactual, image=converted(semifactual.image, f"{rank}-semifactual")),
            )

        counterfactuals = tuple(counterfactual(*ranked) for ranked in enumerate(self.counterfactuals, start=1))
        return replace(self, image=converted(self.image, "query"), counterfactuals=counterfactuals)


def _figures(**pictures: Picture) -> list[Figure]:
    """Return a captioned figure for each picture that is in memory."""
    return [Figure(name, picture) for name, picture in pictures.items() if not isinstance(picture, str | None)]
