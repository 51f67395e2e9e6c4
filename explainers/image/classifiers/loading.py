"""Loading an image classifier from a file, a folder, the Hub or an object in memory."""

import copy
import os
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from datamodules.files.folders import existing_path
from datamodules.messages import UserError, first_line, require
from datamodules.vision.decoding import Shape
from explainers.core.estimators import Scores, names_an_estimator
from explainers.core.onnx_model import OnnxModel, onnx_file
from explainers.core.outputs import activation_for_logits, class_scores
from explainers.core.plugins import import_name, is_a, names_a_function
from explainers.core.runtime.hardware import Hardware
from explainers.core.transformers_heads import activation_in, config_in, names_in, unique_names
from explainers.image.classifiers.classifier import LoadedImageClassifier
from explainers.image.classifiers.model import Domain, ImageModel, LoadRequest, probe_channels, require_enough_channels
from explainers.image.classifiers.networks import (
    channels_of,
    from_network,
    network_from_weights,
    normalized,
    normalized_with_warning,
    read_safetensors,
)
from explainers.image.classifiers.processed import (
    from_timm,
    from_transformers,
    is_timm,
    load_processor,
    load_timm,
    preparing_with,
    with_its_processor,
    with_preprocessing,
)
from explainers.image.settings import ImageClassifierOptions
from lightning_modules.checkpoint_files import CHECKPOINT_KEY, read_weights_file, refuse_damaged
from lightning_modules.networks.classifiers import NormalizedNetwork

if TYPE_CHECKING:
    from lightning_modules.image_classifier import ImageClassifier


def is_torchscript(path: Path) -> bool:
    if path.suffix == ".ckpt" or not zipfile.is_zipfile(path):  # A checkpoint is never loaded as code.
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/constants.pkl") for name in archive.namelist())


def load_torchscript(path: Path, name: str) -> nn.Module:
    refuse_damaged(path)
    try:
        return torch.jit.load(path, map_location="cpu")
    except RuntimeError as error:
        raise UserError(f"{name} is a TorchScript file that does not load ({first_line(error)}).") from None


class _OnnxImages(nn.Module):
    """An ONNX model as a module that takes (N, C, H, W) floats, whatever its own axis order and data type."""

    def __init__(self, model: OnnxModel, request: LoadRequest) -> None:
        super().__init__()
        self.model = model
        self.input, sizes = next(iter(model.shapes.items()))
        require(
            len(model.shapes) == 1 and len(sizes) == 4,
            f"{request.name} does not take one batch of images. Wrap it in a function of images.",
        )
        self.channels_last = sizes[3] in (1, 3) and sizes[1] not in (1, 3)  # Keras exports models this way.
        self.channels, height, width = (sizes[3], *sizes[1:3]) if self.channels_last else sizes[1:]
        self.size = (height, width) if height and width else None

    def forward(self, pixel_values: torch.Tensor) -> dict[str, torch.Tensor]:
        images = pixel_values.permute(0, 2, 3, 1) if self.channels_last else pixel_values
        if self.model.types[self.input] == "uint8":
            images = (images * 255).round().clamp(0, 255)
        return self.model({self.input: images.cpu().numpy()})


def from_onnx(model: OnnxModel, request: LoadRequest) -> ImageModel:
    """Wrap an ONNX model, with the config and the processor that transformers' exporters leave in its folder."""
    network, options = _OnnxImages(model, request), request.options
    config = config_in(model.folder) if (model.folder / "preprocessor_config.json").is_file() else None
    processor = config and load_processor(model.folder, request)
    names, activation = (unique_names(names_in(config)), activation_in(config, options)) if config else ([], None)
    if processor and activation:

        def run(pixel_values: torch.Tensor) -> torch.Tensor:
            return class_scores(network(pixel_values), len(names))

        loaded = with_preprocessing(preparing_with(processor), run, network.channels or 3, names, activation, request)
        return replace(loaded, torch_scores=None)
    require(
        not (options.size and network.size) or options.size == network.size,
        f"{request.name} was exported for a height and a width of {network.size}. Leave out --size.",
    )
    domain, shape = request.domain_and_shape(network.size)
    adapted = normalized_with_warning(
        network, network.channels or channels_of(network, request, domain, shape), request, domain
    )
    return replace(from_network(adapted, request, domain, shape, names, activation), network=None, torch_scores=None)


_WEIGHTS_SUFFIXES = (".ckpt", ".pt", ".pth", ".bin", ".safetensors")


def load_image_classifier(
    source: object,
    hardware: Hardware,
    domain: Callable[[Shape | None], Domain],
    options: ImageClassifierOptions | None = None,
    flag: str = "--classifier",
) -> LoadedImageClassifier:
    """Load a classifier from a name, or from a model in memory, which is left unchanged.

    docs/own_model.md lists the kinds of source.
    """
    name = f"{flag} {source}" if isinstance(source, str | os.PathLike) else "The classifier"
    request = LoadRequest(name, flag, options or ImageClassifierOptions(), hardware, domain)
    if isinstance(source, str) and names_a_function(source):
        source = import_name(source, flag)
    if isinstance(source, str | os.PathLike):
        return LoadedImageClassifier(_from_name(os.fspath(source), request), request)
    return LoadedImageClassifier(_from_memory(source, request), request)


