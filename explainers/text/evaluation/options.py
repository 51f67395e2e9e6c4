"""The options of `evaluate` for texts, a run's or another tool's. Models are imported only once they are needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datamodules.files.formats import TextFormat
from datamodules.messages import log, require
from explainers.core.judges import Judge
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import setting
from explainers.runs.evaluating import MetricsSummary, summarise
from explainers.runs.kind import Evaluation, Results
from explainers.runs.processes import ProcessGroup
from explainers.text.chat.messages import ServerOptions, check_address, names_a_server
from explainers.text.classifiers.inputs import TextClassifierOptions
from explainers.text.evaluation.other_tools import checked_explanations, read_pairs
from explainers.text.records import TextExplanation
from explainers.text.settings import DEFAULT_EMBEDDER, DEFAULT_LANGUAGE_MODEL

if TYPE_CHECKING:
    from explainers.text.evaluation.metrics import TextMetrics


@dataclass(frozen=True)
class TextEvaluation(Evaluation):
    """For texts.

    Args:
        embedder: The sentence-transformers model that measures similarity and diversity.
        language_model: The causal language model that measures fluency.
        judge_prompt: A question whose answer is a class's name. --judge is then a chat or sequence-to-sequence model,
            or an OpenAI-compatible server's URL.
        judge_model: The model's name on that server.
        server_options: Entries for the body of each request to that server, as in '{"reasoning_effort": "low"}'.
    """

    embedder: str = DEFAULT_EMBEDDER
    language_model: str = DEFAULT_LANGUAGE_MODEL
    judge_prompt: str | None = None
    judge_model: str | None = None
    server_options: ServerOptions | None = setting(None, type=dict[str, Any] | None)

    def __post_init__(self) -> None:
        require(self.judge or not self.judge_prompt, "--judge_prompt needs a language model. Name one with --judge.")
        require(
            self.judge_prompt or not names_a_server(self.judge),
            "A --judge on a server is a language model. Give it a question with --judge_prompt.",
        )
        check_address(self.judge, self.judge_model, "--judge")

    @property
    def judge_name(self) -> str:
        return self.judge_model or super().judge_name

    def metrics(self, results: Results[TextExplanation], hardware: Hardware) -> "TextMetrics":
        from explainers.text.evaluation.judges import load_compared_model

        run = results.folder.read_run()
        options = TextClassifierOptions(pair_last=bool(run.get("pair_last")))
        load = partial(load_compared_model, self.judge, "--judge", hardware)
        judge = self._prompted_judge(run["labels"], hardware, run) or self.load_judge(load, options, results)
        return self._metrics(run.get("count", 1), judge, hardware)

    def of_table(
        self, path: Path, layout: TextFormat, options: TextClassifierOptions, group: ProcessGroup
    ) -> MetricsSummary | None:
        """Measure another tool's counterfactuals. Only the first process gets the metrics."""
        pairs, hardware = read_pairs(path, layout), group.hardware
        require(self.classifier or not self.judge, "--judge needs --classifier too, since a table names no classes.")

        from explainers.text.classifiers.loading import load_text_classifier
        from explainers.text.evaluation.judges import load_compared_model
        from lightning_modules.pretrained import quiet_transformers

        quiet_transformers()
        classifier = load_text_classifier(self.classifier, hardware, options) if self.classifier else None
        explanations, judge = checked_explanations(pairs, classifier), None
        if classifier and self.judge:
            classes, load = classifier.classes, partial(load_compared_model, self.judge, "--judge", hardware)
            judge = self._prompted_judge(classes, hardware, {}) or Judge.load(
                load, TextClassifierOptions(), self.judge, classes, explanations, options.focus, options.labels
            )
        metrics = self._metrics(max([1, *map(len, pairs.values())]), judge, hardware)
        measured = group.map(metrics.measure, explanations)
        return None if measured is None else summarise(metrics, measured, {})

    def _prompted_judge(
        self, classes: Sequence[str], hardware: Hardware, run: Mapping[str, Any]
    ) -> Judge[TextExplanation] | None:
        """The judge that answers --judge_prompt, or None if there is no such prompt."""
        if not (self.judge and self.judge_prompt):
            return None
        from explainers.text.classifiers.prompted import PromptedClassifier
        from explainers.text.evaluation.judges import as_compared_model
        from lightning_modules.pretrained import quiet_transformers

        quiet_transformers()
        options = TextClassifierOptions(
            labels=classes,
            classifier_prompt=self.judge_prompt,
            classifier_model=self.judge_model,
            descriptions=run.get("descriptions"),
            server_options=self.server_options,
        )
        judge = PromptedClassifier(self.judge, hardware, options, "--judge")
        if run.get("editor") and run["editor"] == judge.chat.identity:
            log.warning("The judge is the editor that wrote these texts, so transfer and leftover flatter them.")
        if run.get("classifier_prompt") and run["classifier"] == judge.chat.identity:
            log.warning("The judge is the explained language model, so transfer says little.")
        return Judge(as_compared_model(judge), classes)

    def _metrics(self, count: int, judge: Judge[TextExplanation] | None, hardware: Hardware) -> "TextMetrics":
        from explainers.text.evaluation.fluency import LanguageModel
        from explainers.text.evaluation.metrics import TextMetrics
        from explainers.text.scoring.distance import SentenceEmbedder
        from lightning_modules.pretrained import quiet_transformers

        quiet_transformers()
        embedder = SentenceEmbedder(self.embedder, hardware)
        return TextMetrics(embedder, count, LanguageModel(self.language_model, hardware), judge)
