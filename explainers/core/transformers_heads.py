"""What a transformers config says about its model's outputs."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from datamodules.labels import name_key
from datamodules.messages import log, require
from explainers.core.classes import ClassOptions
from explainers.core.outputs import Activation

if TYPE_CHECKING:
    from transformers import Pipeline, PretrainedConfig


def config_in(folder: Path) -> "PretrainedConfig | None":
    """The transformers config in a folder, or None if it has none."""
    if not (folder / "config.json").is_file():
        return None
    from transformers import AutoConfig

    from lightning_modules.pretrained import from_folder_or_hub

    return from_folder_or_hub(AutoConfig.from_pretrained, folder, "The config in")


def names_in(config: "PretrainedConfig") -> list[str]:
    """The class names in a config, in the order of the model's outputs."""
    return [str(config.id2label[index]) for index in range(config.num_labels)]


def unique_names(names: Sequence[str]) -> list[str]:
    """The names made unique. One that several classes share, as "crane" in ImageNet, gets each class's number."""
    uses = Counter(map(name_key, names))
    return [name if uses[name_key(name)] == 1 else f"{name} ({number})" for number, name in enumerate(names)]


def activation_in(config: "PretrainedConfig", options: ClassOptions, pipeline: "Pipeline | None" = None) -> Activation:
    """The activation that --activation names, or else the one that a transformers pipeline would choose."""
    if options.activation != "auto":
        return options.activation
    if pipeline is not None and (chosen := pipeline._postprocess_params.get("function_to_apply")):
        return chosen.value
    require(
        config.problem_type != "regression",
        "The classifier was trained for regression. If its output is a logit, pass --activation sigmoid.",
    )
    if config.problem_type == "multi_label_classification" or config.num_labels == 1:
        return "sigmoid"
    if options.focus is not None and config.problem_type is None:
        log.warning("The classifier's config does not call it multi-label. If it is, pass --activation sigmoid.")
    return "softmax"
