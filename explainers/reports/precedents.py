"""What a report shows of the precedents that are stored with a run."""

import base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from explainers.core.records import Explanation
from explainers.reports.view import Group, Note, quoted

_SHORTCUT_RATIO, _FEWEST_TEXTS = 3, 3
"""A word marks a class if that class's training texts have it this many times as often as the others', and in this
many texts."""


@dataclass(frozen=True)
class WordInTraining:
    """How often a word that the model relies on for a class occurs in the training texts."""

    counts: list[tuple[str, int, int]]
    """Each class that has the word, or that relies on it, with its texts that have it and all its texts."""
    marks_the_class: bool


@dataclass(frozen=True)
class StoredPrecedents:
    """The content of a folder's precedents.json and precedents.jsonl."""

    summary: Mapping[str, Any]
    line_of: Callable[[Explanation], Mapping[str, Any] | None]
    images: Path

    def groups(self, explanation: Explanation) -> list[Group]:
        if (line := self.line_of(explanation)) is None:
            return [("without precedents",)] * (explanation.prediction is not None)
        behind = line["predicted"]["rows"] if explanation.is_mistake else ()
        return [*(("behind", row["row"]) for row in behind), *[("in training",)] * bool(line["in_training"])]

    def notes(self, _: int, explanation: Explanation) -> list[Note]:
        if (line := self.line_of(explanation)) is None:
            return []
        suspects = {suspect["row"] for suspect in self.summary["leading_suspects"]}
        sides = [
            (side["class"], [self.shown(row) | {"suspect": row["row"] in suspects} for row in side["rows"]])
            for side in (line["predicted"], line["other"])
            if side
        ]
        copy = next(iter(line["in_training"]), None)
        remark = copy and f"also in the training data, as {quoted(copy['id'])} labelled {quoted(copy['label'])}"
        return [Note((), remark, warns=True, fields={"precedents": sides})]

    def shown(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """A stored training row, with its picture as a data URL if it has one."""
        path = self.images / Path(row.get("image", "")).name
        is_there = "image" in row and path.is_file()
        return {
            **row,
            "image": f"data:image/jpeg;base64,{base64.b64encode(path.read_bytes()).decode()}" if is_there else None,
        }

    def word(self, word: str, name: str) -> WordInTraining | None:
        """How often a word that the class `name` relies on occurs in training, or None if it was not counted."""
        if (counts := self.summary["words"].get(word)) is None:
            return None
        sizes = self.summary["class_sizes"]
        own, others = counts.get(name, 0), sum(counts.values()) - counts.get(name, 0)
        is_commoner = own * (sum(sizes.values()) - sizes[name]) >= _SHORTCUT_RATIO * others * sizes[name]
        names = sorted({*counts, name}, key=lambda other: (other != name, -counts.get(other, 0), other))
        return WordInTraining(
            [(other, counts.get(other, 0), sizes[other]) for other in names], own >= _FEWEST_TEXTS and is_commoner
        )
