"""Adaptation (section 3.1): the path from a query to its guide, and the points on it that explain."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from explainers.cvc.queries import Codec, Queries, TensorClassifier, merit, probability_of
from explainers.cvc.retrieval import GuideBatch


@dataclass(frozen=True)
class PathPoint:
    input: torch.Tensor
    probability: float
    weight: float


@dataclass(frozen=True)
class GuidePath:
    """What one guide's path gives."""

    owner: int
    distance: float
    counterfactual: PathPoint
    semifactual: PathPoint | None
    path: torch.Tensor
    """(steps, ...) inputs"""
    probabilities: list[float]


class Adaptation:
    def __init__(self, classifier: TensorClassifier, codec: Codec, steps: int, confidence: float) -> None:
        self.classifier, self.codec, self.confidence = classifier, codec, confidence
        self.weights = [step / (steps - 1) for step in range(steps)]

    def adapt(self, queries: Queries, features: torch.Tensor, guides: GuideBatch) -> Iterator[GuidePath]:
        """The counterfactual of each guide whose path reaches the target class."""
        size = max(1, self.codec.batch_size // len(self.weights))
        for start in range(0, len(guides.owners), size):
            owners, deltas = guides.owners[start : start + size], guides.deltas[start : start + size]
            yield from self._adapt(queries[owners], features[owners], deltas, owners.tolist())

    def _adapt(
        self, queries: Queries, features: torch.Tensor, deltas: torch.Tensor, owners: list[int]
    ) -> Iterator[GuidePath]:
        codec, weights = self.codec, features.new_tensor(self.weights)
        along = features[:, None] - weights[:, None] * deltas[:, None]  # (guides, steps, features), equation 2
        paths = codec.paths(codec.decoded(along), queries.inputs, weights)
        answers = self.classifier.probabilities(paths)
        wins = self.classifier.decision.wins
        reached, accepted = probability_of(answers, queries.targets), wins(answers, queries.targets)

        # The first point that is sure enough, and failing that the likeliest accepted one.
        stops = merit(reached, accepted, self.confidence).argmax(dim=1)
        steps, rows = torch.arange(len(weights), device=stops.device), torch.arange(len(stops), device=stops.device)
        before = steps.where(wins(answers, queries.sources) & (steps < stops[:, None]), -1).amax(dim=1)
        distances = codec.distance(codec.as_decoded(paths[rows, stops]), codec.as_decoded(queries.inputs))

        results = (accepted.any(dim=1), stops, before, reached, distances)
        for owner, path, *figures in zip(owners, paths.cpu(), *(one.tolist() for one in results), strict=True):
            valid, stop, last, probabilities, distance = figures
            if valid:
                counterfactual, semifactual = (
                    PathPoint(path[step], probabilities[step], self.weights[step]) for step in (stop, last)
                )
                yield GuidePath(
                    owner, distance, counterfactual, semifactual if last >= 0 else None, path, probabilities
                )
