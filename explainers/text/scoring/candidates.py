"""Scores candidate texts: their cost, and whether they are accepted as counterfactuals.

This is section 3.4 of the TIGTEC paper, to which the equation numbers refer.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Protocol

import numpy as np
import torch

from explainers.core.budget import QueryBudget
from explainers.core.classes import Decision
from explainers.core.runtime.batching import batched
from explainers.text.classifiers.transformer import LoadedTextClassifier
from explainers.text.edits.drafts import Draft, EditOption, Proposal
from explainers.text.scoring.distance import Embedder, distance
from explainers.text.scoring.screening import Screen


def log_odds(probability: float) -> float:
    """The log-odds, scaled to have the probability's slope at one half, so that alpha weighs the same in both."""
    return math.log(max(probability, 1e-30) / max(1 - probability, 1e-7)) / 4


def log_odds_of_each(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities.clip(1e-30) / (1 - probabilities).clip(1e-7)) / 4


# A confident classifier's probabilities all lie near 0, where only their logarithms show any progress.
PROGRESS: dict[str, Callable[[float], float]] = {"probability": float, "logit": log_odds}


@dataclass(frozen=True)
class Goal:
    """What a search must reach, and how it weighs a candidate's progress, distance and fluency."""

    decision: Decision
    target: int
    min_probability: float
    """The least probability of the target class that is accepted."""
    alpha: float
    """The weight of the distance in the cost."""
    progress: Callable[[float], float]
    """Turns the target's probability into the figure that the cost rewards."""
    fluency: float = 0.0
    """The weight of the fluency penalty."""
    budget: QueryBudget = field(default_factory=QueryBudget, compare=False)

    def accepts(self, probabilities: list[float]) -> bool:
        """Whether the target is the predicted class (equation 5) and reaches `min_probability` (equation 6).

        With three classes or more, the second does not imply the first.
        """
        return (
            self.decision.top_two(probabilities)[0] == self.target
            and probabilities[self.target] >= self.min_probability
        )


@dataclass(frozen=True)
class CandidateScore:
    """What is known or estimated of a candidate's text."""

    probability: float
    """The probability of the target class."""
    distance: float
    verified: bool = False
    """Whether the figures are the real classifier's and not estimates. Only a verified score can be accepted."""
    accepted: bool = False


@dataclass(frozen=True, eq=False)
class Candidate:
    """A node of the search tree: its parent's text with one more edit."""

    goal: Goal
    draft: Draft
    score: CandidateScore
    parent: "Candidate | None" = field(default=None, repr=False)
    option: EditOption | None = None
    context_penalty: float | None = None
    """The penalty for how badly the edit fits the tokens on its two sides. It is None until that is measured."""

    @property
    def penalty(self) -> float:
        """The fluency penalty of the candidate's last edit."""
        return (self.option.penalty if self.option else 0.0) + (self.context_penalty or 0.0)

    @cached_property
    def discount(self) -> float:
        """The progress that does not count, because it was made by edits that are not fluent.

        It is a share of each edit's progress and not a fixed amount, since one edit moves a confident classifier a
        hundred times less than a doubtful one.
        """
        if self.parent is None:
            return 0.0
        step = self.goal.progress(self.score.probability) - self.goal.progress(self.parent.score.probability)
        return self.parent.discount + max(0.0, step) * (1 - math.exp(-self.goal.fluency * self.penalty))

    @cached_property
    def cost(self) -> float:
        """The search's priority, lowest first: the weighted distance minus the discounted progress (equation 4)."""
        return self.discount - self.goal.progress(self.score.probability) + self.goal.alpha * self.score.distance

    def child(self, option: EditOption, score: CandidateScore) -> "Candidate":
        return Candidate(self.goal, self.draft.adding(option.edit), score, self, option)

    def by_cost(self) -> float:
        return self.cost


_ROUNDING = 0.05
"""The most that a low precision is assumed to take off a probability."""


class Scorer(Protocol):
    """Scores the children that proposed edits make of a candidate, exactly or by an estimate."""

    async def scores_of(self, parent: Candidate, proposals: list[Proposal]) -> list[CandidateScore]:
        """The score of each option of each proposal, in order."""

    async def score(self, parent: Candidate, proposals: list[Proposal]) -> list[list[Candidate]]:
        """The children that each proposal gives."""
        scores = iter(await self.scores_of(parent, proposals))
        return [
            list(map(parent.child, proposal.options, islice(scores, len(proposal.options)))) for proposal in proposals
        ]

    async def confirm(self, children: list[Candidate]) -> list[Candidate]:
        """The children that the search keeps, after any closer scoring that this scorer gives them."""
        return children


def _drafts(proposals: list[Proposal]) -> list[Draft]:
    return [draft for proposal in proposals for draft in proposal.drafts]


