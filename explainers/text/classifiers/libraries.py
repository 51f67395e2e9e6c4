"""Classifiers of other libraries: LoRA adapters, SetFit models and ONNX exports."""

import copy
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification

from datamodules.messages import listed, require
from explainers.core.black_box import call
from explainers.core.estimators import Scores, own_threshold
from explainers.core.onnx_model import OnnxModel
from explainers.core.outputs import activation_of, as_table, scores_among
from explainers.core.plugins import import_extra
from explainers.core.runtime.hardware import Hardware
from explainers.core.transformers_heads import activation_in, config_in, names_in
from explainers.text.classifiers.black_box import TextBlackBox
from explainers.text.classifiers.inputs import Given, TextClassifierOptions, Tokens, Window, from_given
from explainers.text.classifiers.transformer import SHORT_AND_LONG
from lightning_modules import pretrained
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


def is_setfit_folder(folder: Path) -> bool:
    return (folder / "config_setfit.json").is_file() and (folder / "model_head.pkl").is_file()


def load_setfit(folder: Path, hardware: Hardware, flag: str) -> Any:
    """From a folder only: its head is a pickle, which a Hub id would run unseen."""
    setfit = import_extra("setfit", "setfit", "A SetFit model")
    return from_folder_or_hub(setfit.SetFitModel.from_pretrained, folder, flag, device=str(hardware.device))


def from_setfit(model: Any, hardware: Hardware, options: TextClassifierOptions) -> TextBlackBox:
    window = Window(model.model_body.tokenizer, model.model_body.max_seq_length)

    def classify(texts: list[Given]) -> Any:
        require(all(isinstance(text, str) for text in texts), "A SetFit model takes no pair. Leave it out.")
        with window.lock:
            answer = model.predict_proba(texts, as_numpy=True, show_progress_bar=False)
        return answer[..., 1] if answer.ndim == 3 else answer  # A multi-output head gives no and yes for each label.

    decision, on_scores = own_threshold(model.model_head)
    return TextBlackBox(
        Scores(classify, _names(model), decision=None if on_scores else decision), hardware, options, window
    )


def _names(model: Any) -> list[str]:
    """As in its `predict`: `labels` name the classes of a head that was trained on numbers."""
    labels = [str(label) for label in model.labels or ()]
    classes: Any = () if model.multi_target_strategy else getattr(model.model_head, "classes_", ())
    if not len(classes):
        return labels
    numbered = labels and np.issubdtype(classes.dtype, np.integer) and 0 <= min(classes) <= max(classes) < len(labels)
    return [labels[one] if numbered else str(one) for one in classes]


_INPUTS = {"input_ids", "attention_mask", "token_type_ids"}
_UNSTATED_WINDOW = 512


def from_onnx(model: OnnxModel, tokenizer: Any, hardware: Hardware, options: TextClassifierOptions) -> TextBlackBox:
    require(
        "input_ids" in model.shapes and model.shapes.keys() <= _INPUTS,
        f"The ONNX model takes {listed(model.shapes)}. Export it with input_names among {listed(sorted(_INPUTS))}.",
    )
    config, fixed = config_in(model.folder), model.shapes["input_ids"][-1]
    length = _length(config, tokenizer, options.max_length, fixed)
    window = Window(tokenizer, length, options.pair_last)
    names = names_in(config) if config else []

    def run(tokens: Tokens) -> dict[str, torch.Tensor]:
        inputs, filling = {"token_type_ids": [0] * len(tokens), **tokens.inputs}, {"input_ids": tokenizer.pad_token_id}
        lacking = (0, (fixed or len(tokens)) - len(tokens))
        return model(
            {name: np.pad(row, lacking, constant_values=filling.get(name) or 0)[None] for name, row in inputs.items()}
        )

    def score(batch: list[Given]) -> torch.Tensor:
        """One at a time, since what padding does to an export is not known."""
        answers = map(run, window.tokenize([from_given(one, options.pair_last) for one in batch]))
        return torch.cat([as_table(scores_among(one, len(names or options.labels or ())), 1) for one in answers])

    sample = call(score, [*SHORT_AND_LONG, "a bad story"])
    require(
        len(names) in (0, sample.shape[1]),
        f"The config in {model.folder} has {len(names)} classes, and the ONNX model {sample.shape[1]}. Give its own.",
    )
    usual = activation_in(config, options) if config else None
    return TextBlackBox(Scores(score, names, activation_of(sample, options, usual)), hardware, options, window)


def _length(config: Any, tokenizer: Any, max_length: int | None, fixed: int | None) -> int:
    if config:
        with torch.device("meta"):
            length = pretrained.window(AutoModel.from_config(config), tokenizer, max_length)
    else:
        length = max_length or (tokenizer.model_max_length if tokenizer.model_max_length < 10**9 else _UNSTATED_WINDOW)
    return min(length, fixed or length)
