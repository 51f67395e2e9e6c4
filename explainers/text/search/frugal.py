"""The search for a classifier whose queries are slow or cost money.

A surrogate ranks the words and their edits, and only the best few edits are asked about in each round. The one that
gains most is kept, until the text is accepted. Where the answers show no gain, as with class names alone, or where the
queries run short, ever more of the best edits are applied at once. Needless edits are undone at the end.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from explainers.core.choice import UNASKED, Choice, Chooser, Verdict, affordable_verdicts
from explainers.core.digests import content_seed
from explainers.core.runtime.batching import answers_despite_failures, batched
from explainers.text.classifiers.inputs import paired
from explainers.text.edits import english
from explainers.text.edits.drafts import Draft, EditOption
from explainers.text.edits.sites import EditSite, fits_beside
from explainers.text.edits.words import words_in
from explainers.text.importance import ImportanceQuery, Ranking, keeping
from explainers.text.models import SearchParts
from explainers.text.proposers.proposals import Gap
from explainers.text.records import Edit
from explainers.text.scoring.candidates import CandidateScore, Goal
from explainers.text.scoring.shortlist import CLASS_WEIGHT
from explainers.text.scoring.surrogate import Surrogate
from explainers.text.search.beliefs import Beliefs, PossibleEdit
from explainers.text.search.results import SearchResult
from explainers.text.search.tree import TreeSearch
from explainers.text.settings import TextSettings

_ROUNDS = 2
_MOST_ROUNDS = 4
"""The rounds of queries before an edit is kept: as a rule, and while the best one covers little of the way."""
_ENOUGH_OF_THE_WAY = 0.25
_MOST_OF_A_KIND = 2
"""The most edits of one round that are at the same word, and the most that put in the same word."""
_OPTIMISM = 0.5
"""The standard deviations that are added to an edit's expected gain, so that uncertain edits get tried."""
_SIMILARITY_WEIGHT, _USUAL_COSINE = 6.0, 0.25
"""The nats taken off an edit's penalty for each unit of the new word's cosine to the old one, above the usual."""
_STACKS = (2, 3, 5, 8, 12, 20, 32)
"""The numbers of edits that are applied at once."""
_STACKINGS = ((1, 0), (0.5, 0), (0, 0), *[(0.25, 0.5)] * 16)
"""For each try at that, the weight of fluency, and the standard deviations of noise that vary the choice of edits."""
_RESERVE = 0.25
"""The share of a limited budget that is kept for applying edits at once, and for undoing needless ones."""
_MOST_OCCLUSIONS = 48


@dataclass(frozen=True)
class SurrogateImportance:
    """Weighs a word by how much the surrogate says that it speaks for the predicted class, or else by occlusion."""

    surrogate: Surrogate
    source: int

    def direction(self, target: int, pair: str | None) -> np.ndarray | None:
        """The surrogate's weights, if it has any. Beside a pair it has none, since its probes are single texts."""
        return self.surrogate.direction(self.source, target) if pair is None else None

    def weigh(self, queries: list[ImportanceQuery]) -> list[list[float]]:
        return [self._weigh(query).tolist() for query in queries]

    def _weigh(self, query: ImportanceQuery) -> np.ndarray:
        words = [query.text[start:end] for start, end in query.words]
        if (direction := self.direction(query.target, query.pair)) is None:
            return self._by_occlusion(query) + 1e-6 * np.array([not english.is_grammatical(word) for word in words])
        return -self.surrogate.features(list(map(_content_words, words))) @ direction

    def _by_occlusion(self, query: ImportanceQuery) -> np.ndarray:
        """Leave out each word, or each run of words if that would take more than a third of the budget."""
        places = np.arange(len(query.words))
        runs = np.array_split(places, max(1, int(min(len(places), _MOST_OCCLUSIONS, query.budget.left / 3))))
        variants = [paired(keeping(query, (~np.isin(places, run)).tolist()), query.pair) for run in runs]
        weights = np.zeros(len(places))
        if len(runs) > 1 and all(query.budget.affordable([query.input, *variants])):
            answers = answers_despite_failures(self.surrogate.classifier.rough_probabilities, [query.input, *variants])
            whole, *others = (Verdict(answer[query.target], False).log_odds if answer else None for answer in answers)
            for run, log_odds in zip(runs, others, strict=True):
                weights[run] = 0 if log_odds is None or whole is None else (log_odds - whole) / len(run)
        return weights


def _content_words(phrase: str) -> set[str]:
    return {word for word in words_in(phrase) if not english.is_grammatical(word)}


