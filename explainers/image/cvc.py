"""CVC (section 3.1): retrieve a guide in the target class, then adapt the query toward it."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain

import torch

from datamodules.vision.decoding import Shape
from explainers.core.runtime.batching import chunks, run_together
from explainers.core.runtime.hardware import Hardware
from explainers.cvc.adaptation import Adaptation, GuidePath
from explainers.cvc.queries import Queries
from explainers.cvc.retrieval import AcceptedGuides, ClassDifferences, NearestGuides, Retrieval
from explainers.image.classifiers.classifier import LoadedImageClassifier
from explainers.image.method import DISTANCES, ImageQuery, quantized, stacked, to_array, visibly_different
from explainers.image.records import ImageCounterfactual, Semifactual
from explainers.image.regions.blending import Guide
from explainers.image.regions.geometry import interpolated
from explainers.image.regions.search import ImageScorer, RegionSearch
from explainers.image.settings import ImageSettings
from lightning_modules.c2c_vae import C2CVAE
from lightning_modules.networks.generative import ImageAutoencoder

_MARGIN = 0.01
"""The margin added beyond black and white, whose log-odds would otherwise be infinite."""


class ImageCodec:
    """The `Codec` for images: a VAE, with resizing between the inputs' size and its own."""

    def __init__(self, vae: ImageAutoencoder, shape: Shape, hardware: Hardware, settings: ImageSettings) -> None:
        """Wrap the VAE for inputs of the given `shape`, which may have another size than the VAE's."""
        self.vae, self.shape, self.hardware, self.settings = vae, shape, hardware, settings

    @property
    def batch_size(self) -> int:
        return max(1, self.hardware.pixel_budget // math.prod(max(self.shape[1:], self.vae.shape[1:])))

    def features(self, pixels: torch.Tensor) -> torch.Tensor:
        with self.hardware.full_precision():
            return torch.cat(
                [self.vae.features(_resized(self.vae.shape, batch / 255)) for batch in pixels.split(self.batch_size)]
            )

    def decoded(self, features: torch.Tensor) -> torch.Tensor:
        with self.hardware.reduced_precision(transformer=False):
            images = [
                _resized(self.shape, self.vae.images(batch)) for batch in features.flatten(0, -2).split(self.batch_size)
            ]
        return torch.cat(images).unflatten(0, features.shape[:-1])

    def as_inputs(self, images: torch.Tensor) -> torch.Tensor:
        return quantized(images)

    def as_decoded(self, pixels: torch.Tensor) -> torch.Tensor:
        return pixels / 255

    def distance(self, images: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
        return DISTANCES[self.settings.distance](images, others)

    def paths(self, images: torch.Tensor, queries: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        return quantized(with_residual(images, queries / 255, weights) if self.settings.residual else images)


def _resized(shape: Shape, images: torch.Tensor) -> torch.Tensor:
    if images.shape[1:] == shape:
        return images
    return interpolated(images.flatten(0, 1), shape[1:]).unflatten(0, images.shape[:2])


def with_residual(decoded: torch.Tensor, queries: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Shift decoded paths (guides, steps, C, H, W) so that they start at the query and still end at the guide.

    The residual, which is what the VAE lost of the query, is added back as log-odds. Added as pixels, it would leave
    specks of a stroke that has gone. It fades late, so that the query's detail stays wherever nothing has changed.
    """

    def log_odds(images: torch.Tensor) -> torch.Tensor:
        return ((images + _MARGIN) / (1 + 2 * _MARGIN)).logit()  # Apple's MPS has no kernel for logit_.

    path = log_odds(decoded)
    residual = log_odds(queries[:, None]) - path[:, :1]
    return path.addcmul_(1 - weights.view(-1, 1, 1, 1) ** 3, residual).sigmoid_() * (1 + 2 * _MARGIN) - _MARGIN


_GUIDES_AT_ONCE = 2**16
"""The most guides (queries times K) that are drawn in one batch on a CPU."""
_SPARE_GUIDES_PER_RESULT = 4
"""The extra guides for each result after the first, because two guides may lead to nearly the same image."""


class ClassToClass:
    """`--method cvc`: a class-to-class VAE generates guides, and the query is moved toward them."""

    def __init__(self, classifier: LoadedImageClassifier, model: C2CVAE, settings: ImageSettings) -> None:
        self.classifier, self.settings, hardware = classifier, settings, classifier.hardware
        self.codec = ImageCodec(model.vae, classifier.own_shape or classifier.shape, hardware, settings)
        differences = ClassDifferences(model, classifier.domain_indices, hardware)
        nearest = NearestGuides(differences, self.codec, settings.samples, settings.sigma, settings.typical_share)
        self.retrieval: Retrieval = (
            AcceptedGuides(nearest, classifier, settings.confidence, settings.steps)
            if settings.filter_guides
            else nearest
        )
        self.adaptation = Adaptation(classifier, self.codec, settings.steps, settings.confidence)
        self.guide_count = settings.shortlist + _SPARE_GUIDES_PER_RESULT * (settings.count - 1)

    def failure(self, query: ImageQuery) -> str:
        return "No path reached the target class. More --samples, a higher --sigma or a better VAE may help."

    def search(self, batch: Sequence[ImageQuery]) -> list[list[ImageCounterfactual]]:
        hardware = self.codec.hardware
        size = max(1, hardware.reduced_budget(_GUIDES_AT_ONCE * hardware.scale) // self.settings.samples)
        by_regions = self.settings.by_regions or self.settings.keep_mask is not None
        search = self._by_regions if by_regions else self._along_paths
        return [found for chunk in chunks(batch, size) for found in search(chunk)]

    def _by_regions(self, batch: Sequence[ImageQuery]) -> list[list[ImageCounterfactual]]:
        queries, scorer = stacked(batch), ImageScorer(self.classifier)
        features = self.codec.features(queries.inputs)
        guides = self.retrieval.retrieve(queries, features, self.guide_count)
        if not len(guides.query_indices):
            return [[] for _ in batch]
        pictures = quantized(self.codec.decoded(features[guides.query_indices] - guides.deltas))
        searches = (
            RegionSearch(scorer, query, self.settings.confidence).search(
                [Guide(pixels) for pixels in pictures[(guides.query_indices == index).nonzero()[:, 0]]],
                self.settings.count,
            )
            for index, query in enumerate(batch)
        )
        return list(run_together(searches, len(batch)))

    def _along_paths(self, batch: Sequence[ImageQuery]) -> list[list[ImageCounterfactual]]:
        queries = stacked(batch)
        features = self.codec.features(queries.inputs)
        guides = self.retrieval.retrieve(queries, features, self.guide_count)
        paths = _by_query(self.adaptation.adapt(queries, features, guides), len(batch))
        best = list(map(self._best, paths))
        if self.classifier.has_rough_passes:
            guessed, best = best, self._checked(queries, best)
            # If float32 rejects one of the chosen paths, all paths of that query are checked.
            retried = [own * (len(now) < len(before)) for own, now, before in zip(paths, best, guessed, strict=True)]
            best = [again or first for again, first in zip(self._checked(queries, retried), best, strict=True)]
        return [list(map(_record, results)) for results in best]

    def _checked(self, queries: Queries, paths: list[list[GuidePath]]) -> list[list[GuidePath]]:
        """Choose among each query's paths by their exact probabilities."""
        return list(map(self._best, _by_query(self.adaptation.checked(queries, chain(*paths)), len(queries))))

    def _best(self, results: list[GuidePath]) -> list[GuidePath]:
        """Choose among a query's paths: first those that reach the confidence, by distance, then by probability."""
        if not results:
            return []
        results.sort(
            key=lambda result: (-min(result.counterfactual.probability, self.settings.confidence), result.distance)
        )
        chosen = visibly_different(
            torch.stack([result.counterfactual.input for result in results]), self.settings.count
        )
        return [results[index] for index in chosen]

    @torch.no_grad()
    def count_class_preserved(self, pixels: torch.Tensor) -> int:
        """Count the images whose reconstruction by the VAE keeps their class."""
        pixels = pixels.to(self.codec.hardware.device)
        both = torch.stack([pixels, quantized(self.codec.decoded(self.codec.features(pixels)))])
        before, after = self.classifier.probabilities(both).argmax(dim=-1)
        return int((before == after).sum())


def _by_query(results: Iterable[GuidePath], queries: int) -> list[list[GuidePath]]:
    grouped: list[list[GuidePath]] = [[] for _ in range(queries)]
    for result in results:
        grouped[result.query_index].append(result)
    return grouped


def _record(adapted: GuidePath) -> ImageCounterfactual:
    point, last_unchanged, path = adapted.counterfactual, adapted.semifactual, adapted.path
    semifactual = (
        Semifactual(to_array(last_unchanged.input), last_unchanged.probability, last_unchanged.weight)
        if last_unchanged
        else None
    )
    guide, midpoint = to_array(path[-1]), to_array(path[len(path) // 2])
    strip, probabilities = to_array(torch.cat(path.unbind(), dim=-1)), tuple(adapted.probabilities)
    return ImageCounterfactual(
        to_array(point.input), point.probability, point.weight, guide, semifactual, midpoint, strip, probabilities
    )
