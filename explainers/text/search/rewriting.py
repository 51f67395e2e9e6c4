"""A search that lets an editor write, trims what it wrote, and leaves the rest to the word search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from explainers.core import choice
from explainers.core.runtime.batching import batched
from explainers.text.classifiers.inputs import Span
from explainers.text.classifiers.transformer import LoadedTextClassifier
from explainers.text.editor import Editor, RewriteTask
from explainers.text.edits.drafts import Draft
from explainers.text.edits.english import is_function_word
from explainers.text.edits.rewrites import edits_of, rewrite_in, words_changed
from explainers.text.edits.words import protected, sentence_spans
from explainers.text.records import Edit
from explainers.text.scoring.candidates import CandidateScore, Goal
from explainers.text.search.results import SearchResult
from explainers.text.search.sentences import SentenceSearch
from explainers.text.search.tree import TreeSearch
from explainers.text.settings import TextSettings

CLEAR_GAIN = 0.5
"""A sentence's edits are kept if they raise the target's log-odds for that sentence alone by this much."""
ANY_CHANGE = 0.15
"""If a sentence alone had the predicted class, its edits are kept once they move the log-odds this much either way.

The editor may understand such a sentence where the classifier misreads it.
"""
_NO_WORD = 0.25
"""The cost of an edit that changes only punctuation or letter case. A changed word costs 1."""

Part = Sequence[Edit]
"""Edits that are kept or undone together."""


@dataclass(frozen=True)
class RewriteTrimmer:
    """Drops the edits of an editor's rewrite that the counterfactual does not need."""

    classifier: LoadedTextClassifier
    goal: Goal
    settings: TextSettings
    original: Draft
    prediction: int

    async def of(self, rewrite: Draft) -> SearchResult:
        """The trimmed rewrite. It is accepted if some of the edits can be, and otherwise as near as they come."""
        if self.goal.budget.limit is not None:  # The whole rewrite is a result to fall back on.
            self.goal.budget.affordable([rewrite.input])
        if self.settings.by_sentence is not None:
            return await self._for_the_meaning(rewrite)
        if not self.settings.prune:
            return await self._cheapest(rewrite, [])
        return await self._cheapest(self.original, [[edit] for edit in rewrite.edits])

    async def _for_the_meaning(self, rewrite: Draft) -> SearchResult:
        """Keep the edits of each sentence whose meaning they change, and of the other edits only those needed.

        One strong word can make a classifier as sure as it gets, so each sentence is classified alone.
        """
        sentences = _by_sentence(rewrite)
        before = await self._verdicts([Draft(alone.original, pair=alone.pair) for alone, _ in sentences])
        after = await self._verdicts([alone for alone, _ in sentences])
        needed, spare = list[Edit](), list[Part]()
        for (_, edits), old, new in zip(sentences, before, after, strict=True):
            gain = new.log_odds - old.log_odds
            if gain >= CLEAR_GAIN or (old.unchanged and abs(gain) >= ANY_CHANGE):
                needed += filter(words_changed, edits)
                spare += ([edit] for edit in edits if not words_changed(edit))
            else:
                spare.append(edits)
        return await self._cheapest(self.original.adding(*needed), spare)

    async def _cheapest(self, base: Draft, parts: list[Part]) -> SearchResult:
        """The base with the parts that get it accepted with the fewest changed words, or else come nearest."""

        def draft_of(taken: choice.Choice) -> Draft:
            return base.adding(*(edit for part in taken for edit in parts[part]))

        costs = [sum(words_changed(edit) or _NO_WORD for edit in part) for part in parts]
        chooser = choice.Chooser(costs, lambda choices: self._verdicts(list(map(draft_of, choices))))
        chosen = await chooser.fewest(self.goal.min_probability, guides=[tuple(range(len(parts)))])
        taken = chosen.parts if chosen else await chooser.grow(self.goal.min_probability)
        verdict = chooser.cache[taken]
        return SearchResult(draft_of(taken), CandidateScore(verdict.probability, 0.0, True, verdict.accepted), 0.0)

    async def _verdicts(self, drafts: list[Draft]) -> list[choice.Verdict]:
        allowed = self.goal.budget.affordable(draft.input for draft in drafts)
        return await choice.affordable_verdicts(drafts, allowed, self._ask)

    async def _ask(self, drafts: list[Draft]) -> list[choice.Verdict]:
        answers = await batched(self.classifier.probabilities, [draft.input for draft in drafts])
        goal, sure = self.goal, self.settings.by_sentence or 0
        return [
            choice.Verdict(answer[goal.target], goal.accepts(answer), answer[self.prediction] >= sure)
            for answer in answers
        ]


