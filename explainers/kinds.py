"""The one table of the kinds of input, and the results folders that are opened and saved through it."""

import os
from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any

from datamodules.messages import UserError, listed, python_argument_names, require
from explainers.core.records import FORMAT, Explanation
from explainers.image.kind import ImageKind
from explainers.reports.exports import counterfactual_frame
from explainers.reports.findings import Run
from explainers.runs.folder import ResultsFolder
from explainers.runs.kind import Kind, Results
from explainers.runs.presenting import write_reports
from explainers.table.kind import TableKind
from explainers.text.kind import TextKind
from lightning_modules.training.shared_files import write_json

if TYPE_CHECKING:
    import pandas as pd

KINDS: dict[str, Kind[Any]] = {kind.name: kind for kind in (TextKind(), ImageKind(), TableKind())}


def kind_of(explanation: Explanation) -> Kind[Any]:
    """The kind to which an explanation's type belongs. An audit's record belongs to the kind's audit."""
    for kind in (*filter(None, (kind.audit for kind in KINDS.values())), *KINDS.values()):
        if isinstance(explanation, kind.record):
            return kind
    raise UserError(f"A {type(explanation).__name__} is no explanation. Give those that explain_many yields.")


def open_results(path: str | os.PathLike[str]) -> Results[Any]:
    """Open a results folder. Its run.json names the kind, or else the field that holds a record's input does."""
    folder = ResultsFolder(path)
    message = f"{folder.path} is not the --output of explain.py {listed(KINDS)} or audit. Check the path."
    require(os.path.isfile(folder.journal.path), message)
    if identity := folder.read_identity():
        names = [identity.get("kind", identity["subcommand"])]
    else:
        fields = next(folder.journal.records(dict), {})
        names = [name for name, kind in KINDS.items() if kind.record.noun in fields]
    require(names and names[0] in KINDS, message)
    kind = KINDS[names[0]]
    first = next(Results(folder, kind).explanations(), None)
    return Results(folder, kind if first is None else kind_of(first))


@python_argument_names()
def load_results(folder: str | os.PathLike[str]) -> list[Explanation]:
    """The explanations of a results folder, in input order and with their pictures, as `explain` returns them."""
    results = open_results(folder)
    return list(map(results.load_files, results.explanations()))


@python_argument_names()
def to_frame(explanations: Explanation | Iterable[Explanation], failures: bool = False) -> "pd.DataFrame":
    """A flat table with a row for each counterfactual, and with the columns that `export` writes.

    With `failures`, an input without a counterfactual has a row too. A picture is an array in its cell.
    """
    records = [explanations] if isinstance(explanations, Explanation) else list(explanations)
    kinds = {type(kind): kind for kind in map(kind_of, records)}
    require(len(kinds) <= 1, "A table holds explanations of one kind, or audits of one kind. Make one for each.")
    return counterfactual_frame(Run(next(iter(kinds.values()), KINDS["text"]).view, lambda: records), failures)


def save_results(explanations: Explanation | Iterable[Explanation], folder: str | os.PathLike[str]) -> None:
    """Writes a new results folder, with its report, that `report`, `export`, `evaluate` and `load_results` take.

    Each explanation is written as it comes, so that an interruption loses none that was finished.
    """
    destination = ResultsFolder(folder)
    require(
        not destination.path.is_file() and not any(path.exists() for path in destination.run_files),
        f"{destination.path} would be overwritten. Choose another folder, or delete that one.",
    )
    remaining = iter([explanations] if isinstance(explanations, Explanation) else explanations)
    first = next(remaining, None)
    require(first is not None, "There are no explanations to save. An iterator can be gone through only once.")
    assert first is not None
    kind = kind_of(first)
    identity = {"subcommand": kind.name, "labels": list(first.probabilities or ()), "count": 1}
    with destination.locked_for_run(identity, {}, "{}\n"), destination.journal.writing(alone=True) as write:
        destination.unfinished.touch()
        count, classes = 1, list[str]()
        for number, explanation in enumerate(chain([first], remaining)):
            require(
                kind_of(explanation).name == kind.name,
                "A folder holds explanations of one kind of input. Save the others apart.",
            )
            count, classes = (
                max(count, len(explanation.counterfactuals)),
                classes or list(explanation.probabilities or ()),
            )
            require(
                list(explanation.probabilities or classes) == classes,
                "A folder holds explanations of one classifier, and these have other classes. Save the others apart.",
            )
            write(number, kind.save_files(destination.path, explanation, number))
        write_json(destination.identity, {"format": FORMAT, **identity, "labels": classes, "count": count})
        destination.unfinished.unlink()
    write_reports(Results(destination, kind))
