"""Classifiers of other libraries: LoRA adapters, SetFit models and ONNX exports."""

import copy
import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSequenceClassification,
    PretrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from datamodules.messages import listed, require
from explainers.core.black_box import call_classifier
from explainers.core.estimators import Scores, own_threshold
from explainers.core.onnx_model import OnnxModel
from explainers.core.outputs import activation_of, as_table, class_scores
from explainers.core.plugins import import_extra
from explainers.core.runtime.hardware import Hardware
from explainers.core.transformers_heads import activation_in, config_in, names_in
from explainers.text.classifiers.black_box import TextBlackBox
from explainers.text.classifiers.inputs import ModelInput, TextClassifierOptions, Tokens, TokenWindow, from_model_input
from explainers.text.classifiers.transformer import SHORT_AND_LONG
from lightning_modules import pretrained
from lightning_modules.pretrained import from_folder_or_hub, load_model

if TYPE_CHECKING:
    from peft import PeftModel
    from setfit import SetFitModel

_HEAD_MODULES = {"classifier", "score", "classification_head"}


def merge_adapter(adapted: "PeftModel") -> PreTrainedModel:
    """A copy of a `PeftModel` with its adapter merged into the weights. The original is left as it is."""
    require(
        not adapted.active_peft_config.is_prompt_learning,
        "An adapter of learned prompts cannot be merged. Wrap the model in a function from texts to probabilities.",
    )
    return copy.deepcopy(adapted).merge_and_unload()


