"""A run as a table, with a row for each counterfactual."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import NoneType
from typing import Any

from datamodules.messages import UserError, counted, log, require
from explainers.audit.records import Audited
from explainers.reports.findings import Run
from explainers.reports.tables import Columns, read_header

Table = tuple[Columns, Iterator[dict[str, Any]]]

_SHARED = {"id": str, "label": str, "prediction": str, "target": str, "status": str, "rank": int}
_PROBABILITIES = {"probability_before": float, "probability": float}
_OF_AN_AUDIT = {"check": str, "value": str}
_OF_A_JUDGE = {"judge_before": str, "judge": str, "verdict": str}


def refuse_replacing(path: Path, columns: Columns) -> None:
    """Only an earlier export is replaced by a table with these `columns`."""
    if not (path.is_file() and path.stat().st_size):
        return
    header, has_our_marks = read_header(path)
    # A table's export for training has the very columns of the training data, so only the file's marks tell.
    is_for_training = {"label", "orig_text"} <= {*header} or (has_our_marks and header == list(columns))
    require(
        is_for_training or {*_SHARED, *_PROBABILITIES} - {"label"} <= {*header},
        f"{path} is not an earlier export, and would be overwritten. Choose another --to, or delete that file.",
    )


def counterfactual_table(run: Run[Any], failures: bool) -> Table:
    """With `failures`, an input without a counterfactual has a row too."""
    first = next(iter(run.explanations()))
    columns: Columns = _SHARED | (_OF_AN_AUDIT if isinstance(first, Audited) else {})
    columns |= run.view.columns(first) | _PROBABILITIES | (_OF_A_JUDGE if run.judge else {})

    def rows() -> Iterator[dict[str, Any]]:
        return (row for one in run.explanations() for row in _rows(run, one, failures))

    seen = _types(rows()) if object in columns.values() else {}
    return {name: seen.get(name, str) if kind is object else kind for name, kind in columns.items()}, rows()


def _types(rows: Iterable[Mapping[str, Any]]) -> Columns:
    """For each column, one that holds all its cells."""
    seen: dict[str, set[type]] = defaultdict(set)
    for row in rows:
        for name, value in row.items():
            seen[name] |= {type(value)} - {NoneType}
    return {name: own.pop() if len(own) == 1 else float if own == {int, float} else str for name, own in seen.items()}


def _rows(run: Run[Any], one: Any, failures: bool) -> Iterator[dict[str, Any]]:
    before, answers = one.probabilities or {}, run.answers(one)
    shared = {name: getattr(one, name, None) for name in _SHARED}
    if failures and not one.counterfactuals:
        yield shared | run.view.cells(one, None) | {"probability_before": before.get(one.target)}
    for place, found in enumerate(one.counterfactuals):
        target = one.class_of(found)
        row = shared | {"rank": place + 1, "target": target, "probability_before": before[target]}
        row |= {name: getattr(found, name, None) for name in ("probability", *_OF_AN_AUDIT)}
        if answers:
            row |= {"judge_before": answers.original, "judge": answers.counterfactuals[place]}
            row["verdict"] = answers.verdicts(one)[place]
        yield row | run.view.cells(one, found)


def training_table(run: Run[Any]) -> Table:
    unlabelled = sum(label is None for one in _flipped(run) for label in _training_labels(run, one))
    columns = _types(_training_rows(run))
    require(
        columns or not unlabelled,
        "An audit's variants get their row's label, and other counterfactuals the judge's, but these have none. "
        "Audit an input that has a label column, or evaluate with a judge that names the classes.",
    )
    require(columns, "The run has no counterfactuals, so there is nothing to train on.")
    if unlabelled:
        log.warning("Left out %s without a label.", counted(unlabelled, "counterfactual"))
    return columns, _training_rows(run)


def _flipped(run: Run[Any]) -> Iterator[Any]:
    return (one for one in run.explanations() if one.counterfactuals)


def _training_rows(run: Run[Any]) -> Iterator[dict[str, Any]]:
    for one in _flipped(run):
        labelled = zip(one.counterfactuals, _training_labels(run, one), strict=True)
        rows = [run.view.training_row(one, found, label) for found, label in labelled if label is not None]
        yield from (row for place, row in enumerate(rows) if row not in rows[:place])


def _training_labels(run: Run[Any], one: Any) -> Sequence[str | None]:
    """A variant keeps the meaning, and so the label. Whether another counterfactual does is the judge's to say."""
    if isinstance(one, Audited):
        return [one.label] * len(one.counterfactuals)
    if answers := run.answers(one):
        return answers.counterfactuals
    raise UserError(
        f"A counterfactual may or may not keep its original's label, and no judge has seen those of input "
        f"{one.id[:60]}. Run explain.py evaluate with --judge on the folder first."
    )
