"""`evaluate` on texts: a run's, or another tool's. Models are imported only once they are needed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datamodules.files.formats import TextFormat
from datamodules.messages import counted, log, require
from explainers.core.runtime.hardware import Hardware
from explainers.runs.judging import store_answers
from explainers.runs.kind import Evaluation, Measured, Results
from explainers.runs.processes import ProcessGroup
from explainers.text.chat.messages import TIMEOUT, check_address, names_a_server
from explainers.text.evaluation.other_tools import checked_cases, read_pairs
from explainers.text.records import TextExplanation
from explainers.text.settings import DEFAULT_EMBEDDER, DEFAULT_LANGUAGE_MODEL

if TYPE_CHECKING:
    from explainers.text.evaluation.judges import Known
    from explainers.text.evaluation.metrics import Case, Judge


@dataclass(frozen=True)
class TextEvaluation(Evaluation):
    """For texts.

    Args:
        embedder: Measures similarity and diversity.
        language_model: Measures fluency.
        judge_prompt: A question that a class's name answers. --judge is then a chat or sequence-to-sequence model, or
            an OpenAI-compatible server's URL.
        judge_model: The model's name on that server.
    """

    embedder: str = DEFAULT_EMBEDDER
    language_model: str = DEFAULT_LANGUAGE_MODEL
    judge_prompt: str | None = None
    judge_model: str | None = None

    def __post_init__(self) -> None:
        require(self.judge or not self.judge_prompt, "--judge_prompt needs a language model. Name one with --judge.")
        require(
            self.judge_prompt or not names_a_server(self.judge),
            "A --judge on a server is a language model. Give it a question with --judge_prompt.",
        )
        check_address(self.judge, self.judge_model, "--judge")

    def of(self, results: Results[TextExplanation], team: ProcessGroup) -> Measured | None:
        from explainers.text.evaluation.judges import known_from_records
        from explainers.text.evaluation.metrics import Case

        run = results.folder.read_run()
        judge = self._judge(run["labels"], team.hardware, run, known_from_records(results.explanations()))
        cases = (Case.of(one) for one in results.explanations() if one.status != "skipped")
        return self._of_cases(cases, run.get("count", 1), judge, team, results)

    def of_table(self, path: Path, layout: TextFormat, team: ProcessGroup) -> Measured | None:
        pairs = read_pairs(path, layout)
        require(self.classifier or not self.judge, "--judge needs --classifier too, since a table names no classes.")

        from explainers.text.classifiers.loading import load_text_classifier
        from explainers.text.evaluation.judges import known_from_cases
        from lightning_modules.pretrained import quiet_transformers

        quiet_transformers()
        classifier = load_text_classifier(self.classifier, team.hardware) if self.classifier else None
        cases = checked_cases(pairs, classifier)
        judge = (
            self._judge(classifier.classes, team.hardware, {}, known_from_cases(cases, classifier))
            if classifier
            else None
        )
        return self._of_cases(cases, max([1, *map(len, pairs.values())]), judge, team)

    def _judge(
        self, classes: Sequence[str], hardware: Hardware, run: Mapping[str, Any], known: "Known"
    ) -> "Judge | None":
        from explainers.text.chat.loading import load_chat
        from explainers.text.chat.messages import described
        from explainers.text.evaluation.judges import load_judge
        from explainers.text.evaluation.metrics import Judge
        from explainers.text.evaluation.prompted import PromptedClassifier
        from lightning_modules.pretrained import quiet_transformers

        quiet_transformers()
        if not (self.judge and self.judge_prompt):
            return load_judge(self.judge, classes, hardware, run, known) if self.judge else None
        chat = load_chat(self.judge, self.judge_model, "--judge", hardware, TIMEOUT)
        if run.get("editor") and run["editor"] == chat.identity:
            log.warning("The judge is the editor that wrote these texts, so transfer and leftover flatter them.")
        return Judge(PromptedClassifier(chat, self.judge_prompt, described(classes, run.get("descriptions"))), classes)

    def _of_cases(
        self,
        cases: "Iterable[Case]",
        count: int,
        judge: "Judge | None",
        team: ProcessGroup,
        results: Results[Any] | None = None,
    ) -> Measured | None:
        from explainers.text.evaluation.fluency import LanguageModel
        from explainers.text.evaluation.metrics import NO_ANSWER, TextMetrics
        from explainers.text.scoring.distance import SentenceEmbedder

        embedder = SentenceEmbedder(self.embedder, team.hardware)
        evaluation = TextMetrics(embedder, count, LanguageModel(self.language_model, team.hardware), judge)
        measured = team.map(evaluation.measure, cases)
        if measured is None:
            return None
        verdicts = [some for _, some in measured]
        if judge and results:
            store_answers(results, self.judge_model or str(self.judge), verdicts)
        if unanswered := sum(some.count(NO_ANSWER) for some in verdicts):
            log.warning("The judge named no class for %s. Name them in --judge_prompt.", counted(unanswered, "text"))
        if judge and (chat := getattr(judge.classifier, "chat", None)):
            log.info("The judge got %s.", counted(chat.requests, "request"))
        metrics = evaluation.summary([figures for figures, _ in measured])
        return Measured(metrics, _reasons(bool(metrics["success"]), count, judge is not None))


def _reasons(any_found: bool, count: int, judged: bool) -> dict[str, str]:
    """Why each metric would be null."""
    from explainers.text.evaluation.metrics import OF_A_COUNTERFACTUAL, OF_AN_INPUT

    if not any_found:
        return dict.fromkeys(OF_AN_INPUT + OF_A_COUNTERFACTUAL, "No counterfactual was found.")
    wanted = f"inputs with all {count} counterfactuals" if count > 1 else "several counterfactuals for each input"
    return dict.fromkeys(OF_AN_INPUT, f"It needs {wanted}.") | {
        "added_surprisal_without_deletions": "Every counterfactual deletes a word.",
        "transfer": "The judge agreed on no original." if judged else "It needs --judge.",
        "leftover": "It needs --judge.",
    }
