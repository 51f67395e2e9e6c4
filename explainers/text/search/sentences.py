"""A search that first flips each sentence which speaks for the predicted class.

One strong word can make a classifier as sure as it ever gets, while the rest of the text says the opposite. It does
see that rest when it is given alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from explainers.core.runtime.batching import batched
from explainers.text.classifiers.inputs import Span
from explainers.text.edits.drafts import Draft
from explainers.text.edits.sites import EditSite
from explainers.text.edits.words import clause_spans, editable_words, sentence_spans
from explainers.text.records import Edit
from explainers.text.search.results import Result
from explainers.text.search.spreading import word_search
from explainers.text.search.tree import Search

EXPANSIONS = 3
"""For one sentence. One that resists longer is left as it is."""
SURE_CLAUSE = 0.99
"""A classifier has an opinion of any few words, so a clause counts only if that is strong."""


@dataclass(frozen=True)
class Sentence:
    start: int
    text: str
    sites: list[EditSite]
    """With offsets in the sentence."""

    def under(self, draft: Draft) -> Draft | None:
        """With the edits that a draft of the whole text makes in it. None if one goes past its ends."""
        end = self.start + len(self.text)
        own = [edit for edit in draft.edits if edit.start < end and (self.start < edit.end or self.start == edit.start)]
        if any(edit.start < self.start or edit.end > end for edit in own):
            return None
        moved = (replace(edit, start=edit.start - self.start, end=edit.end - self.start) for edit in own)
        return Draft(self.text, tuple(moved), draft.pair)

    def placed(self, edit: Edit) -> Edit:
        return replace(edit, start=edit.start + self.start, end=edit.end + self.start)


def sentences_of(text: str, spans: list[Span], sites: list[EditSite]) -> Iterator[Sentence]:
    """Those with a word that can be edited."""
    for start, end in spans:
        own = text[start:end]
        within = [site.within(own, start) for site in sites if start <= site.word.start < end]
        if within:
            yield Sentence(start, own, within)


@dataclass(frozen=True)
class SentenceSearch:
    whole: Search
    """Of the whole text. It goes on where the flipped sentences are not enough."""
    prediction: int

    async def run(self, original: Draft, probability: float, begun: Draft | None = None) -> list[Result]:
        whole, base = self.whole, begun or original
        flips = await self.flips(base, sentence_spans(base.original), whole.settings.by_sentence or 0)
        if flips or begun:
            whole.results.prunes = False  # Pruning would undo the sentences' edits.
        if not flips:
            return await whole.run(original, probability, begun)
        root = await whole.exact.start(original, probability)
        await whole.ranking.of(original)
        leading, *others = flips
        shared = [edit for versions in others for edit in versions[0]]
        starts = await whole.exact.verified([replace(root, draft=base.adding(*one, *shared)) for one in leading])
        if accepted := [Result(one.draft, one.verdict, 0.0) for one in starts if one.verdict.accepted]:
            return accepted
        return await whole.grow(starts[0], *[root] * bool(begun))

    async def without_leftovers(self, result: Result) -> Result:
        """A flipped sentence may still list faults or merits. Those clauses flip too, if the text stays accepted."""
        text = result.draft.original
        # A word alone gives the mask model nothing to go by.
        clauses = [(start, end) for start, end in clause_spans(text) if len(editable_words(text[start:end])) > 1]
        if not (flips := await self.flips(result.draft, clauses, SURE_CLAUSE)):
            return result
        draft = result.draft.adding(*(edit for versions in flips for edit in versions[0]))
        (verdict,) = await self.whole.exact.verify([draft])
        return replace(result, draft=draft, verdict=verdict) if verdict.accepted else result

    async def flips(self, base: Draft, spans: list[Span], sure: float) -> list[list[list[Edit]]]:
        """For each flipped sentence, its versions' edits. The surest comes first, and it alone has several."""
        whole, settings, flips = self.whole, self.whole.settings, list[list[list[Edit]]]()
        sentences = list(sentences_of(base.original, spans, whole.ranking.sites))
        if len(sentences) < 2:
            return []
        drafts = [(one, draft) for one in sentences if (draft := one.under(base))]
        answers = await batched(whole.parts.classifier.rough_probabilities, [draft.input for _, draft in drafts])
        for (sentence, draft), answer in sorted(
            zip(drafts, answers, strict=True), key=lambda one: -one[1][self.prediction]
        ):
            most = min(EXPANSIONS * settings.beam_width, settings.early_stop - whole.masked)
            if answer[self.prediction] < sure or most < 1:
                break
            own = replace(settings, count=1 if flips else settings.count, early_stop=most)
            # The sentence's earlier edits stay, so only those on top of them are returned.
            search = word_search(
                whole.parts, replace(own, prune=False) if draft.edits else own, whole.goal, sentence.sites
            )
            if results := await search.run(draft, answer[whole.goal.target]):
                added = ([edit for edit in result.draft.edits if edit not in draft.edits] for result in results)
                flips.append([list(map(sentence.placed, edits)) for edits in added])
            whole.masked += search.masked
        return flips
