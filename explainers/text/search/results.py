"""Collects a search's results, undoes their needless edits, and tells which drafts would only repeat a result."""

import math
from dataclasses import dataclass

from explainers.core.budget import OutOfQueries
from explainers.text.edits.drafts import Draft
from explainers.text.edits.words import Word
from explainers.text.records import Edit
from explainers.text.scoring.candidates import Candidate, CandidateScore, ExactScorer
from explainers.text.settings import TextSettings


@dataclass(frozen=True)
class SearchResult:
    """A draft that a search returns, with its score and the total fluency penalty of its edits."""

    draft: Draft
    score: CandidateScore
    penalty: float


def _overlap(first: Edit | Word, second: Edit | Word) -> bool:
    return first.start == second.start or (first.start < second.end and second.start < first.end)


class AcceptedTexts:
    """The results that a search has found so far, each text once."""

    def __init__(self, settings: TextSettings, exact: ExactScorer) -> None:
        self.settings, self.exact, self.prunes = settings, exact, settings.prune
        self.found: dict[str, SearchResult] = {}

    @property
    def complete(self) -> bool:
        return len(self.found) >= self.settings.count

    @property
    def fewest(self) -> float:
        """The fewest edits that any result has, or infinity if there is no result."""
        return min((len(result.draft.edits) for result in self.found.values()), default=math.inf)

    def best_first(self) -> list[SearchResult]:
        """The results by their number of edits, then by fluency penalty if that counts, and then by distance."""

        def order(result: SearchResult) -> tuple[int, float, float]:
            return len(result.draft.edits), self.settings.fluency * result.penalty, result.score.distance

        return sorted(self.found.values(), key=order)

    def prunes_to_a_result(self, draft: Draft) -> bool:
        """Whether pruning is on and the draft has all the edits of an existing result, so that it adds nothing new."""
        return self.prunes and any({*result.draft.edits} <= {*draft.edits} for result in self.found.values())

    def covered_by(self, parts: tuple[Edit | Word, ...]) -> bool:
        """Whether these edits or words overlap every edit of some result."""
        return any(
            all(any(_overlap(edit, part) for part in parts) for edit in result.draft.edits)
            for result in self.found.values()
        )

    async def take(self, candidate: Candidate) -> None:
        """Add an accepted candidate as a result, pruned if pruning is on, unless it is not needed."""
        draft, score = candidate.draft, candidate.score
        if self.complete or self.prunes_to_a_result(draft):
            return
        penalties, node = dict.fromkeys(draft.edits, 0.0), candidate
        while node.parent and node.option:
            penalties[node.option.edit], node = node.penalty, node.parent
        if self.prunes:
            draft, score = await self._pruned(draft, score, penalties)
        self.found.setdefault(draft.text, SearchResult(draft, score, sum(penalties[edit] for edit in draft.edits)))

    async def _pruned(
        self, draft: Draft, score: CandidateScore, penalties: dict[Edit, float]
    ) -> tuple[Draft, CandidateScore]:
        """Undo one edit after another, the least fluent first, until undoing any would lose the acceptance."""
        suspects = draft.edits
        while len(draft.edits) > 1:
            undone = {edit: draft.undoing(edit) for edit in suspects}
            try:
                accepted = await self.exact.accepted_among([*undone.values()])
            except OutOfQueries:
                break
            needless = {edit: accepted[without] for edit, without in undone.items() if without in accepted}
            if needless:
                edit = max(needless, key=lambda edit: (penalties[edit], needless[edit].probability))
                draft, score = draft.undoing(edit), needless.pop(edit)
            elif suspects == draft.edits:
                break
            suspects = tuple(needless) or draft.edits
        return draft, score
