"""`evaluate` for every kind of input, and the judge's answers, which it stores beside a run's records."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from datamodules.messages import UserError, counted, log
from explainers.core.digests import digest
from explainers.core.judges import NO_ANSWER, Answers
from explainers.core.metrics import Measurement, Metrics
from explainers.core.records import FORMAT, Explanation
from explainers.reports.findings import Run
from explainers.runs.kind import Evaluation, Results
from explainers.runs.processes import ProcessGroup
from lightning_modules.training.shared_files import write_whole


@dataclass(frozen=True)
class Measured:
    metrics: dict[str, Any]
    reasons: Mapping[str, str]
    """Why a metric is null, if it is."""


def evaluate(results: Results[Any], evaluation: Evaluation, group: ProcessGroup) -> Measured | None:
    """Measure a folder's counterfactuals and store the judge's answers. Only the first process gets the metrics."""
    metrics = evaluation.metrics(results, group.hardware)
    searched = (explanation for explanation in results.explanations() if explanation.status != "skipped")
    measured = group.map(lambda chunk: metrics.measure(list(map(results.restored, chunk))), searched)
    if measured is None:
        return None
    if metrics.judge:
        store_answers(results, evaluation.judge_name, (measurement.judged for measurement in measured))
    return summarised(metrics, measured, results.folder.read_timing())


def summarised(metrics: Metrics[Any], measured: Sequence[Measurement], timing: Mapping[str, float]) -> Measured:
    if unanswered := sum(measurement.judged.count(NO_ANSWER) for measurement in measured):
        log.warning("The judge named no class for %s. Name them in --judge_prompt.", counted(unanswered, "text"))
    summary = metrics.summary(measured, timing)
    return Measured(summary, metrics.reasons_for(summary))


def _key(one: Explanation) -> str:
    """Ids may repeat, and a resumed run may write a row anew, so an answer is tied to what was judged."""
    members = [(getattr(found, one.noun), found.probability) for found in one.counterfactuals]
    return digest([ascii((one.id, getattr(one, one.noun), members)).encode()])


def store_answers(results: Results[Any], judge: str, answers: Iterable[Sequence[str]]) -> None:
    """In the place of any earlier judge's.

    `answers` has an entry for each record that is not skipped, in order: the judge's class for the original, and
    then for each counterfactual. That of a record without counterfactuals may be empty.
    """

    def line(one: Any, classes: Sequence[str]) -> str:
        original, *others = (name if name in one.probabilities else None for name in classes)
        answer = {"original": original, "counterfactuals": others}
        return json.dumps({"format": FORMAT, "id": one.id, "record": _key(one), "judge": judge, **answer}) + "\n"

    searched = (one for one in results.explanations() if one.status != "skipped")
    judged = zip(searched, answers, strict=False)  # A run that is under way has more records by now.
    write_whole(results.folder.judge, "".join(line(one, classes) for one, classes in judged if one.counterfactuals))


def judged_run(results: Results[Any]) -> Run[Any]:
    """The run with its stored answers, if it has any."""
    path, judge, answers = results.folder.judge, None, {}
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), start=1):
        try:
            stored = json.loads(line)
            judge = stored["judge"]
            answers[stored["record"]] = Answers(stored["original"], tuple(stored["counterfactuals"]))
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{path} is damaged at line {number}. Delete it, and run evaluate --judge.") from None
    run = results.as_run()
    return replace(run, judge=judge, answers=lambda one: answers.get(_key(one))) if answers else run
