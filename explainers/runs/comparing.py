"""Gives a folder's originals and counterfactuals to another model, and saves a report of its predictions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from datamodules.labels import name_key
from datamodules.messages import listed, log, require
from explainers.core.cards import shown_value
from explainers.core.classes import Regressed, matching_classes
from explainers.core.judges import NO_ANSWER, ROUNDING, ComparedModel
from explainers.core.records import Explained
from explainers.reports.comparison import Answer, Comparison
from explainers.runs.evaluating import judged_run
from explainers.runs.folder import ResultsFolder
from explainers.runs.kind import Results
from explainers.runs.processes import ProcessGroup
from lightning_modules.training.shared_files import write_atomically, write_json

COMPARISON_FILE = "comparison.json"


def check_destination(path: Path) -> None:
    """Refuse an --output that holds other results. Only an earlier comparison may be replaced."""
    folder = ResultsFolder(path)
    require(not path.is_file(), f"--output {path} is a file. Name a folder.")
    replaceable = [folder.report] if (path / COMPARISON_FILE).exists() else []
    taken = [file.name for file in folder.run_files if file.exists() and file not in replaceable]
    require(not taken, f"{path} holds other results ({listed(taken)}). Choose another --output.")


def _as_named_in_run(new_classes: Sequence[str], run_classes: Sequence[str]) -> list[str]:
    """The new model's classes, under the names that the run uses. The model may have gained or lost some."""
    if len(new_classes) == len(run_classes):
        return [
            run_classes[number]
            for number in matching_classes(new_classes, "--classifier", run_classes, "the run", by_order=True)
        ]
    spellings = {name_key(name): name for name in run_classes}
    require(
        any(name_key(name) in spellings for name in new_classes),
        f"The classes disagree. --classifier has: {listed(new_classes)}. But the run has: {listed(run_classes)}. "
        "Name the new model's classes with --labels.",
    )
    return [spellings.get(name_key(name), name) for name in new_classes]


def compare(
    results: Results[Explained], model: ComparedModel[Explained], name: str, group: ProcessGroup
) -> Comparison | None:
    """Classify a folder's originals and counterfactuals with a new model. All processes but the first get None."""

    def classified() -> Iterator[Explained]:
        return (explanation for explanation in results.explanations() if explanation.prediction is not None)

    first = next(classified(), None)
    require(first, f"{results.folder.path} has no classified input yet. Run the explanation first.")
    assert first is not None and first.probabilities is not None
    classes = _as_named_in_run(model.classifier.classes, list(first.probabilities))

    def answer(probabilities: Sequence[float]) -> Answer:
        if not any(probabilities):
            return Answer(NO_ANSWER, "")
        top = model.classifier.decision.top_two(probabilities)[0]
        if isinstance(probabilities, Regressed):
            return Answer(classes[top], shown_value(probabilities.value, probabilities.threshold))
        return Answer(classes[top], f"{probabilities[top]:.2f}")

    def with_likeness(explanation: Explained, answers: Sequence[Sequence[float]]) -> list[Answer]:
        original, stored = answer(answers[0]), explanation.probabilities or {}
        gaps = (abs(stored.get(name, math.inf) - value) for name, value in zip(classes, answers[0], strict=True))
        is_as_before = max(gaps) < ROUNDING and explanation.figure() in (None, original.figure)
        return [original._replace(is_as_before=is_as_before), *map(answer, answers[1:])]

    def classify(chunk: list[Explained]) -> list[list[Answer]]:
        return list(map(with_likeness, chunk, model.answers(list(map(results.load_files, chunk)))))

    answers = group.map(classify, classified())
    if answers is None:
        return None
    # A run that is still going has written more records since, and those have no answers.
    run = replace(judged_run(results), explanations=lambda: islice(classified(), len(answers)), metrics={})
    return Comparison(run, answers, name)


def save_comparison(comparison: Comparison, path: Path) -> None:
    path.mkdir(parents=True, exist_ok=True)
    write_json(path / COMPARISON_FILE, comparison.to_dict())
    write_atomically(report := ResultsFolder(path).report, comparison.page())
    log.info("The report is %s.", report)
