"""Evaluating (section 3.4): a candidate's cost, and whether it is accepted."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch

from explainers.core.batching import batched
from explainers.core.classes import top_two
from explainers.core.text_classifier import TextClassifier
from explainers.text.distance import Embedder, distance
from explainers.text.drafts import Draft, Proposal
from explainers.text.screening import Screen


@dataclass(frozen=True)
class Candidate:
    draft: Draft
    probability: float
    """Of the target class."""
    distance: float
    cost: float
    verified: bool = False
    """Whether the figures are the real classifier's and not estimates. No other candidate can be accepted."""
    accepted: bool = False


def _log_odds(probability: float) -> float:
    """Scaled to the probability's own slope at one half, so that alpha weighs the same in both."""
    return math.log(max(probability, 1e-30) / max(1 - probability, 1e-7)) / 4


# A confident classifier's probabilities all lie near 0, where only their logarithms show any progress.
PROGRESS: dict[str, Callable[[float], float]] = {"probability": float, "logit": _log_odds}


@dataclass(frozen=True)
class Goal:
    target: int
    threshold: float
    alpha: float
    progress: Callable[[float], float]

    def cost(self, probability: float, distance: float) -> float:
        return -(self.progress(probability) - self.alpha * distance)  # equation 4

    def accepts(self, probabilities: list[float]) -> bool:
        """Equations 5 and 6. From three classes on, the second does not imply the first."""
        return top_two(probabilities)[0] == self.target and probabilities[self.target] >= self.threshold


class Scorer(Protocol):
    async def score(self, parent: Candidate, proposals: list[Proposal]) -> list[Candidate]:
        """A candidate for each filler of each proposal, in order."""


class ExactScorer:
    """Classifies and embeds each draft of one original in full."""

    def __init__(self, classifier: TextClassifier, embedder: Embedder, goal: Goal) -> None:
        self.classifier, self.embedder, self.goal = classifier, embedder, goal
        self.origin = torch.empty(0)

    async def start(self, original: str, probability: float) -> Candidate:
        """The root of the search tree."""
        self.origin = (await batched(self.embedder.embed, [original]))[0].clone()
        return Candidate(Draft(original), probability, 0.0, self.goal.cost(probability, 0.0), verified=True)

    async def verify(self, drafts: list[Draft]) -> list[Candidate]:
        texts = [draft.text for draft in drafts]
        answers = await batched(self.classifier.probabilities, texts)
        embeddings = await batched(self.embedder.embed, texts)
        return list(map(self._candidate, drafts, answers, embeddings))

    async def score(self, parent: Candidate, proposals: list[Proposal]) -> list[Candidate]:
        return await self.verify([draft for proposal in proposals for draft in proposal.drafts])

    def _candidate(self, draft: Draft, probabilities: list[float], embedding: torch.Tensor) -> Candidate:
        probability, moved = probabilities[self.goal.target], distance(self.origin, embedding)
        cost = self.goal.cost(probability, moved)
        return Candidate(draft, probability, moved, cost, verified=True, accepted=self.goal.accepts(probabilities))


class ScreenedScorer:
    """Estimates the probability, and takes the parent's distance until the candidate is verified."""

    def __init__(self, screen: Screen, goal: Goal) -> None:
        self.screen, self.goal = screen, goal

    async def score(self, parent: Candidate, proposals: list[Proposal]) -> list[Candidate]:
        estimates = await batched(self.screen.estimate, proposals)
        return [
            Candidate(draft, probability, parent.distance, self.goal.cost(probability, parent.distance))
            for proposal, estimate in zip(proposals, estimates, strict=True)
            for draft, probability in zip(proposal.drafts, estimate[:, self.goal.target].tolist(), strict=True)
        ]
