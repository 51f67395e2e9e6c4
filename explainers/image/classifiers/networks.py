"""Plain networks from pixels to scores: a user's module, or saved weights in the architecture that the user names."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from torch import nn

from datamodules.messages import ClassifierFailed, UserError, first_line, listed, log, require
from datamodules.vision.decoding import Shape
from explainers.core.black_box import call_classifier, require_finite
from explainers.core.estimators import Scores
from explainers.core.outputs import Activation, activation_of, as_table, class_scores
from explainers.core.plugins import import_extra
from explainers.image.classifiers.model import (
    Domain,
    ImageModel,
    LoadRequest,
    TorchScores,
    probe_channels,
    require_enough_channels,
)
from lightning_modules.networks.classifiers import OWN_ARCHITECTURES, NormalizedNetwork, torchvision_network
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


def network_from_weights(saved: Mapping[str, object], request: LoadRequest) -> tuple[nn.Module, int, int]:
    """Build the named architecture with saved weights. Return it with its numbers of channels and outputs."""
    name, architecture = request.name, request.options.architecture
    require(architecture, f"{name} is not a Counterfoil checkpoint. If it is a state dict, name its --architecture.")
    weights = _state_dict_in(saved, name)
    # The head is looked up in a fresh network, because safetensors sorts the saved weights by name.
    head = [key for key, tensor in _network(request, 2).state_dict().items() if tensor.ndim >= 2][-1]
    classes = len(weights[head]) if head in weights else 2
    network = _network(request, classes)
    channels = _fit_first_layer(network, weights) or request.domain_and_shape()[0].shape.channels
    weights = _drop_mismatched_auxiliary_heads(network, weights)
    mismatched = _mismatched_keys(network.state_dict(), weights)
    require(
        not mismatched,
        f"{name} does not fit --architecture {architecture}: {len(mismatched)} weights differ "
        f"({listed(mismatched, 3)}). Name the right one, or give the model as module:function.",
    )
    network.load_state_dict(weights, strict=False)
    if hasattr(network, "transform_input"):
        _set_transform_input(network, request)
    return network, channels, classes


def _network(request: LoadRequest, classes: int) -> nn.Module:
    architecture = str(request.options.architecture).lower()
    if architecture in OWN_ARCHITECTURES:
        domain, shape = request.domain_and_shape()
        return OWN_ARCHITECTURES[architecture](shape or domain.shape, classes)
    if not architecture.startswith("timm/"):
        return torchvision_network(architecture, classes, "--architecture")
    timm = import_extra("timm", "timm", "A timm architecture")
    try:
        return timm.create_model(architecture.removeprefix("timm/"), num_classes=classes)
    except RuntimeError as error:
        raise UserError(f"--architecture {architecture} is unknown ({first_line(error)}).") from None


def _state_dict_in(saved: Mapping[str, object], name: str) -> Weights:
    """Return the network's state dict from a saved file.

    Training scripts nest the weights beside the optimizer's state, and wrappers put their own name before each key.
    """
    for candidate in (*(saved.get(key) for key in ("state_dict", "model_state_dict", "model")), saved):
        if isinstance(candidate, Mapping) and all(isinstance(value, torch.Tensor) for value in candidate.values()):
            layers = [key.split(".")[:-2] for key, value in candidate.items() if value.squeeze().ndim >= 2]
            if layers:
                return _without_prefix(candidate, layers, name)
    raise UserError(f"{name} holds no state dict. Save one with torch.save(model.state_dict(), path).")


def _without_prefix(weights: Mapping[str, torch.Tensor], layers: list[list[str]], name: str) -> Weights:
    """Remove the prefix that all `layers` share, which is a wrapper's, and drop the tensors outside it.

    `layers` has only those with weight matrices, because a wrapper's own tensors, such as a loss's, are not matrices.
    """
    shared = takewhile(lambda parts: len({*parts}) == 1, zip(*layers, strict=False))
    prefix = "".join(f"{parts[0]}." for parts in shared)
    if outside := [key for key in weights if not key.startswith(prefix)]:
        log.warning("%s is read as the network under %s, without %s.", name, prefix[:-1], listed(outside, 3))
    return {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}


def _mismatched_keys(expected: Weights, weights: Weights) -> list[str]:
    """Return the keys that only one of two state dicts has, or whose shapes differ."""
    shapes = [{key: value.shape for key, value in state.items()} for state in (expected, weights)]
    mismatched = [key for key in expected | weights if shapes[0].get(key) != shapes[1].get(key)]
    return [key for key in mismatched if not key.endswith("num_batches_tracked")]


def _fit_first_layer(network: nn.Module, weights: Weights) -> int | None:
    """Give the first convolution one channel if its saved weights have one. Return its number of channels.

    That is the usual way to train a torchvision model on grey images.
    """
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv2d):
            saved = weights.get(f"{name}.weight", layer.weight)
            if saved.ndim == 4 and saved.shape[1] == 1:
                layer.weight, layer.in_channels = nn.Parameter(layer.weight.data[:, :1].clone()), 1
            return layer.in_channels
    return None


def _drop_mismatched_auxiliary_heads(network: nn.Module, weights: Weights) -> Weights:
    """Remove the auxiliary heads whose weights do not fit from the network, and return the other weights.

    Such heads serve only training, so fine-tuning often drops them or leaves them at ImageNet's classes.
    """
    mismatched = {key.partition(".")[0] for key in _mismatched_keys(network.state_dict(), weights)} & {
        *_AUXILIARY_HEADS
    }
    for head in mismatched:
        setattr(network, head, None)
    return {key: value for key, value in weights.items() if key.partition(".")[0] not in mismatched}


def _set_transform_input(network: Any, request: LoadRequest) -> None:
    """Turn torchvision's `transform_input` on for --normalize imagenet, and otherwise off.

    No state dict holds it. torchvision sets it with its pretrained weights, which need ImageNet's normalization.
    """
    network.transform_input = _words(request.options.normalize) == ["imagenet"]
    if network.transform_input:
        log.warning(
            "%s runs with transform_input, as it does when fine-tuned from torchvision's weights. "
            "If it was trained without, pass --normalize %s.",
            request.name,
            " ".join(map(str, _NAMED_NORMALIZATIONS["imagenet"])),
        )


def normalized_with_warning(network: nn.Module, channels: int, request: LoadRequest, domain: Domain) -> nn.Module:
    """Apply --normalize to a network from a file that states no normalization, and warn if the flag is missing."""
    if request.options.normalize is None:
        log.warning("%s gets pixels in [0, 1]. If it was trained on normalized ones, pass --normalize.", request.name)
    return normalized(network, channels, request, domain)


def _words(normalize: str | Sequence[object] | None) -> list[str]:
    return re.findall(r"[^\s,;'\"()\[\]]+", str(normalize).lower()) or ["imagenet"]


def normalizes_colour(request: LoadRequest) -> bool:
    """Return whether --normalize has a mean and a standard deviation for each of three channels."""
    words = _words(request.options.normalize)
    return len(_NAMED_NORMALIZATIONS.get(" ".join(words)) or words) == 6


def normalized(network: nn.Module, channels: int, request: LoadRequest, domain: Domain) -> nn.Module:
    """Return the network behind --normalize, which is a name or the channels' means and then their deviations."""
    require_enough_channels(channels, request, domain)
    words = _words(request.options.normalize)
    advice = "Give imagenet, none, or the means and then the standard deviations, such as 0.1307 0.3081."
    try:
        numbers = _NAMED_NORMALIZATIONS.get(" ".join(words)) or [float(word) for word in words]
    except ValueError:
        raise UserError(f"--normalize {' '.join(words)} is not understood. {advice}") from None
    mean, deviation = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
    require(
        len(numbers) in (2, 2 * channels) and all(map(math.isfinite, numbers)) and min(deviation) > 0,
        f"--normalize {' '.join(words)} does not fit a classifier of {channels} channel(s). {advice}",
    )
    return NormalizedNetwork(network, channels, mean, deviation)


