"""What the classifier makes of a word on its own, which rules out most fillers before they are tried in a text.

The same few thousand fillers come up in every text, so after the first texts this costs next to nothing.
"""

import heapq
import math

from explainers.core.batching import batched
from explainers.core.text_classifier import TextClassifier
from explainers.text import english
from explainers.text.drafts import Option, Proposal
from explainers.text.scoring import Goal, log_odds
from explainers.text.words import words_in

WEIGHT = 3.0
"""Of a filler's surprisal of the target class, in its misfit. At 1 this would be Bayes' rule."""
_REMEMBERED = 50_000


class Leanings:
    def __init__(self, classifier: TextClassifier) -> None:
        self.classifier = classifier
        self.known: dict[str, list[float]] = {}

    def of(self, words: list[str]) -> list[list[float]]:
        if len(self.known) > _REMEMBERED:
            self.known.clear()
        new = [word for word in dict.fromkeys(words) if word not in self.known]
        self.known.update(zip(new, self.classifier.rough_probabilities(new), strict=True))
        return [self.known[word] for word in words]

    async def shortlist(self, proposals: list[Proposal], goal: Goal, size: int) -> list[Proposal]:
        """Each with the `size` fillers that promise most, and with all edits that put in no word of their own."""
        swaps = {option: swap for one in proposals for option in one.options if (swap := _swap(option))}
        words = sorted({word for swap in swaps.values() for word in swap})
        answers = await batched(self.of, words)
        leaning = {word: answer[goal.target] for word, answer in zip(words, answers, strict=True)}

        def weighed(option: Option) -> tuple[float, Option]:
            old, new = (leaning[word] for word in swaps[option])
            misfit = option.misfit - WEIGHT * math.log(max(new, 1e-6))
            return (log_odds(new) - log_odds(old)) * math.exp(-goal.fluency * misfit), Option(option.edit, misfit)

        def shortened(proposal: Proposal) -> Proposal:
            fillers = [weighed(option) for option in proposal.options if option in swaps]
            best = [option for _, option in heapq.nlargest(size, fillers, key=lambda pair: pair[0])]
            return Proposal(proposal.draft, best + [option for option in proposal.options if option not in swaps])

        return list(map(shortened, proposals))


def _swap(option: Option) -> tuple[str, str] | None:
    """The word that goes and the word that comes. A full stop stands for none."""
    old, new = words_in(option.edit.old), words_in(option.edit.new)
    gone, come = (" ".join(sorted(some - other - english.ARTICLES)) for some, other in ((old, new), (new, old)))
    return (gone or ".", come) if come and not english.negates(come) else None
