"""Greedy subset selection: finds a small set of candidate changes that together flip the classifier.

The input that is explained is the query, and a guide is an example of the target class. Each difference between the
two is a part: an image region or a text edit. Here a part is only an index with a cost. The
`aim` is the probability of the target class that a result should reach.

A `Chooser` works on one query. Its `ask` awaits `batched`, so that several queries share each call of the classifier.
"""

import math
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np

Choice = tuple[int, ...]
"""The numbers of the parts that are taken, in rising order. The empty choice is the query itself."""

Item = TypeVar("Item")

_EPSILON = 1e-7
_RIDGE = 0.5


class Verdict(NamedTuple):
    """The classifier's answer to a choice."""

    probability: float
    """The probability of the target class."""
    accepted: bool
    """Whether the choice is accepted as a counterfactual."""
    unchanged: bool = False
    """Whether the classifier still predicts the query's original class."""

    def reaches(self, aim: float) -> bool:
        return self.accepted and self.probability >= aim

    @property
    def log_odds(self) -> float:
        return math.log((self.probability + _EPSILON) / (1 - min(self.probability, 1) + _EPSILON))


UNASKED = Verdict(0.0, accepted=False)
"""Stands for a choice that the budget of queries did not allow. No search takes such a choice."""


async def affordable_verdicts(
    items: Sequence[Item], allowed: Sequence[bool], ask: Callable[[list[Item]], Awaitable[Iterable[Verdict]]]
) -> list[Verdict]:
    """The verdict on each item, of which only the allowed ones are asked about."""
    verdicts = iter(await ask(list(compress(items, allowed))) if any(allowed) else ())
    return [next(verdicts) if is_allowed else UNASKED for is_allowed in allowed]


@dataclass(frozen=True)
class Chosen:
    """An accepted choice. Undoing any one of its parts loses the class, or the probability `min_probability`."""

    parts: Choice
    probability: float
    min_probability: float
    """The probability that the choice must keep: the aim, or the best that was reached if that is less."""
    cost: float

    @property
    def rank(self) -> tuple[float, float]:
        """The key that sorts the best first: choices that reach the aim by cost, and then the others by probability."""
        return -self.min_probability, self.cost


