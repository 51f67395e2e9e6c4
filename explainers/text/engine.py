"""The engine for texts, which runs the search that the settings ask for and records its results."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Self

from datamodules.files.texts import TextRow
from datamodules.messages import Skipped, UserError, counted, log, require
from explainers.core.engine import ClassifiedQuery, Engine
from explainers.core.runtime.hardware import Hardware
from explainers.text.chat.messages import names_a_server
from explainers.text.classifiers.inputs import Input, Span, TextClassifierOptions
from explainers.text.classifiers.loading import load_text_classifier
from explainers.text.classifiers.predictor import TextPredictor
from explainers.text.edits.drafts import Draft
from explainers.text.edits.sites import EditSite, sites_of
from explainers.text.edits.words import editable_words
from explainers.text.models import LoadedTextModels
from explainers.text.records import TextCounterfactual, TextExplanation
from explainers.text.scoring.candidates import PROGRESS, Goal
from explainers.text.scoring.surrogate import PROBES
from explainers.text.search.frugal import FrugalSearch
from explainers.text.search.results import SearchResult
from explainers.text.search.rewriting import RewriteSearch
from explainers.text.search.sentences import SentenceSearch
from explainers.text.search.spreading import word_search
from explainers.text.search.tree import TreeSearch
from explainers.text.settings import EditorOptions, TextModels, TextSettings
from lightning_modules.pretrained import without_progress_bars


class TextEngine(Engine[TextRow, Input, TextSettings, TextExplanation]):
    """Explains texts with one classifier."""

    record_type = TextExplanation
    predictor: TextPredictor
    budget_advice = "Raise it. The frugal preset needs the fewest queries."

    def __init__(self, models: LoadedTextModels, settings: TextSettings, name: str = "") -> None:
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
        settings_for: Callable[[str], tuple[str, TextSettings]],
        hardware: Hardware,
        editing: EditorOptions | None = None,
    ) -> Self:
        """Load the classifier from `source` and the other models from `sources`.

        `settings_for` gets the name of the preset that suits the classifier, and returns the preset and the settings
        to use.
        """
        editing = editing or EditorOptions()
        _refuse_unused(options, editing, source)
        with without_progress_bars():
            classifier = load_text_classifier(source, hardware, options)
        preset, settings = settings_for("frugal" if getattr(classifier, "is_costly", False) else "default")
        name = source if isinstance(source, str) else ""
        engine = cls(LoadedTextModels(classifier, sources, hardware, editing), settings, name)
        if engine.editor is None and preset == "convincing":
            log.warning("Swapping words often leaves a text that contradicts itself. An --editor does better.")
        if engine.predictor.is_remote and settings.max_queries:
            probes = f", after {PROBES} probes for all texts" * settings.surrogate
            log.info("Each text takes at most %d queries%s.", settings.max_queries, probes)
        if sources.mask_model is None and preset == "specific":
            log.warning("specific is meant for a fine-tuned --mask_model. None was given, so it uses a pretrained one.")
        return engine

    @property
    def texts_asked(self) -> int | None:
        """The number of texts that a black box has been asked about. None for another classifier."""
        return getattr(self.parts.classifier, "asked", None)

    def most_queries(self, rows: Iterable[TextRow]) -> int | None:
        most = super().most_queries(rows)
        return most and most + PROBES * self.settings.surrogate

    def preview(self, rows: Sequence[TextRow]) -> None:
        """Fit the surrogate, so that the first process alone pays for its probes."""
        if self.settings.surrogate and any(row.pair is None for row in rows):
            with self.predictor.lock:
                self.hardware.within_memory(self.models.surrogate.fit)

    def identity(self, rows: Sequence[TextRow]) -> dict[str, object]:
        return super().identity(rows) | self.models.identity(self.parts)

    async def search(self, query: ClassifiedQuery[TextRow, Input, TextExplanation]) -> TextExplanation:
        row, record, target, settings = query.row, query.record, query.target, self.settings
        self.models.warn_if_unsuited(row, settings)
        visible = self.parts.classifier.visible_span(query.input)
        try:
            sites = self._sites(row.text, visible)
        except UserError as error:
            raise Skipped(str(error)) from None
        least = settings.min_probability(self.decision, target)
        goal = Goal(
            self.decision, target, least, settings.alpha, PROGRESS[settings.cost], settings.fluency, query.budget
        )
        query.budget.mark_paid(query.input)
        if settings.surrogate:
            tree_search: TreeSearch = FrugalSearch(self.parts, settings, goal, sites, query.source)
        else:
            tree_search = word_search(self.parts, settings, goal, sites)
        custom_proposer = self.models.sources.proposer is not None
        query.so_far = lambda: _with_results(record, tree_search.results.best_first(), tree_search, custom_proposer)
        # By default the tree search runs alone. --by_sentence and --editor each wrap it in a step that comes first.
        no_editor = tree_search if settings.by_sentence is None else SentenceSearch(tree_search, query.source)
        search = RewriteSearch(self.editor, tree_search, no_editor, query.source, visible) if self.editor else no_editor
        results = await search.run(Draft(row.text, pair=row.pair), query.probabilities[target])
        return _with_results(record, results, tree_search, custom_proposer)

    def _sites(self, text: str, visible: Span) -> list[EditSite]:
        """The edit sites within the part of the text that the classifier reads."""
        words = [
            word
            for word in editable_words(text, self.settings.keep)
            if word.start < visible[1] and word.end > visible[0]
        ]
        require(words, "It has no editable word.")
        words = list(filter(self.parts.can_replace, words))
        require(
            words or self.editor,
            "The mask model has no words in its script. Use --multilingual, or another --mask_model.",
        )
        return sites_of(text, words, editable_words(text), self.settings.grammar, self.settings.like_for_like)


def _refuse_unused(options: TextClassifierOptions, editing: EditorOptions, classifier: object) -> None:
    """Refuse the options that the classifier and the editor share, if neither can use them."""
    require(
        options.descriptions is None or editing.editor or options.classifier_prompt,
        "--descriptions is for an editor or a prompted classifier. Give --editor or --classifier_prompt.",
    )
    require(
        options.server_options is None or names_a_server(classifier) or names_a_server(editing.editor),
        "--server_options is for a --classifier or an --editor on a server. Leave it out.",
    )


def _with_results(
    explanation: TextExplanation, results: list[SearchResult], search: TreeSearch, custom_proposer: bool
) -> TextExplanation:
    """The record with the search's results, or with the reason why there are none."""
    trace = tuple(search.frontier.trace.nodes) if search.settings.trace else None
    explanation = replace(explanation, importance=search.ranking.original_weights, trace=trace)
    if not results:
        return replace(
            explanation,
            status="not_found",
            reason=_not_found_reason(search, explanation.pair is not None, custom_proposer),
        )
    found = tuple(
        TextCounterfactual(result.draft.text, result.score.probability, result.draft.edits) for result in results
    )
    return replace(explanation, status="found", counterfactuals=found)


def _not_found_reason(search: TreeSearch, paired: bool, custom_proposer: bool) -> str:
    """Why a search has no result. It names only the settings that held this search back."""
    settings, goal = search.settings, search.goal
    if isinstance(search, FrugalSearch):
        return "No edit that the frugal search tried was accepted. --preset default tries more, with many more queries."
    if not search.words_masked:
        return "No rewrite was accepted, and the mask model has no words in its script. Raise --editor_tries."
    if search.words_masked >= settings.early_stop:
        way_out = "A higher --early_stop searches longer"
    elif custom_proposer:
        way_out = "A --proposer that returns more words gives it more to try"
    elif settings.shortlist and settings.shortlist < settings.topk and not paired:
        way_out = "A higher --shortlist tries more fillers"
    else:
        way_out = "A higher --topk tries more fillers"
    if any(goal.decision.top_two(answer)[0] == goal.target for answer in search.exact.answers.values()):
        way_out += ", and a lower --margin accepts sooner"
    return f"No candidate was accepted after masking {counted(search.words_masked, 'word')}. {way_out}."
