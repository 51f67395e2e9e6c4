"""Classifiers scored as transformers' pipelines score them: text classification, and zero-shot with an NLI model."""

import copy
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from datamodules.messages import listed, require
from explainers.core.estimators import Scores
from explainers.core.runtime.hardware import Hardware
from explainers.core.transformers_heads import activation_in, names_in, unique_names
from explainers.text.classifiers.black_box import TextBlackBox
from explainers.text.classifiers.inputs import ModelInput, Paired, TextClassifierOptions, TokenWindow
from explainers.text.classifiers.transformer import Transformer
from lightning_modules import pretrained

if TYPE_CHECKING:
    from transformers import Pipeline

_BATCH_SIZE = 16


def from_pipeline(pipeline: "Pipeline", hardware: Hardware, options: TextClassifierOptions) -> TextBlackBox:
    """A text classification pipeline as a black box."""
    config, tokenizer = pipeline.model.config, pipeline.tokenizer
    activation = activation_in(config, options, pipeline)
    max_length = options.max_length or pipeline._preprocess_params.get("max_length")
    window = TokenWindow(tokenizer, pretrained.window(pipeline.model, tokenizer, max_length), options.pair_last)
    keys = unique_names(names_in(config))
    pipeline = _with_names(pipeline, keys)
    settings = {"top_k": None, "truncation": True, "max_length": window.length, "function_to_apply": activation}
    can_pad = (
        tokenizer.pad_token_id is not None
        and tokenizer.pad_token_id == getattr(config, "pad_token_id", None)
        and tokenizer.padding_side == "right"
        and "attention_mask" in tokenizer.model_input_names
        and not config.is_encoder_decoder
    )

    def classify(batch: list[ModelInput]) -> list[list[float]]:
        inputs = [input if isinstance(input, str) else {"text": input[0], "text_pair": input[1]} for input in batch]
        with window.lock:
            answers = pipeline(inputs, batch_size=_BATCH_SIZE if can_pad else 1, **settings)
        by_name = ({entry["label"]: entry["score"] for entry in answer} for answer in answers)
        return [[scores[key] for key in keys] for scores in by_name]

    return TextBlackBox(Scores(classify, names_in(config)), hardware, replace(options, activation="none"), window)


def _with_names(pipeline: "Pipeline", names: list[str]) -> "Pipeline":
    """A copy of the pipeline with these class names, which shares the original's weights.

    A pipeline answers by name, so each class needs a name of its own.
    """
    pipeline = copy.copy(pipeline)
    pipeline.model = copy.copy(pipeline.model)
    pipeline.model.config = copy.copy(pipeline.model.config)
    pipeline.model.config.id2label = dict(enumerate(names))
    return pipeline


HYPOTHESIS_TEMPLATE = "This example is {}."


def from_zero_shot_pipeline(pipeline: "Pipeline", hardware: Hardware, options: TextClassifierOptions) -> TextBlackBox:
    """A zero-shot pipeline as a black box. The arguments that it was made with hold unless an option overrides them."""
    parameters = pipeline._preprocess_params | pipeline._postprocess_params
    options = replace(options, labels=options.labels or parameters.get("candidate_labels"))
    if parameters.get("multi_label") and options.activation == "auto":
        options = replace(options, activation="sigmoid")
    template = parameters.get("hypothesis_template", HYPOTHESIS_TEMPLATE)
    return zero_shot(copy.deepcopy(pipeline.model), pipeline.tokenizer, hardware, options, template)


def zero_shot(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    hardware: Hardware,
    options: TextClassifierOptions,
    template: str = HYPOTHESIS_TEMPLATE,
) -> TextBlackBox:
    """A black box that scores each of --labels by how strongly an NLI model finds that a text entails it."""
    labels = [str(label) for label in options.labels or ()]
    require(labels, "A zero-shot classifier needs its candidate classes. Name them with --labels.")
    names = names_in(model.config)
    entailing = [number for number, name in enumerate(names) if name.lower().startswith("entail")]
    require(entailing, f"Zero-shot needs an NLI model, with a class entailment. This one has: {listed(names)}.")
    entailment, contradiction = entailing[0], 0 if entailing[0] else -1
    independent = len(labels) == 1 or options.activation == "sigmoid"
    if len(labels) == 1:
        options = replace(options, labels=None, focus=labels[0])
    network = Transformer(model, tokenizer, hardware, replace(options, pair_last=True))
    hypotheses = [template.format(label) for label in labels]

    def score(texts: list[ModelInput]) -> torch.Tensor:
        require(all(isinstance(text, str) for text in texts), "A zero-shot classifier takes no pair. Leave it out.")
        pairs = [Paired(str(text), hypothesis) for text in texts for hypothesis in hypotheses]
        logits = network.logits(pairs).view(len(texts), len(labels), -1)
        return logits[..., entailment] - (logits[..., contradiction] if independent else 0)

    longest = max(len(tokens) for tokens in network.tokenize([Paired("", hypothesis) for hypothesis in hypotheses]))
    window = TokenWindow(tokenizer, network.window - longest + tokenizer.num_special_tokens_to_add())
    window.lock = network.lock
    return TextBlackBox(Scores(score, labels, "sigmoid" if independent else "softmax"), hardware, options, window)
