"""Adaptation (section 3.1): the path from a query to its guide, and the points on it that explain."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch

from explainers.core.runtime.batching import chunks
from explainers.cvc.queries import Codec, Queries, TensorClassifier, merit, probability_of
from explainers.cvc.retrieval import GuideBatch


@dataclass(frozen=True)
class PathPoint:
    """An input on the path from a query to a guide, with its probability of the target class and its lambda."""

    input: torch.Tensor
    probability: float
    weight: float


@dataclass(frozen=True)
class GuidePath:
    """The path toward one guide, with the counterfactual and the semi-factual on it."""

    query_index: int
    distance: float
    """The distance from the counterfactual to the query."""
    counterfactual: PathPoint
    semifactual: PathPoint | None
    path: torch.Tensor
    """The (steps, ...) inputs along the path."""
    probabilities: list[float]


class Adaptation:
    """Moves queries toward their guides in even steps, and finds where each path reaches the target class."""

    def __init__(self, classifier: TensorClassifier, codec: Codec, steps: int, confidence: float) -> None:
        self.classifier, self.codec, self.confidence = classifier, codec, confidence
        self.weights = [step / (steps - 1) for step in range(steps)]

    def adapt(self, queries: Queries, features: torch.Tensor, guides: GuideBatch) -> Iterator[GuidePath]:
        """Yield the path of each guide that leads to the target class, by the classifier's rough probabilities."""
        codec, weights = self.codec, features.new_tensor(self.weights)
        affordable = queries.paid_for(guides.query_indices, len(weights)).nonzero()[:, 0]
        for rows in filter(len, affordable.split(self._batch_size)):
            indices, deltas = guides.query_indices[rows], guides.deltas[rows]
            along = (
                features[indices, None] - weights[:, None] * deltas[:, None]
            )  # (guides, steps, features), equation 2
            batch = queries[indices]
            paths = codec.paths(codec.decoded(along), batch.inputs, weights)
            yield from self._stops(batch, indices.tolist(), paths, self.classifier.rough_probabilities(paths))

    def checked(self, queries: Queries, results: Iterable[GuidePath]) -> Iterator[GuidePath]:
        """Yield the same paths with their exact probabilities, if by those they still lead to the target class."""
        for batch in chunks(results, self._batch_size):
            indices = [result.query_index for result in batch]
            paths = torch.stack([result.path for result in batch]).to(queries.inputs.device)
            yield from self._stops(queries[indices], indices, paths, self.classifier.probabilities(paths))

    @property
    def _batch_size(self) -> int:
        return max(1, self.codec.batch_size // len(self.weights))

    def _stops(
        self, queries: Queries, query_indices: list[int], paths: torch.Tensor, class_probabilities: torch.Tensor
    ) -> Iterator[GuidePath]:
        """Find the counterfactual and the semi-factual on each path, given the query that belongs to each."""
        codec, wins = self.codec, self.classifier.decision.wins
        of_target, accepted = (
            probability_of(class_probabilities, queries.targets),
            wins(class_probabilities, queries.targets),
        )

        # A path stops at the first point that reaches the confidence, or else at the likeliest in the target class.
        stops = merit(of_target, accepted, self.confidence).argmax(dim=1)
        steps, rows = torch.arange(len(self.weights)), torch.arange(len(stops))
        before = steps.where(wins(class_probabilities, queries.sources) & (steps < stops[:, None]), -1).amax(dim=1)
        distances = codec.distance(codec.as_decoded(paths[rows, stops]), codec.as_decoded(queries.inputs))

        results = (accepted.any(dim=1), stops, before, of_target, distances)
        for query_index, path, *values in zip(
            query_indices, paths.cpu(), *(tensor.tolist() for tensor in results), strict=True
        ):
            valid, stop, last, probabilities, distance = values
            if valid:
                counterfactual, semifactual = (
                    PathPoint(path[step], probabilities[step], self.weights[step]) for step in (stop, last)
                )
                yield GuidePath(
                    query_index, distance, counterfactual, semifactual if last >= 0 else None, path, probabilities
                )
