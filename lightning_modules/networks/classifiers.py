"""Networks from images to logits: our own, and pretrained ones with a new head."""

import math
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import nn

from datamodules.messages import UserError, first_line, require
from datamodules.vision.decoding import Shape


def cnn(shape: Shape, classes: int) -> nn.Module:
    """As in the PIECE paper: five convolution blocks, then global average pooling to 128 features."""
    side = max(shape.height, shape.width)
    # Larger images are halved more often, so that a feature still sees most of the image.
    strides = [1 + (side > limit) for limit in (48, 16, 8, 80, 0)]
    layers: list[nn.Module] = []
    before = shape.channels
    for width, stride in zip((16, 32, 64, 64, 128), strides, strict=True):
        layers += [nn.Conv2d(before, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
        layers += [nn.Dropout2d(0.1)] if width > 32 else []
        before = width
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(before, classes))
    return network.to(memory_format=torch.channels_last)


def mlp(shape: Shape, classes: int) -> nn.Module:
    layers: list[nn.Module] = [nn.Flatten()]
    for before, width in ((math.prod(shape), 512), (512, 256)):
        layers += [nn.Linear(before, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.1)]
    return nn.Sequential(*layers, nn.Linear(256, classes))


OWN = {"cnn": cnn, "mlp": mlp}


class NormalizedNetwork(nn.Module):
    """A network that may want normalized pixels, or colour where the images are grey."""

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
    """With random weights."""
    from torchvision import models

    require(
        name.lower() in models.list_models(models),
        f'{flag} "{name}" is unknown. Choose cnn, mlp, or a torchvision classifier such as resnet18.',
    )
    return models.get_model(name.lower(), weights=None, num_classes=classes)


def classifier_network(architecture: str, shape: Shape, classes: int, flag: str) -> nn.Module:
    if architecture.lower() in OWN:
        return OWN[architecture.lower()](shape, classes)
    network = NormalizedNetwork(torchvision_network(architecture, classes, flag), channels=3)
    check_takes(network, shape, f"{flag} {architecture}")
    return network


def check_takes(network: nn.Module, shape: Shape, name: str) -> None:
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
_PLAIN = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)


def is_torchvision_name(source: str) -> bool:
    from torchvision import models

    return source.lower() in models.list_models(models) and not Path(source).exists()


def pretrained_network(source: str, classes: int, flag: str = _FLAG) -> tuple[nn.Module, dict[str, Any]]:
    """A network of pixels in [0, 1], and the description from which `described_network` makes it again."""
    network, description = (_torchvision if is_torchvision_name(source) else _transformers)(source, classes, flag)
    return network.to(memory_format=torch.channels_last).train(), description


def described_network(description: dict[str, Any], classes: int) -> nn.Module:
    """With random weights, and without any download."""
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
    return NormalizedNetwork(network, 3, *_PLAIN).to(memory_format=torch.channels_last)


def _set_input_transform(network: Any) -> None:
    """torchvision turns it on for Inception and GoogLeNet only when it loads their weights itself."""
    if hasattr(network, "transform_input"):
        network.transform_input = True


def _torchvision(name: str, classes: int, flag: str) -> tuple[nn.Module, dict[str, Any]]:
    from torchvision import models

    weights: Any = models.get_model_weights(name)["DEFAULT"]
    try:
        trained = models.get_model(name, weights=weights, progress=False).state_dict()
    except (OSError, RuntimeError) as error:
        raise UserError(
            f"{flag} {name} did not load from torchvision ({first_line(error)}). On a node with internet, run "
            f"`explain.py fetch --pretrained {name}` with the same TORCH_HOME."
        ) from None
    network = torchvision_network(name, classes, flag)
    own = network.state_dict()
    network.load_state_dict(own | {key: one for key, one in trained.items() if one.shape == own[key].shape})
    _set_input_transform(network)
    return NormalizedNetwork(network, 3, weights.transforms().mean, weights.transforms().std), {"name": name}


def transformers_config(source: str, flag: str) -> Any:
    from transformers import AutoConfig, PretrainedConfig

    from lightning_modules.pretrained import from_folder_or_hub

    entries, _ = from_folder_or_hub(PretrainedConfig.get_config_dict, source, flag)
    require(
        entries.get("model_type") != "timm_wrapper" or find_spec("timm"),
        "This is a timm model. Install timm with `pip install 'counterfoil[timm]'`.",
    )
    return from_folder_or_hub(AutoConfig.from_pretrained, source, flag, trust_remote_code=False)


def _transformers(source: str, classes: int, flag: str) -> tuple[nn.Module, dict[str, Any]]:
    """transformers wraps timm's models too."""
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
        statistics = (processor.image_mean, processor.image_std) if processor.do_normalize else _PLAIN
    mean, deviation = (torch.tensor(values).expand(3).tolist() for values in statistics)
    return NormalizedNetwork(network, 3, mean, deviation), {"files": pack(network.config)}
