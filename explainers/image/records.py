"""The records that hold the explanation of an image."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from explainers.audit.records import Audited
from explainers.core.cards import Figure, Passage
from explainers.core.records import OPTIONAL, Explanation, Record, from_known_fields
from explainers.image.changes import Picture, dimmed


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
    subject_area: float | None = field(default=None, metadata=OPTIONAL)
    """The share of the picture that is its subject. It is 0 if none is clear, and None if none was looked for."""
    background_area: float | None = field(default=None, metadata=OPTIONAL)
    """The part of `area` that lies outside the subject, as a share of all pixels. It is None without a subject."""

    @property
    def lenders(self) -> tuple[str, ...]:
        """The ids of all training images that went into the guide."""
        return () if self.guide_id is None else (self.guide_id, *self.other_guide_ids)

    @property
    def turning_step(self) -> int | None:
        """The step of `path` at which the class changes, which follows the semi-factual's. It is None if unknown."""
        along, last = self.path_probabilities, self.semifactual
        if not along or last is None:
            return 1 if along and self.weight is None else None
        if last.weight is not None:
            return round(last.weight * (len(along) - 1)) + 1
        return len(along) - along[::-1].index(last.probability) if last.probability in along else None

    @classmethod
    def from_record(cls, record: Record) -> Self:
        semifactual = record["semifactual"] and from_known_fields(Semifactual, record["semifactual"])
        sequences = {name: tuple(record.get(name, ())) for name in ("path_probabilities", "other_guide_ids")}
        return from_known_fields(cls, record, semifactual=semifactual, **sequences)


@dataclass(frozen=True, kw_only=True)
class ImageExplanation(Explanation):
    """The classifier's prediction for one image, and the counterfactuals that were found for it."""

    noun: ClassVar[str] = "image"
    found_class: ClassVar[type[ImageCounterfactual]] = ImageCounterfactual

    image: Picture = None
    """The query as the classifier saw it."""
    counterfactuals: tuple[ImageCounterfactual, ...] = ()

    @classmethod
    def from_record(cls, record: Record) -> Self:
        counterfactuals = tuple(map(cls.found_class.from_record, record["counterfactuals"]))
        return from_known_fields(cls, record, counterfactuals=counterfactuals)

    @property
    def notes(self) -> list[str]:
        lacks_subject = any(found.subject_area == 0 for found in self.counterfactuals)
        return super().notes + ["no clear subject, so any part of the picture may change"] * lacks_subject

    def _original(self) -> Passage:
        return _figures({"the input": self.image})

    def _changed(self, found: ImageCounterfactual) -> Passage:
        note = "" if found.weight is None else f"lambda {found.weight:.2f}  "
        note += "" if found.area is None else f"{found.area:.0%} of the area  "
        note += f"({found.background_area:.0%} in the background)  " if (found.background_area or 0) >= 0.005 else ""
        note += f"from {', '.join(found.lenders)}  " if found.lenders else ""
        if isinstance(found.image, str):
            return [note + found.image]
        pictures = {
            "the result": found.image,
            "what changed": dimmed(self.image, found.image),
            "its guide": found.guide,
        }
        return [*_figures(pictures), note]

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


@dataclass(frozen=True, kw_only=True)
class ImageVariant(ImageCounterfactual):
    """An image after a check's change, which keeps what it shows, with the class that the classifier then gives it."""

    check: str
    value: str
    """What the check tried: a strength, or the class of a background."""
    prediction: str = ""


@dataclass(frozen=True, kw_only=True)
class AuditedImage(Audited, ImageExplanation):
    """The audit of one image. Its counterfactuals are the variants that changed the classifier's prediction."""

    found_class: ClassVar[type[ImageCounterfactual]] = ImageVariant

    digest: str | None = field(default=None, repr=False)
    """The digest of the image's pixels before resizing, by which a baseline and training recognise it."""

    def has_input_of(self, other: Self) -> bool:
        return None in (self.digest, other.digest) or self.digest == other.digest

    def _changed(self, found: Any) -> Passage:
        return [
            f"({found.check}: {found.value}) ",
            *([found.image] if isinstance(found.image, str) else _figures({"": found.image})),
        ]


def _figures(pictures: dict[str, Picture]) -> list[Figure]:
    """Return a captioned figure for each picture that is in memory."""
    return [Figure(name, picture) for name, picture in pictures.items() if not isinstance(picture, str | None)]
