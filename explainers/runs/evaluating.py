"""Runs `evaluate` for every kind of input, and stores the judge's answers beside a run's records."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from datamodules.messages import UserError, counted, log
from explainers.core.digests import digest
from explainers.core.judges import NO_ANSWER, JudgeAnswers
from explainers.core.metrics import Measurement, Metrics
from explainers.core.records import FORMAT, Explained, Explanation
from explainers.reports.findings import Run
from explainers.runs.kind import Evaluation, Results
from explainers.runs.processes import ProcessGroup
from lightning_modules.training.shared_files import write_atomically


@dataclass(frozen=True)
class MetricsSummary:
    """The metrics of a set of counterfactuals, as metrics.json holds them."""

    metrics: dict[str, Any]
    reasons: Mapping[str, str]
    """For each metric that is null, the reason why."""
    in_words: str


def evaluate(results: Results[Explained], evaluation: Evaluation, group: ProcessGroup) -> MetricsSummary | None:
    """Measure a folder's counterfactuals and store the judge's answers. Only the first process gets the metrics."""
    metrics = evaluation.metrics(results, group.hardware)
    searched = (explanation for explanation in results.explanations() if explanation.status != "skipped")
    measured = group.map(lambda chunk: metrics.measure(list(map(results.load_files, chunk))), searched)
    if measured is None:
        return None
    if metrics.judge:
        store_answers(results, evaluation.judge_name, (measurement.judged for measurement in measured))
    return summarise(metrics, measured, results.folder.read_timing(), results.kind.view.noun)


def summarise(
    metrics: Metrics[Explained], measured: Sequence[Measurement], timing: Mapping[str, float], noun: str = "text"
) -> MetricsSummary:
    """Combine the inputs' measurements into metrics, and warn of texts for which the judge named no class."""
    if unanswered := sum(measurement.judged.count(NO_ANSWER) for measurement in measured):
        log.warning("The judge named no class for %s. Name them in --judge_prompt.", counted(unanswered, "text"))
    summary = metrics.summary(measured, timing)
    return MetricsSummary(summary, metrics.reasons_for(summary), metrics.in_words(summary, noun))


def record_digest(explanation: Explanation) -> str:
    """A digest of a record's input and counterfactuals, under which the judge's answer and its precedents are stored.

    The id alone would not do, because ids may repeat and a resumed run may explain a row again.
    """
    counterfactuals = [(getattr(found, explanation.noun), found.probability) for found in explanation.counterfactuals]
    return digest([ascii((explanation.id, getattr(explanation, explanation.noun), counterfactuals)).encode()])


def store_answers(results: Results[Explained], judge: str, answers: Iterable[Sequence[str]]) -> None:
    """Write the judge's answers to the folder, replacing those of any earlier judge.

    `answers` has an entry for each record that is not skipped, in order: the judge's class for the original, and
    then for each counterfactual. The entry of a record without counterfactuals may be empty.
    """

    def line(explanation: Explanation, classes: Sequence[str]) -> str:
        original, *others = (name if name in (explanation.probabilities or ()) else None for name in classes)
        answer = {"original": original, "counterfactuals": others}
        return (
            json.dumps(
                {
                    "format": FORMAT,
                    "id": explanation.id,
                    "record": record_digest(explanation),
                    "judge": judge,
                    **answer,
                }
            )
            + "\n"
        )

    searched = (explanation for explanation in results.explanations() if explanation.status != "skipped")
    # A run that is still going has written more records since, and those have no answers.
    judged = zip(searched, answers, strict=False)
    write_atomically(
        results.folder.judge,
        "".join(line(explanation, classes) for explanation, classes in judged if explanation.counterfactuals),
    )


def judged_run(results: Results[Explained]) -> Run[Explained]:
    """A folder's run as the reports read it, with the judge's stored answers if there are any."""
    path, judge, answers = results.folder.judge, None, {}
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), start=1):
        try:
            stored = json.loads(line)
            judge = stored["judge"]
            answers[stored["record"]] = JudgeAnswers(stored["original"], tuple(stored["counterfactuals"]))
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{path} is damaged at line {number}. Delete it, and run evaluate --judge.") from None
    run = results.as_run()
    return (
        replace(run, judge=judge, answers=lambda explanation: answers.get(record_digest(explanation)))
        if answers
        else run
    )
