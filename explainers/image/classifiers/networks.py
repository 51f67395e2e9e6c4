"""Plain networks from pixels to scores: a user's module, or saved weights in the architecture that the user names."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch import nn

from datamodules.messages import ClassifierFailed, UserError, first_line, listed, log, require
from datamodules.vision.decoding import Shape
from explainers.core.black_box import call, finite
from explainers.core.estimators import Scores
from explainers.core.outputs import Activation, activation_of, as_table, scores_among
from explainers.core.plugins import import_extra
from explainers.core.runtime.hardware import Hardware
from explainers.image.classifiers.model import Domain, ImageModel, LoadRequest, channels_read, require_enough_channels
from lightning_modules.networks.classifiers import OWN, NormalizedNetwork, torchvision_network
from lightning_modules.networks.modes import in_eval_mode

_NAMED_NORMALIZATIONS = {"none": [0.0, 1.0], "imagenet": [0.485, 0.456, 0.406, 0.229, 0.224, 0.225]}
_AUXILIARY_HEADS = ("AuxLogits", "aux1", "aux2")

Weights = dict[str, torch.Tensor]


def read_safetensors(path: Path, name: str) -> Weights:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    require(os.path.isfile(path), f"{name} does not exist. Check the path.")
    try:
        return load_file(path)
    except SafetensorError as error:
        raise UserError(f"{name} is no safetensors file, or is damaged ({first_line(error)}).") from None


def network_from_weights(saved: Mapping[str, Any], request: LoadRequest) -> tuple[nn.Module, int, int]:
    """The network, the channels that it reads, and its outputs."""
    name, architecture = request.name, request.options.architecture
    require(architecture, f"{name} is not a Counterfoil checkpoint. If it is a state dict, name its --architecture.")
    weights = _bare_weights(saved, name)
    # The order of the weights says nothing: safetensors sorts them by name.
    head = [key for key, one in _network(request, 2).state_dict().items() if one.ndim >= 2][-1]
    classes = len(weights[head]) if head in weights else 2
    network = _network(request, classes)
    channels = _fit_first_layer(network, weights) or request.settle()[0].shape.channels
    weights = _without_odd_auxiliary_heads(network, weights)
    odd = _misfits(network.state_dict(), weights)
    require(
        not odd,
        f"{name} does not fit --architecture {architecture}: {len(odd)} weights differ ({listed(odd, 3)}). "
        "Name the right one, or give the model as module:function.",
    )
    network.load_state_dict(weights, strict=False)
    if hasattr(network, "transform_input"):
        _settle_transform_input(network, request)
    return network, channels, classes


def _network(request: LoadRequest, classes: int) -> nn.Module:
    architecture = str(request.options.architecture).lower()
    if architecture in OWN:
        domain, shape = request.settle()
        return OWN[architecture](shape or domain.shape, classes)
    if not architecture.startswith("timm/"):
        return torchvision_network(architecture, classes, "--architecture")
    timm = import_extra("timm", "timm", "A timm architecture")
    try:
        return timm.create_model(architecture.removeprefix("timm/"), num_classes=classes)
    except RuntimeError as error:
        raise UserError(f"--architecture {architecture} is unknown ({first_line(error)}).") from None


def _bare_weights(saved: Mapping[str, Any], name: str) -> Weights:
    """Training scripts nest the weights beside the optimizer's, and wrappers put their own name before each."""
    for found in (*(saved.get(key) for key in ("state_dict", "model_state_dict", "model")), saved):
        if isinstance(found, Mapping) and all(isinstance(value, torch.Tensor) for value in found.values()):
            layers = [key.split(".")[:-2] for key, value in found.items() if value.squeeze().ndim >= 2]
            if layers:
                return _without_prefix(found, layers, name)
    raise UserError(f"{name} holds no state dict. Save one with torch.save(model.state_dict(), path).")


def _without_prefix(weights: Mapping[str, torch.Tensor], layers: list[list[str]], name: str) -> Weights:
    """The names that all `layers` start with are a wrapper's. Its own tensors, such as a loss's, are no matrices."""
    shared = takewhile(lambda parts: len({*parts}) == 1, zip(*layers, strict=False))
    prefix = "".join(f"{parts[0]}." for parts in shared)
    if outside := [key for key in weights if not key.startswith(prefix)]:
        log.warning("%s is read as the network under %s, without %s.", name, prefix[:-1], listed(outside, 3))
    return {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}


