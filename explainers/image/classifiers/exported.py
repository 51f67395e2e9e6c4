"""An image model exported to ONNX or TorchScript."""

import zipfile
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from datamodules.messages import UserError, first_line, require
from explainers.core.answers import scores_among
from explainers.core.onnx_model import OnnxModel
from explainers.core.transformers_heads import activation_in, config_in, distinct, names_in
from explainers.image.classifiers.model import ImageModel, Request
from explainers.image.classifiers.networks import channels_of, from_network
from explainers.image.classifiers.processed import load_processor, preparing_with, with_preprocessing
from explainers.image.classifiers.state_dicts import as_trained
from lightning_modules.checkpoint_files import refuse_damaged


def is_torchscript(path: Path) -> bool:
    if path.suffix == ".ckpt" or not zipfile.is_zipfile(path):  # A checkpoint never brings code.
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
    def __init__(self, model: OnnxModel, request: Request) -> None:
        super().__init__()
        self.model = model
        self.input, sizes = next(iter(model.shapes.items()))
        require(
            len(model.shapes) == 1 and len(sizes) == 4,
            f"{request.name} does not take one batch of images. Wrap it in a function of images.",
        )
        self.channels_last = sizes[3] in (1, 3) and sizes[1] not in (1, 3)  # As Keras exports.
        self.channels, height, width = (sizes[3], *sizes[1:3]) if self.channels_last else sizes[1:]
        self.size = (height, width) if height and width else None

    def forward(self, pixel_values: torch.Tensor) -> dict[str, torch.Tensor]:
        images = pixel_values.permute(0, 2, 3, 1) if self.channels_last else pixel_values
        if self.model.types[self.input] == "uint8":
            images = (images * 255).round().clamp(0, 255)
        return self.model({self.input: images.cpu().numpy()})


def from_onnx(model: OnnxModel, request: Request) -> ImageModel:
    """With the config and the processor in its folder, as transformers' exporters leave them."""
    network, options = _OnnxImages(model, request), request.options
    config = config_in(model.folder) if (model.folder / "preprocessor_config.json").is_file() else None
    processor = config and load_processor(model.folder, request)
    names, activation = (distinct(names_in(config)), activation_in(config, options)) if config else ([], None)
    if processor and activation:

        def run(pixel_values: torch.Tensor) -> torch.Tensor:
            return scores_among(network(pixel_values), len(names))

        return with_preprocessing(preparing_with(processor), run, network.channels or 3, names, activation, request)
    require(
        not (options.size and network.size) or options.size == network.size,
        f"{request.name} was exported for a height and a width of {network.size}. Leave out --size.",
    )
    domain, shape = request.settle(network.size)
    adapted = as_trained(network, network.channels or channels_of(network, request, domain, shape), request, domain)
    return replace(from_network(adapted, request, domain, shape, names, activation), network=None)
