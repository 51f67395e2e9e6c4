"""PIECE (Kenny and Keane, AAAI 2021): make a query's exceptional features normal for the target, and render them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import stats

from datamodules.messages import require
from explainers.cvc.queries import Queries
from explainers.image.classifiers.classifier import LoadedImageClassifier, PenultimateFeatures
from explainers.image.method import NO_IMAGE_IN_TARGET, ImageQuery, quantized, stacked, to_array
from explainers.image.records import ImageCounterfactual, Semifactual
from explainers.image.training_images import members_by_class
from lightning_modules.networks.generative import Generator

EXCEPTIONAL = 0.05
"""A feature's value is exceptional for a class if its probability there is below this."""


class Distribution(Protocol):
    """The methods of a frozen scipy distribution that a hurdle model calls."""

    def mean(self) -> float: ...

    def cdf(self, value: float, /) -> float: ...


@dataclass(frozen=True)
class Hurdle:
    """A hurdle model of one feature in one class: the value is either zero or drawn from a distribution F."""

    theta: float
    """The share of non-zero values."""
    distribution: Distribution
    """F, the distribution of the non-zero values."""

    @classmethod
    def fit(cls, values: NDArray[np.floating]) -> "Hurdle":
        """Fit the model. F is the best of a normal, a gamma and an exponential fit by the Kolmogorov-Smirnov test."""
        active = np.sort(values[values != 0]).astype(np.float64)
        if len(active) == 0:
            return cls(0.0, stats.norm(0, 1))
        fits = [stats.norm(active.mean(), max(active.std(), 1e-9))]
        if active[0] > 0 and active.std() > 1e-4 * active.mean():
            fits += [family(*family.fit(active, floc=0)) for family in (stats.gamma, stats.expon)]
        best = min(fits, key=lambda fit: stats.ks_1samp(active, fit.cdf, method="asymp").statistic)
        return cls(len(active) / len(values), best)

    @property
    def expected(self) -> float:
        return self.theta * float(self.distribution.mean())

    def probability(self, value: float) -> float:
        """Return the probability of a value at least as extreme as this one."""
        if value == 0:
            return 1 - self.theta
        below = float(self.distribution.cdf(value))
        return self.theta * min(below, 1 - below)


def exceptional_changes(
    features: NDArray[np.floating], hurdles: list[Hurdle], weights: NDArray[np.floating]
) -> list[tuple[int, float]]:
    """Return the index and the new value of each feature to change, least probable first.

    `weights` are those of the last layer that lead from the features to the target's logit.
    """
    changes = []
    for index, (value, hurdle) in enumerate(zip(features.tolist(), hurdles, strict=True)):
        probability = hurdle.probability(value)
        # Raising a feature that counts against the target, or lowering one that counts for it, would hurt.
        if probability < EXCEPTIONAL and (hurdle.expected - value) * weights[index] > 0:
            changes.append((probability, index, hurdle.expected))
    return [(index, value) for _, index, value in sorted(changes)]


INVERSION_RATE, MOST_INVERSION_STEPS = 0.1, 1000
PATIENCE, LEAST_GAIN = 50, 0.01
RENDERING_RATE, RENDERING_STEPS = 0.01, 300


class Piece:
    """`--method piece`: changes the query's exceptional features, and renders the result with a GAN.

    It takes one query at a time, because hundreds of descent steps would magnify a batch's rounding into other images.
    """

    def __init__(self, classifier: LoadedImageClassifier, generator: Generator, training: torch.Tensor) -> None:
        features = PenultimateFeatures.of(classifier)
        require(
            features,
            "PIECE needs a network that ends in a linear layer. For a black box, use --method cvc or nearest.",
        )
        assert features is not None
        self.classifier, self.features = classifier, features
        self.generator = generator.float().eval().requires_grad_(False).to(classifier.hardware.device)
        activations = features.of_bytes(training)
        predicted = features.head(activations).argmax(dim=1)
        members = (
            activations[indices].cpu().numpy() for indices in members_by_class(predicted, classifier.class_count)
        )
        self.hurdles = [[Hurdle.fit(column) for column in rows.T] if len(rows) else None for rows in members]
        self.inversion_seconds = 0.0

    def failure(self, query: ImageQuery) -> str:
        if self.hurdles[query.target] is None:
            return NO_IMAGE_IN_TARGET
        return "The image that PIECE rendered is not in the target class."

    def search(self, queries: Sequence[ImageQuery]) -> list[list[ImageCounterfactual]]:
        with torch.inference_mode(False), torch.enable_grad(), self.classifier.hardware.full_precision():
            return [self._search(stacked([query])) for query in queries]

    def _search(self, query: Queries) -> list[ImageCounterfactual]:
        source, target = int(query.sources), int(query.targets)
        hurdles = self.hurdles[target]
        # Each step of rendering gives the classifier two images, and so does the final check.
        if hurdles is None or not query.budgets[0].take(2 * (RENDERING_STEPS + 1)):
            return []
        started = time.perf_counter()
        latent = self.invert(query.inputs / 255, query.normal_draws(self.generator.latent_size))
        self.inversion_seconds += time.perf_counter() - started

        states = [self.features(query.inputs / 255)[0]]
        weights = self.features.head.weight[target].cpu().numpy()
        for index, value in exceptional_changes(states[0].cpu().numpy(), hurdles, weights):
            states.append(states[-1].clone())
            states[-1][index] = value
        keeps_class = (self.features.head(torch.stack(states)).argmax(dim=1) == source).tolist()
        before_flip = max(0, [*keeps_class, False].index(False) - 1)

        pixels = quantized(self.render(latent, torch.stack([states[-1], states[before_flip]])))
        probabilities = self.classifier.probabilities(pixels)
        valid, unchanged = self.classifier.decision.wins(probabilities, torch.tensor([target, source])).tolist()
        if not valid:
            return []
        target_probabilities = probabilities[:, target].tolist()
        semifactual = Semifactual(to_array(pixels[1]), target_probabilities[1]) if unchanged else None
        return [ImageCounterfactual(to_array(pixels[0]), target_probabilities[0], semifactual=semifactual)]

    def invert(self, image: torch.Tensor, start: torch.Tensor) -> torch.Tensor:
        """Return the GAN's latent vector whose image is nearest to the query."""
        latent = start.clone().requires_grad_()
        optimizer = torch.optim.Adam([latent], INVERSION_RATE)
        best, best_loss, earlier = start, torch.inf, torch.inf
        for step in range(1, MOST_INVERSION_STEPS + 1):
            loss = (self.generator(latent) - image).square().sum()
            if loss.item() < best_loss:
                best, best_loss = latent.detach().clone(), loss.item()
            if step % PATIENCE == 0:
                if best_loss > (1 - LEAST_GAIN) * earlier:
                    break
                earlier = best_loss
            _descend(optimizer, loss)
        return best

    def render(self, start: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        """Generate an image to match each row of `wanted` features, by descent from the query's latent vector."""
        latents = start.repeat(len(wanted), 1).requires_grad_()
        optimizer = torch.optim.Adam([latents], RENDERING_RATE)
        for _ in range(RENDERING_STEPS):
            _descend(optimizer, (self.features(self.generator(latents)) - wanted).square().sum())
        return self.generator(latents.detach())


def _descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
