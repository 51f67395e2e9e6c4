"""A search's tree, for the report to draw."""

from dataclasses import replace
from typing import Any

from explainers.core.records import Edit, TraceNode
from explainers.text.scoring import Candidate


class Trace:
    def __init__(self) -> None:
        self.nodes: list[TraceNode] = []
        self.places: dict[tuple[Edit, ...], int] = {}

    def add(self, candidate: Candidate, parent: Candidate | None = None) -> None:
        """A candidate that is there already has been verified since."""
        edits = candidate.draft.edits
        figures: dict[str, Any] = {name: getattr(candidate, name) for name in ("probability", "cost", "verified")}
        figures["outcome"] = "accepted" if candidate.accepted else "waiting"
        if edits in self.places:
            self._change(edits, **figures)
            return
        new = min({*edits} - {*parent.draft.edits}) if parent else None
        self.places[edits] = len(self.nodes)
        self.nodes.append(TraceNode(self.places[parent.draft.edits] if parent else None, new, **figures))

    def expanded(self, parent: Candidate, children: list[Candidate]) -> None:
        self._change(parent.draft.edits, outcome="expanded")
        for child in children:
            self.add(child, parent)

    def _change(self, edits: tuple[Edit, ...], **changes: Any) -> None:
        self.nodes[self.places[edits]] = replace(self.nodes[self.places[edits]], **changes)
