"""A search that lets an editor write, trims what it wrote, and leaves the rest to the word search."""

import math
from dataclasses import dataclass, replace

from explainers.core.runtime.batching import batched
from explainers.text.classifiers.inputs import Span
from explainers.text.editor.editors import Editor, Task
from explainers.text.editor.replies import rewrite_in
from explainers.text.edits.drafts import Draft
from explainers.text.edits.english import is_function_word
from explainers.text.edits.rewrites import edits_of, words_changed
from explainers.text.edits.words import protected
from explainers.text.search.results import Result
from explainers.text.search.sentences import SentenceSearch
from explainers.text.search.tree import Search
from explainers.text.search.trimming import Trimming

LONGEST = 10_000
"""Characters that an editor is given. A longer text goes to the word search."""
NAMED = 0.15
"""The share of a text's words that the editor is told to replace. Each further try adds as many."""
MOST_NAMED = 5


@dataclass(frozen=True)
class Rewriting:
    editor: Editor
    words: Search
    finishing: Search | SentenceSearch
    prediction: int
    reach: Span
    """The editor gets what the classifier reads."""

    async def run(self, original: Draft, probability: float) -> list[Result]:
        settings, (start, end) = self.words.settings, self.reach
        trimming = Trimming(self.words.parts.classifier, self.words.goal, settings, original, self.prediction)
        ranked = [site.word.text for site in await self.words.ranking.of(original)]
        tried: dict[Draft, Result] = {}
        for attempt in range(settings.editor_tries if end - start <= LONGEST else 0):
            for draft in await self._drafts(original, ranked, attempt):
                if draft not in tried:
                    tried[draft] = await trimming.of(draft)
            if accepted := [one for one in tried.values() if one.verdict.accepted]:
                return self._best_first(accepted)
        misses = [one for one in tried.values() if one.draft.edits and one.verdict.probability > probability]
        nearest = max(misses, key=lambda one: one.verdict.probability, default=None)
        finished = await self.finishing.run(original, probability, nearest.draft if nearest else None)
        if isinstance(self.finishing, SentenceSearch):
            finished = [await self.finishing.without_leftovers(one) for one in finished]
        return self._best_first(finished)

    async def _drafts(self, original: Draft, ranked: list[str], attempt: int) -> list[Draft]:
        settings, (start, end) = self.words.settings, self.reach
        text, kept = original.text[start:end], protected(original.text, settings.keep)[start:end]
        named = (attempt + 1) * min(MOST_NAMED, math.ceil(NAMED * len(ranked)))
        words = [word for word in dict.fromkeys(ranked) if not is_function_word(word)][:named]
        task = Task(
            text, original.pair, self.prediction, self.words.goal.target, words, settings.count, attempt, settings.seed
        )
        (replies,) = await batched(self.editor.rewrite, [task])
        rewrites = filter(None, (rewrite_in(reply, text) for reply in replies))
        return [
            original.adding(*(replace(edit, start=edit.start + start, end=edit.end + start) for edit in edits))
            for rewrite in rewrites
            if (edits := edits_of(text, rewrite, kept))
        ]

    def _best_first(self, results: list[Result]) -> list[Result]:
        """By words changed, so that one long edit does not beat two short ones."""
        ordered = sorted(results, key=lambda one: sum(words_changed(edit) for edit in one.draft.edits))
        return list({one.draft.text: one for one in ordered}.values())[: self.words.settings.count]
