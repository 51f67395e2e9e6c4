"""Gives a folder's originals and counterfactuals to another model, and writes what it makes of them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from datamodules.labels import name_key
from datamodules.messages import listed, log, require
from explainers.core.classes import matching_classes
from explainers.core.judges import ComparedModel
from explainers.reports.comparison import Answer, Comparison
from explainers.runs.evaluating import judged_run
from explainers.runs.folder import ResultsFolder
from explainers.runs.kind import Results
from explainers.runs.processes import ProcessGroup
from lightning_modules.training.shared_files import write_json, write_whole

FIGURES = "comparison.json"


def check_destination(path: Path) -> None:
    """An earlier comparison may be replaced, and nothing else."""
    folder = ResultsFolder(path)
    require(not path.is_file(), f"--output {path} is a file. Name a folder.")
    own = [folder.report] if (path / FIGURES).exists() else []
    taken = [file.name for file in folder.own_files if file.exists() and file not in own]
    require(not taken, f"{path} holds other results ({listed(taken)}). Choose another --output.")


def _in_the_runs_names(theirs: Sequence[str], ours: Sequence[str]) -> list[str]:
    """The new model's classes. It may have gained or lost some."""
    if len(theirs) == len(ours):
        return [ours[number] for number in matching_classes(theirs, "--classifier", ours, "the run", by_order=True)]
    spelled = {name_key(name): name for name in ours}
    require(
        any(name_key(name) in spelled for name in theirs),
        f"The classes disagree. --classifier has: {listed(theirs)}. But the run has: {listed(ours)}. "
        "Name the new model's classes with --labels.",
    )
    return [spelled.get(name_key(name), name) for name in theirs]


def compare(results: Results[Any], model: ComparedModel[Any], name: str, team: ProcessGroup) -> Comparison | None:
    """Only the first process gets it."""

    def classified() -> Any:
        return (one for one in results.explanations() if one.prediction is not None)

    first: Any = next(classified(), None)
    require(first, f"{results.folder.path} has no classified input yet. Run the explanation first.")
    classes = _in_the_runs_names(model.classifier.classes, list(first.probabilities))

    def answer(probabilities: Sequence[float]) -> Answer:
        top = model.classifier.decision.top_two(probabilities)[0]
        return Answer(classes[top], probabilities[top])

    def ask(chunk: list[Any]) -> list[list[Answer]]:
        return [list(map(answer, answers)) for answers in model.answers(list(map(results.restored, chunk)))]

    answers = team.map(ask, classified())
    if answers is None:
        return None
    # A run that is under way has more records by now.
    run = replace(judged_run(results), explanations=lambda: islice(classified(), len(answers)), metrics={})
    return Comparison(run, answers, name)


def save_comparison(comparison: Comparison, path: Path) -> None:
    path.mkdir(parents=True, exist_ok=True)
    write_json(path / FIGURES, comparison.to_dict())
    write_whole(report := ResultsFolder(path).report, comparison.page())
    log.info("The report is %s.", report)
