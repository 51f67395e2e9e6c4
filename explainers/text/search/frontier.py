"""The search's queue of candidates. A candidate's estimates are replaced by exact scores before it is expanded."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from typing import ClassVar, Protocol

from explainers.text.edits.drafts import Draft
from explainers.text.edits.sites import EditSite
from explainers.text.models import SearchParts
from explainers.text.records import Edit, TraceNode
from explainers.text.scoring.candidates import Candidate, ExactScorer, Goal
from explainers.text.scoring.penalties import ContextPenalty
from explainers.text.search.results import AcceptedTexts
from explainers.text.settings import TextSettings


class CandidateQueue:
    """A priority queue of candidates by cost. In a tie, the one that was pushed earlier comes first."""

    def __init__(self) -> None:
        self.heap: list[tuple[float, int, Candidate]] = []
        self.arrivals = count()

    def __bool__(self) -> bool:
        return bool(self.heap)

    def __iter__(self) -> Iterator[Candidate]:
        return (candidate for *_, candidate in self.heap)

    def push(self, *candidates: Candidate) -> None:
        for candidate in candidates:
            heapq.heappush(self.heap, (candidate.cost, next(self.arrivals), candidate))

    @property
    def head(self) -> Candidate:
        return self.heap[0][-1]

    def cheapest(self, count: int) -> list[Candidate]:
        return [candidate for *_, candidate in heapq.nsmallest(count, self.heap)]

    def pop(self) -> Candidate:
        return heapq.heappop(self.heap)[-1]

    def set_goal(self, goal: Goal) -> None:
        """Give all candidates another goal, and sort them by their cost under it."""
        candidates, self.heap = [replace(candidate, goal=goal) for *_, candidate in sorted(self.heap)], []
        self.push(*candidates)


@dataclass(frozen=True)
class Patience:
    """How long a search may go without a result before it stops counting the distance in the cost."""

    steps: int | None
    """The number of steps allowed. None stands for no limit."""
    taken: Callable[[], int]
    """Returns the number of steps taken so far."""

    def drop_distance_if_used_up(self, waiting: CandidateQueue) -> None:
        """Set alpha to 0 for all queued candidates once the steps are used up. Call it while there is no result."""
        if self.steps is not None and self.taken() >= self.steps and waiting.head.goal.alpha > 0:
            waiting.set_goal(replace(waiting.head.goal, alpha=0.0))


class CandidateCheck(Protocol):
    """A costly part of a candidate's score, which is computed only when the candidate heads the queue."""

    at_once: ClassVar[int]
    """The most candidates that the check takes from the head of the queue together."""

    def is_due(self, candidate: Candidate) -> bool: ...

    async def apply(self, candidates: list[Candidate], waiting: CandidateQueue) -> list[Candidate]: ...


@dataclass(frozen=True)
class ContextCheck:
    """Adds the penalty for how badly a candidate's edit fits the tokens on its two sides."""

    at_once: ClassVar[int] = 2
    context_penalty: ContextPenalty

    def is_due(self, candidate: Candidate) -> bool:
        return candidate.context_penalty is None

    async def apply(self, candidates: list[Candidate], waiting: CandidateQueue) -> list[Candidate]:
        edits = [
            (candidate.parent.draft, candidate.option.edit)
            for candidate in candidates
            if candidate.parent and candidate.option
        ]
        penalties = await self.context_penalty.measure(edits, candidates[0].goal.target)
        return [
            replace(candidate, context_penalty=penalty)
            for candidate, penalty in zip(candidates, penalties, strict=True)
        ]


@dataclass(frozen=True)
class Verification:
    """Replaces a candidate's estimated score by the real classifier's."""

    at_once: ClassVar[int] = 1
    exact: ExactScorer
    ahead: int
    """The number of further candidates from the queue that are scored in the same forward pass, as a prefetch.

    A prefetched score is used only when its candidate heads the queue, so this number does not change the results.
    """

    def is_due(self, candidate: Candidate) -> bool:
        return not candidate.score.verified

    async def apply(self, candidates: list[Candidate], waiting: CandidateQueue) -> list[Candidate]:
        return await self.exact.verified(candidates, waiting.cheapest(self.ahead))


def checks_for(settings: TextSettings, parts: SearchParts, exact: ExactScorer) -> list[CandidateCheck]:
    """The checks that the settings ask for, the cheaper one first."""
    verification = Verification(exact, parts.verified_at_once - 1 if settings.max_queries is None else 0)
    return [ContextCheck(parts.context_penalty), verification] if settings.neighbours else [verification]


