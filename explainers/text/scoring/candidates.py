"""Evaluating (section 3.4): a candidate's cost, whether it is accepted, and the scorers that find both."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Protocol

import numpy as np
import torch

from explainers.core.classes import Decision
from explainers.core.runtime.batching import batched
from explainers.text.classifiers.transformer import LoadedTextClassifier
from explainers.text.edits.drafts import Draft, Option, Proposal
from explainers.text.scoring.distance import Embedder, distance
from explainers.text.scoring.screening import Screen


def log_odds(probability: float) -> float:
    """Scaled to the probability's own slope at one half, so that alpha weighs the same in both."""
    return math.log(max(probability, 1e-30) / max(1 - probability, 1e-7)) / 4


def log_odds_of_each(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities.clip(1e-30) / (1 - probabilities).clip(1e-7)) / 4


# A confident classifier's probabilities all lie near 0, where only their logarithms show any progress.
PROGRESS: dict[str, Callable[[float], float]] = {"probability": float, "logit": log_odds}


@dataclass(frozen=True)
class Goal:
    decision: Decision
    target: int
    threshold: float
    alpha: float
    progress: Callable[[float], float]
    fluency: float = 0.0

    def accepts(self, probabilities: list[float]) -> bool:
        """Equations 5 and 6. From three classes on, the second does not imply the first."""
        return self.decision.top_two(probabilities)[0] == self.target and probabilities[self.target] >= self.threshold


@dataclass(frozen=True)
class CandidateScore:
    probability: float
    """Of the target class."""
    distance: float
    verified: bool = False
    """Whether the figures are the real classifier's and not estimates. No other verdict can accept."""
    accepted: bool = False


@dataclass(frozen=True, eq=False)
class Candidate:
    """A node of the search tree: its parent's text with one more edit."""

    goal: Goal
    draft: Draft
    verdict: CandidateScore
    parent: "Candidate | None" = field(default=None, repr=False)
    option: Option | None = None
    misfit_beside: float | None = None
    """That of the tokens on the edit's two sides, once they have been read."""

    @property
    def misfit(self) -> float:
        return (self.option.misfit if self.option else 0.0) + (self.misfit_beside or 0.0)

    @cached_property
    def discount(self) -> float:
        """The progress that does not count, because ill-fitting edits made it.

        A share and not a sum, since one edit moves a confident classifier a hundred times less than a doubtful one.
        """
        if self.parent is None:
            return 0.0
        step = self.goal.progress(self.verdict.probability) - self.goal.progress(self.parent.verdict.probability)
        return self.parent.discount + max(0.0, step) * (1 - math.exp(-self.goal.fluency * self.misfit))

    @cached_property
    def cost(self) -> float:
        """Equation 4, with the discount taken off the progress."""
        return self.discount - self.goal.progress(self.verdict.probability) + self.goal.alpha * self.verdict.distance

    def child(self, option: Option, verdict: CandidateScore) -> "Candidate":
        return Candidate(self.goal, self.draft.adding(option.edit), verdict, self, option)

    def by_cost(self) -> float:
        return self.cost


_ROUNDING = 0.05
"""What a low precision may take off a probability."""


class Scorer(Protocol):
    async def verdicts_of(self, parent: Candidate, proposals: list[Proposal]) -> list[CandidateScore]:
        """For each option of each proposal, in order."""

    async def score(self, parent: Candidate, proposals: list[Proposal]) -> list[list[Candidate]]:
        """The children that each proposal gives."""
        verdicts = iter(await self.verdicts_of(parent, proposals))
        return [list(map(parent.child, one.options, islice(verdicts, len(one.options)))) for one in proposals]

    async def confirm(self, children: list[Candidate]) -> list[Candidate]:
        """A last look at those that are kept."""
        return children


def _drafts(proposals: list[Proposal]) -> list[Draft]:
    return [draft for proposal in proposals for draft in proposal.drafts]