class ExactScorer(Scorer):
    """Classifies and embeds each draft of one original in full."""

    def __init__(self, classifier: LoadedTextClassifier, embedder: Embedder, goal: Goal) -> None:
        self.classifier, self.embedder, self.goal = classifier, embedder, goal
        self.origin = torch.empty(0)
        """The embedding of the original text."""
        self.scores: dict[str, CandidateScore] = {}
        self.asked: set[str] = set()
        """The texts whose exact scores the search has asked for. Those that were only prefetched are left out."""
        self.answers: dict[str, list[float]] = {}
        """The class probabilities of each text that has been classified."""

    async def start(self, original: Draft, probability: float) -> Candidate:
        """Embed the original, and return the root of the search tree."""
        self.origin = (await batched(self.embedder.embed, [original.text]))[0].clone()
        return Candidate(self.goal, original, CandidateScore(probability, 0.0, verified=True), context_penalty=0.0)

    async def verify(self, drafts: list[Draft], ahead: Sequence[Draft] = ()) -> list[CandidateScore]:
        """The exact score of each draft. No text is verified twice.

        The drafts `ahead` are prefetched: they are scored in the same forward pass, and cached for a later call.
        """
        if any(draft.text not in self.scores for draft in drafts):
            new = {draft.text: draft for draft in [*drafts, *ahead] if draft.text not in self.scores}
            self.scores.update(zip(new, await self._exact_scores(list(new.values())), strict=True))
        self.asked.update(draft.text for draft in drafts)
        return [self.scores[draft.text] for draft in drafts]

    async def verified(self, candidates: list[Candidate], ahead: Sequence[Candidate] = ()) -> list[Candidate]:
        """The candidates with their exact scores."""
        scores = await self.verify(
            [candidate.draft for candidate in candidates], [candidate.draft for candidate in ahead]
        )
        return [replace(candidate, score=score) for candidate, score in zip(candidates, scores, strict=True)]

    async def accepted_among(self, drafts: list[Draft]) -> dict[Draft, CandidateScore]:
        """The accepted drafts with their scores. The others are classified but not embedded."""
        answers = await self._classified(drafts)
        accepted = [draft for draft, answer in zip(drafts, answers, strict=True) if self.goal.accepts(answer)]
        return dict(zip(accepted, await self.verify(accepted), strict=True))

    async def scores_of(self, parent: Candidate, proposals: list[Proposal]) -> list[CandidateScore]:
        return await self._exact_scores(_drafts(proposals))

    async def distances(self, drafts: list[Draft]) -> list[float]:
        embeddings = await batched(self.embedder.embed, [draft.text for draft in drafts])
        return [distance(self.origin, embedding) for embedding in embeddings]

    async def _classified(self, drafts: list[Draft]) -> list[list[float]]:
        new = {draft.text: draft.input for draft in drafts if draft.text not in self.answers}
        self.goal.budget.pay_for(new.values())
        self.answers.update(zip(new, await batched(self.classifier.probabilities, [*new.values()]), strict=True))
        return [self.answers[draft.text] for draft in drafts]

    async def _exact_scores(self, drafts: list[Draft]) -> list[CandidateScore]:
        answers = await self._classified(drafts)
        return [
            CandidateScore(answer[self.goal.target], draft_distance, True, self.goal.accepts(answer))
            for answer, draft_distance in zip(answers, await self.distances(drafts), strict=True)
        ]


@dataclass(frozen=True)
class RoughScorer(Scorer):
    """Classifies and embeds each draft in full, but in the reduced --precision, so that its scores are estimates."""

    exact: ExactScorer

    async def scores_of(self, parent: Candidate, proposals: list[Proposal]) -> list[CandidateScore]:
        drafts = _drafts(proposals)
        parent.goal.budget.pay_for(inputs := [draft.input for draft in drafts])
        answers = await batched(self.exact.classifier.rough_probabilities, inputs)
        distances = await self.exact.distances(drafts)
        return [
            CandidateScore(answer[parent.goal.target], draft_distance)
            for answer, draft_distance in zip(answers, distances, strict=True)
        ]

    async def confirm(self, children: list[Candidate]) -> list[Candidate]:
        """Verify the children that are likely to be accepted, since the paper takes accepted children at once."""
        least = self.exact.goal.min_probability - _ROUNDING
        likely = await self.exact.verified([child for child in children if child.score.probability >= least])
        return likely + [child for child in children if child.score.probability < least]


@dataclass(frozen=True)
class ScreenedScorer(Scorer):
    """Estimates the probability, and takes the parent's distance until the candidate is verified."""

    screen: Screen

    async def scores_of(self, parent: Candidate, proposals: list[Proposal]) -> list[CandidateScore]:
        parent.goal.budget.pay_for(draft.input for draft in _drafts(proposals))
        estimates = await batched(self.screen.estimate, proposals)
        target, parent_distance = parent.goal.target, parent.score.distance
        return [
            CandidateScore(probability, parent_distance)
            for estimate in estimates
            for probability in estimate[:, target].tolist()
        ]
