"""A search that first flips each sentence which has the predicted class on its own.

One strong word can make a classifier as sure as it ever gets, while the rest of the text says the opposite. The
classifier does notice the other sentences when it is given each of them alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from explainers.core.runtime.batching import batched
from explainers.text.classifiers.inputs import Span
from explainers.text.edits.drafts import Draft
from explainers.text.edits.sites import EditSite
from explainers.text.edits.words import clause_spans, editable_words, sentence_spans
from explainers.text.records import Edit
from explainers.text.search.results import SearchResult
from explainers.text.search.spreading import word_search
from explainers.text.search.tree import TreeSearch

EXPANSIONS = 3
"""The most expansions spent on one sentence. A sentence that has not flipped by then is left as it is."""
SURE_CLAUSE = 0.99
"""The probability of the predicted class from which a clause is flipped.

It is high, because a classifier has an opinion of any few words.
"""


@dataclass(frozen=True)
class Sentence:
    """A sentence or clause of the original text, which is searched on its own."""

    start: int
    text: str
    sites: list[EditSite]
    """The sentence's edit sites, with offsets counted from its start."""

    def under(self, draft: Draft) -> Draft | None:
        """The sentence with the edits that a draft of the whole text makes in it. None if one crosses its ends."""
        end = self.start + len(self.text)
        inside = [
            edit for edit in draft.edits if edit.start < end and (self.start < edit.end or self.start == edit.start)
        ]
        if any(edit.start < self.start or edit.end > end for edit in inside):
            return None
        moved = (replace(edit, start=edit.start - self.start, end=edit.end - self.start) for edit in inside)
        return Draft(self.text, tuple(moved), draft.pair)

    def placed(self, edit: Edit) -> Edit:
        """An edit of the sentence, with its offsets moved to the whole text."""
        return replace(edit, start=edit.start + self.start, end=edit.end + self.start)


def sentences_of(text: str, spans: list[Span], sites: list[EditSite]) -> Iterator[Sentence]:
    """The sentences at these spans that have a word which can be edited."""
    for start, end in spans:
        excerpt = text[start:end]
        within = [site.within(excerpt, start) for site in sites if start <= site.word.start < end]
        if within:
            yield Sentence(start, excerpt, within)


@dataclass(frozen=True)
class SentenceSearch:
    """Flips the sentences one by one, and then verifies the text that has all of their edits."""

    whole: TreeSearch
    """The search of the whole text. It goes on where the flipped sentences are not enough."""
    prediction: int

    async def run(self, original: Draft, probability: float, warm_start: Draft | None = None) -> list[SearchResult]:
        whole, base = self.whole, warm_start or original
        flips = await self.flips(base, sentence_spans(base.original), whole.settings.by_sentence or 0)
        if flips or warm_start:
            whole.results.prunes = False  # Pruning would undo the sentences' edits.
        if not flips:
            return await whole.run(original, probability, warm_start)
        root = await whole.exact.start(original, probability)
        await whole.ranking.of(original)
        leading, *others = flips
        shared = [edit for versions in others for edit in versions[0]]
        starts = await whole.exact.verified([replace(root, draft=base.adding(*edits, *shared)) for edits in leading])
        if accepted := [SearchResult(start.draft, start.score, 0.0) for start in starts if start.score.accepted]:
            return accepted
        return await whole.grow(starts[0], *[root] * bool(warm_start))

    async def with_clauses_flipped(self, result: SearchResult) -> SearchResult:
        """The result with its remaining clauses of the predicted class flipped too, if it then stays accepted.

        A flipped sentence may still list the faults or merits that the original did.
        """
        text = result.draft.original
        # A clause of one word gives the mask model no context.
        clauses = [(start, end) for start, end in clause_spans(text) if len(editable_words(text[start:end])) > 1]
        if not (flips := await self.flips(result.draft, clauses, SURE_CLAUSE)):
            return result
        draft = result.draft.adding(*(edit for versions in flips for edit in versions[0]))
        (score,) = await self.whole.exact.verify([draft])
        return replace(result, draft=draft, score=score) if score.accepted else result

    async def flips(self, base: Draft, spans: list[Span], sure: float) -> list[list[list[Edit]]]:
        """For each sentence that could be flipped, the alternative lists of edits that flip it.

        Only sentences that get the predicted class with a probability of at least `sure` are tried. The surest comes
        first, and only it has several alternatives.
        """
        whole, settings, flips = self.whole, self.whole.settings, list[list[list[Edit]]]()
        sentences = list(sentences_of(base.original, spans, whole.ranking.sites))
        if len(sentences) < 2:
            return []
        drafts = [(sentence, draft) for sentence in sentences if (draft := sentence.under(base))]
        whole.goal.budget.pay_for(inputs := [draft.input for _, draft in drafts])
        answers = await batched(whole.parts.classifier.rough_probabilities, inputs)
        for (sentence, draft), answer in sorted(
            zip(drafts, answers, strict=True), key=lambda answered: -answered[1][self.prediction]
        ):
            budget = min(EXPANSIONS * settings.beam_width, settings.early_stop - whole.words_masked)
            if answer[self.prediction] < sure or budget < 1:
                break
            limited = replace(settings, count=1 if flips else settings.count, early_stop=budget)
            # The sentence's earlier edits stay, so only those on top of them are returned.
            search = word_search(
                whole.parts, replace(limited, prune=False) if draft.edits else limited, whole.goal, sentence.sites
            )
            if results := await search.run(draft, answer[whole.goal.target]):
                added = ([edit for edit in result.draft.edits if edit not in draft.edits] for result in results)
                flips.append([list(map(sentence.placed, edits)) for edits in added])
            whole.words_masked += search.words_masked
        return flips
