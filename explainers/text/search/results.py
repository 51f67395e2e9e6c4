"""A search's results so far, and which drafts they leave worth trying."""

import math
from dataclasses import dataclass

from explainers.text.edits.drafts import Draft
from explainers.text.edits.words import Word
from explainers.text.records import Edit
from explainers.text.scoring.candidates import Candidate, CandidateScore, ExactScorer
from explainers.text.settings import TextSettings


@dataclass(frozen=True)
class Result:
    draft: Draft
    verdict: CandidateScore
    misfit: float


def _meet(one: Edit | Word, other: Edit | Word) -> bool:
    return one.start == other.start or (one.start < other.end and other.start < one.end)


class AcceptedTexts:
    def __init__(self, settings: TextSettings, exact: ExactScorer) -> None:
        self.settings, self.exact, self.prunes = settings, exact, settings.prune
        self.found: dict[str, Result] = {}

    @property
    def complete(self) -> bool:
        return len(self.found) >= self.settings.count

    @property
    def fewest(self) -> float:
        """Edits in any result."""
        return min((len(result.draft.edits) for result in self.found.values()), default=math.inf)

    def best_first(self) -> list[Result]:
        def order(result: Result) -> tuple[int, float, float]:
            return len(result.draft.edits), self.settings.fluency * result.misfit, result.verdict.distance

        return sorted(self.found.values(), key=order)

    def within(self, draft: Draft) -> bool:
        """Whether the draft has all edits of a result, to which it would be pruned back."""
        return self.prunes and any({*one.draft.edits} <= {*draft.edits} for one in self.found.values())

    def covered_by(self, parts: tuple[Edit | Word, ...]) -> bool:
        """Whether they are at every place of a result."""
        return any(
            all(any(_meet(edit, part) for part in parts) for edit in result.draft.edits)
            for result in self.found.values()
        )

    async def take(self, candidate: Candidate) -> None:
        draft, verdict = candidate.draft, candidate.verdict
        if self.complete or self.within(draft):
            return
        misfits, node = dict.fromkeys(draft.edits, 0.0), candidate
        while node.parent and node.option:
            misfits[node.option.edit], node = node.misfit, node.parent
        if self.prunes:
            draft, verdict = await self._pruned(draft, verdict, misfits)
        self.found.setdefault(draft.text, Result(draft, verdict, sum(misfits[edit] for edit in draft.edits)))

    async def _pruned(
        self, draft: Draft, verdict: CandidateScore, misfits: dict[Edit, float]
    ) -> tuple[Draft, CandidateScore]:
        """Undoes one edit after another, the worst fitting first, until undoing any would lose the acceptance."""
        suspects = draft.edits
        while len(draft.edits) > 1:
            undone = {edit: draft.undoing(edit) for edit in suspects}
            accepted = await self.exact.accepted_among([*undone.values()])
            needless = {edit: accepted[without] for edit, without in undone.items() if without in accepted}
            if needless:
                edit = max(needless, key=lambda edit: (misfits[edit], needless[edit].probability))
                draft, verdict = draft.undoing(edit), needless.pop(edit)
            elif suspects == draft.edits:
                break
            suspects = tuple(needless) or draft.edits
        return draft, verdict