class FrugalSearch(TreeSearch):
    """The search for counterfactuals of one text with few queries. It follows one path, and grows no tree."""

    def __init__(
        self, parts: SearchParts, settings: TextSettings, goal: Goal, sites: list[EditSite], source: int
    ) -> None:
        """`source` is the predicted class."""
        super().__init__(parts, settings, goal, sites)
        assert parts.surrogate is not None
        self.importance, self.beliefs = SurrogateImportance(parts.surrogate, source), Beliefs()
        chosen = self.importance if settings.importance == "auto" else parts.importance
        self.ranking = Ranking(chosen, sites, goal, anew=False)
        self.round_size = settings.shortlist or settings.topk
        self.verdicts: dict[str, Verdict] = {}
        self.used: set[Edit] = set()
        """The edits of earlier results and of dead ends, which are not tried again."""
        self.opened = 0
        """The number of words, from the most important on, whose edits are among the beliefs."""

    async def run(self, original: Draft, probability: float, warm_start: Draft | None = None) -> list[SearchResult]:
        self.original, self.sites = original, await self.ranking.of(original)
        self.verdicts[original.text] = Verdict(probability, False)
        start = warm_start or original
        while not (self.results.complete or self.goal.budget.ran_out):
            draft = await self._greedy(start)
            accepted = draft if (await self._ask([draft]))[0].accepted else await self._stacked(draft)
            if accepted is not None:
                draft = await self._shrunk(await self._trimmed(accepted))
                self._take(draft)
            if start is original and self.used.issuperset(draft.edits):
                break
            self.used.update(draft.edits)
            start = original
        return self.results.best_first()

    async def _ask(self, drafts: list[Draft]) -> list[Verdict]:
        """The verdict on each draft. One on which the classifier fails, or that cannot be paid for, is `UNASKED`."""

        async def classify(new: list[Draft]) -> Iterator[Verdict]:
            answers = await batched(self.parts.answers_despite_failures, [draft.input for draft in new])
            target, accepts = self.goal.target, self.goal.accepts
            return (Verdict(answer[target], accepts(answer)) if answer else UNASKED for answer in answers)

        new = list({draft.text: draft for draft in drafts if draft.text not in self.verdicts}.values())
        verdicts = await affordable_verdicts(new, self.goal.budget.affordable(draft.input for draft in new), classify)
        self.verdicts.update(zip((draft.text for draft in new), verdicts, strict=True))
        return [self.verdicts[draft.text] for draft in drafts]

    async def _greedy(self, draft: Draft) -> Draft:
        """Add the edit that gains most, again and again. Return an accepted draft, or else the furthest one."""
        budget, rounds = self.goal.budget, 0
        (current,) = await self._ask([draft])
        reserve = _RESERVE * (budget.limit or 0)
        while budget.left >= reserve + len(draft.edits) + 1 and self.words_masked < self.settings.early_stop:
            await self._open(self.settings.beam_width * (1 + rounds // _ROUNDS) + len(draft.edits))
            if not (edits := await self._next_round(draft)):
                break
            self.words_masked += len(edits)
            verdicts = await self._ask([draft.adding(edit.edit) for edit in edits])
            for edit, verdict in zip(edits, verdicts, strict=True):
                self.beliefs.observe(draft, edit, 0 if verdict is UNASKED else verdict.log_odds - current.log_odds)
            if accepted := [edit for edit, verdict in zip(edits, verdicts, strict=True) if verdict.accepted]:
                return draft.adding(min(accepted, key=lambda edit: edit.penalty).edit)
            gains = {edit: gain for edit, gain in self.beliefs.gains_at(draft).items() if self._may_add(draft, edit)}
            if (rounds := rounds + 1) < _ROUNDS:
                continue
            best = max(gains, key=lambda edit: gains[edit] * self._discount(edit))
            way = Verdict(self.goal.min_probability, True).log_odds - current.log_odds
            if gains[best] > (_ENOUGH_OF_THE_WAY * way if rounds < _MOST_ROUNDS else 0):
                draft, rounds = draft.adding(best.edit), 0
                (current,) = await self._ask([draft])
            elif not any(gains.values()):
                break
        return draft

    async def _next_round(self, draft: Draft) -> list[PossibleEdit]:
        """The most promising edits that have not been tried on this draft, spread over words and fillers."""
        tried = self.beliefs.gains_at(draft)
        edits = [edit for edit in self.beliefs.edits if edit not in tried and self._may_add(draft, edit)]
        if not edits:
            return []
        means, deviations = self.beliefs.expected(edits)
        hopes = dict(zip(edits, np.logaddexp(0, 4 * (means + _OPTIMISM * deviations)).tolist(), strict=True))
        for _ in range(4):
            chosen, uses = list[PossibleEdit](), Counter[object]()
            for edit in sorted(edits, key=lambda edit: -hopes[edit] * self._discount(edit)):
                if len(chosen) < self.round_size and max(uses[edit.site], uses[edit.edit.new]) < _MOST_OF_A_KIND:
                    chosen.append(edit)
                    uses.update([edit.site, edit.edit.new])
            if not await self._measure_fit(chosen):
                break
        return chosen

    async def _measure_fit(self, edits: list[PossibleEdit]) -> bool:
        """Add to each edit's penalty how badly it fits the words beside it. Return whether any had lacked that."""
        new = [edit for edit in edits if self.settings.neighbours and not edit.fit_is_measured]
        penalties = await self.parts.context_penalty.measure(
            [(self.original, edit.edit) for edit in new], self.goal.target
        )
        for edit, penalty in zip(new, penalties, strict=True):
            edit.penalty, edit.fit_is_measured = edit.penalty + penalty, True
        return bool(new)

    async def _stacked(self, base: Draft) -> Draft | None:
        """Apply ever more of the best edits at once, until the text is accepted. Later tries are bolder."""
        await self._open(_STACKS[-1])
        if not (edits := [edit for edit in self.beliefs.edits if self._may_add(base, edit)]):
            return None
        means, deviations = self.beliefs.expected(edits)
        random = np.random.default_rng(content_seed(self.settings.seed, base.text.encode()))
        for care, doubt in _STACKINGS:
            gains = dict(zip(edits, means + doubt * deviations * random.normal(size=len(edits)), strict=True))
            draft, uses, drafts = base, Counter[str](), list[Draft]()
            for edit in sorted(edits, key=lambda edit: -gains[edit] * self._discount(edit) ** care):
                if (
                    len(drafts) < _STACKS[-1]
                    and uses[edit.edit.new] < _MOST_OF_A_KIND
                    and fits_beside(draft, edit.edit)
                ):
                    drafts.append(draft := draft.adding(edit.edit))
                    uses[edit.edit.new] += 1
            for size in _STACKS[2::2] if doubt else _STACKS:
                if (await self._ask([stack := drafts[:size][-1]]))[0].accepted:
                    return stack
        return None

    async def _trimmed(self, draft: Draft) -> Draft:
        """The accepted draft without its needless edits. Those that fit worst are undone first."""
        if not self.settings.prune:
            return draft

        def with_only(choice: Choice) -> Draft:
            return replace(draft, edits=tuple(draft.edits[part] for part in choice))

        penalties = {edit.edit: edit.penalty for edit in self.beliefs.edits}
        costs = [1 + penalties.get(edit, 0) for edit in draft.edits]
        chooser = Chooser(costs, lambda choices: self._ask(list(map(with_only, choices))))
        chosen = await chooser.trim(tuple(range(len(costs))), self.goal.min_probability)
        return with_only(chosen.parts) if chosen else draft

    async def _shrunk(self, draft: Draft) -> Draft:
        """Try to do with one edit fewer, by combining those that gained most when they were tried."""
        gains = self.beliefs.largest_gains()
        for care in (0.5, 0):
            smaller = self.original
            for edit in sorted(gains, key=lambda edit: -gains[edit] * self._discount(edit) ** care):
                if len(smaller.edits) < len(draft.edits) - 1 and self._may_add(smaller, edit):
                    smaller = smaller.adding(edit.edit)
            if (
                self.settings.prune
                and self.goal.budget.left > len(draft.edits)
                and (await self._ask([smaller]))[0].accepted
            ):
                return await self._shrunk(await self._trimmed(smaller))
        return draft

    def _take(self, draft: Draft) -> None:
        score = CandidateScore(self.verdicts[draft.text].probability, 0.0, verified=True, accepted=True)
        penalty = sum(edit.penalty for edit in self.beliefs.edits if edit.edit in draft.edits)
        self.results.found[draft.text] = SearchResult(draft, score, penalty)

    async def _open(self, count: int) -> None:
        """Add the edits of the `count` most important words to the beliefs, if they are not there yet."""
        first, self.opened = self.opened, max(self.opened, min(count, len(self.sites)))
        gaps = [Gap(self.original, site, self.goal) for site in self.sites[first : self.opened]]
        for rank, proposal in enumerate(await self.parts.generator.fill(gaps) if gaps else (), first):
            self.beliefs.edits += self._possible_edits(rank, proposal.options) if proposal.options else []

    def _possible_edits(self, rank: int, options: list[EditOption]) -> list[PossibleEdit]:
        """The options at one word with the surrogate's guesses. New words that suit the target cost less."""
        surrogate, target = self.importance.surrogate, self.goal.target
        swaps = [(_content_words(option.edit.old), _content_words(option.edit.new)) for option in options]
        removed = surrogate.features([old - new for old, new in swaps])
        added = surrogate.features([new - old for old, new in swaps])
        if (direction := self.importance.direction(target, self.original.pair)) is not None:
            guesses = (added - removed) @ direction
        else:
            direction = surrogate.direction_of_names(self.importance.source, target)
            weights = {start: max(0, weight) for start, _, weight in self.ranking.original_weights}
            guesses = added @ direction + weights[self.sites[rank].word.start] / (max(weights.values()) or 1)
        meanings = _unit(added)
        unlikeness = _USUAL_COSINE - (meanings * _unit(removed)).sum(axis=1)
        class_surprisals = np.logaddexp(0, -added @ direction / surrogate.spread(direction))
        extras = _SIMILARITY_WEIGHT * unlikeness + CLASS_WEIGHT * class_surprisals
        return [
            PossibleEdit(option.edit, rank, max(0.0, option.penalty + extra), guess, meaning)
            for option, guess, meaning, extra in zip(options, guesses, meanings, extras.tolist(), strict=True)
        ]

    def _may_add(self, draft: Draft, edit: PossibleEdit) -> bool:
        return edit.edit not in self.used and fits_beside(draft, edit.edit)

    def _discount(self, edit: PossibleEdit) -> float:
        return math.exp(-self.goal.fluency * edit.penalty)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
