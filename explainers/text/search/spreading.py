"""A search for results that edit different places, before any that differ in a filler only."""

from dataclasses import dataclass

from explainers.text.edits.drafts import Draft
from explainers.text.edits.sites import EditSite
from explainers.text.models import Parts
from explainers.text.scoring.candidates import Candidate, Goal
from explainers.text.search.frontier import Scope
from explainers.text.search.results import AcceptedTexts
from explainers.text.search.tree import Search
from explainers.text.settings import TextSettings


@dataclass(frozen=True)
class Elsewhere(Scope):
    """Away from the results' places. A result at another place is not worth more edits."""

    results: AcceptedTexts

    def postpones(self, draft: Draft) -> bool:
        return self.results.covered_by(draft.edits) or len(draft.edits) > self.results.fewest

    def may_grow(self, draft: Draft) -> bool:
        return len(draft.edits) < self.results.fewest

    def among(self, sites: list[EditSite], draft: Draft) -> list[EditSite]:
        return [site for site in sites if not self.results.covered_by((*draft.edits, site.word))]

    def takes_at_once(self, accepted: Candidate) -> bool:
        return False


class SpreadingSearch(Search):
    async def search(self, count: int, early_stop: int) -> None:
        """After the first result, each further one gets one expansion. Then one at an earlier place will do."""
        with self.frontier.narrowed_to(Elsewhere(self.results)):
            await super().search(1, early_stop)
            await super().search(count, min(early_stop, self.masked + self.settings.beam_width * (count - 1)))
        await super().search(count, early_stop)


def word_search(parts: Parts, settings: TextSettings, goal: Goal, sites: list[EditSite]) -> Search:
    return (SpreadingSearch if settings.spread else Search)(parts, settings, goal, sites)