class Chooser:
    """Chooses among one query's parts. No choice is asked about twice.

    Args:
        costs: The cost of each part, above zero.
        ask: Applies each choice to the query, and gives the classifier's verdicts.
        lookahead: How many choices may be asked about in advance, for a classifier whose calls cost more than its
            inputs do. It saves calls, and changes no result.
    """

    def __init__(
        self,
        costs: Sequence[float],
        ask: Callable[[list[Choice]], Awaitable[Iterable[Verdict]]],
        lookahead: int = 0,
    ) -> None:
        self.costs, self._ask, self.lookahead = costs, ask, lookahead
        self.cache: dict[Choice, Verdict] = {}
        """The verdicts so far. A caller may add those that it already has, such as the query's own."""

    async def verdicts(self, choices: Sequence[Choice]) -> list[Verdict]:
        """The verdict on each choice. The classifier is asked only about the new ones."""
        if new := [choice for choice in dict.fromkeys(choices) if choice not in self.cache]:
            self.cache.update(zip(new, await self._ask(new), strict=True))
        return [self.cache[choice] for choice in choices]

    async def verdict(self, choice: Choice) -> Verdict:
        return (await self.verdicts([choice]))[0]

    def cost(self, choice: Choice) -> float:
        return sum(self.costs[part] for part in choice)

    async def fewest(self, aim: float, guides: Sequence[Choice] = ()) -> Chosen | None:
        """Add parts greedily until the probability reaches `aim`, and then remove those that are not needed.

        No part may help on its own, as with a decision tree. So if that misses the aim, parts are removed from one of
        the `guides`, each of which is the choice of all of one guide's parts.
        """
        found = [await self.trim(await self.grow(aim), aim)]
        if not meets(found[-1], aim):
            await self.verdicts(guides)
            for guide in sorted(guides, key=lambda parts: (-min(self.cache[parts].probability, aim), self.cost(parts))):
                if trimmed := await self.trim(guide, aim):
                    found.append(trimmed)
                    break
        return min(filter(None, found), key=lambda chosen: chosen.rank, default=None)

    async def grow(self, aim: float) -> Choice:
        """Build a choice greedily, one part at a time. Each step tries every part, so the classifier should be cheap.

        A step takes the cheapest part that reaches the aim, or else the one with the most gain for its cost. The result
        is the best choice that was reached, accepted or not.
        """
        choice: Choice = ()
        while not (current := await self.verdict(choice)).reaches(aim):
            steps = {part: tuple(sorted([part, *choice])) for part in range(len(self.costs)) if part not in choice}
            verdicts = dict(zip(steps, await self.verdicts(list(steps.values())), strict=True))
            if enough := [part for part, verdict in verdicts.items() if verdict.reaches(aim)]:
                return steps[min(enough, key=self.costs.__getitem__)]
            gains = {
                part: (verdict.log_odds - current.log_odds) / self.costs[part]
                for part, verdict in verdicts.items()
                if (verdict.accepted, verdict.probability) > (current.accepted, current.probability)
            }
            if not gains:
                break
            choice = steps[max(gains, key=gains.__getitem__)]
        return choice

    async def weigh(self, parts: Choice, pairs: int, random: np.random.Generator) -> list[int]:
        """The `parts` by their gain over their cost, best first. It suits a classifier that is costly to ask.

        The gains are a ridge regression's of the log-odds, on `pairs` random subsets and their complements.
        """
        halves = random.random((pairs, len(parts))) < 0.5
        taken = np.concatenate([halves, ~halves])
        choices = [tuple(part for part, on in zip(parts, row, strict=True) if on) for row in taken]
        odds = np.array([verdict.log_odds for verdict in await self.verdicts(choices)])
        centred = taken - 0.5
        gains = np.linalg.solve(centred.T @ centred + _RIDGE * np.eye(len(parts)), centred.T @ (odds - odds.mean()))
        return [parts[place] for place in np.argsort(-gains / [self.costs[part] for part in parts], kind="stable")]

    async def add_in_order(self, order: Sequence[int], aim: float) -> Choice:
        """The shortest prefix of `order` that reaches the aim, as bisection finds it, or else all of `order`."""
        if len(order) <= self.lookahead:
            await self.verdicts([tuple(sorted(order[:length])) for length in range(1, len(order))])
        low, high = 0, len(order)
        while high - low > 1:
            middle = (low + high) // 2
            reached = (await self.verdict(tuple(sorted(order[:middle])))).reaches(aim)
            low, high = (low, middle) if reached else (middle, high)
        return tuple(sorted(order[:high]))

    async def trim(self, choice: Choice, aim: float) -> Chosen | None:
        """Undo the needless parts, those that do least for their cost first.

        The result is None if the choice is not accepted.
        """
        if len(choice) < self.lookahead:
            await self._weakest_first(choice)
        if not (whole := await self.verdict(choice)).accepted:
            return None
        min_probability = min(aim, whole.probability)
        while spare := [
            part
            for part in await self._weakest_first(choice)
            if self.cache[_without(choice, part)].reaches(min_probability)
        ]:
            for place, part in enumerate(spare):
                if _without(choice, part) not in self.cache:
                    await self.verdicts(self._next_undoings(choice, spare[place:]))
                if (verdict := self.cache[_without(choice, part)]).reaches(min_probability):
                    choice, min_probability = _without(choice, part), aim if verdict.reaches(aim) else min_probability
        return Chosen(choice, self.cache[choice].probability, min_probability, self.cost(choice))

    def _next_undoings(self, choice: Choice, spare: list[int]) -> list[Choice]:
        """The choice without each subset of the next spare parts, for as many of them as the lookahead allows."""
        undoings = [choice]
        for part in spare[: max(1, self.lookahead.bit_length() - 1)]:
            undoings += [_without(undone, part) for undone in undoings]
        return undoings[1:]

    async def _weakest_first(self, choice: Choice) -> list[int]:
        whole, *others = await self.verdicts([choice, *(_without(choice, part) for part in choice)])
        losses = {part: whole.log_odds - other.log_odds for part, other in zip(choice, others, strict=True)}
        return sorted(choice, key=lambda part: (losses[part] / self.costs[part], -self.costs[part]))

    async def path(self, choice: Choice) -> list[Choice]:
        """The steps from the query to the choice, a part at a time. The weakest come first, so the class flips late."""
        order = await self._weakest_first(choice)
        steps = [tuple(sorted(order[:length])) for length in range(len(order) + 1)]
        await self.verdicts(steps)
        return steps

    def semifactual(self, path: Sequence[Choice]) -> Choice | None:
        """The last step of a `path` that changes the query and keeps its class."""
        return next((step for step in reversed(path) if step and self.cache[step].unchanged), None)


def meets(found: Chosen | None, aim: float) -> bool:
    """Whether a choice was found that reaches the aim."""
    return found is not None and found.min_probability >= aim


def _without(choice: Choice, part: int) -> Choice:
    return tuple(other for other in choice if other != part)