def _from_name(name: str, request: LoadRequest) -> ImageModel:
    require(
        not names_an_estimator(name),
        f"{request.name} does not say how it takes an image. Load it in a file.py with a function of images.",
    )
    if file := onnx_file(name):
        return from_onnx(OnnxModel(file, request.flag, request.hardware), request)
    path = existing_path(name) or Path(name)
    if not (os.path.isfile(path) or path.suffix in _WEIGHTS_SUFFIXES):
        return _from_folder_or_hub(name, request)
    if is_torchscript(path):
        return _from_script(load_torchscript(path, request.name), request)
    saved = read_safetensors(path, request.name) if path.suffix == ".safetensors" else read_weights_file(path)
    require(isinstance(saved, Mapping), f"{request.name} is neither a checkpoint nor a state dict.")
    if CHECKPOINT_KEY not in saved:
        return _from_weights(saved, request)
    from lightning_modules.image_classifier import ImageClassifier

    return _from_trained(ImageClassifier.load(path), request)


def _from_folder_or_hub(name: str, request: LoadRequest) -> ImageModel:
    from transformers import AutoModelForImageClassification, PretrainedConfig

    from lightning_modules.pretrained import from_folder_or_hub, load_trained

    config, _ = from_folder_or_hub(PretrainedConfig.get_config_dict, name, request.flag)
    if "pretrained_cfg" in config and "transformers_version" not in config:
        return _from_module(load_timm(name, request.flag), request)
    model = load_trained(AutoModelForImageClassification, name, request.flag, "classifier")
    return from_transformers(model, load_processor(name, request), request)


def _from_memory(source: Any, request: LoadRequest) -> ImageModel:
    if is_a(source, "ImageClassifier") and is_a(source, "SelfContainedModule"):
        return _from_trained(source, request)
    if isinstance(source, Mapping):
        return _from_weights(source, request)
    if is_a(source, "ImageClassificationPipeline"):
        return from_transformers(_copy(source.model), source.image_processor, request, source)
    if isinstance(source, tuple) and len(source) == 2 and is_a(source[0], "PreTrainedModel"):
        return from_transformers(_copy(source[0]), source[1], request)
    if is_a(source, "PreTrainedModel"):
        return with_its_processor(_copy(source), request)
    if isinstance(source, torch.jit.ScriptModule):
        return _from_script(_copy(source), request)
    if isinstance(source, nn.Module):
        return _from_module(_copy(source), request)
    return _from_function(source, request)


@torch.no_grad()  # Otherwise a TorchScript copy's weights would be computed from the original's.
def _copy(module: nn.Module) -> nn.Module:
    return copy.deepcopy(module)


def _from_module(module: nn.Module, request: LoadRequest) -> ImageModel:
    if is_timm(module) and request.options.normalize is None:
        return from_timm(module, request)
    domain, shape = request.domain_and_shape()
    network = normalized(module, channels_of(module, request, domain, shape), request, domain)
    return from_network(network, request, domain, shape)


def _from_script(module: nn.Module, request: LoadRequest) -> ImageModel:
    """Wrap a TorchScript module as a black box: its layers are not Python objects, and freezing hides weights."""
    domain, shape = request.domain_and_shape()
    network = normalized_with_warning(module, channels_of(module, request, domain, shape), request, domain)
    return replace(from_network(network, request, domain, shape), network=None)


def _from_weights(saved: Mapping[str, object], request: LoadRequest) -> ImageModel:
    network, channels, classes = network_from_weights(saved, request)
    if is_timm(network) and request.options.normalize is None:
        return from_timm(network, request)
    domain, shape = request.domain_and_shape()
    network = normalized_with_warning(network, channels, request, domain)
    return from_network(network, request, domain, shape, activation=activation_for_logits(classes, request.options))


def _from_trained(trained: "ImageClassifier", request: LoadRequest) -> ImageModel:
    name, options, domain = request.name, request.options, request.domain(trained.shape)
    require(
        trained.shape.channels >= domain.shape.channels,
        f"{name} reads images that are {trained.shape}, but those of {domain.name} are {domain.shape}. "
        "Train both on the same images, with the same --data.channels.",
    )
    require(options.normalize is None, f"{name} was trained on pixels in [0, 1]. Leave out --normalize.")
    require(options.size in (None, trained.shape[1:]), f"{name} brings its own size. Leave out --size.")
    network, shape = _copy(trained.network), trained.shape._replace(channels=domain.shape.channels)
    if shape != trained.shape:
        network = NormalizedNetwork(network, trained.shape.channels)
    return from_network(network, request, domain, shape, trained.classes, "softmax")


def _from_function(function: Callable[..., object], request: LoadRequest) -> ImageModel:
    require(callable(function), f"A {type(function).__name__} cannot be explained. Wrap it in a function of images.")
    require(
        request.options.normalize is None,
        "A function gets pixels in [0, 1] and normalizes them itself. Leave out --normalize.",
    )
    domain, shape = request.domain_and_shape()
    likely = domain.shape.channels
    channels = probe_channels(lambda images: function(images.numpy()), shape or domain.shape, likely, otherwise=likely)
    require_enough_channels(channels, request, domain)
    scores = Scores(lambda pixels: function((pixels.cpu().expand(-1, channels, -1, -1) / 255).numpy()))
    return ImageModel(scores, domain, shape)