def _misfits(wanted: Weights, weights: Weights) -> list[str]:
    shapes = [{key: value.shape for key, value in one.items()} for one in (wanted, weights)]
    odd = [key for key in wanted | weights if shapes[0].get(key) != shapes[1].get(key)]
    return [key for key in odd if not key.endswith("num_batches_tracked")]


def _fit_first_layer(network: nn.Module, weights: Weights) -> int | None:
    """The usual way to train a torchvision model on grey images is to give its first convolution one channel."""
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv2d):
            saved = weights.get(f"{name}.weight", layer.weight)
            if saved.ndim == 4 and saved.shape[1] == 1:
                layer.weight, layer.in_channels = nn.Parameter(layer.weight.data[:, :1].clone()), 1
            return layer.in_channels
    return None


def _without_odd_auxiliary_heads(network: nn.Module, weights: Weights) -> Weights:
    """They serve training alone, so fine-tuning often drops them or leaves them at ImageNet's classes."""
    odd = {key.partition(".")[0] for key in _misfits(network.state_dict(), weights)} & {*_AUXILIARY_HEADS}
    for head in odd:
        setattr(network, head, None)
    return {key: value for key, value in weights.items() if key.partition(".")[0] not in odd}


def _settle_transform_input(network: Any, request: LoadRequest) -> None:
    """No state dict holds it. torchvision sets it with its pretrained weights, which want ImageNet's normalization."""
    network.transform_input = _words(request.options.normalize) == ["imagenet"]
    if network.transform_input:
        log.warning(
            "%s runs with transform_input, as it does when fine-tuned from torchvision's weights. "
            "If it was trained without, pass --normalize %s.",
            request.name,
            " ".join(map(str, _NAMED_NORMALIZATIONS["imagenet"])),
        )


def as_trained(network: nn.Module, channels: int, request: LoadRequest, domain: Domain) -> nn.Module:
    """For a file that does not say how its pixels were normalized."""
    if request.options.normalize is None:
        log.warning("%s gets pixels in [0, 1]. If it was trained on normalized ones, pass --normalize.", request.name)
    return normalized(network, channels, request, domain)


def _words(normalize: str | Sequence[Any] | None) -> list[str]:
    return re.findall(r"[^\s,;'\"()\[\]]+", str(normalize).lower()) or ["imagenet"]


def normalizes_colour(request: LoadRequest) -> bool:
    """Whether --normalize has a mean and a standard deviation for each of three channels."""
    words = _words(request.options.normalize)
    return len(_NAMED_NORMALIZATIONS.get(" ".join(words)) or words) == 6


def normalized(network: nn.Module, channels: int, request: LoadRequest, domain: Domain) -> nn.Module:
    """With --normalize before it, which is a name, or the channels' means followed by their standard deviations."""
    require_enough_channels(channels, request, domain)
    words = _words(request.options.normalize)
    way_out = "Give imagenet, none, or the means and then the standard deviations, such as 0.1307 0.3081."
    try:
        numbers = _NAMED_NORMALIZATIONS.get(" ".join(words)) or [float(word) for word in words]
    except ValueError:
        raise UserError(f"--normalize {' '.join(words)} is not understood. {way_out}") from None
    mean, deviation = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
    require(
        len(numbers) in (2, 2 * channels) and all(map(math.isfinite, numbers)) and min(deviation) > 0,
        f"--normalize {' '.join(words)} does not fit a classifier of {channels} channel(s). {way_out}",
    )
    return NormalizedNetwork(network, channels, mean, deviation)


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
    request: LoadRequest,
    domain: Domain,
    own_shape: Shape | None,
    names: Sequence[str] = (),
    activation: Activation | None = None,
) -> ImageModel:
    """It changes the network, which so must not be the user's own. `activation` is what it is known to need."""
    scores = _frozen(network, request, len(names or request.options.labels or domain.classes))
    activation = activation or activation_of(_sample(scores, own_shape or domain.shape), request.options)
    return ImageModel(Scores(scores, names, activation), domain, own_shape, network=network)


def channels_of(network: nn.Module, request: LoadRequest, domain: Domain, own_shape: Shape | None) -> int:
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


def _frozen(network: nn.Module, request: LoadRequest, classes: int) -> _OfBytes:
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
