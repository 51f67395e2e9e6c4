"""The tree search (section 3.5), for one text. Batching, caching and devices are in the parts that it awaits."""

import heapq
from itertools import count, islice

from explainers.core.batching import batched
from explainers.core.records import Edit
from explainers.text.drafts import Draft, Gap
from explainers.text.importance import Passage
from explainers.text.parts import Parts
from explainers.text.scoring import Candidate, ExactScorer, Goal, Scorer, ScreenedScorer
from explainers.text.settings import TextSettings
from explainers.text.trace import Trace
from explainers.text.words import Word

VERIFIED_AT_ONCE = 8


class WaitingList:
    """Candidates by cost, and the earlier one first in a tie."""

    def __init__(self) -> None:
        self.heap: list[tuple[float, int, Candidate]] = []
        self.arrivals = count()

    def __bool__(self) -> bool:
        return bool(self.heap)

    def push(self, candidate: Candidate) -> None:
        heapq.heappush(self.heap, (candidate.cost, next(self.arrivals), candidate))

    def pop(self) -> Candidate:
        return heapq.heappop(self.heap)[-1]

    def pop_estimates(self, most: int) -> list[Candidate]:
        """The unverified candidates at the head."""
        estimates: list[Candidate] = []
        while self.heap and not self.heap[0][-1].verified and len(estimates) < most:
            estimates.append(self.pop())
        return estimates


class Search:
    def __init__(self, parts: Parts, settings: TextSettings, goal: Goal, words: list[Word]) -> None:
        self.parts, self.settings, self.words = parts, settings, words
        self.exact = ExactScorer(parts.classifier, parts.embedder, goal)
        self.scorer: Scorer = self.exact if parts.screen is None else ScreenedScorer(parts.screen, goal)
        self.masked = 0
        self.seen: set[tuple[Edit, ...]] = set()
        self.verified: dict[tuple[Edit, ...], Candidate] = {}
        self.found: dict[str, Candidate] = {}
        self.ranking: list[Word] = []
        self.importance: tuple[tuple[int, int, float], ...] = ()
        self.trace = Trace()

    async def run(self, text: str, probability: float) -> list[Candidate]:
        """Algorithm 2. An estimate that comes to the head of the list is verified and queued again."""
        waiting = WaitingList()
        waiting.push(root := await self.exact.start(text, probability))
        self.trace.add(root)
        found = self.found
        while waiting and len(found) < self.settings.count:
            if estimates := waiting.pop_estimates(VERIFIED_AT_ONCE):
                candidates = await self.verify([one.draft for one in estimates if not self.extends_a_result(one.draft)])
                for candidate in candidates:
                    self.trace.add(candidate)
            elif self.masked < self.settings.early_stop:
                candidates = await self.expand(waiting.pop())
            else:
                break
            for candidate in sorted(candidates, key=lambda candidate: candidate.cost):
                if not candidate.accepted:
                    waiting.push(candidate)
                elif len(found) < self.settings.count and not self.extends_a_result(candidate.draft):
                    result = await self.prune(candidate) if self.settings.prune else candidate
                    found[result.draft.text] = result
        return sorted(found.values(), key=lambda result: (len(result.draft.edits), result.distance))

    async def expand(self, parent: Candidate) -> list[Candidate]:
        """Algorithm 1, for the parent's most important words at once."""
        words = (await self.rank(parent.draft))[: self.settings.beam_width]
        self.masked += len(words)
        proposals = await batched(self.parts.mask_model.propose, [Gap(parent.draft, word) for word in words])
        scored = iter(await self.scorer.score(parent, proposals))
        children: list[Candidate] = []
        for proposal in proposals:
            new = [child for child in islice(scored, len(proposal.fillers)) if self.is_new(child.draft)]
            children += heapq.nsmallest(self.settings.mask_div, new, key=lambda child: child.cost)
        self.seen.update(child.draft.edits for child in children)
        self.trace.expanded(parent, children)
        return children

    def is_new(self, draft: Draft) -> bool:
        return draft.edits not in self.seen and not self.extends_a_result(draft)

    def extends_a_result(self, draft: Draft) -> bool:
        """Such a draft would be pruned back to the result that it contains."""
        return self.settings.prune and any({*one.draft.edits} <= {*draft.edits} for one in self.found.values())

    async def rank(self, draft: Draft) -> list[Word]:
        """The words not yet edited, most important first."""
        unedited = [word for word in self.words if not draft.has_edited(word)]
        if unedited and (self.settings.strategy == "evolutive" or not self.ranking):
            passage = Passage(draft.text, [draft.span(word) for word in unedited], self.exact.goal.target)
            (weights,) = await batched(self.parts.importance.weigh, [passage])
            if not draft.edits:
                self.importance = tuple(
                    (one.start, one.end, round(w, 6)) for one, w in zip(unedited, weights, strict=True)
                )
            self.ranking = [word for _, word in sorted(zip(weights, unedited, strict=True), key=lambda pair: -pair[0])]
        return [word for word in self.ranking if not draft.has_edited(word)]

    async def verify(self, drafts: list[Draft]) -> list[Candidate]:
        new = await self.exact.verify([draft for draft in drafts if draft.edits not in self.verified])
        self.verified |= {candidate.draft.edits: candidate for candidate in new}
        return [self.verified[draft.edits] for draft in drafts]

    async def prune(self, result: Candidate) -> Candidate:
        """Undo one edit after another, until undoing any that is left would lose the acceptance."""
        while len(result.draft.edits) > 1:
            shorter = await self.verify([result.draft.undoing(edit) for edit in result.draft.edits])
            accepted = [candidate for candidate in shorter if candidate.accepted]
            if not accepted:
                break
            result = min(accepted, key=lambda candidate: candidate.cost)
        return result