def _by_sentence(rewrite: Draft) -> list[tuple[Draft, Part]]:
    """Each edited sentence as a draft of its own, with its edits. Sentences that an edit joins count as one."""
    text, sentences, start = rewrite.original, list[tuple[Draft, Part]](), 0
    for _, end in sentence_spans(text):
        if any(edit.start < end < edit.end for edit in rewrite.edits):
            continue
        edits = [edit for edit in rewrite.edits if start <= edit.start < end + (end == len(text))]
        moved = tuple(replace(edit, start=edit.start - start, end=edit.end - start) for edit in edits)
        if edits:
            sentences.append((Draft(text[start:end], moved, rewrite.pair), edits))
        start = end
    return sentences


LONGEST = 10_000
"""The most characters that an editor is given. A longer text goes to the word search."""
NAMED_SHARE = 0.15
"""The share of a text's words that the editor is told to replace. Each further try adds as many."""
MOST_NAMED = 5


@dataclass(frozen=True)
class RewriteSearch:
    """Asks an editor for rewrites and trims them. If none is accepted, `finishing` goes on from the nearest miss."""

    editor: Editor
    words: TreeSearch
    """The word search, whose ranking, goal and settings this search shares."""
    finishing: TreeSearch | SentenceSearch
    prediction: int
    visible: Span
    """The part of the text that the classifier reads. The editor is given only this."""

    async def run(self, original: Draft, probability: float) -> list[SearchResult]:
        settings, (start, end) = self.words.settings, self.visible
        trimming = RewriteTrimmer(self.words.parts.classifier, self.words.goal, settings, original, self.prediction)
        ranked = [site.word.text for site in await self.words.ranking.of(original)]
        tried: dict[Draft, SearchResult] = {}
        for attempt in range(settings.editor_tries if end - start <= LONGEST else 0):
            for draft in await self._drafts(original, ranked, attempt):
                if draft not in tried:
                    tried[draft] = await trimming.of(draft)
            if accepted := [result for result in tried.values() if result.score.accepted]:
                return self._best_first(accepted)
        misses = [result for result in tried.values() if result.draft.edits and result.score.probability > probability]
        nearest = max(misses, key=lambda result: result.score.probability, default=None)
        finished = await self.finishing.run(original, probability, nearest.draft if nearest else None)
        if isinstance(self.finishing, SentenceSearch):
            finished = [await self.finishing.with_clauses_flipped(result) for result in finished]
        return self._best_first(finished)

    async def _drafts(self, original: Draft, ranked: list[str], attempt: int) -> list[Draft]:
        """The editor's usable rewrites in one attempt, as drafts of the original."""
        settings, (start, end) = self.words.settings, self.visible
        text, kept = original.text[start:end], protected(original.text, settings.keep)[start:end]
        named = (attempt + 1) * min(MOST_NAMED, math.ceil(NAMED_SHARE * len(ranked)))
        words = [word for word in dict.fromkeys(ranked) if not is_function_word(word)][:named]
        # Words are not scored alone beside a pair, on which their effect depends, nor with a limit on queries.
        steered = original.pair is None and settings.max_queries is None
        target = self.words.goal.target
        task = RewriteTask(
            text, original.pair, self.prediction, target, words, settings.count, attempt, settings.seed, steered
        )
        (replies,) = await batched(self.editor.rewrite, [task])
        rewrites = filter(None, (rewrite_in(reply, text) for reply in replies))
        return [
            original.adding(*(replace(edit, start=edit.start + start, end=edit.end + start) for edit in edits))
            for rewrite in rewrites
            if (edits := edits_of(text, rewrite, kept))
        ]

    def _best_first(self, results: list[SearchResult]) -> list[SearchResult]:
        """The best distinct results, by words changed, so that one long edit does not beat two short ones."""
        ordered = sorted(results, key=lambda result: sum(words_changed(edit) for edit in result.draft.edits))
        return list({result.draft.text: result for result in ordered}.values())[: self.words.settings.count]
