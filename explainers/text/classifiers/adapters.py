"""A LoRA adapter, merged into its base model, so that the search runs on it as on any other."""

import copy
import os
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification

from datamodules.messages import listed, require
from explainers.core.extras import import_extra
from explainers.core.transformers_heads import config_in
from lightning_modules.pretrained import from_folder_or_hub, load_model

_HEADS = {"classifier", "score", "classification_head"}


def merged(adapted: Any) -> Any:
    """From a `PeftModel`, which is left as it is."""
    require(
        not adapted.active_peft_config.is_prompt_learning,
        "An adapter of learned prompts cannot be merged. Wrap the model in a function from texts to probabilities.",
    )
    return copy.deepcopy(adapted).merge_and_unload()


def load_adapter(source: str | os.PathLike[str], flag: str) -> Any:
    """The merged model. Its `name_or_path` is the base model's."""
    peft = import_extra("peft", "lora", "A LoRA adapter")
    base = from_folder_or_hub(peft.PeftConfig.from_pretrained, source, flag).base_model_name_or_path
    require(base, f"{flag} {source} names no base model. Set base_model_name_or_path in its adapter_config.json.")
    weights = from_folder_or_hub(peft.load_peft_weights, source, flag, device="cpu")
    model, report = load_model(
        AutoModelForSequenceClassification,
        base,
        f"The base model of {flag} {source},",
        config=_config(Path(source).expanduser(), base, weights),
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    random = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    lacking = sorted(key for key in random if f"base_model.model.{key}" not in weights)
    require(
        not lacking,
        f"Neither {flag} {source} nor its base model has {listed(lacking, 3)}. "
        'Save the adapter with task_type="SEQ_CLS", and with those layers in modules_to_save.',
    )
    adapted = from_folder_or_hub(lambda name: peft.PeftModel.from_pretrained(model, name), source, flag)
    return merged(adapted)


def _config(folder: Path, base: str, weights: dict[str, torch.Tensor]) -> Any:
    """An adapter is saved without the number of its classes, which its head's last layer tells."""
    if own := config_in(folder):
        return own
    config = from_folder_or_hub(AutoConfig.from_pretrained, base, "The adapter's base model")
    head = [len(one) for key, one in weights.items() if _HEADS & {*key.split(".")} and "lora_" not in key]
    if head and min(head) != config.num_labels:
        config.num_labels = min(head)
    return config
