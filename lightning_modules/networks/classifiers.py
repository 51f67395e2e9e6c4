"""The networks that classify images: our own, and pretrained ones with a new head."""

import math
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from datamodules.messages import UserError, first_line, require
from datamodules.vision.decoding import Shape

if TYPE_CHECKING:
    from transformers import PretrainedConfig


def cnn(shape: Shape, classes: int) -> nn.Module:
    """Return the PIECE paper's network: five convolution blocks, then global average pooling to 128 features."""
    side = max(shape.height, shape.width)
    # Larger images are halved more often, so that a feature still sees most of the image.
    strides = [1 + (side > limit) for limit in (48, 16, 8, 80, 0)]
    layers: list[nn.Module] = []
    inputs = shape.channels
    for width, stride in zip((16, 32, 64, 64, 128), strides, strict=True):
        layers += [nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
        layers += [nn.Dropout2d(0.1)] if width > 32 else []
        inputs = width
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, classes))
    return network.to(memory_format=torch.channels_last)


def mlp(shape: Shape, classes: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, width in ((math.prod(shape), 512), (512, 256)):
        layers += [nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.1)]
    return nn.Sequential(*layers, nn.Linear(256, classes))


OWN_ARCHITECTURES = {"cnn": cnn, "mlp": mlp}


class NormalizedNetwork(nn.Module):
    """Wraps a network that expects normalized pixels, or colour where the images are grey."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(
        self, network: nn.Module, channels: int, mean: Sequence[float] = (0,), deviation: Sequence[float] = (1,)
    ) -> None:
        super().__init__()
        self.network, self.channels = network, channels
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.register_buffer("deviation", torch.tensor(deviation, dtype=torch.float32).view(-1, 1, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        logits = self.network((images.expand(-1, self.channels, -1, -1) - self.mean) / self.deviation)
        return getattr(logits, "logits", logits)  # GoogLeNet and Inception train with auxiliary outputs.


def torchvision_network(name: str, classes: int, flag: str) -> nn.Module:
    """Return the torchvision classifier of that name, with random weights."""
    from torchvision import models

    require(
        name.lower() in models.list_models(models),
        f'{flag} "{name}" is unknown. Choose cnn, mlp, or a torchvision classifier such as resnet18.',
    )
    return models.get_model(name.lower(), weights=None, num_classes=classes)


def classifier_network(architecture: str, shape: Shape, classes: int, flag: str) -> nn.Module:
    """Return an untrained `cnn`, `mlp` or torchvision classifier for images of the shape."""
    if architecture.lower() in OWN_ARCHITECTURES:
        return OWN_ARCHITECTURES[architecture.lower()](shape, classes)
    network = NormalizedNetwork(torchvision_network(architecture, classes, flag), channels=3)
    check_input_shape(network, shape, f"{flag} {architecture}")
    return network


def check_input_shape(network: nn.Module, shape: Shape, name: str) -> None:
    """Raise a `UserError` if the network fails on an image of the shape. Otherwise leave it in training mode."""
    try:
        with torch.no_grad():
            network.eval()(torch.zeros(1, *shape))
    except (RuntimeError, AssertionError, ValueError) as error:
        raise UserError(
            f"{name} cannot take images that are {shape} ({first_line(error)}). "
            "Choose another, or give it the size that it needs with --data.size."
        ) from None
    network.train()


_FLAG = "--model.pretrained"
_NO_NORMALIZATION = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)


def is_torchvision_name(source: str) -> bool:
    """Return whether a source names a torchvision classifier, and not an existing path."""
    from torchvision import models

    return source.lower() in models.list_models(models) and not Path(source).exists()


def pretrained_network(source: str, classes: int, flag: str = _FLAG) -> tuple[nn.Module, dict[str, Any]]:
    """Return a pretrained network with a new head, and the description that `network_from_description` needs.

    The network takes pixels in [0, 1].
    """
    network, description = (_pretrained_torchvision if is_torchvision_name(source) else _pretrained_transformers)(
        source, classes, flag
    )
    return network.to(memory_format=torch.channels_last).train(), description


def network_from_description(description: dict[str, Any], classes: int) -> nn.Module:
    """Return the network that `pretrained_network` described, with random weights and without any download."""
    if "files" in description:
        from transformers import AutoModelForImageClassification

        from lightning_modules.pretrained import unpacked

        with unpacked(description["files"]) as folder:
            network = AutoModelForImageClassification.from_config(
                transformers_config(folder, _FLAG), dtype=torch.float32
            )
    else:
        network = torchvision_network(description["name"], classes, _FLAG)
        _set_input_transform(network)
    return NormalizedNetwork(network, 3, *_NO_NORMALIZATION).to(memory_format=torch.channels_last)


def _set_input_transform(network: Any) -> None:
    """Turn on Inception's and GoogLeNet's input transform, which torchvision does only if it loads their weights."""
    if hasattr(network, "transform_input"):
        network.transform_input = True


def _pretrained_torchvision(name: str, classes: int, flag: str) -> tuple[nn.Module, dict[str, Any]]:
    from torchvision import models

    weights = models.get_model_weights(name)["DEFAULT"]
    try:
        trained = models.get_model(name, weights=weights, progress=False).state_dict()
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"{flag} {name} did not load from torchvision ({first_line(error)}). On a node with internet, run "
            f"`explain.py fetch --pretrained {name}` with the same TORCH_HOME."
        ) from None
    network = torchvision_network(name, classes, flag)
    initial = network.state_dict()
    network.load_state_dict(
        initial | {key: tensor for key, tensor in trained.items() if tensor.shape == initial[key].shape}
    )
    _set_input_transform(network)
    return NormalizedNetwork(network, 3, weights.transforms().mean, weights.transforms().std), {"name": name}


def transformers_config(source: str, flag: str) -> "PretrainedConfig":
    """Load the config of a transformers or timm model. For a timm model, require that timm is installed."""
    from transformers import AutoConfig, PretrainedConfig

    from lightning_modules.pretrained import from_folder_or_hub

    entries, _ = from_folder_or_hub(PretrainedConfig.get_config_dict, source, flag)
    require(
        entries.get("model_type") != "timm_wrapper" or find_spec("timm"),
        "This is a timm model. Install timm with `pip install 'counterfoil[timm]'`.",
    )
    return from_folder_or_hub(AutoConfig.from_pretrained, source, flag, trust_remote_code=False)


def _pretrained_transformers(source: str, classes: int, flag: str) -> tuple[nn.Module, dict[str, Any]]:
    """Return a transformers model with a new head, and its description. transformers also wraps timm's models."""
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    from lightning_modules.pretrained import from_folder_or_hub, load_model, pack

    config = transformers_config(source, flag)
    config.num_labels = classes
    (getattr(config, "model_args", None) or {}).pop("num_classes", None)  # timm saves it, and would get it twice.
    network = load_model(AutoModelForImageClassification, source, flag, config=config, ignore_mismatched_sizes=True)
    processor = from_folder_or_hub(AutoImageProcessor.from_pretrained, source, flag)
    if hasattr(processor, "data_config"):
        statistics = processor.data_config["mean"], processor.data_config["std"]
    else:
        statistics = (processor.image_mean, processor.image_std) if processor.do_normalize else _NO_NORMALIZATION
    mean, deviation = (torch.tensor(values).expand(3).tolist() for values in statistics)
    return NormalizedNetwork(network, 3, mean, deviation), {"files": pack(network.config)}
