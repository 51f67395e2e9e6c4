"""The text explainer: it loads the search's parts, and turns texts into explanations."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from datamodules.messages import counted, log, require
from datamodules.text_source import has_lone_surrogate
from explainers.core.batching import batched, run_together
from explainers.core.classes import target_index, top_two
from explainers.core.hardware import Hardware
from explainers.core.records import TextCounterfactual, TextExplanation
from explainers.core.settings import from_preset
from explainers.core.text_classifier import TransformerClassifier, load_text_classifier
from explainers.text.distance import ClassifierEmbedder, SentenceEmbedder
from explainers.text.importance import AttentionImportance, RandomImportance
from explainers.text.proposals import load_mask_model
from explainers.text.scoring import PROGRESS, Goal
from explainers.text.screening import CachedScreen
from explainers.text.search import Parts, Search
from explainers.text.settings import (
    DEFAULT_CLASSIFIER,
    DEFAULT_EMBEDDER,
    DEFAULT_MASK_MODEL,
    MAX_CHARACTERS,
    PRESETS,
    TextSettings,
)
from explainers.text.words import editable_words


@dataclass(frozen=True)
class TextQuery:
    id: str
    text: str
    target: int | None = None
    """The runner-up if it is None."""
    refusal: str | None = None
    """A reason to skip it."""


class TIGTEC:
    """Finds the few word changes that make a text classifier answer differently. Make one with `load`."""

    def __init__(self, parts: Parts, settings: TextSettings, width: int = 4) -> None:
        self._parts, self._settings, self._width = parts, settings, width
        self._threshold = settings.threshold(len(parts.classifier.classes))

    @classmethod
    def load(
        cls,
        classifier: Any = DEFAULT_CLASSIFIER,
        *,
        tokenizer: Any = None,
        max_length: int | None = None,
        labels: Sequence[str] | None = None,
        mask_model: Any = None,
        embedder: Any = DEFAULT_EMBEDDER,
        preset: str = "default",
        accelerator: Any = "auto",
        precision: Any = 32,
        batch_size: int | None = None,
        **settings: Any,
    ) -> Self:
        """Load the models. The arguments are the flags of `explain.py text`, and each setting overrides the preset.

        In memory, `classifier` may be a transformers model or a trained `TextClassifier`, `tokenizer` a tokenizer,
        `mask_model` a pair of a model and its tokenizer, and `embedder` a `SentenceTransformer`.
        """
        chosen = from_preset(PRESETS, preset, settings)
        hardware = Hardware(accelerator, precision, batch_size)
        loaded = load_text_classifier(classifier, hardware, tokenizer, labels, max_length)
        return cls._around(loaded, mask_model, embedder, preset, chosen)

    @classmethod
    def _around(
        cls, classifier: TransformerClassifier, mask_model: Any, embedder: Any, preset: str, settings: TextSettings
    ) -> Self:
        hardware = classifier.hardware
        settings.threshold(len(classifier.classes))  # Refuses an impossible margin before the other models load.
        if mask_model is None and preset == "specific":
            log.warning("specific is meant for a fine-tuned --mask_model. None was given, so it uses a pretrained one.")
        screen = CachedScreen(classifier) if settings.screen else None
        if screen is not None and not screen.is_faithful():
            log.warning(
                "This kind of classifier cannot be screened, so every candidate is scored in full. It is slower."
            )
            screen = None
        parts = Parts(
            classifier,
            AttentionImportance(classifier) if settings.importance == "attention" else RandomImportance(settings.seed),
            load_mask_model(mask_model or DEFAULT_MASK_MODEL, hardware, settings.topk, settings.context),
            SentenceEmbedder(embedder, hardware) if settings.distance == "sentence" else ClassifierEmbedder(classifier),
            screen,
        )
        return cls(parts, settings, hardware.batch_size or 4 * hardware.scale)

    @property
    def classes(self) -> list[str]:
        """The class names, in the classifier's order."""
        return list(self._parts.classifier.classes)

    def explain(self, text: str, target: str | None = None) -> TextExplanation:
        """Counterfactuals of one text, toward the class `target` or else the runner-up."""
        require(isinstance(text, str), f"explain takes one string, not a {type(text).__name__}. Use explain_many.")
        return next(self.explain_many([text], target))

    def explain_many(self, texts: Iterable[str], target: str | None = None) -> Iterator[TextExplanation]:
        """An explanation for each text: lazily, in order, and batched across texts."""
        require(not isinstance(texts, str), "explain_many takes several texts. For one, use explain.")
        index = target_index(target, self.classes)
        return self._explain_queries(
            TextQuery(str(number), str(text), index)
            if isinstance(text, str)
            else TextQuery(str(number), "", refusal=f"It is a {type(text).__name__}, not a string.")
            for number, text in enumerate(texts)
        )

    def _models(self) -> dict[str, Any]:
        """The networks in use, by the flag that names each."""
        parts = {name: getattr(self._parts, name) for name in ("classifier", "mask_model", "embedder")}
        return {name: part.model for name, part in parts.items() if hasattr(part, "model")}

    def _explain_queries(self, queries: Iterable[TextQuery]) -> Iterator[TextExplanation]:
        return run_together(map(self._explain, queries), self._width)

    async def _explain(self, query: TextQuery) -> TextExplanation:
        text, classifier, settings = query.text, self._parts.classifier, self._settings
        record = TextExplanation(id=query.id, text=text, status="skipped", reason=query.refusal or unreadable(text))
        if record.reason:
            return record

        (probabilities,) = await batched(classifier.probabilities, [text])
        prediction, runner_up = top_two(probabilities)
        target = runner_up if query.target is None else query.target
        start, end = classifier.reach(text)
        record = replace(
            record,
            prediction=classifier.classes[prediction],
            probabilities=dict(zip(classifier.classes, probabilities, strict=True)),
            target=classifier.classes[target],
            truncated=end - start < len(text),
        )
        if target == prediction:
            return replace(record, reason="It is in the target class already.")

        words = [word for word in editable_words(text, settings.keep) if word.start < end and word.end > start]
        if not words:
            return replace(record, reason="It has no editable word.")
        words = [word for word in words if self._parts.mask_model.can_replace(word)]
        if not words:
            return replace(record, reason="The mask model has no words in its script. Choose another --mask_model.")

        goal = Goal(target, self._threshold, settings.alpha, PROGRESS[settings.cost])
        search = Search(self._parts, settings, goal, words)
        results = await search.run(text, probabilities[target])
        if not results:
            stopped = search.masked >= settings.early_stop
            way_out = "A higher --early_stop searches longer." if stopped else "A higher --topk tries more fillers."
            reason = f"No candidate was accepted after masking {counted(search.masked, 'word')}. {way_out}"
            return replace(record, status="not_found", reason=reason)
        found = tuple(TextCounterfactual(one.draft.text, one.probability, one.draft.edits) for one in results)
        return replace(record, status="found", counterfactuals=found)


def unreadable(text: str) -> str | None:
    """Why a text is not given to the classifier at all."""
    if len(text) > MAX_CHARACTERS:
        return f"It has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}."
    if not text.strip():
        return "It is empty."
    if has_lone_surrogate(text):
        return "It holds half of a Unicode character (a lone surrogate)."
    return None
