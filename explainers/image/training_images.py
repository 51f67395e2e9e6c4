"""The training images, which the methods without a C2C-VAE and some metrics need."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import Self

import torch

from datamodules.image_format import ImageFormat
from datamodules.image_rows import ImageRow
from datamodules.image_source import ImageSource
from datamodules.image_stack import stack_images
from datamodules.labels import class_names
from datamodules.messages import UserError, listed, require
from datamodules.pictures import Shape, has_colour
from datamodules.splits import WHOLE
from explainers.image.classifiers.model import ANY_CHANNELS, Domain
from explainers.image.fingerprint import fingerprint

_SAMPLE = 32


def members_by_class(classes: torch.Tensor, count: int) -> list[torch.Tensor]:
    """For each of `count` classes, the places of its images in order. An image of the class -1 is in none."""
    sizes = (classes + 1).bincount(minlength=count + 1)
    return list(classes.argsort(stable=True).split(sizes.tolist()))[1:]


class TrainingRows:
    """Listed, and not yet read."""

    def __init__(self, source: str | os.PathLike[str], root: str, layout: ImageFormat | None = None) -> None:
        self.source, self.name = ImageSource(os.fspath(source), root, layout), f"--train_data {source}"
        splits = self.source.splits
        split = WHOLE if WHOLE in splits else "train"
        require(split in splits, f"{self.name} has no train split (it has: {listed(splits)}).")
        found = self.source.read(split)
        self.rows, self.declared = found.rows, found.classes

    def domain(self, shape: Shape | None) -> Domain:
        """In the given shape, or else in the commonest of a sample."""
        if shape is None or shape.channels == ANY_CHANNELS:
            usual = self._usual_shape()
            shape = Shape(usual.channels, *(shape or usual)[1:])
        return Domain(self.name, shape, self.classes(self.rows), binding=False)

    def classes(self, rows: Iterable[ImageRow]) -> list[str]:
        return class_names(filter(None, (row.label for row in rows)), self.declared)

    def _usual_shape(self) -> Shape:
        shapes = []
        for row in self.rows[:: -(-len(self.rows) // _SAMPLE)]:
            with suppress(UserError):
                picture = row.open()
                shapes.append(Shape(3 if has_colour(picture) else 1, picture.height, picture.width))
        require(shapes, f"{self.name} has no image that can be read.")
        return Shape(max(shape.channels for shape in shapes), *mode(shape[1:] for shape in shapes))

    @cached_property
    def digest(self) -> str:
        layout = self.source.layout
        return f"{fingerprint(self.rows)} {layout.bits} {layout.background}"


@dataclass(frozen=True)
class TrainingImages:
    """All in memory."""

    pixels: torch.Tensor
    """(images, C, H, W) bytes"""
    labels: list[str | None]
    domain: Domain

    @classmethod
    def read(cls, source: str | os.PathLike[str], root: str, shape: Shape | None) -> Self:
        return cls.of(TrainingRows(source, root), shape)

    @classmethod
    def of(cls, training: TrainingRows, shape: Shape | None) -> Self:
        """In the given shape, or else their own."""
        stack = stack_images(
            training.rows, training.source.name, *((shape.channels or None, shape[1:]) if shape else ())
        )
        domain = Domain(training.name, Shape(*stack.pixels.shape[1:]), training.classes(stack.rows), binding=False)
        return cls(torch.from_numpy(stack.pixels), [row.label for row in stack.rows], domain)
