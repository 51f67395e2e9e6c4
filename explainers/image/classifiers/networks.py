"""A module from floats in [0, 1] to scores, whose forward pass alone says what those are."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import nn

from datamodules.messages import ClassifierFailed
from datamodules.pictures import Shape
from explainers.core.answers import as_table, scores_among
from explainers.core.black_box import call, finite
from explainers.core.estimators import Scores
from explainers.core.readout import Activation, activation_of
from explainers.core.runtime.hardware import Hardware
from explainers.image.classifiers.channels import channels_read
from explainers.image.classifiers.model import Domain, ImageModel, Request
from explainers.image.classifiers.state_dicts import normalizes_colour
from lightning_modules.networks.modes import in_eval_mode

_EXTREME = 1000


@dataclass(frozen=True)
class _OfBytes:
    network: nn.Module
    hardware: Hardware
    classes: int

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.of_floats(pixels.to(self.hardware.device) / 255)

    @torch.no_grad()
    def of_floats(self, images: torch.Tensor) -> torch.Tensor:
        with self.hardware.exactly():
            return as_table(scores_among(self.network(images), self.classes), len(images))


def from_network(
    network: nn.Module,
    request: Request,
    domain: Domain,
    own_shape: Shape | None,
    names: Sequence[str] = (),
    activation: Activation | None = None,
) -> ImageModel:
    """It changes the network, which so must not be the user's own. `activation` is what it is known to need."""
    scores = _frozen(network, request, len(names or request.options.labels or domain.classes))
    activation = activation or activation_of(_sample(scores, own_shape or domain.shape), request.options)
    return ImageModel(Scores(scores, names, activation), domain, own_shape, network=network)


def channels_of(network: nn.Module, request: Request, domain: Domain, own_shape: Shape | None) -> int:
    """How many channels a network reads, found by trying. It changes the network as `from_network` does."""
    wrapped = nn.Sequential(network)  # A TorchScript module can be frozen only through a parent.
    scores = _frozen(wrapped, request, len(request.options.labels or domain.classes))
    likely = 3 if normalizes_colour(request) else domain.shape.channels
    # If it fails on both, the error should show the real cause, such as the size, and not the channels.
    first_layer = next((weights.shape[1] for weights in network.parameters() if weights.ndim == 4), likely)
    return channels_read(
        lambda images: scores.of_floats(images.to(request.hardware.device)),
        own_shape or domain.shape,
        likely,
        otherwise=3 if first_layer == 3 else likely,
    )


def _frozen(network: nn.Module, request: Request, classes: int) -> _OfBytes:
    in_eval_mode(network).float().requires_grad_(False).to(request.hardware.device)
    return _OfBytes(network, request.hardware, classes)


def _sample(scores: _OfBytes, shape: Shape) -> torch.Tensor:
    """Its outputs for two images, and for inputs far outside [0, 1] if it takes them."""
    noise = torch.rand(shape, generator=torch.Generator().manual_seed(0)).to(scores.hardware.device)
    usual = finite(call(scores.of_floats, torch.stack([torch.full_like(noise, 0.5), noise])))
    with suppress(ClassifierFailed):
        extreme = call(scores.of_floats, _EXTREME * torch.stack([noise, -noise, noise - 0.5, 0.5 - noise]))
        return torch.cat([usual, extreme[extreme.isfinite().all(dim=1)]])
    return usual
