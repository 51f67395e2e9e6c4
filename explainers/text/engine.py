"""A text explainer's models and settings, which turn rows into explanations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from datamodules.files.texts import TextRow
from datamodules.messages import Skipped, UserError, counted, log, require
from explainers.core.engine import ClassifiedQuery, Engine
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.inputs import Input, Span, TextClassifierOptions
from explainers.text.classifiers.loading import load_text_classifier
from explainers.text.classifiers.predictor import TextPredictor
from explainers.text.edits.drafts import Draft
from explainers.text.edits.sites import EditSite, sites_of
from explainers.text.edits.words import editable_words
from explainers.text.models import Models
from explainers.text.records import TextCounterfactual, TextExplanation
from explainers.text.scoring.candidates import PROGRESS, Goal
from explainers.text.search.results import Result
from explainers.text.search.rewriting import Rewriting
from explainers.text.search.sentences import SentenceSearch
from explainers.text.search.spreading import word_search
from explainers.text.search.tree import Search
from explainers.text.settings import EditorOptions, TextModels, TextSettings
from lightning_modules.pretrained import without_progress_bars


class TextEngine(Engine[TextRow, Input, TextSettings, TextExplanation]):
    record_type = TextExplanation
    predictor: TextPredictor

    def __init__(self, models: Models, settings: TextSettings, name: str = "") -> None:
        """`name` is what the user called the classifier."""
        self.models = models
        super().__init__(TextPredictor(models.classifier, name, models.hardware), settings, 8 * models.hardware.scale)

    def prepare(self) -> None:
        with without_progress_bars():
            self.parts, self.editor = self.models.parts_for(self.settings), self.models.editor
        traced = self.editor and self.settings.trace
        require(not traced, "--trace draws the word search alone. Leave it or --editor out.")

    @classmethod
    def load(
        cls,
        source: object,
        options: TextClassifierOptions,
        sources: TextModels,
        settings: TextSettings,
        hardware: Hardware,
        preset: str = "default",
        editing: EditorOptions | None = None,
    ) -> Self:
        with without_progress_bars():
            classifier = load_text_classifier(source, hardware, options)
        name = source if isinstance(source, str) else ""
        engine = cls(Models(classifier, sources, hardware, editing or EditorOptions()), settings, name)
        if engine.editor is None and preset == "convincing":
            log.warning("Swapping words often leaves a text that contradicts itself. An --editor does better.")
        if sources.mask_model is None and preset == "specific":
            log.warning("specific is meant for a fine-tuned --mask_model. None was given, so it uses a pretrained one.")
        return engine

    @property
    def texts_asked(self) -> int | None:
        return getattr(self.parts.classifier, "asked", None)

    def identity(self, rows: Sequence[TextRow]) -> dict[str, object]:
        return super().identity(rows) | self.models.identity(self.parts)

    async def search(self, query: ClassifiedQuery[TextRow, Input, TextExplanation]) -> TextExplanation:
        row, record, target, settings = query.row, query.record, query.target, self.settings
        self.models.notice(row)
        reach = self.parts.classifier.reach(query.input)
        try:
            sites = self._sites(row.text, reach)
        except UserError as error:
            raise Skipped(str(error)) from None
        least = settings.threshold(self.decision, target)
        goal = Goal(self.decision, target, least, settings.alpha, PROGRESS[settings.cost], settings.fluency)
        words = word_search(self.parts, settings, goal, sites)
        own_proposer = self.models.sources.proposer is not None
        query.so_far = lambda: _concluded(record, words.results.best_first(), words, own_proposer)
        finder = words if settings.by_sentence is None else SentenceSearch(words, query.source)
        search = Rewriting(self.editor, words, finder, query.source, reach) if self.editor else finder
        results = await search.run(Draft(row.text, pair=row.pair), query.probabilities[target])
        return _concluded(record, results, words, own_proposer)

    def _sites(self, text: str, reach: Span) -> list[EditSite]:
        words = [
            word for word in editable_words(text, self.settings.keep) if word.start < reach[1] and word.end > reach[0]
        ]
        require(words, "It has no editable word.")
        words = list(filter(self.parts.can_replace, words))
        require(
            words or self.editor,
            "The mask model has no words in its script. Use --multilingual, or another --mask_model.",
        )
        return sites_of(text, words, editable_words(text), self.settings.grammar, self.settings.like_for_like)


def _concluded(record: TextExplanation, results: list[Result], search: Search, own_proposer: bool) -> TextExplanation:
    trace = tuple(search.frontier.trace.nodes) if search.settings.trace else None
    record = replace(record, importance=search.ranking.of_the_original, trace=trace)
    if not results:
        return replace(record, status="not_found", reason=_failure(search, record.pair is not None, own_proposer))
    found = tuple(TextCounterfactual(one.draft.text, one.verdict.probability, one.draft.edits) for one in results)
    return replace(record, status="found", counterfactuals=found)


def _failure(search: Search, paired: bool, own_proposer: bool) -> str:
    """Why a search has no result. It names only the settings that held this search back."""
    settings, goal = search.settings, search.goal
    if not search.masked:
        return "No rewrite was accepted, and the mask model has no words in its script. Raise --editor_tries."
    if search.masked >= settings.early_stop:
        way_out = "A higher --early_stop searches longer"
    elif own_proposer:
        way_out = "A --proposer that returns more words gives it more to try"
    elif settings.shortlist and settings.shortlist < settings.topk and not paired:
        way_out = "A higher --shortlist tries more fillers"
    else:
        way_out = "A higher --topk tries more fillers"
    if any(goal.decision.top_two(answer)[0] == goal.target for answer in search.exact.answers.values()):
        way_out += ", and a lower --margin accepts sooner"
    return f"No candidate was accepted after masking {counted(search.masked, 'word')}. {way_out}."
