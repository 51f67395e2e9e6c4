"""A text explainer's models and settings, which turn rows into explanations."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Self, TypeVar

from datamodules.files.texts import TextRow
from datamodules.messages import UserError, counted, log, require
from explainers.core.classes import Decision
from explainers.core.engine import Query
from explainers.core.label_check import LabelCheck
from explainers.core.runtime.batching import batched, run_together, step_by_step
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.identity import compare_with_predict, row_probabilities, unreadable, unreadable_pair
from explainers.text.classifiers.inputs import Span, TextClassifierOptions
from explainers.text.classifiers.loading import load_text_classifier
from explainers.text.edits.drafts import Draft
from explainers.text.edits.sites import Site, sites_of
from explainers.text.edits.words import editable_words
from explainers.text.models import Models
from explainers.text.records import TextCounterfactual, TextExplanation, text_key
from explainers.text.scoring.candidates import PROGRESS, Goal
from explainers.text.search.results import Result
from explainers.text.search.rewriting import Rewriting
from explainers.text.search.sentences import SentenceSearch
from explainers.text.search.spreading import word_search
from explainers.text.search.tree import Search
from explainers.text.settings import EditorOptions, TextModels, TextSettings
from lightning_modules.pretrained import without_progress_bars

Answer = TypeVar("Answer")


class TextEngine:
    def __init__(self, models: Models, settings: TextSettings) -> None:
        self.models, self.settings, self.hardware = models, settings, models.hardware
        with models.classifier.lock, without_progress_bars():
            self.parts, self.editor = models.parts_for(settings), models.editor
        self.label_check = LabelCheck(self.classes, self.decision)
        require(not (self.editor and settings.trace), "--trace draws the word search alone. Leave it or --editor out.")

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
        engine = cls(Models(classifier, name, sources, hardware, editing or EditorOptions()), settings)
        if engine.editor is None and preset == "convincing":
            log.warning("Swapping words often leaves a text that contradicts itself. An --editor does better.")
        if sources.mask_model is None and preset == "specific":
            log.warning("specific is meant for a fine-tuned --mask_model. None was given, so it uses a pretrained one.")
        return engine

    @property
    def classes(self) -> list[str]:
        return list(self.parts.classifier.classes)

    @property
    def decision(self) -> Decision:
        return self.parts.classifier.decision

    @property
    def texts_asked(self) -> int | None:
        return getattr(self.parts.classifier, "asked", None)

    def probabilities(self, rows: Sequence[TextRow]) -> list[list[float] | None]:
        return row_probabilities(self.parts.classifier, self.hardware, rows)

    def identity(self, rows: Sequence[TextRow]) -> dict[str, object]:
        return self.models.identity(self.parts, rows)

    def key(self, row: TextRow) -> str:
        return text_key(row)

    def check(self, rows: Sequence[TextRow]) -> None:
        compare_with_predict(self.parts.classifier, rows)
        self.label_check.on_sample(rows, self.probabilities, "texts")

    def preview(self, rows: Sequence[TextRow]) -> None:
        pass

    def timing(self) -> Mapping[str, float]:
        return {}

    def explain(self, queries: Iterable[Query[TextRow]]) -> Iterator[TextExplanation]:
        width = self.hardware.batch_size or 8 * self.hardware.scale
        return run_together(map(self._explain, queries), width, self._alone)

    def follow(self, query: Query[TextRow]) -> Iterator[TextExplanation]:
        """The explanation so far before each of the search's calls of a model, and then the finished one."""
        so_far: list[Callable[[], TextExplanation]] = []
        steps = step_by_step(self._explain(query, so_far), self._alone)
        try:
            while True:
                next(steps)
                yield from (conclude() for conclude in so_far)
        except StopIteration as end:
            yield end.value

    def _alone(self, work: Callable[..., Answer], *arguments: object) -> Answer:
        """Threads take turns at the models, whose attention setting, hooks, tokenizers and caches they share."""
        with self.parts.classifier.lock:
            return self.hardware.within_memory(work, *arguments)

    async def _explain(
        self, query: Query[TextRow], so_far: list[Callable[[], TextExplanation]] | None = None
    ) -> TextExplanation:
        row, classifier, settings = query.row, self.parts.classifier, self.settings
        reason = query.refusal or unreadable(row.text) or unreadable_pair(row.pair)
        record = TextExplanation(
            id=row.id, label=row.label, text=row.text, pair=row.pair, status="skipped", reason=reason
        )
        if reason:
            return record

        original = Draft(row.text, pair=row.pair)
        (probabilities,) = await batched(classifier.probabilities, [original.input])
        prediction, runner_up = classifier.decision.top_two(probabilities)
        target = runner_up if query.target is None else query.target
        start, end = classifier.reach(original.input)
        record = replace(
            record,
            prediction=classifier.classes[prediction],
            probabilities=dict(zip(classifier.classes, probabilities, strict=True)),
            **classifier.decision.as_fields(classifier.classes),
            target=classifier.classes[target],
            truncated=end - start < len(row.text),
        )
        if target == prediction:
            return replace(record, reason="It is in the target class already.")
        self.models.notice(row)
        try:
            sites = self._sites(row.text, (start, end))
        except UserError as error:
            return replace(record, reason=str(error))
        least = settings.threshold(classifier.decision, target)
        goal = Goal(classifier.decision, target, least, settings.alpha, PROGRESS[settings.cost], settings.fluency)
        words = word_search(self.parts, settings, goal, sites)
        own_proposer = self.models.sources.proposer is not None
        if so_far is not None:
            so_far.append(lambda: _concluded(record, words.results.best_first(), words, own_proposer))
        finder = words if settings.by_sentence is None else SentenceSearch(words, prediction)
        search = Rewriting(self.editor, words, finder, prediction, (start, end)) if self.editor else finder
        return _concluded(record, await search.run(original, probabilities[target]), words, own_proposer)

    def _sites(self, text: str, reach: Span) -> list[Site]:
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
