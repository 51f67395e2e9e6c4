"""The best-first search for one text: it takes the lowest-cost text so far, and tries edits at its important words.

This is Algorithms 1 and 2 of the TIGTEC paper, and comments such as "line 5" refer to their pseudocode. Batching,
caching and devices are handled by the `SearchParts` that the search awaits.
"""

import heapq
from contextlib import suppress
from dataclasses import replace

from explainers.core.budget import OutOfQueries
from explainers.text.edits.drafts import Draft
from explainers.text.edits.sites import EditSite
from explainers.text.importance import Ranking
from explainers.text.models import SearchParts
from explainers.text.proposers.proposals import Gap
from explainers.text.scoring.candidates import Candidate, ExactScorer, Goal
from explainers.text.search.frontier import Frontier, Patience, checks_for
from explainers.text.search.results import AcceptedTexts, SearchResult
from explainers.text.settings import TextSettings


class TreeSearch:
    """The paper's best-first search for counterfactuals of one text."""

    def __init__(self, parts: SearchParts, settings: TextSettings, goal: Goal, sites: list[EditSite]) -> None:
        self.parts, self.settings, self.goal = parts, settings, goal
        self.ranking = Ranking(parts.importance, sites, goal, anew=settings.strategy == "evolutive")
        self.exact = ExactScorer(parts.classifier, parts.embedder, goal)
        self.scorer = parts.scorer(self.exact)
        self.results = AcceptedTexts(settings, self.exact)
        patience = Patience(settings.patience, lambda: self.words_masked + len(self.exact.asked))
        self.frontier = Frontier(self.results, checks_for(settings, parts, self.exact), patience)
        self.words_masked = 0
        """The number of words masked so far, which `early_stop` limits."""

    async def run(self, original: Draft, probability: float, warm_start: Draft | None = None) -> list[SearchResult]:
        """The results for a text, best first. `probability` is the original's probability of the target class.

        `warm_start` is a draft that already has edits, such as an editor's rewrite that did not flip the classifier.
        It is queued as a second root, beside the original.
        """
        root = await self.exact.start(original, probability)
        return await self.grow(
            root, *await self.exact.verified([replace(root, draft=warm_start)] if warm_start else [])
        )

    async def grow(self, *roots: Candidate) -> list[SearchResult]:
        """Search from these roots, and return the results, best first."""
        for root in roots:
            self.frontier.start(root)
        with suppress(OutOfQueries):
            await self.search(self.settings.count, self.settings.early_stop)
        await self.frontier.take_accepted()
        return self.results.best_first()

    async def search(self, count: int, early_stop: int) -> None:
        """Expand candidates until there are `count` results or `early_stop` words were masked (Algorithm 2)."""
        frontier = self.frontier
        while await frontier.advance_to_expandable(max_results=count) and self.words_masked < early_stop:  # line 5
            parent = frontier.pop()  # line 6
            words = frontier.scope.among(await self.ranking.of(parent.draft), parent.draft)  # line 7
            beam = words[: self.settings.beam_width]  # line 8
            self.words_masked += len(beam)  # line 9
            await frontier.take_or_queue(await self.expand(parent, beam))  # lines 10 to 16

    async def expand(self, parent: Candidate, beam: list[EditSite]) -> list[Candidate]:
        """Try edits at each word of the beam, and return the `mask_div` lowest-cost new ones for each (Algorithm 1)."""
        gaps = [Gap(parent.draft, site, self.goal) for site in beam]  # lines 1 and 2
        proposals = await self.parts.generator.fill(gaps)  # line 3
        cheapest: list[Candidate] = []
        for children in await self.scorer.score(parent, proposals):  # lines 4 to 7
            new = filter(self.frontier.is_new, children)
            kept = heapq.nsmallest(self.settings.mask_div, new, key=Candidate.by_cost)  # line 8
            cheapest += self.frontier.mark_seen(kept)
        return await self.scorer.confirm(cheapest)