class Trace:
    """The record of a search's tree, which the report draws."""

    def __init__(self) -> None:
        self.nodes: list[TraceNode] = []
        self.places: dict[tuple[Edit, ...], int] = {}
        """The index in `nodes` of each candidate, by its edits."""

    def add(self, candidate: Candidate) -> None:
        """Add a candidate's node, or update it if the candidate has been checked since it was added."""
        score = candidate.score
        node = TraceNode(
            self.places[candidate.parent.draft.edits] if candidate.parent else None,
            candidate.option.edit if candidate.option else None,
            score.probability,
            candidate.cost,
            score.verified,
            "accepted" if score.accepted else "waiting",
        )
        place = self.places.setdefault(candidate.draft.edits, len(self.nodes))
        self.nodes[place : place + 1] = [node]

    def expand(self, candidate: Candidate) -> None:
        place = self.places[candidate.draft.edits]
        self.nodes[place] = replace(self.nodes[place], outcome="expanded")


class SearchScope:
    """The limits on what a search may try. This default has none, like the paper's search."""

    def postpones(self, draft: Draft) -> bool:
        """Whether a queued draft is set aside until this scope ends."""
        return False

    def may_grow(self, draft: Draft) -> bool:
        """Whether the draft may get another edit."""
        return True

    def among(self, sites: list[EditSite], draft: Draft) -> list[EditSite]:
        """Those of the sites at which the draft may be edited."""
        return sites

    def takes_at_once(self, accepted: Candidate) -> bool:
        """Whether an accepted candidate becomes a result without being queued.

        Where fluency counts it is queued, since a more fluent candidate may come before it.
        """
        return not accepted.goal.fluency


class Frontier:
    """The candidates that are not yet expanded. It checks them as their turn comes, and collects the results."""

    def __init__(self, results: AcceptedTexts, checks: Sequence[CandidateCheck], patience: Patience) -> None:
        self.results, self.checks, self.patience = results, checks, patience
        self.waiting, self.trace, self.scope = CandidateQueue(), Trace(), SearchScope()
        self.postponed: list[Candidate] = []
        self.seen: set[tuple[Edit, ...]] = set()

    def start(self, root: Candidate) -> None:
        self.waiting.push(root)
        self.trace.add(root)

    @contextmanager
    def narrowed_to(self, scope: SearchScope) -> Iterator[None]:
        """Use another scope within the block, and queue the candidates that it postponed afterwards."""
        usual, self.scope = self.scope, scope
        yield
        self.waiting.push(*self.postponed)
        self.scope, self.postponed = usual, []

    async def advance_to_expandable(self, max_results: int) -> bool:
        """Process the queue until its head is a candidate to expand, and return whether the search should go on.

        A head that still needs a check is scored and queued again, and an accepted one becomes a result. The search
        ends when there are `max_results` results, the queue is empty, or the scope allows the head no further edit.
        """
        while len(self.results.found) < max_results and self._has_a_head():
            if not self.results.found:
                self.patience.drop_distance_if_used_up(self.waiting)
            head = self.waiting.head
            if check := self._due(head):
                await self.take_or_queue(await check.apply(self._pop_for(check), self.waiting))
            elif head.score.accepted:
                await self.results.take(self.waiting.pop())
            else:
                return self.scope.may_grow(head.draft)
        return False

    def pop(self) -> Candidate:
        """Remove and return the candidate to expand."""
        self.trace.expand(self.waiting.head)
        return self.waiting.pop()

    def is_new(self, child: Candidate) -> bool:
        """Whether the child has not been seen, and would not be pruned back to a result."""
        return child.draft.edits not in self.seen and not self.results.prunes_to_a_result(child.draft)

    def mark_seen(self, children: list[Candidate]) -> list[Candidate]:
        """Remember the children, so that they are no longer new, and return them."""
        self.seen.update(child.draft.edits for child in children)
        return children

    async def take_or_queue(self, candidates: list[Candidate]) -> None:
        """Take the accepted candidates as results, and queue the others (lines 11 to 16 of Algorithm 2)."""
        for candidate in sorted(candidates, key=Candidate.by_cost):
            self.trace.add(candidate)
            if candidate.score.accepted and self.scope.takes_at_once(candidate):
                await self.results.take(candidate)
            else:
                self.waiting.push(candidate)

    async def take_accepted(self) -> None:
        """Take the accepted candidates that are still queued as results, the cheapest first."""
        accepted = (candidate for candidate in self.waiting if candidate.score.accepted)
        for candidate in sorted(accepted, key=Candidate.by_cost):
            await self.results.take(candidate)

    def _has_a_head(self) -> bool:
        """Whether a candidate is left, after dropping or postponing those at the head that may not be tried."""
        while self.waiting:
            draft = self.waiting.head.draft
            if self.results.prunes_to_a_result(draft):
                self.waiting.pop()
            elif self.scope.postpones(draft):
                self.postponed.append(self.waiting.pop())
            else:
                return True
        return False

    def _due(self, candidate: Candidate) -> CandidateCheck | None:
        return next((check for check in self.checks if check.is_due(candidate)), None)

    def _pop_for(self, check: CandidateCheck) -> list[Candidate]:
        popped: list[Candidate] = []
        while len(popped) < check.at_once and self._has_a_head() and self._due(self.waiting.head) is check:
            popped.append(self.waiting.pop())
        return popped
