"""The models of a text explainer, each loaded once, and the parts of a search that are built from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from datamodules.files.texts import TextRow
from datamodules.messages import WarnOnce, log
from explainers.core.classes import matching_classes
from explainers.core.digests import weights_digest
from explainers.core.runtime.batching import answers_despite_failures
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.inputs import Input
from explainers.text.classifiers.transformer import LoadedTextClassifier, TransformerClassifier
from explainers.text.editor import Editor, load_editor
from explainers.text.edits.english import seems_foreign
from explainers.text.edits.words import Word
from explainers.text.importance import CustomImportance, Importance, ImportanceFactory, require_transformer
from explainers.text.proposers.fillers import MaskProposer
from explainers.text.proposers.mask_model import MaskModel, load_mask_model
from explainers.text.proposers.proposals import CustomProposer, Deletions, EditGenerator, Negations, Proposer
from explainers.text.scoring.candidates import ExactScorer, RoughScorer, Scorer, ScreenedScorer
from explainers.text.scoring.distance import ClassifierEmbedder, Embedder, SentenceEmbedder
from explainers.text.scoring.penalties import ContextPenalty, PenalizingGenerator
from explainers.text.scoring.screening import BlackBoxScreen, CachedScreen, Screen
from explainers.text.scoring.shortlist import Prefilter, ShortlistGenerator, WordScores
from explainers.text.scoring.surrogate import Surrogate
from explainers.text.settings import DEFAULT_MASK_MODEL, EditorOptions, TextModels, TextSettings


@dataclass(frozen=True)
class SearchParts:
    """The components that a search calls. `LoadedTextModels.parts_for` builds them for the given settings."""

    classifier: LoadedTextClassifier
    importance: Importance
    can_replace: Callable[[Word], bool]
    generator: EditGenerator
    context_penalty: ContextPenalty
    embedder: Embedder
    scorer: Callable[[ExactScorer], Scorer]
    """Makes the scorer for one text, from the exact scorer that verifies its candidates."""
    verified_at_once: int = 1
    """The number of candidates that share a forward pass when one of them is verified."""
    surrogate: Surrogate | None = None

    def answers_despite_failures(self, inputs: list[Input]) -> list[list[float] | None]:
        """The classifier's probabilities for each input, or None where it fails on one."""
        return answers_despite_failures(self.classifier.probabilities, inputs)


