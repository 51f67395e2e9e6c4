"""Pretrained image networks with a new head: torchvision's by name, and timm's and transformers' by folder or id."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torchvision import models

from datamodules.messages import UserError, first_line, require
from lightning_modules.networks.classifiers import Adapted, torchvision_network

_FLAG = "--model.pretrained"
_PLAIN = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)


def is_torchvision_name(source: str) -> bool:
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
    return Adapted(network, 3, *_PLAIN).to(memory_format=torch.channels_last)


def _set_input_transform(network: Any) -> None:
    """torchvision turns it on for Inception and GoogLeNet only when it loads their weights itself."""
    if hasattr(network, "transform_input"):
        network.transform_input = True


def _torchvision(name: str, classes: int, flag: str) -> tuple[nn.Module, dict[str, Any]]:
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
    return Adapted(network, 3, weights.transforms().mean, weights.transforms().std), {"name": name}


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
    return Adapted(network, 3, mean, deviation), {"files": pack(network.config)}
