"""Whether a model that does not say so reads grey or colour images."""

from collections.abc import Callable
from contextlib import suppress

import torch

from datamodules.messages import UserError, require
from datamodules.pictures import Shape
from explainers.core.black_box import call
from explainers.image.classifiers.model import Domain, Request


def channels_read(run: Callable[[torch.Tensor], object], shape: Shape, likely: int, otherwise: int) -> int:
    """The number of channels for which `run` answers floats in [0, 1], trying the `likely` one first."""
    for channels in (likely, 1 if likely == 3 else 3):
        with suppress(UserError):
            call(run, torch.full((2, channels, shape.height, shape.width), 0.5))
            return channels
    return otherwise


def require_enough_channels(channels: int, request: Request, domain: Domain) -> None:
    """Grey images can be repeated into three channels. Colour ones can be turned grey in several ways."""
    require(
        channels >= domain.shape.channels,
        f"{request.name} reads grey images, but those of {domain.name} are colour. "
        "Save the images in grey, or wrap the model in a function that turns them grey as its training did.",
    )
