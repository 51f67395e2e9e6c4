"""The nearest unlike neighbour: the closest training image that the classifier gives the target class."""

from collections.abc import Sequence

import torch

from explainers.image.classifiers.classifier import ImageClassifier
from explainers.image.diversity import visibly_different
from explainers.image.method import NO_IMAGE_IN_TARGET, ImageQuery, stacked, to_array
from explainers.image.records import ImageCounterfactual
from explainers.image.training_images import members_by_class

_CANDIDATES_PER_RESULT = 8
_NUMBERS_AT_ONCE = 2**21


class Neighbours:
    """Training images, by the class that the classifier gives them."""

    def __init__(self, classifier: ImageClassifier, training: torch.Tensor) -> None:
        self.pixels = training
        probabilities = classifier.hardware.within_memory(classifier.probabilities, training).cpu()
        self.probabilities = probabilities
        classes = torch.full((len(training),), -1)
        for candidates in probabilities.topk(2).indices.T:  # With a threshold, the less likely of two may win.
            classes = candidates.where(classifier.decision.wins(probabilities, candidates), classes)
        self.members = members_by_class(classes, classifier.class_count)

    def nearest(self, queries: torch.Tensor, target: int, count: int) -> torch.Tensor:
        """(queries, at most count) row numbers, by squared error in pixels."""
        members, rows = self.members[target], queries.cpu().flatten(1).double()  # Sums of bytes are exact in these.
        errors = [torch.empty(len(rows), 0)]
        for chunk in members.split(max(1, _NUMBERS_AT_ONCE // rows.shape[1])):
            others = self.pixels[chunk].flatten(1).double()
            errors.append(others.square().sum(dim=1) - 2 * rows @ others.T)  # The query's own square changes no rank.
        return members[torch.cat(errors, dim=1).argsort(dim=1, stable=True)[:, :count]]


class Nearest:
    def __init__(self, neighbours: Neighbours, count: int) -> None:
        self.neighbours, self.count = neighbours, count

    def failure(self, query: ImageQuery) -> str:
        return NO_IMAGE_IN_TARGET

    def search(self, batch: Sequence[ImageQuery]) -> list[list[ImageCounterfactual]]:
        queries = stacked(batch)
        pixels, probabilities = self.neighbours.pixels, self.neighbours.probabilities
        results: list[list[ImageCounterfactual]] = [[] for _ in range(len(queries))]
        for target in queries.targets.unique().tolist():
            places = (queries.targets == target).nonzero()[:, 0]
            nearest = self.neighbours.nearest(queries.inputs[places], target, _CANDIDATES_PER_RESULT * self.count)
            for place, rows in zip(places.tolist(), nearest, strict=True):
                chosen = rows[visibly_different(pixels[rows], self.count)].tolist()
                results[place] = [
                    ImageCounterfactual(to_array(pixels[row]), probabilities[row, target].item()) for row in chosen
                ]
        return results
