"""Models that bring their own preprocessing: those of transformers and of timm."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from PIL import Image

from datamodules.messages import UserError, log, require
from datamodules.vision.decoding import Shape, to_picture
from explainers.core.black_box import call_classifier
from explainers.core.estimators import Scores
from explainers.core.outputs import Activation, activation_for_logits, activation_of
from explainers.core.plugins import import_extra
from explainers.core.transformers_heads import activation_in, names_in, unique_names
from explainers.image.classifiers.model import ImageModel, LoadRequest, TorchScores
from explainers.image.classifiers.networks import from_network, normalized
from lightning_modules.networks.modes import in_eval_mode

if TYPE_CHECKING:
    from transformers import BaseImageProcessor, Pipeline, PreTrainedModel

Prepare = Callable[[list[Image.Image]], Mapping[str, torch.Tensor]]
"""A function from pictures to a model's named inputs, which include `pixel_values`."""


def with_preprocessing(
    prepare: Prepare,
    run: Callable[..., object],
    channels: int,
    names: Sequence[str],
    activation: Activation,
    request: LoadRequest,
) -> ImageModel:
    """Wrap a model as an `ImageModel` that passes pictures through `prepare` and then `run`."""
    require(
        request.options.size is None,
        f"{request.name} brings its own size. Leave out --size, or give --normalize too to do without its processor.",
    )
    mode = "L" if channels == 1 else "RGB"
    shape = Shape(channels, *call_classifier(prepare, [Image.new(mode, (224, 224))])["pixel_values"].shape[-2:])
    function = TorchScores(
        lambda pixels: prepare([to_picture(image).convert(mode) for image in pixels.cpu().numpy()]),
        run,
        request.hardware,
    )
    scores = Scores(function, unique_names(names), activation)
    return ImageModel(scores, request.domain(shape), processed_shape=shape, torch_scores=function)


def load_processor(name: str | os.PathLike[str], request: LoadRequest) -> "BaseImageProcessor | None":
    """Load a model's image processor. Return None if --normalize takes its place."""
    from transformers import AutoImageProcessor

    from lightning_modules.pretrained import from_folder_or_hub

    if request.options.normalize is not None:
        return None
    try:
        return from_folder_or_hub(AutoImageProcessor.from_pretrained, name, request.flag)
    except UserError as error:
        raise UserError(
            f"{request.name} has no image processor that loads. Save it there, or say with --normalize how its pixels "
            "were normalized."
        ) from error


def with_its_processor(model: "PreTrainedModel", request: LoadRequest) -> ImageModel:
    """Wrap a transformers model in memory, with its processor if that loads. A model made in memory has none."""
    processor = None
    if model.name_or_path:
        with suppress(UserError):
            processor = load_processor(model.name_or_path, request)
    return from_transformers(model, processor, request)


def preparing_with(processor: "BaseImageProcessor") -> Prepare:
    return partial(processor, return_tensors="pt")


def from_transformers(
    model: "PreTrainedModel",
    processor: "BaseImageProcessor | None",
    request: LoadRequest,
    pipeline: "Pipeline | None" = None,
) -> ImageModel:
    """Wrap a transformers model, which is changed in place. --normalize takes the processor's place."""
    config, options = model.config, request.options
    names, activation = names_in(config), activation_in(config, options, pipeline)
    names = [] if names == [f"LABEL_{number}" for number in range(len(names))] else names
    channels = getattr(config, "num_channels", 3)
    if processor is not None and options.normalize is None:
        request.hardware.in_float32(in_eval_mode(model))
        return with_preprocessing(preparing_with(processor), model, channels, names, activation, request)
    if options.normalize is None:
        log.warning("%s has no image processor, so it gets pixels in [0, 1]. --normalize changes that.", request.name)
    size = getattr(config, "image_size", None)
    domain, shape = request.domain_and_shape((size, size) if isinstance(size, int) else size)
    network = normalized(model, channels, request, domain)
    return from_network(network, request, domain, shape, unique_names(names), activation)


def is_timm(source: object) -> bool:
    return isinstance(source, torch.nn.Module) and "input_size" in (getattr(source, "pretrained_cfg", None) or {})


def load_timm(name: str, flag: str) -> torch.nn.Module:
    from lightning_modules.pretrained import from_folder_or_hub

    timm = import_extra("timm", "timm", "A timm model")

    def load(location: str) -> torch.nn.Module:
        return timm.create_model(f"{'local-dir' if os.path.isdir(location) else 'hf-hub'}:{location}", pretrained=True)

    return from_folder_or_hub(load, name, flag)


def from_timm(model: Any, request: LoadRequest) -> ImageModel:
    """Wrap a timm model with the preprocessing that its config names. The model is changed in place."""
    data = import_extra("timm.data", "timm", "A timm model")
    settings = data.resolve_data_config(model=model)
    transform = data.create_transform(**settings)
    require(model.num_classes, f"{request.name} is not a classifier: it has no such head. Give a trained classifier.")
    names = model.pretrained_cfg.get("label_names") or []
    if not names and (subset := data.infer_imagenet_subset(model)):
        names = list(map(data.ImageNetInfo(subset).index_to_description, range(model.num_classes)))
    request.hardware.in_float32(in_eval_mode(model))
    with torch.no_grad():
        noise = torch.randn(2, *settings["input_size"], generator=torch.Generator().manual_seed(0))
        sample = call_classifier(model, noise.to(request.hardware.device))
    return with_preprocessing(
        lambda pictures: {"pixel_values": torch.stack(list(map(transform, pictures)))},
        lambda pixel_values: model(pixel_values),
        settings["input_size"][0],
        names if len(names) == sample.shape[1] else [],  # A new head leaves the old names in the config.
        activation_of(sample, request.options, activation_for_logits(sample.shape[1], request.options)),
        request,
    )
