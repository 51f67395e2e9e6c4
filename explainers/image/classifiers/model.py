"""The request that each library's loader receives, and the model that it returns."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import nn

from datamodules.messages import UserError, require
from datamodules.vision.decoding import Shape
from explainers.core.black_box import call_classifier
from explainers.core.estimators import Scores
from explainers.core.runtime.hardware import Hardware
from explainers.image.settings import ImageClassifierOptions

ANY_CHANNELS = 0


@dataclass(frozen=True)
class Domain:
    """The image shape and classes of another model or a data set. A classifier must match them, or adopts them."""

    name: str
    """What messages call the model or the data set."""
    shape: Shape
    classes: Sequence[str]
    """The class names, which are empty if it has none."""
    lenient: bool = False
    """Whether a classifier with other names for the classes is matched to them by order."""
    binding: bool = True
    """Whether a classifier must have these classes. If not, they only name as many unnamed classes."""


@dataclass(frozen=True)
class LoadRequest:
    """Everything that a loader needs beside the model itself."""

    name: str
    """What messages call the classifier."""
    flag: str
    options: ImageClassifierOptions
    hardware: Hardware
    domain: Callable[[Shape | None], Domain]
    """Returns the domain, given the classifier's shape if it has one. Its channels may be `ANY_CHANNELS`."""

    def domain_and_shape(self, size: Sequence[int] | None = None) -> tuple[Domain, Shape | None]:
        """Return the domain and the input shape of a classifier that reads as many channels as the images have."""
        size = self.options.size or size
        domain = self.domain(Shape(ANY_CHANNELS, *size) if size else None)
        return domain, Shape(domain.shape.channels, *size) if size else None


@dataclass(frozen=True)
class TorchScores:
    """A function from (N, C, H, W) bytes to a torch model's outputs."""

    prepare: Callable[[torch.Tensor], Mapping[str, torch.Tensor]]
    """Converts the bytes to the model's named inputs."""
    run: Callable[..., object]
    hardware: Hardware
    channels_last: bool = False
    """Whether images are laid out with their channels last, in which convolutions are faster."""
    rough: bool = False
    """Whether the model computes in --precision, and not in float32."""

    def __call__(self, pixels: torch.Tensor) -> object:
        return self.of_inputs(**self.prepare(pixels))

    @torch.no_grad()
    def of_inputs(self, **inputs: torch.Tensor) -> object:
        for name, tensor in inputs.items():
            layout = torch.channels_last if self.channels_last and tensor.ndim == 4 else torch.preserve_format
            inputs[name] = tensor.to(self.hardware.device).to(memory_format=layout)
        with self.hardware.reduced_precision(transformer=False) if self.rough else self.hardware.full_precision():
            return self.run(**inputs)


@dataclass(frozen=True)
class ImageModel:
    """An image model as a function that returns scores, with the input shape that it needs."""

    scores: Scores
    """The model's scores for (N, C, H, W) bytes."""
    domain: Domain
    own_shape: Shape | None = None
    """The shape to which its input must be resized, if it needs one."""
    processed_shape: Shape | None = None
    """The shape to which it resizes pictures of any size by itself, if it does."""
    network: nn.Module | None = None
    """The network, which takes floats in [0, 1]. It is None if its layers are not accessible."""
    torch_scores: TorchScores | None = None
    """The function of `scores`, if torch computes it. Then it may also run in another memory layout or precision."""


def probe_channels(run: Callable[[torch.Tensor], object], shape: Shape, likely: int, otherwise: int) -> int:
    """Return the number of channels for which `run` accepts floats in [0, 1], trying `likely` first."""
    for channels in (likely, 1 if likely == 3 else 3):
        with suppress(UserError):
            call_classifier(run, torch.full((2, channels, shape.height, shape.width), 0.5))
            return channels
    return otherwise


def require_enough_channels(channels: int, request: LoadRequest, domain: Domain) -> None:
    """Refuse a grey classifier for colour images.

    Grey images can be repeated into three channels, but colour images can be turned grey in several ways.
    """
    require(
        channels >= domain.shape.channels,
        f"{request.name} reads grey images, but those of {domain.name} are colour. "
        "Save the images in grey, or wrap the model in a function that turns them grey as its training did.",
    )
