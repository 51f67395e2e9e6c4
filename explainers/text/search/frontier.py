"""The search's queue of candidates, in which estimates give way to real figures before a candidate is expanded."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from typing import ClassVar, Protocol

from explainers.text.edits.drafts import Draft
from explainers.text.edits.sites import EditSite
from explainers.text.models import Parts
from explainers.text.records import Edit, TraceNode
from explainers.text.scoring.candidates import Candidate, ExactScorer, Goal
from explainers.text.scoring.fit import Fit
from explainers.text.search.results import AcceptedTexts
from explainers.text.settings import TextSettings


class WaitingList:
    """Candidates by cost, and the earlier one first in a tie."""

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

    def aim_at(self, goal: Goal) -> None:
        """Sorts them anew, by their cost under another goal."""
        candidates, self.heap = [replace(one, goal=goal) for *_, one in sorted(self.heap)], []
        self.push(*candidates)


@dataclass(frozen=True)
class Patience:
    steps: int | None
    taken: Callable[[], int]

    def watch(self, waiting: WaitingList) -> None:
        """For a search without a result. Once the steps are used up, the distance no longer counts."""
        if self.steps is not None and self.taken() >= self.steps and waiting.head.goal.alpha > 0:
            waiting.aim_at(replace(waiting.head.goal, alpha=0.0))


class CandidateCheck(Protocol):
    at_once: ClassVar[int]
    """The most candidates that it takes from the head together."""

    def is_due(self, candidate: Candidate) -> bool: ...

    async def apply(self, candidates: list[Candidate], waiting: WaitingList) -> list[Candidate]: ...


@dataclass(frozen=True)
class ContextCheck:
    at_once: ClassVar[int] = 2
    fit: Fit

    def is_due(self, candidate: Candidate) -> bool:
        return candidate.misfit_beside is None

    async def apply(self, candidates: list[Candidate], waiting: WaitingList) -> list[Candidate]:
        made = [(one.parent.draft, one.option.edit) for one in candidates if one.parent and one.option]
        misfits = await self.fit.beside(made, candidates[0].goal.target)
        return [replace(one, misfit_beside=misfit) for one, misfit in zip(candidates, misfits, strict=True)]


@dataclass(frozen=True)
class Verification:
    at_once: ClassVar[int] = 1
    exact: ExactScorer
    ahead: int
    """Waiting candidates that share the pass, in case their turn comes. So the search is the same on any device."""

    def is_due(self, candidate: Candidate) -> bool:
        return not candidate.verdict.verified

    async def apply(self, candidates: list[Candidate], waiting: WaitingList) -> list[Candidate]:
        return await self.exact.verified(candidates, waiting.cheapest(self.ahead))


def checks_for(settings: TextSettings, parts: Parts, exact: ExactScorer) -> list[CandidateCheck]:
    """The cheaper first."""
    verification = Verification(exact, parts.verified_at_once - 1)
    return [ContextCheck(parts.fit), verification] if settings.neighbours else [verification]


class Trace:
    def __init__(self) -> None:
        self.nodes: list[TraceNode] = []
        self.places: dict[tuple[Edit, ...], int] = {}

    def add(self, candidate: Candidate) -> None:
        """A candidate that is there already has been looked at more closely since."""
        verdict = candidate.verdict
        node = TraceNode(
            self.places[candidate.parent.draft.edits] if candidate.parent else None,
            candidate.option.edit if candidate.option else None,
            verdict.probability,
            candidate.cost,
            verdict.verified,
            "accepted" if verdict.accepted else "waiting",
        )
        place = self.places.setdefault(candidate.draft.edits, len(self.nodes))
        self.nodes[place : place + 1] = [node]

    def expand(self, candidate: Candidate) -> None:
        place = self.places[candidate.draft.edits]
        self.nodes[place] = replace(self.nodes[place], outcome="expanded")


class Scope:
    """What a search may try. The paper's may try anything."""

    def postpones(self, draft: Draft) -> bool:
        return False

    def may_grow(self, draft: Draft) -> bool:
        return True

    def among(self, sites: list[EditSite], draft: Draft) -> list[EditSite]:
        return sites

    def takes_at_once(self, accepted: Candidate) -> bool:
        """Where the fit counts, it waits its turn, since one that fits better may come first."""
        return not accepted.goal.fluency


class Frontier:
    def __init__(self, results: AcceptedTexts, checks: Sequence[CandidateCheck], patience: Patience) -> None:
        self.results, self.checks, self.patience = results, checks, patience
        self.waiting, self.trace, self.scope = WaitingList(), Trace(), Scope()
        self.postponed: list[Candidate] = []
        self.seen: set[tuple[Edit, ...]] = set()

    def start(self, root: Candidate) -> None:
        self.waiting.push(root)
        self.trace.add(root)

    @contextmanager
    def narrowed_to(self, scope: Scope) -> Iterator[None]:
        usual, self.scope = self.scope, scope
        yield
        self.waiting.push(*self.postponed)
        self.scope, self.postponed = usual, []

    async def has_a_parent(self, unless_found: int) -> bool:
        """Checks the head, and takes it if it is accepted, until it is one to expand."""
        while len(self.results.found) < unless_found and self._has_a_head():
            if not self.results.found:
                self.patience.watch(self.waiting)
            head = self.waiting.head
            if check := self._due(head):
                await self.take_or_queue(await check.apply(self._pop_for(check), self.waiting))
            elif head.verdict.accepted:
                await self.results.take(self.waiting.pop())
            else:
                return self.scope.may_grow(head.draft)
        return False

    def pop(self) -> Candidate:
        self.trace.expand(self.waiting.head)
        return self.waiting.pop()

    def is_new(self, child: Candidate) -> bool:
        return child.draft.edits not in self.seen and not self.results.within(child.draft)

    def seeing(self, children: list[Candidate]) -> list[Candidate]:
        self.seen.update(child.draft.edits for child in children)
        return children

    async def take_or_queue(self, candidates: list[Candidate]) -> None:
        """Lines 11 to 16 of Algorithm 2."""
        for candidate in sorted(candidates, key=Candidate.by_cost):
            self.trace.add(candidate)
            if candidate.verdict.accepted and self.scope.takes_at_once(candidate):
                await self.results.take(candidate)
            else:
                self.waiting.push(candidate)

    async def take_the_accepted(self) -> None:
        for candidate in sorted((one for one in self.waiting if one.verdict.accepted), key=Candidate.by_cost):
            await self.results.take(candidate)

    def _has_a_head(self) -> bool:
        while self.waiting:
            draft = self.waiting.head.draft
            if self.results.within(draft):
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
