"""A search for results that edit different places, before any that differ in a filler only."""

from dataclasses import dataclass

from explainers.text.edits.drafts import Draft
from explainers.text.edits.sites import EditSite
from explainers.text.models import SearchParts
from explainers.text.scoring.candidates import Candidate, Goal
from explainers.text.search.frontier import SearchScope
from explainers.text.search.results import AcceptedTexts
from explainers.text.search.tree import TreeSearch
from explainers.text.settings import TextSettings


@dataclass(frozen=True)
class NewPositionsScope(SearchScope):
    """Keeps a search away from the positions that its results edit, and from more edits than the best one has."""

    results: AcceptedTexts

    def postpones(self, draft: Draft) -> bool:
        return self.results.covered_by(draft.edits) or len(draft.edits) > self.results.fewest

    def may_grow(self, draft: Draft) -> bool:
        return len(draft.edits) < self.results.fewest

    def among(self, sites: list[EditSite], draft: Draft) -> list[EditSite]:
        return [site for site in sites if not self.results.covered_by((*draft.edits, site.word))]

    def takes_at_once(self, accepted: Candidate) -> bool:
        return False


class SpreadingSearch(TreeSearch):
    """A search that prefers results which edit different positions."""

    async def search(self, count: int, early_stop: int) -> None:
        """Find one result, allow one expansion for each further result at new positions, and then take any."""
        with self.frontier.narrowed_to(NewPositionsScope(self.results)):
            await super().search(1, early_stop)
            await super().search(count, min(early_stop, self.words_masked + self.settings.beam_width * (count - 1)))
        await super().search(count, early_stop)


def word_search(parts: SearchParts, settings: TextSettings, goal: Goal, sites: list[EditSite]) -> TreeSearch:
    """The word-by-word search that the settings ask for."""
    return (SpreadingSearch if settings.spread else TreeSearch)(parts, settings, goal, sites)
