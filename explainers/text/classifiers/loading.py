"""Loads any kind of text classifier that a user can give into one that the search can use."""

import copy
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import torch
from transformers import AutoModelForSequenceClassification, PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import find_adapter_config_file

from datamodules.files.folders import existing_path
from datamodules.messages import require
from explainers.core.estimators import Scores, load_estimator, names_an_estimator
from explainers.core.onnx_model import OnnxModel, onnx_file
from explainers.core.plugins import import_name, is_a, names_a_function
from explainers.core.runtime.hardware import Hardware
from explainers.core.transformers_heads import activation_in, names_in
from explainers.text.chat.messages import check_address, names_a_server
from explainers.text.classifiers.answers import CachedClassifier
from explainers.text.classifiers.black_box import TextBlackBox
from explainers.text.classifiers.inputs import ModelInput, TextClassifierOptions, from_model_input
from explainers.text.classifiers.libraries import (
    from_onnx,
    from_setfit,
    is_setfit_folder,
    load_adapter,
    load_setfit,
    merge_adapter,
)
from explainers.text.classifiers.pipelines import from_pipeline, from_zero_shot_pipeline, zero_shot
from explainers.text.classifiers.transformer import Transformer, TransformerClassifier
from lightning_modules import pretrained
from lightning_modules.checkpoint_files import is_checkpoint_path

if TYPE_CHECKING:
    from lightning_modules.text_classifier import TextClassifier

TransformerOrBlackBox = TransformerClassifier | CachedClassifier
_GENERATIVE = ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel")


def load_text_classifier(
    source: object, hardware: Hardware, options: TextClassifierOptions | None = None, flag: str = "--classifier"
) -> TransformerOrBlackBox:
    """Load a classifier from a name, or from a model in memory, which is left as it is.

    docs/own_model.md lists the kinds of classifier.
    """
    options = options or TextClassifierOptions()
    if options.classifier_prompt is not None:
        is_named = isinstance(source, str | os.PathLike) and (names_a_server(source) or not names_a_function(source))
        require(is_named, f"{flag}_prompt needs a language model as {flag}: a folder, a Hub id or a server's URL.")
        from explainers.text.classifiers.prompted import PromptedClassifier

        return PromptedClassifier(cast(str, source), hardware, options, flag)
    require(not names_a_server(source), _needs_a_prompt(flag, "on a server"))
    check_address(source, options.classifier_model, flag)
    if names_a_function(source):
        source = import_name(str(source), flag)
    if isinstance(source, str | os.PathLike):
        return _from_name(os.fspath(source), hardware, options, flag)
    return _from_memory(source, hardware, options, flag)


def _needs_a_prompt(flag: str, which: str) -> str:
    classes = ", and name the classes with --labels" * (flag == "--classifier")
    return f"{flag} {which} is a language model. Give it a question with {flag}_prompt{classes}."


def _from_name(name: str, hardware: Hardware, options: TextClassifierOptions, flag: str) -> TransformerOrBlackBox:
    path = existing_path(name)
    if names_an_estimator(name):
        return _from_memory(load_estimator(name, flag), hardware, options, flag)
    if path and is_setfit_folder(path):
        return _from_memory(load_setfit(path, hardware, flag), hardware, options, flag)
    if file := onnx_file(name):
        require(not options.zero_shot, "--zero_shot needs a transformers model, not an ONNX export.")
        exported = OnnxModel(file, flag, hardware)
        require(
            options.tokenizer is not None or _has_tokenizer(exported.folder),
            f"{exported.folder} has no tokenizer files. Name the classifier's tokenizer with --tokenizer.",
        )
        return from_onnx(exported, _tokenizer(exported.folder, options, flag), hardware, options)
    if is_checkpoint_path(name):
        from lightning_modules.text_classifier import TextClassifier

        trained = TextClassifier.load(name)
        return _from_trained(trained, trained.network, hardware, options, flag)
    if pretrained.from_folder_or_hub(find_adapter_config_file, name, flag):
        model = load_adapter(name, flag)
        default_tokenizer = name if path and _has_tokenizer(path) else model.name_or_path
    else:
        config, _ = pretrained.from_folder_or_hub(PretrainedConfig.get_config_dict, name, flag)
        writes_text = any(kind.endswith(_GENERATIVE) for kind in config.get("architectures") or ())
        require(not writes_text, _needs_a_prompt(flag, name))
        model = pretrained.load_trained(AutoModelForSequenceClassification, name, flag, "classifier")
        default_tokenizer = name
    return _from_transformer(model, _tokenizer(default_tokenizer, options, flag), hardware, options)