@dataclass(frozen=True)
class LoadedTextModels:
    """A text explainer's classifier and its other models, each of which is loaded on first use."""

    classifier: LoadedTextClassifier
    sources: TextModels
    hardware: Hardware
    editing: EditorOptions = field(default_factory=EditorOptions)
    _word_scores: dict[str, WordScores] = field(default_factory=dict, init=False)
    _warn_once: WarnOnce = field(default_factory=WarnOnce, init=False)

    def parts_for(self, settings: TextSettings) -> SearchParts:
        """The search's parts for these settings. Settings that the classifier cannot serve are refused first."""
        settings.min_probability(self.classifier.decision, 0)  # This raises if --margin cannot be met.
        importance, proposer = self._importances.chosen(settings), self._custom_proposer
        embedder = self._classifier_embedder if settings.distance == "cls" else self.sentence_embedder
        can_replace, scorer = (proposer or self.mask_model).can_replace, self._scorer(settings)
        word_scores = (
            self._word_scores_for(settings.distance, embedder)
            if settings.shortlist and not settings.surrogate
            else None
        )
        generator = self._generator(settings, word_scores)
        context_penalty = ContextPenalty(self.mask_model, self._class_prefixes)
        # A larger pass costs a GPU little, but a black box may be paid by the text.
        at_once = math.isqrt(self.hardware.scale) if isinstance(self.classifier, TransformerClassifier) else 1
        surrogate = self.surrogate if settings.surrogate else None
        return SearchParts(
            self.classifier, importance, can_replace, generator, context_penalty, embedder, scorer, at_once, surrogate
        )

    def identity(self, parts: SearchParts) -> dict[str, object]:
        """The digests of the models other than the classifier, by the flag that names each."""
        digests: dict[str, object] = {"mask_model": weights_digest(self.mask_model.model)}
        if isinstance(parts.embedder, SentenceEmbedder):
            digests["embedder"] = weights_digest(parts.embedder.model)
        if isinstance(parts.importance, CustomImportance):
            digests["importance code"] = parts.importance.plugin.digest
        digests |= self.editor.identity() if self.editor else {"editor": None}
        return digests | {"proposer code": self._custom_proposer and self._custom_proposer.plugin.digest}

    def warn_if_unsuited(self, row: TextRow, settings: TextSettings) -> None:
        """Warn if the row is of a kind that these models are not made for. Each warning is given once."""
        if getattr(self.classifier, "seems_hard", False) and not settings.surrogate:
            self._warn_once(
                "The classifier's probabilities have all been 0 or 1, which gives this search nothing to follow. "
                "--preset frugal is made for such a classifier."
            )
        if row.pair is None and getattr(self.classifier, "trained_on_pairs", False):
            self._warn_once("The classifier was trained on pairs. Give the second text with --pair_column or --pair.")
        if (
            self.sources.chosen_mask_model == DEFAULT_MASK_MODEL
            and not self._custom_proposer
            and seems_foreign(row.text)
        ):
            self._warn_once(
                "A text does not seem to be English, and the mask model knows no other. Try --multilingual."
            )

    @cached_property
    def editor(self) -> Editor | None:
        if self.editing.editor is None:
            return None
        return load_editor(self.editing, self.classifier, self.sentence_embedder, self.hardware)

    @cached_property
    def mask_model(self) -> MaskModel:
        return load_mask_model(self.sources.chosen_mask_model, self.hardware)

    @cached_property
    def sentence_embedder(self) -> SentenceEmbedder:
        return SentenceEmbedder(self.sources.chosen_embedder, self.hardware)

    @cached_property
    def surrogate(self) -> Surrogate:
        embeddings = self._word_scores_for("sentence", self.sentence_embedder).embeddings
        return Surrogate(self.classifier, embeddings, self.mask_model.vocabulary, self.editing.descriptions)

    @cached_property
    def _classifier_embedder(self) -> Embedder:
        return ClassifierEmbedder(require_transformer(self.classifier, "--distance cls", "--distance sentence"))

    @cached_property
    def _importances(self) -> ImportanceFactory:
        return ImportanceFactory(self.classifier)

    @cached_property
    def _custom_proposer(self) -> CustomProposer | None:
        source = self.sources.proposer
        return None if source is None else CustomProposer(source, self.classifier.classes)

    @cached_property
    def _class_prefixes(self) -> list[tuple[int, ...]]:
        """For each of the classifier's classes, the tokens that make the mask model write for it."""
        if not self.mask_model.conditions:
            return [()] * len(self.classifier.classes)
        names, class_prefixes = zip(*self.mask_model.conditions.items(), strict=True)
        order = matching_classes(self.classifier.classes, "The classifier", names, "--mask_model", by_order=True)
        return [tuple(class_prefixes[number]) for number in order]

    def _word_scores_for(self, distance: str, embedder: Embedder) -> WordScores:
        if distance not in self._word_scores:
            self._word_scores[distance] = WordScores(
                self.classifier, embedder, self.hardware, self.mask_model.vocabulary
            )
        return self._word_scores[distance]

    def _generator(self, settings: TextSettings, word_scores: WordScores | None) -> EditGenerator:
        if not (word_scores and (size := settings.shortlist)):
            return self._penalizing(settings)
        return ShortlistGenerator(self._penalizing(settings, Prefilter(word_scores, size)), word_scores, size)

    def _penalizing(self, settings: TextSettings, prefilter: Prefilter | None = None) -> PenalizingGenerator:
        if self._custom_proposer:
            return PenalizingGenerator([self._custom_proposer], settings.grammar)
        proposers: list[Proposer] = [
            MaskProposer(self.mask_model, settings, self._class_prefixes, prefilter.apply if prefilter else None)
        ]
        return PenalizingGenerator(proposers + [Deletions(), Negations()] * settings.restructure, settings.grammar)

    def _scorer(self, settings: TextSettings) -> Callable[[ExactScorer], Scorer]:
        """The function that makes a text's scorer. Without screening, `--precision auto` keeps the scores exact."""
        if settings.screen and (screen := self._screen):
            return lambda _: ScreenedScorer(screen)
        rough = self.hardware.precision in ("bf16-mixed", "16-mixed", "int8")
        if rough and isinstance(self.classifier, TransformerClassifier):
            self.classifier.shorten_last_layer()
            return RoughScorer
        return lambda exact: exact

    @cached_property
    def _screen(self) -> Screen | None:
        """The classifier's screen, or None if its estimates would be wrong."""
        if not isinstance(self.classifier, TransformerClassifier):
            return BlackBoxScreen(self.classifier)
        self.classifier.shorten_last_layer()
        if (screen := CachedScreen(self.classifier)).is_faithful():
            return screen
        log.warning("This kind of classifier cannot be screened, so every candidate is scored in full. It is slower.")
        return None
