"""The models of a text explainer, each loaded once, and the parts that some settings make of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from datamodules.files.texts import TextRow
from datamodules.messages import WarnOnce, log
from explainers.core.classes import matching_classes
from explainers.core.digests import weights_digest
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.transformer import LoadedTextClassifier, TransformerClassifier
from explainers.text.editor import Editor, load_editor
from explainers.text.edits.english import seems_foreign
from explainers.text.edits.words import Word
from explainers.text.importance import Importance, Importances, OwnImportance, require_transformer
from explainers.text.proposers.fillers import Fillers
from explainers.text.proposers.mask_model import MaskModel, load_mask_model
from explainers.text.proposers.proposals import Deletions, EditGenerator, Negations, OwnProposer, Proposer
from explainers.text.scoring.candidates import ExactScorer, RoughScorer, Scorer, ScreenedScorer
from explainers.text.scoring.distance import ClassifierEmbedder, Embedder, SentenceEmbedder
from explainers.text.scoring.fit import Fit, Priced
from explainers.text.scoring.screening import BlackBoxScreen, CachedScreen, Screen
from explainers.text.scoring.shortlist import Leanings, Prefilter, Shortlisted
from explainers.text.settings import DEFAULT_MASK_MODEL, EditorOptions, TextModels, TextSettings


@dataclass(frozen=True)
class Parts:
    classifier: LoadedTextClassifier
    importance: Importance
    can_replace: Callable[[Word], bool]
    generator: EditGenerator
    fit: Fit
    embedder: Embedder
    scorer: Callable[[ExactScorer], Scorer]
    """Makes one text's, from the scorer that verifies its candidates."""
    verified_at_once: int = 1


@dataclass(frozen=True)
class Models:
    classifier: LoadedTextClassifier
    sources: TextModels
    hardware: Hardware
    editing: EditorOptions = field(default_factory=EditorOptions)
    _leanings: dict[str, Leanings] = field(default_factory=dict, init=False)
    _warn_once: WarnOnce = field(default_factory=WarnOnce, init=False)

    def parts_for(self, settings: TextSettings) -> Parts:
        """Settings that the classifier cannot serve are refused before the other models load."""
        settings.threshold(self.classifier.decision, 0)
        importance, own = self._importances.chosen(settings), self._own_proposer
        embedder = self._classifier_embedder if settings.distance == "cls" else self.sentence_embedder
        can_replace, scorer = (own or self.mask_model).can_replace, self._scorer(settings)
        leanings = self._leanings_for(settings.distance, embedder) if settings.shortlist else None
        generator, fit = self._generator(settings, leanings), Fit(self.mask_model, self._leads)
        # A larger pass costs a GPU little, but a black box may be paid by the text.
        at_once = math.isqrt(self.hardware.scale) if isinstance(self.classifier, TransformerClassifier) else 1
        return Parts(self.classifier, importance, can_replace, generator, fit, embedder, scorer, at_once)

    def identity(self, parts: Parts) -> dict[str, object]:
        """What tells the models other than the classifier from others, by the flag that names each."""
        known: dict[str, object] = {"mask_model": weights_digest(self.mask_model.model)}
        if isinstance(parts.embedder, SentenceEmbedder):
            known["embedder"] = weights_digest(parts.embedder.model)
        if isinstance(parts.importance, OwnImportance):
            known["importance code"] = parts.importance.plugin.digest
        known |= self.editor.identity() if self.editor else {"editor": None}
        return known | {"proposer code": self._own_proposer and self._own_proposer.plugin.digest}

    def notice(self, row: TextRow) -> None:
        """Says, once each, what these models are not made for."""
        if row.pair is None and getattr(self.classifier, "trained_on_pairs", False):
            self._warn_once("The classifier was trained on pairs. Give the second text with --pair_column or --pair.")
        if self.sources.chosen_mask_model == DEFAULT_MASK_MODEL and not self._own_proposer and seems_foreign(row.text):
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
    def _classifier_embedder(self) -> Embedder:
        return ClassifierEmbedder(require_transformer(self.classifier, "--distance cls", "--distance sentence"))

    @cached_property
    def _importances(self) -> Importances:
        return Importances(self.classifier)

    @cached_property
    def _own_proposer(self) -> OwnProposer | None:
        source = self.sources.proposer
        return None if source is None else OwnProposer(source, self.classifier.classes)

    @cached_property
    def _leads(self) -> list[tuple[int, ...]]:
        """For each of the classifier's classes, the tokens that make the mask model write for it."""
        if not self.mask_model.conditions:
            return [()] * len(self.classifier.classes)
        names, leads = zip(*self.mask_model.conditions.items(), strict=True)
        order = matching_classes(self.classifier.classes, "The classifier", names, "--mask_model", by_order=True)
        return [tuple(leads[number]) for number in order]

    def _leanings_for(self, distance: str, embedder: Embedder) -> Leanings:
        if distance not in self._leanings:
            self._leanings[distance] = Leanings(self.classifier, embedder, self.hardware, self.mask_model.vocabulary)
        return self._leanings[distance]

    def _generator(self, settings: TextSettings, leanings: Leanings | None) -> EditGenerator:
        if not (leanings and (size := settings.shortlist)):
            return self._priced(settings)
        return Shortlisted(self._priced(settings, Prefilter(leanings, size)), leanings, size)

    def _priced(self, settings: TextSettings, sieve: Prefilter | None = None) -> Priced:
        if self._own_proposer:
            return Priced([self._own_proposer], settings.grammar)
        proposers: list[Proposer] = [Fillers(self.mask_model, settings, self._leads, sieve.sift if sieve else None)]
        return Priced(proposers + [Deletions(), Negations()] * settings.restructure, settings.grammar)

    def _scorer(self, settings: TextSettings) -> Callable[[ExactScorer], Scorer]:
        """`--precision auto` leaves the paper's search exact."""
        if settings.screen and (screen := self._screen):
            return lambda _: ScreenedScorer(screen)
        rough = self.hardware.precision in ("bf16-mixed", "16-mixed", "int8")
        if rough and isinstance(self.classifier, TransformerClassifier):
            self.classifier.skip_unread_work()
            return RoughScorer
        return lambda exact: exact

    @cached_property
    def _screen(self) -> Screen | None:
        if not isinstance(self.classifier, TransformerClassifier):
            return BlackBoxScreen(self.classifier)
        self.classifier.skip_unread_work()
        if (screen := CachedScreen(self.classifier)).is_faithful():
            return screen
        log.warning("This kind of classifier cannot be screened, so every candidate is scored in full. It is slower.")
        return None