class ExactScorer(Scorer):
    """Classifies and embeds each draft of one original in full."""

    def __init__(self, classifier: LoadedTextClassifier, embedder: Embedder, goal: Goal) -> None:
        self.classifier, self.embedder, self.goal = classifier, embedder, goal
        self.origin = torch.empty(0)
        self.verdicts: dict[str, CandidateScore] = {}
        self.asked: set[str] = set()
        self.answers: dict[str, list[float]] = {}

    async def start(self, original: Draft, probability: float) -> Candidate:
        """The root of the search tree."""
        self.origin = (await batched(self.embedder.embed, [original.text]))[0].clone()
        return Candidate(self.goal, original, CandidateScore(probability, 0.0, verified=True), misfit_beside=0.0)

    async def verify(self, drafts: list[Draft], ahead: Sequence[Draft] = ()) -> list[CandidateScore]:
        """No text is verified twice. Those `ahead` share the pass, but count only once they are asked for."""
        if any(draft.text not in self.verdicts for draft in drafts):
            new = {draft.text: draft for draft in [*drafts, *ahead] if draft.text not in self.verdicts}
            self.verdicts.update(zip(new, await self._judge(list(new.values())), strict=True))
        self.asked.update(draft.text for draft in drafts)
        return [self.verdicts[draft.text] for draft in drafts]

    async def verified(self, candidates: list[Candidate], ahead: Sequence[Candidate] = ()) -> list[Candidate]:
        verdicts = await self.verify([one.draft for one in candidates], [one.draft for one in ahead])
        return [replace(one, verdict=verdict) for one, verdict in zip(candidates, verdicts, strict=True)]

    async def accepted_among(self, drafts: list[Draft]) -> dict[Draft, CandidateScore]:
        """The others are spared an embedding."""
        answers = await self._classified(drafts)
        accepted = [draft for draft, answer in zip(drafts, answers, strict=True) if self.goal.accepts(answer)]
        return dict(zip(accepted, await self.verify(accepted), strict=True))

    async def verdicts_of(self, parent: Candidate, proposals: list[Proposal]) -> list[CandidateScore]:
        return await self._judge(_drafts(proposals))

    async def distances(self, drafts: list[Draft]) -> list[float]:
        embeddings = await batched(self.embedder.embed, [draft.text for draft in drafts])
        return [distance(self.origin, embedding) for embedding in embeddings]

    async def _classified(self, drafts: list[Draft]) -> list[list[float]]:
        new = {draft.text: draft.input for draft in drafts if draft.text not in self.answers}
        self.answers.update(zip(new, await batched(self.classifier.probabilities, [*new.values()]), strict=True))
        return [self.answers[draft.text] for draft in drafts]

    async def _judge(self, drafts: list[Draft]) -> list[CandidateScore]:
        answers = await self._classified(drafts)
        return [
            CandidateScore(answer[self.goal.target], moved, True, self.goal.accepts(answer))
            for answer, moved in zip(answers, await self.distances(drafts), strict=True)
        ]


@dataclass(frozen=True)
class RoughScorer(Scorer):
    """Classifies and embeds each draft in full, in the search's precision."""

    exact: ExactScorer

    async def verdicts_of(self, parent: Candidate, proposals: list[Proposal]) -> list[CandidateScore]:
        drafts = _drafts(proposals)
        answers = await batched(self.exact.classifier.rough_probabilities, [draft.input for draft in drafts])
        distances = await self.exact.distances(drafts)
        return [
            CandidateScore(answer[parent.goal.target], moved) for answer, moved in zip(answers, distances, strict=True)
        ]

    async def confirm(self, children: list[Candidate]) -> list[Candidate]:
        """The paper takes accepted children at once, so the likely ones are verified now."""
        least = self.exact.goal.threshold - _ROUNDING
        likely = await self.exact.verified([one for one in children if one.verdict.probability >= least])
        return likely + [one for one in children if one.verdict.probability < least]


@dataclass(frozen=True)
class ScreenedScorer(Scorer):
    """Estimates the probability, and takes the parent's distance until the candidate is verified."""

    screen: Screen

    async def verdicts_of(self, parent: Candidate, proposals: list[Proposal]) -> list[CandidateScore]:
        estimates = await batched(self.screen.estimate, proposals)
        target, moved = parent.goal.target, parent.verdict.distance
        return [CandidateScore(probability, moved) for some in estimates for probability in some[:, target].tolist()]
