"""What the loader of each library is given and what it returns."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import nn

from datamodules.messages import UserError, require
from datamodules.vision.decoding import Shape
from explainers.core.black_box import call
from explainers.core.estimators import Scores
from explainers.core.runtime.hardware import Hardware
from explainers.image.settings import ImageClassifierOptions

ANY_CHANNELS = 0


@dataclass(frozen=True)
class Domain:
    """What another model or a data set says about the images. A classifier must agree, or takes it over."""

    name: str
    shape: Shape
    classes: Sequence[str]
    """Empty if it has none."""
    lenient: bool = False
    """Whether a classifier with other names for the classes is matched to them by order."""
    binding: bool = True
    """If not, its classes only name those of a classifier that has as many, and no names."""


@dataclass(frozen=True)
class LoadRequest:
    name: str
    """What messages call the classifier."""
    flag: str
    options: ImageClassifierOptions
    hardware: Hardware
    domain: Callable[[Shape | None], Domain]
    """It is told the classifier's shape, if it has one. The channels may be `ANY_CHANNELS`."""

    def settle(self, size: Sequence[int] | None = None) -> tuple[Domain, Shape | None]:
        """The domain and the classifier's own shape, for one that reads as many channels as the images have."""
        size = self.options.size or size
        domain = self.domain(Shape(ANY_CHANNELS, *size) if size else None)
        return domain, Shape(domain.shape.channels, *size) if size else None


@dataclass(frozen=True)
class ImageModel:
    scores: Scores
    """Of (N, C, H, W) bytes."""
    domain: Domain
    own_shape: Shape | None = None
    """To which its input must be stretched."""
    processed_shape: Shape | None = None
    """To which it brings pictures of any size itself."""
    network: nn.Module | None = None
    """From floats in [0, 1], if its layers can be looked into."""


def channels_read(run: Callable[[torch.Tensor], object], shape: Shape, likely: int, otherwise: int) -> int:
    """The number of channels for which `run` answers floats in [0, 1], trying the `likely` one first."""
    for channels in (likely, 1 if likely == 3 else 3):
        with suppress(UserError):
            call(run, torch.full((2, channels, shape.height, shape.width), 0.5))
            return channels
    return otherwise


def require_enough_channels(channels: int, request: LoadRequest, domain: Domain) -> None:
    """Grey images can be repeated into three channels. Colour ones can be turned grey in several ways."""
    require(
        channels >= domain.shape.channels,
        f"{request.name} reads grey images, but those of {domain.name} are colour. "
        "Save the images in grey, or wrap the model in a function that turns them grey as its training did.",
    )