def _from_memory(source: Any, hardware: Hardware, options: TextClassifierOptions, flag: str) -> TransformerOrBlackBox:
    if is_a(source, "TextClassifier") and is_a(source, "SelfContainedModule"):
        return _from_trained(source, copy.deepcopy(source.network), hardware, options, flag)
    model = merge_adapter(source) if is_a(source, "PeftModel") else source
    if isinstance(source, torch.nn.Module):
        require(
            isinstance(model, PreTrainedModel) and type(model).__name__.endswith("ForSequenceClassification"),
            f"A {type(model).__name__} is no transformers model for sequence classification. "
            "Wrap it in a function from a list of texts to probabilities.",
        )
        tokenizer = _tokenizer(model.name_or_path, options, flag)
        return _from_transformer(copy.deepcopy(model) if model is source else model, tokenizer, hardware, options)
    require(options.tokenizer is None, "This classifier tokenizes its texts itself. Leave out --tokenizer.")
    if is_a(source, "ZeroShotClassificationPipeline"):
        return from_zero_shot_pipeline(source, hardware, options)
    if is_a(source, "TextClassificationPipeline"):
        if options.zero_shot:
            return zero_shot(copy.deepcopy(source.model), source.tokenizer, hardware, options)
        return from_pipeline(source, hardware, options)
    require(
        options.max_length is None and not options.zero_shot,
        "A black box gets whole strings and names its own classes. Leave out --max_length and --zero_shot.",
    )
    return (from_setfit if is_a(source, "SetFitModel") else TextBlackBox)(source, hardware, options)


def _from_trained(
    trained: "TextClassifier", network: PreTrainedModel, hardware: Hardware, options: TextClassifierOptions, flag: str
) -> TransformerOrBlackBox:
    loaded = _from_transformer(network, _tokenizer(trained.tokenizer, options, flag), hardware, options)
    if isinstance(loaded, TransformerClassifier):
        loaded.trained_on_pairs = trained.paired
    return loaded


def _from_transformer(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, hardware: Hardware, options: TextClassifierOptions
) -> TransformerOrBlackBox:
    if options.zero_shot:
        return zero_shot(model, tokenizer, hardware, options)
    if getattr(tokenizer, "is_fast", False):
        return TransformerClassifier(model, tokenizer, hardware, options)
    # A slow tokenizer does not say which tokens a word became, and every use of the model's layers needs that.
    network = Transformer(model, tokenizer, hardware, options)

    def score(batch: list[ModelInput]) -> torch.Tensor:
        return network.logits([from_model_input(input, options.pair_last) for input in batch])

    scores = Scores(score, names_in(model.config), activation_in(model.config, options))
    return TextBlackBox(scores, hardware, options, network.token_window)


def _has_tokenizer(folder: Path) -> bool:
    return any(any(folder.glob(name)) for name in ("tokenizer*", "vocab.*"))


def _tokenizer(
    default: "str | os.PathLike[str] | PreTrainedTokenizerBase", options: TextClassifierOptions, flag: str
) -> PreTrainedTokenizerBase:
    """The user's tokenizer, or else the model's `default` one. Either is loaded if it is a name."""
    flag, tokenizer = (flag, default) if options.tokenizer is None else ("--tokenizer", options.tokenizer)
    require(tokenizer != "", "The model does not name its tokenizer. Pass tokenizer= too.")
    if isinstance(tokenizer, str | os.PathLike):
        return pretrained.load_tokenizer(tokenizer, flag, "Name the classifier's tokenizer with --tokenizer.")
    return tokenizer