_EXTREME = 1000


def from_network(
    network: nn.Module,
    request: LoadRequest,
    domain: Domain,
    own_shape: Shape | None,
    names: Sequence[str] = (),
    activation: Activation | None = None,
) -> ImageModel:
    """Wrap a network as an `ImageModel`. Without an `activation`, one is inferred from its outputs.

    The network is changed in place, so it must not be the user's own object.
    """
    scores = _frozen(network, request, len(names or request.options.labels or domain.classes))
    activation = activation or activation_of(_sample_outputs(scores, own_shape or domain.shape), request.options)
    return ImageModel(Scores(scores, names, activation), domain, own_shape, network=network, torch_scores=scores)


def channels_of(network: nn.Module, request: LoadRequest, domain: Domain, own_shape: Shape | None) -> int:
    """Find by trial how many channels a network reads. The network is changed in place, as by `from_network`."""
    wrapped = nn.Sequential(network)  # A TorchScript module can be frozen only through a parent.
    scores = _frozen(wrapped, request, len(request.options.labels or domain.classes))
    likely = 3 if normalizes_colour(request) else domain.shape.channels
    # If both channel counts fail, the error should show the real cause, such as the size, and not the channels.
    first_layer = next((weights.shape[1] for weights in network.parameters() if weights.ndim == 4), likely)
    return probe_channels(
        lambda images: scores.of_inputs(images=images),
        own_shape or domain.shape,
        likely,
        otherwise=3 if first_layer == 3 else likely,
    )


def _frozen(network: nn.Module, request: LoadRequest, classes: int) -> TorchScores:
    hardware = request.hardware
    hardware.in_float32(in_eval_mode(network).requires_grad_(False))
    return TorchScores(
        lambda pixels: {"images": pixels.to(hardware.device) / 255},
        partial(_table_of, network, classes),  # A copy of a closure would not get a copy of the network.
        hardware,
    )


def _table_of(network: nn.Module, classes: int, images: torch.Tensor) -> torch.Tensor:
    return as_table(class_scores(network(images), classes), len(images))


def _sample_outputs(scores: TorchScores, shape: Shape) -> torch.Tensor:
    """Return a network's outputs for two ordinary images, and for inputs far outside [0, 1] if it accepts them."""

    def outputs(*images: torch.Tensor) -> torch.Tensor:
        return call_classifier(lambda batch: scores.of_inputs(images=batch), torch.stack(images))

    noise = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    usual = require_finite(outputs(torch.full_like(noise, 0.5), noise))
    with suppress(ClassifierFailed):
        extreme = outputs(*_EXTREME * torch.stack([noise, -noise, noise - 0.5, 0.5 - noise]))
        return torch.cat([usual, extreme[extreme.isfinite().all(dim=1)]])
    return usual
