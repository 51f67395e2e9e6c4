"""A user's saved weights, in the architecture that they name."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch import nn

from datamodules.messages import UserError, first_line, listed, log, require
from explainers.core.extras import import_extra
from explainers.image.classifiers.channels import require_enough_channels
from explainers.image.classifiers.model import Domain, Request
from lightning_modules.networks.classifiers import OWN, Adapted, torchvision_network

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


def network_from_weights(saved: Mapping[str, Any], request: Request) -> tuple[nn.Module, int, int]:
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


def _network(request: Request, classes: int) -> nn.Module:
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


def _settle_transform_input(network: Any, request: Request) -> None:
    """No state dict holds it. torchvision sets it with its pretrained weights, which want ImageNet's normalization."""
    network.transform_input = _words(request.options.normalize) == ["imagenet"]
    if network.transform_input:
        log.warning(
            "%s runs with transform_input, as it does when fine-tuned from torchvision's weights. "
            "If it was trained without, pass --normalize %s.",
            request.name,
            " ".join(map(str, _NAMED_NORMALIZATIONS["imagenet"])),
        )


def as_trained(network: nn.Module, channels: int, request: Request, domain: Domain) -> nn.Module:
    """For a file that does not say how its pixels were normalized."""
    if request.options.normalize is None:
        log.warning("%s gets pixels in [0, 1]. If it was trained on normalized ones, pass --normalize.", request.name)
    return normalized(network, channels, request, domain)


def _words(normalize: str | Sequence[Any] | None) -> list[str]:
    return re.findall(r"[^\s,;'\"()\[\]]+", str(normalize).lower()) or ["imagenet"]


def normalizes_colour(request: Request) -> bool:
    """Whether --normalize has a mean and a standard deviation for each of three channels."""
    words = _words(request.options.normalize)
    return len(_NAMED_NORMALIZATIONS.get(" ".join(words)) or words) == 6


def normalized(network: nn.Module, channels: int, request: Request, domain: Domain) -> nn.Module:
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
    return Adapted(network, channels, mean, deviation)
