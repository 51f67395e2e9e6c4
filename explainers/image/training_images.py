"""The training images, and the baseline that returns the nearest of them in the target class."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import Self

import torch

from datamodules.labels import class_names
from datamodules.messages import UserError, listed, require
from datamodules.splits import WHOLE
from datamodules.vision.datasets import stack_images
from datamodules.vision.decoding import ImageFormat, Shape, has_colour
from datamodules.vision.source import ImageRow, ImageSource
from explainers.image.classifiers.classifier import LoadedImageClassifier
from explainers.image.classifiers.model import ANY_CHANNELS, Domain
from explainers.image.fingerprint import fingerprint
from explainers.image.method import NO_IMAGE_IN_TARGET, ImageQuery, stacked, to_array, visibly_different
from explainers.image.records import ImageCounterfactual

_SAMPLE = 32


def members_by_class(classes: torch.Tensor, count: int) -> list[torch.Tensor]:
    """Return the ascending indices of the images in each of `count` classes. The class -1 means none."""
    sizes = (classes + 1).bincount(minlength=count + 1)
    return list(classes.argsort(stable=True).split(sizes.tolist()))[1:]


def domain_of(name: str, rows: Sequence[ImageRow], declared: Sequence[str], shape: Shape | None) -> Domain:
    """Return the images' domain, in the given shape or else in the commonest shape of a sample."""
    if shape is None or shape.channels == ANY_CHANNELS:
        shapes = []
        for row in rows[:: -(-len(rows) // _SAMPLE)]:
            with suppress(UserError):
                picture = row.open()
                shapes.append(Shape(3 if has_colour(picture) else 1, picture.height, picture.width))
        require(shapes, f"{name} has no image that can be read.")
        size = shape[1:] if shape else mode(other[1:] for other in shapes)
        shape = Shape(max(other.channels for other in shapes), *size)
    return Domain(name, shape, class_names(filter(None, (row.label for row in rows)), declared), binding=False)


class TrainingRows:
    """The list of the training images, whose pixels are not yet read."""

    def __init__(self, source: str | os.PathLike[str], root: str, image_format: ImageFormat | None = None) -> None:
        self.source, self.name = ImageSource(os.fspath(source), root, image_format), f"--train_data {source}"
        splits = self.source.splits
        split = WHOLE if WHOLE in splits else "train"
        require(split in splits, f"{self.name} has no train split (it has: {listed(splits)}).")
        listing = self.source.read(split)
        self.rows, self.declared = listing.rows, listing.classes

    def domain(self, shape: Shape | None) -> Domain:
        return domain_of(self.name, self.rows, self.declared, shape)

    def classes(self, rows: Iterable[ImageRow]) -> list[str]:
        return class_names(filter(None, (row.label for row in rows)), self.declared)

    @cached_property
    def digest(self) -> str:
        image_format = self.source.layout
        return f"{fingerprint(self.rows)} {image_format.bits} {image_format.background}"


@dataclass(frozen=True)
class TrainingImages:
    """The training images, all held in memory."""

    pixels: torch.Tensor
    """The images as (images, C, H, W) bytes."""
    labels: list[str | None]
    domain: Domain

    @classmethod
    def read(cls, source: str | os.PathLike[str], root: str, shape: Shape | None) -> Self:
        return cls.of(TrainingRows(source, root), shape)

    @classmethod
    def of(cls, training: TrainingRows, shape: Shape | None) -> Self:
        """Read the listed images, in the given shape or else in their own."""
        stack = stack_images(
            training.rows, training.source.name, *((shape.channels or None, shape[1:]) if shape else ())
        )
        domain = Domain(training.name, Shape(*stack.pixels.shape[1:]), training.classes(stack.rows), binding=False)
        return cls(torch.from_numpy(stack.pixels), [row.label for row in stack.rows], domain)


_CANDIDATES_PER_RESULT = 8
_NUMBERS_AT_ONCE = 2**21


class ImageNeighbours:
    """A nearest-neighbour search in the training images, grouped by the class that the classifier gives them."""

    def __init__(self, classifier: LoadedImageClassifier, training: torch.Tensor) -> None:
        self.pixels = training
        probabilities = classifier.hardware.within_memory(classifier.probabilities, training)
        self.probabilities = probabilities
        classes = torch.full((len(training),), -1)
        for candidates in probabilities.topk(2).indices.T:  # With a threshold, the less likely of two may win.
            classes = candidates.where(classifier.decision.wins(probabilities, candidates), classes)
        self.members = members_by_class(classes, classifier.class_count)

    def nearest(self, queries: torch.Tensor, target: int, count: int) -> torch.Tensor:
        """Return the (queries, at most count) indices of the target's nearest images, by squared error in pixels."""
        members, rows = self.members[target], queries.cpu().flatten(1).double()  # Sums of bytes are exact in float64.
        errors = [torch.empty(len(rows), 0)]
        for chunk in members.split(max(1, _NUMBERS_AT_ONCE // rows.shape[1])):
            others = self.pixels[chunk].flatten(1).double()
            errors.append(others.square().sum(dim=1) - 2 * rows @ others.T)  # The query's own square changes no rank.
        return members[torch.cat(errors, dim=1).argsort(dim=1, stable=True)[:, :count]]


class NearestUnlikeNeighbour:
    """`--method nearest`: the baseline that returns the nearest training images of the target class."""

    def __init__(self, neighbours: ImageNeighbours, count: int) -> None:
        self.neighbours, self.count = neighbours, count

    def failure(self, query: ImageQuery) -> str:
        return NO_IMAGE_IN_TARGET

    def search(self, batch: Sequence[ImageQuery]) -> list[list[ImageCounterfactual]]:
        queries = stacked(batch)
        pixels, probabilities = self.neighbours.pixels, self.neighbours.probabilities
        results: list[list[ImageCounterfactual]] = [[] for _ in range(len(queries))]
        for target in queries.targets.unique().tolist():
            indices = (queries.targets == target).nonzero()[:, 0]
            nearest = self.neighbours.nearest(queries.inputs[indices], target, _CANDIDATES_PER_RESULT * self.count)
            for index, rows in zip(indices.tolist(), nearest, strict=True):
                chosen = rows[visibly_different(pixels[rows], self.count)].tolist()
                results[index] = [
                    ImageCounterfactual(to_array(pixels[row]), probabilities[row, target].item()) for row in chosen
                ]
        return results
