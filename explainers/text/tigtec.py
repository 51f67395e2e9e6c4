"""The text explainer, as Python programs use it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, Literal, Self

from datamodules.files.texts import TextRow
from datamodules.messages import python_argument_names, require
from explainers.core.engine import Query
from explainers.core.explainer import Explainer, column_values, zip_column
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import from_preset
from explainers.text.classifiers.inputs import TextClassifierOptions
from explainers.text.engine import TextEngine
from explainers.text.records import TextExplanation
from explainers.text.settings import (
    DEFAULT_CLASSIFIER,
    DEFAULT_EMBEDDER,
    PRESETS,
    EditorFunction,
    EditorOptions,
    EmbedderSource,
    MaskModelSource,
    NameOrPath,
    ProposerFunction,
    TextModels,
    TextSettings,
)

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator
    from torch import nn
    from transformers import PreTrainedTokenizerBase


class TIGTEC(Explainer[TextRow, TextExplanation]):
    """Finds the few word changes that make a text classifier answer differently. Make one with `load`.

    Several threads may share one. They take turns at its models.
    """

    _engine: TextEngine

    @classmethod
    @python_argument_names()
    def load(
        cls,
        classifier: "NameOrPath | nn.Module | BaseEstimator | Callable[..., object]" = DEFAULT_CLASSIFIER,
        *,
        tokenizer: "NameOrPath | PreTrainedTokenizerBase | None" = None,
        max_length: int | None = None,
        labels: Sequence[str] | None = None,
        focus: str | None = None,
        threshold: float | None = None,
        activation: Literal["auto", "softmax", "sigmoid", "none"] = "auto",
        zero_shot: bool = False,
        pair_last: bool = False,
        classifier_prompt: str | None = None,
        classifier_model: str | None = None,
        server_options: Mapping[str, object] | None = None,
        mask_model: "MaskModelSource | None" = None,
        embedder: EmbedderSource = DEFAULT_EMBEDDER,
        multilingual: bool = False,
        proposer: str | ProposerFunction | None = None,
        editor: NameOrPath | EditorFunction | None = None,
        editor_model: str | None = None,
        editor_prompt: str | None = None,
        editor_timeout: float = EditorOptions.editor_timeout,
        descriptions: Mapping[str, str] | None = None,
        train_data: NameOrPath | None = None,
        preset: str | None = None,
        accelerator: Literal["auto", "cpu", "gpu", "cuda", "mps"] = "auto",
        precision: Literal["auto", 32, "32", "32-true", "bf16-mixed", "16-mixed", "int8"] = "auto",
        batch_size: int | None = None,
        **settings: object,
    ) -> Self:
        """Load the models. The arguments are the flags of `explain.py text`, and each setting overrides the preset.

        In memory, `classifier` may be a transformers model or pipeline, a trained `TextClassifier`, a scikit-learn
        pipeline, or a function from a list of texts to probabilities. `tokenizer` may be a tokenizer, `mask_model`
        a pair of a model and its tokenizer, and `embedder` a `SentenceTransformer`. `importance`, `proposer` and
        `editor` may be functions.

        The default `preset` is "frugal" for a prompted model and for a function that returns class names.
        """

        def settings_for(suitable: str) -> tuple[str, TextSettings]:
            return preset or suitable, from_preset(PRESETS, preset or suitable, settings)

        settings_for("default")  # This reports a wrong setting before any model loads.
        options = TextClassifierOptions(
            labels=labels,
            focus=focus,
            threshold=threshold,
            activation=activation,
            tokenizer=tokenizer,
            max_length=max_length,
            zero_shot=zero_shot,
            pair_last=pair_last,
            classifier_prompt=classifier_prompt,
            classifier_model=classifier_model,
            descriptions=descriptions,
            server_options=server_options,
        )
        sources = TextModels(mask_model, embedder, multilingual, proposer)
        editing = EditorOptions(
            editor=editor,
            editor_model=editor_model,
            editor_prompt=editor_prompt,
            editor_timeout=editor_timeout,
            descriptions=descriptions,
            server_options=server_options,
            train_data=train_data,
        )
        hardware = Hardware(accelerator, precision, batch_size)
        return cls(TextEngine.load(classifier, options, sources, settings_for, hardware, editing))

    @property
    def texts_asked(self) -> int | None:
        """The number of texts that a black box has been asked about, or None for any other classifier."""
        return self._engine.texts_asked

    @python_argument_names()
    def explain(
        self, text: str, target: str | None = None, *, pair: str | None = None, **settings: object
    ) -> TextExplanation:
        """Find counterfactuals of one text, toward the class `target` or else the second likeliest class.

        `pair` is the classifier's second text, which is never edited. The `settings` hold for this call only.
        """
        require(isinstance(text, str), f"explain takes one string, not a {type(text).__name__}. Use explain_many.")
        require(pair is None or isinstance(pair, str), f"pair must be one string, not a {type(pair).__name__}.")
        return self._explain(next(text_queries([text], pair)), target, settings)

    @python_argument_names()
    def explain_many(
        self,
        texts: Iterable[str],
        target: str | None = None,
        *,
        pair: str | Iterable[str | None] | None = None,
        ids: Iterable[object] | None = None,
        labels: Iterable[object] | None = None,
        **settings: object,
    ) -> Iterator[TextExplanation]:
        """An explanation for each text, computed lazily, in order and in batches across texts.

        `pair` is one second text for all, or one for each. `ids` and `labels` have a value for each text, which goes
        into its record.
        """
        require(not isinstance(texts, str), "explain_many takes several texts. For one, use explain.")
        inputs = column_values(texts, "texts")
        return self._explain_many(inputs, text_queries(inputs, pair), target, ids, labels, settings)


def text_queries(texts: Iterable[object], pair: str | Iterable[object] | None) -> Iterator[Query[TextRow]]:
    """A query for each text that a program passed. A value that is not a string is skipped, with the reason."""
    is_shared = pair is None or isinstance(pair, str)
    with_pairs = zip(texts, repeat(pair)) if is_shared else zip_column(texts, texts, "texts", pair, "pairs")
    return (_query(str(number), text, second) for number, (text, second) in enumerate(with_pairs))


def _query(id: str, text: object, pair: object) -> Query[TextRow]:
    if not isinstance(text, str):
        return Query(TextRow(id, ""), skip_reason=f"It is a {type(text).__name__}, not a string.")
    if pair is not None and not isinstance(pair, str):
        return Query(TextRow(id, str(text)), skip_reason=f"Its pair is a {type(pair).__name__}, not a string.")
    return Query(TextRow(id, str(text), pair=pair and str(pair)))
