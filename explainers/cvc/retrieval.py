"""Retrieval (section 3.1): the guides toward which a query is moved."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch

from explainers.core.runtime.hardware import Hardware
from explainers.cvc.queries import Codec, Queries, TensorClassifier, merit, probability_of
from lightning_modules.c2c_vae import C2CVAE

_ROWS_OF_DELTAS = 8192


class ClassDifferences:
    """Samples a class-to-class VAE's differences between the features of two classes."""

    def __init__(self, model: C2CVAE, classes: Sequence[int], hardware: Hardware) -> None:
        """Move the model to the device. `classes` has the C2C-VAE's number for each of the classifier's classes."""
        self.network = model.network.float().eval().to(hardware.device)
        self.density = model.density.float().to(hardware.device)
        self.classes = torch.tensor(classes, device=hardware.device)
        self.hardware = hardware

    def draw(self, queries: Queries, samples: int, sigma: float) -> torch.Tensor:
        """Draw (queries, samples, features) deltas by equation 1. A guide's features are the query's minus a delta."""
        draws = sigma * queries.normal_draws(samples, self.network.latent_size)
        pairs = (self.classes[classes].repeat_interleave(samples) for classes in (queries.sources, queries.targets))
        size = self.hardware.reduced_budget(_ROWS_OF_DELTAS * self.hardware.scale)
        batches = zip(*(rows.split(size) for rows in (draws.flatten(0, 1), *pairs)), strict=True)
        with self.hardware.reduced_precision(transformer=False):
            return torch.cat([self.network.deltas(*batch) for batch in batches]).unflatten(0, draws.shape[:2])

    def negative_log_probability(self, features: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        """Return the negative log-probability that each row of features is in its class, by the training examples."""
        return self.density.negative_log_probability(features, self.classes[classes])


MOST_DRAWS = 10
"""The most times that K guides are drawn for a query, ever more widely, while none is in the target class."""
_FIRST_CHECK = 8


@dataclass(frozen=True)
class GuideBatch:
    """The guides of a batch of queries. Each query may have any number of them."""

    query_indices: torch.Tensor
    """The (guides,) index of the query to which each guide belongs."""
    deltas: torch.Tensor
    """The (guides, features) differences: each query's features minus its guide's."""


class Retrieval(Protocol):
    """A way to find guides for queries."""

    def retrieve(self, queries: Queries, features: torch.Tensor, count: int) -> GuideBatch:
        """Return at most `count` guides for each query."""


@dataclass(frozen=True)
class NearestGuides:
    """The paper's retrieval, which draws K guides and keeps those nearest to the query."""

    differences: ClassDifferences
    codec: Codec
    samples: int
    sigma: float
    typical_share: float = 1
    """Only this share of the K is decoded: those most like the target class's training examples."""

    def retrieve(self, queries: Queries, features: torch.Tensor, count: int) -> GuideBatch:
        deltas = self.draw(queries, features)[:, :count]
        query_indices = torch.arange(len(queries)).repeat_interleave(deltas.shape[1])
        return GuideBatch(query_indices, deltas.flatten(0, 1))

    def draw(self, queries: Queries, features: torch.Tensor, widening: float = 1) -> torch.Tensor:
        """Draw (queries, at most K, features) deltas, with the nearest guide's first. Nothing decoded is kept."""
        deltas = self.differences.draw(queries, self.samples, widening * self.sigma)

        def atypicality(guides: torch.Tensor, query_indices: torch.Tensor) -> torch.Tensor:
            return self.differences.negative_log_probability(guides, queries.targets[query_indices])

        def distance(guides: torch.Tensor, query_indices: torch.Tensor) -> torch.Tensor:
            return self.codec.distance(self.codec.decoded(guides), self.codec.as_decoded(queries.inputs[query_indices]))

        typical = self._sorted(deltas, features, atypicality)[:, : math.ceil(self.typical_share * self.samples)]
        return self._sorted(typical, features, distance)

    def _sorted(
        self, deltas: torch.Tensor, features: torch.Tensor, key: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
    ) -> torch.Tensor:
        """Sort each query's deltas by `key`, which gets chunks of guides' features and their queries' indices."""
        guides = (features[:, None] - deltas).flatten(0, 1)
        query_indices, size = torch.arange(len(guides)) // deltas.shape[1], self.codec.batch_size
        keys = torch.cat(list(map(key, guides.split(size), query_indices.split(size))))
        return deltas.take_along_dim(keys.view(deltas.shape[:2]).argsort(dim=1, stable=True)[..., None], dim=1)


@dataclass(frozen=True)
class AcceptedGuides:
    """A retrieval that keeps the nearest guides that the classifier gives the target class.

    The nearest guide of all has often not changed class.
    """

    nearest: NearestGuides
    classifier: TensorClassifier
    confidence: float
    reserve: int
    """The queries that are kept for what follows retrieval."""

    def retrieve(self, queries: Queries, features: torch.Tensor, count: int) -> GuideBatch:
        pending = torch.arange(len(queries))
        found = []
        for attempt in range(MOST_DRAWS):
            deltas = self.nearest.draw(queries[pending], features[pending], widening=1 + attempt / 5)
            merits = self._merits(queries[pending], features[pending, None] - deltas, count)
            best = merits.argsort(dim=1, descending=True, stable=True)[:, :count]
            rows, ranks = (merits.gather(1, best) > 0).nonzero().T
            found.append((pending[rows], deltas[rows, best[rows, ranks]]))
            pending = pending[merits.amax(dim=1) == 0]
            if not len(pending):
                break
        return GuideBatch(*map(torch.cat, zip(*found, strict=True)))

    def _merits(self, queries: Queries, guides: torch.Tensor, count: int) -> torch.Tensor:
        """Return (queries, K) merits. Guides are classified nearest first, until `count` reach the confidence."""
        codec = self.nearest.codec
        merits = torch.zeros(guides.shape[:2])
        start, size = 0, _FIRST_CHECK
        while start < merits.shape[1] and len(rows := ((merits == 1).sum(dim=1) < count).nonzero()[:, 0]):
            if not len(rows := rows[queries.paid_for(rows, min(size, merits.shape[1] - start), self.reserve)]):
                break
            for chunk in rows.split(max(1, codec.batch_size // size)):
                decoded = codec.decoded(guides[chunk, start : start + size])
                probabilities = self.classifier.rough_probabilities(codec.as_inputs(decoded))
                targets = queries.targets[chunk]
                merits[chunk, start : start + size] = merit(
                    probability_of(probabilities, targets),
                    self.classifier.decision.wins(probabilities, targets),
                    self.confidence,
                )
            start, size = start + size, min(2 * size, max(_FIRST_CHECK, codec.batch_size))
        return merits
