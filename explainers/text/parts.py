"""The exchangeable parts of the search, chosen for the settings and the kind of classifier."""

from dataclasses import dataclass
from typing import Any

from datamodules.messages import UserError, log
from explainers.core.hardware import Hardware
from explainers.core.text_classifier import TextClassifier, TransformerClassifier
from explainers.text import attribution
from explainers.text.distance import ClassifierEmbedder, Embedder, SentenceEmbedder
from explainers.text.importance import AttentionImportance, Importance, RandomImportance
from explainers.text.proposals import MaskModel, load_mask_model
from explainers.text.screening import BlackBoxScreen, CachedScreen, Screen
from explainers.text.settings import DEFAULT_MASK_MODEL, TextSettings

_BY_REMOVAL = {"occlusion": attribution.occlusion, "shap": attribution.shap, "lime": attribution.lime}


@dataclass(frozen=True)
class Parts:
    classifier: TextClassifier
    importance: Importance
    mask_model: MaskModel
    embedder: Embedder
    screen: Screen | None = None


def assemble(
    classifier: TextClassifier, mask_model: Any, embedder: Any, settings: TextSettings, hardware: Hardware
) -> Parts:
    """Settings that do not fit the classifier are refused before the other models load."""
    settings.threshold(len(classifier.classes))
    importance = _importance(classifier, settings)
    distance_in: Embedder = (
        SentenceEmbedder(embedder, hardware)
        if settings.distance == "sentence"
        else ClassifierEmbedder(_insides(classifier, "--distance cls", "--distance sentence"))
    )
    proposer = load_mask_model(mask_model or DEFAULT_MASK_MODEL, hardware, settings.topk, settings.context)
    return Parts(classifier, importance, proposer, distance_in, _screen(classifier) if settings.screen else None)


def note_a_missing_mask_model(preset: str, mask_model: Any) -> None:
    if mask_model is None and preset == "specific":
        log.warning("specific is meant for a fine-tuned --mask_model. None was given, so it uses a pretrained one.")


def _insides(classifier: TextClassifier, wanted: str, instead: str) -> TransformerClassifier:
    if not isinstance(classifier, TransformerClassifier):
        raise UserError(f"{wanted} needs the model's insides, and the classifier is a black box. Use {instead}.")
    return classifier


def _importance(classifier: TextClassifier, settings: TextSettings) -> Importance:
    name: str = settings.importance
    if name == "auto":
        name = "attention" if isinstance(classifier, TransformerClassifier) else "occlusion"
    if name == "random":
        return RandomImportance(settings.seed)
    if name in _BY_REMOVAL:
        return attribution.RemovalImportance(classifier, _BY_REMOVAL[name], settings.seed)
    model = _insides(classifier, f"--importance {name}", f"--importance {', '.join(_BY_REMOVAL)} or random")
    return AttentionImportance(model) if name == "attention" else attribution.IntegratedGradients(model)


def _screen(classifier: TextClassifier) -> Screen | None:
    if not isinstance(classifier, TransformerClassifier):
        return BlackBoxScreen(classifier)
    screen = CachedScreen(classifier)
    if screen.is_faithful():
        return screen
    log.warning("This kind of classifier cannot be screened, so every candidate is scored in full. It is slower.")
    return None
