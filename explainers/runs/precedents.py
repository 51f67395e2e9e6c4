"""Runs `precedents` on a results folder of any kind, and stores what it finds beside the records."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from datamodules.messages import UserError, counted, log, require
from explainers.core.precedents import Precedents, PrecedentSearch, Suspect, TrainingSet
from explainers.core.records import FORMAT, Explained
from explainers.core.runtime.batching import chunks
from explainers.reports.exports import write_table
from explainers.reports.findings import Findings, Run
from explainers.reports.precedents import StoredPrecedents
from explainers.runs.evaluating import record_digest
from explainers.runs.folder import read_mapping
from explainers.runs.kind import Results
from lightning_modules.training.shared_files import write_atomically, write_json

MOST_SUSPECTS_SHOWN = 20
_INPUTS_AT_ONCE = 64
_SUSPECT_COLUMNS = {"id": str, "label": str, "likelier_label": str, "mistakes": int}
_WAY_OUT = "Delete it, and run precedents again."


def classes_of(results: Results[Explained]) -> list[str]:
    """The classes of a folder's records. It raises a `UserError` if the folder cannot have precedents."""
    first = next((record for record in results.explanations() if record.probabilities), None)
    require(first, f"{results.folder.path} has no classified input yet. Run the explanation first.")
    assert first is not None
    require(first.figure() is None, "precedents takes no regressor's results, since it looks for wrong class labels.")
    return list(first.probabilities or ())


def find_precedents(results: Results[Explained], training: TrainingSet[Explained], source: str) -> dict[str, Any]:
    """Write precedents.jsonl, suspects.csv and precedents.json, and return the content of the last."""
    folder, search = results.folder, PrecedentSearch(training, classes_of(results))
    if not folder.precedents.exists():
        for path in (folder.suspects, folder.precedent_images):
            require(not path.exists(), f"{path} is not from an earlier run of precedents. Move it away first.")
        folder.precedents.touch()
    folder.precedents_summary.unlink(missing_ok=True)  # The report shows precedents only while this file exists.
    shutil.rmtree(folder.precedent_images, ignore_errors=True)
    figures = {"inputs": 0, "mistakes": 0, "in_training": 0}

    def row(index: int, beside: Explained | None = None) -> dict[str, object]:
        shown = training.shown(index, folder.precedent_images, beside)
        return {"id": training.ids[index], "label": training.labels[index], **shown}

    def line(explanation: Explained, found: Precedents) -> dict[str, object]:
        def rows(nearest: list[tuple[int, float]]) -> list[dict[str, object]]:
            return [row(index, explanation) | {"row": index, "distance": round(gap, 4)} for index, gap in nearest]

        figures["inputs"] += 1
        figures["mistakes"] += bool(explanation.is_mistake)
        figures["in_training"] += bool(found.copies)
        return {
            "in_training": [{"id": training.ids[index], "label": training.labels[index]} for index in found.copies],
            "predicted": {"class": explanation.prediction, "rows": rows(found.of_prediction)},
            "other": found.other_class and {"class": found.other_class, "rows": rows(found.of_other)},
        }

    def lines() -> Iterator[str]:
        for chunk in chunks((record for record in results.explanations() if record.prediction), _INPUTS_AT_ONCE):
            for record, found in zip(chunk, search.precedents(list(map(results.load_files, chunk))), strict=True):
                head = {"format": FORMAT, "id": record.id, "record": record_digest(record)}
                yield json.dumps(head | line(record, found), ensure_ascii=False) + "\n"

    write_atomically(folder.precedents, "".join(lines()))
    suspects = search.suspects()
    _write_suspects(results, training, suspects)
    leading = [
        row(suspect.index) | {"row": suspect.index, "likelier_label": suspect.likelier_label}
        for suspect in suspects[:MOST_SUSPECTS_SHOWN]
    ]
    sizes = np.bincount(search.numbers[search.numbers >= 0], minlength=len(search.classes)).tolist()
    counts = training.word_counts(_leading_words(results), search.numbers)
    summary = {"format": FORMAT, "train_data": source, "training_rows": len(training.ids), **figures}
    summary |= {"suspects": len(suspects), "leading_suspects": leading}
    summary["class_sizes"] = dict(zip(search.classes, sizes, strict=True))
    summary["words"] = {
        word: {search.classes[number]: count for number, count in of_word.items()} for word, of_word in counts.items()
    }
    write_json(folder.precedents_summary, summary)
    log.info("The precedents are in %s, and the rows to review in %s.", folder.precedents, folder.suspects)
    return summary


def _leading_words(results: Results[Explained]) -> Iterator[str]:
    yield from results.kind.view.leading_words(Findings(results.as_run()))


def _write_suspects(results: Results[Explained], training: TrainingSet[Explained], suspects: Sequence[Suspect]) -> None:
    def own(index: int) -> dict[str, object]:
        return {
            f"row_{name}" if name in _SUSPECT_COLUMNS else name: cell for name, cell in training.cells(index).items()
        }

    rows = (
        {"id": training.ids[suspect.index], "label": training.labels[suspect.index], **vars(suspect)}
        | own(suspect.index)
        for suspect in suspects
    )
    write_table(results.folder.suspects, _SUSPECT_COLUMNS | dict.fromkeys(own(0), object), rows)


def summary_in_words(summary: Mapping[str, Any], noun: str) -> str:
    """What the terminal says of the content of precedents.json."""
    rows = counted(summary["training_rows"], f"training {noun}")
    lines = [f"Of {rows}, {summary['suspects']:,} have a doubtful label."]
    if not summary["mistakes"]:
        lines[0] += " The run has no labelled mistake, so they are ranked by their doubt alone."
    lines += [
        f"  {suspect['id']}: {suspect['label']}, likelier {suspect['likelier_label']}.  {suspect.get('text', '')[:100]}"
        for suspect in summary["leading_suspects"][:5]
    ]
    if summary["in_training"]:
        lines.append(
            f"The training data also has {summary['in_training']:,} of the {counted(summary['inputs'], noun)}."
        )
    return "\n".join(" " * 2 * line.startswith(" ") + " ".join(line.split()) for line in lines)


def with_precedents(run: Run[Explained], results: Results[Explained]) -> Run[Explained]:
    """The run with the precedents that are stored in its folder, if there are any."""
    folder = results.folder
    if not (summary := read_mapping(folder.precedents_summary, _WAY_OUT)):
        return run
    try:
        folder.require_known_format(summary["format"])
        lines = {line["record"]: line for line in map(json.loads, folder.precedents.read_bytes().splitlines())}
    except UserError:
        raise
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise UserError(f"{folder.precedents} is missing or damaged. Run precedents again.") from None
    stored = StoredPrecedents(summary, lambda record: lines.get(record_digest(record)), folder.precedent_images)
    return replace(run, precedents=stored)