def load_adapter(source: str | os.PathLike[str], flag: str) -> PreTrainedModel:
    """Load a LoRA adapter and merge it into its base model. The result's `name_or_path` is the base model's."""
    peft = import_extra("peft", "lora", "A LoRA adapter")
    base = from_folder_or_hub(peft.PeftConfig.from_pretrained, source, flag).base_model_name_or_path
    require(base, f"{flag} {source} names no base model. Set base_model_name_or_path in its adapter_config.json.")
    weights = from_folder_or_hub(peft.load_peft_weights, source, flag, device="cpu")
    model, report = load_model(
        AutoModelForSequenceClassification,
        base,
        f"The base model of {flag} {source},",
        config=_adapter_config(Path(source).expanduser(), base, weights),
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    untrained = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    missing = sorted(key for key in untrained if f"base_model.model.{key}" not in weights)
    require(
        not missing,
        f"Neither {flag} {source} nor its base model has {listed(missing, 3)}. "
        'Save the adapter with task_type="SEQ_CLS", and with those layers in modules_to_save.',
    )
    adapted = from_folder_or_hub(lambda name: peft.PeftModel.from_pretrained(model, name), source, flag)
    return merge_adapter(adapted)


def _adapter_config(folder: Path, base: str, weights: dict[str, torch.Tensor]) -> PretrainedConfig:
    """The config in an adapter's folder, or else the base model's with the adapter's number of classes.

    An adapter is saved without that number, so it is read from the last layer of its head.
    """
    if saved := config_in(folder):
        return saved
    config = from_folder_or_hub(AutoConfig.from_pretrained, base, "The adapter's base model")
    head_sizes = [
        len(tensor) for key, tensor in weights.items() if _HEAD_MODULES & {*key.split(".")} and "lora_" not in key
    ]
    if head_sizes and min(head_sizes) != config.num_labels:
        config.num_labels = min(head_sizes)
    return config


def is_setfit_folder(folder: Path) -> bool:
    return (folder / "config_setfit.json").is_file() and (folder / "model_head.pkl").is_file()


def load_setfit(folder: Path, hardware: Hardware, flag: str) -> "SetFitModel":
    """Load a SetFit model, only ever from a folder: its head is a pickle, which a Hub id would run unseen."""
    setfit = import_extra("setfit", "setfit", "A SetFit model")
    return from_folder_or_hub(setfit.SetFitModel.from_pretrained, folder, flag, device=str(hardware.device))


def from_setfit(model: "SetFitModel", hardware: Hardware, options: TextClassifierOptions) -> TextBlackBox:
    """A SetFit model as a black box."""
    window = TokenWindow(model.model_body.tokenizer, model.model_body.max_seq_length)

    def classify(texts: list[ModelInput]) -> NDArray[np.floating]:
        require(all(isinstance(text, str) for text in texts), "A SetFit model takes no pair. Leave it out.")
        with window.lock:
            answer = model.predict_proba(texts, as_numpy=True, show_progress_bar=False)
        return answer[..., 1] if answer.ndim == 3 else answer  # A multi-output head gives no and yes for each label.

    decision, on_scores = own_threshold(model.model_head)
    return TextBlackBox(
        Scores(classify, _setfit_classes(model), decision=None if on_scores else decision), hardware, options, window
    )


def _setfit_classes(model: "SetFitModel") -> list[str]:
    """A SetFit model's class names. As in its `predict`, `labels` name the classes of a head trained on numbers."""
    labels = [str(label) for label in model.labels or ()]
    classes = getattr(model.model_head, "classes_", None)
    if model.multi_target_strategy or classes is None or not len(classes):
        return labels
    numbered = labels and np.issubdtype(classes.dtype, np.integer) and 0 <= min(classes) <= max(classes) < len(labels)
    return [labels[value] if numbered else str(value) for value in classes]


_INPUTS = {"input_ids", "attention_mask", "token_type_ids"}
_DEFAULT_MAX_LENGTH = 512


def from_onnx(
    model: OnnxModel, tokenizer: PreTrainedTokenizerBase, hardware: Hardware, options: TextClassifierOptions
) -> TextBlackBox:
    """An ONNX export as a black box."""
    require(
        "input_ids" in model.shapes and model.shapes.keys() <= _INPUTS,
        f"The ONNX model takes {listed(model.shapes)}. Export it with input_names among {listed(sorted(_INPUTS))}.",
    )
    config, fixed_length = config_in(model.folder), model.shapes["input_ids"][-1]
    length = _onnx_max_length(config, tokenizer, options.max_length, fixed_length)
    window = TokenWindow(tokenizer, length, options.pair_last)
    names = names_in(config) if config else []

    def run(tokens: Tokens) -> dict[str, torch.Tensor]:
        inputs = {"token_type_ids": [0] * len(tokens), **tokens.inputs}
        pad_values = {"input_ids": tokenizer.pad_token_id}
        padding = (0, (fixed_length or len(tokens)) - len(tokens))
        return model(
            {
                name: np.pad(row, padding, constant_values=pad_values.get(name) or 0)[None]
                for name, row in inputs.items()
            }
        )

    def score(batch: list[ModelInput]) -> torch.Tensor:
        """The model's outputs for one input at a time, since the effect of padding on an export is unknown."""
        answers = map(run, window.tokenize([from_model_input(input, options.pair_last) for input in batch]))
        return torch.cat([as_table(class_scores(answer, len(names or options.labels or ())), 1) for answer in answers])

    sample = call_classifier(score, [*SHORT_AND_LONG, "a bad story"])
    require(
        len(names) in (0, sample.shape[1]),
        f"The config in {model.folder} has {len(names)} classes, and the ONNX model {sample.shape[1]}. Give its own.",
    )
    configured = activation_in(config, options) if config else None
    return TextBlackBox(Scores(score, names, activation_of(sample, options, configured)), hardware, options, window)


def _onnx_max_length(
    config: "PretrainedConfig | None",
    tokenizer: PreTrainedTokenizerBase,
    max_length: int | None,
    fixed_length: int | None,
) -> int:
    if config:
        with torch.device("meta"):
            length = pretrained.window(AutoModel.from_config(config), tokenizer, max_length)
    else:
        length = max_length or (
            tokenizer.model_max_length if tokenizer.model_max_length < 10**9 else _DEFAULT_MAX_LENGTH
        )
    return min(length, fixed_length or length)
