"""CVC (section 3.1): retrieve a guide in the target class, then adapt the query toward it."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch

from datamodules.vision.decoding import Shape
from explainers.core.runtime.batching import chunks, run_together
from explainers.core.runtime.hardware import Hardware
from explainers.cvc.adaptation import Adaptation, GuidePath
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

_ROOM = 0.01
"""Beyond black and white, whose log-odds would be infinite."""


class ImageCodec:
    def __init__(self, vae: ImageAutoencoder, shape: Shape, hardware: Hardware, settings: ImageSettings) -> None:
        """`shape` is that of the inputs, which may have another size than the VAE's."""
        self.vae, self.shape, self.hardware, self.settings = vae, shape, hardware, settings

    @property
    def batch_size(self) -> int:
        return max(1, self.hardware.pixel_budget // math.prod(max(self.shape[1:], self.vae.shape[1:])))

    def features(self, pixels: torch.Tensor) -> torch.Tensor:
        with self.hardware.exactly():
            return torch.cat(
                [self.vae.features(_in(self.vae.shape, batch / 255)) for batch in pixels.split(self.batch_size)]
            )

    def decoded(self, features: torch.Tensor) -> torch.Tensor:
        with self.hardware.approximately(transformer=False):
            images = [
                _in(self.shape, self.vae.images(batch)) for batch in features.flatten(0, -2).split(self.batch_size)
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


def _in(shape: Shape, images: torch.Tensor) -> torch.Tensor:
    if images.shape[1:] == shape:
        return images
    return interpolated(images.flatten(0, 1), shape[1:]).unflatten(0, images.shape[:2])


def with_residual(decoded: torch.Tensor, queries: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Paths (guides, steps, C, H, W) that start at the query itself and still end at the guide.

    What the VAE lost of the query is added back as log-odds. Added as pixels, it would leave specks of a stroke
    that has gone. It fades late, so that the query's own detail stays wherever nothing has changed.
    """

    def log_odds(images: torch.Tensor) -> torch.Tensor:
        return ((images + _ROOM) / (1 + 2 * _ROOM)).logit()  # Apple's MPS has no kernel for logit_.

    path = log_odds(decoded)
    residual = log_odds(queries[:, None]) - path[:, :1]
    return path.addcmul_(1 - weights.view(-1, 1, 1, 1) ** 3, residual).sigmoid_() * (1 + 2 * _ROOM) - _ROOM


_GUIDES_AT_ONCE = 2**16
"""Queries times K, on a CPU."""
_SPARE_GUIDES_PER_RESULT = 4
"""For each result after the first, as two guides may lead to nearly the same image."""


class ClassToClass:
    def __init__(self, classifier: LoadedImageClassifier, model: C2CVAE, settings: ImageSettings) -> None:
        self.classifier, self.settings, hardware = classifier, settings, classifier.hardware
        self.codec = ImageCodec(model.vae, classifier.own_shape or classifier.shape, hardware, settings)
        self.space = self.codec
        differences = ClassDifferences(model, classifier.in_domain, hardware)
        nearest = NearestGuides(differences, self.codec, settings.samples, settings.sigma, settings.typical_share)
        self.retrieval: Retrieval = (
            AcceptedGuides(nearest, classifier, settings.confidence) if settings.filter_guides else nearest
        )
        self.adaptation = Adaptation(classifier, self.codec, settings.steps, settings.confidence)
        self.guide_count = settings.shortlist + _SPARE_GUIDES_PER_RESULT * (settings.count - 1)

    def failure(self, query: ImageQuery) -> str:
        return "No path reached the target class. More --samples, a higher --sigma or a better VAE may help."

    def search(self, batch: Sequence[ImageQuery]) -> list[list[ImageCounterfactual]]:
        hardware = self.codec.hardware
        size = max(1, hardware.share_of(_GUIDES_AT_ONCE * hardware.scale) // self.settings.samples)
        by_regions = self.settings.by_regions or self.settings.keep_mask is not None
        search = self._by_regions if by_regions else self._along_paths
        return [found for some in chunks(batch, size) for found in search(some)]

    def _by_regions(self, batch: Sequence[ImageQuery]) -> list[list[ImageCounterfactual]]:
        queries, judge = stacked(batch), ImageScorer(self.classifier)
        features = self.codec.features(queries.inputs)
        guides = self.retrieval.retrieve(queries, features, self.guide_count)
        if not len(guides.owners):
            return [[] for _ in batch]
        pictures = quantized(self.codec.decoded(features[guides.owners] - guides.deltas))
        searches = (
            RegionSearch(judge, query, self.settings.confidence).search(
                [Guide(pixels) for pixels in pictures[guides.owners == place]], self.settings.count
            )
            for place, query in enumerate(batch)
        )
        return list(run_together(searches, len(batch)))

    def _along_paths(self, batch: Sequence[ImageQuery]) -> list[list[ImageCounterfactual]]:
        queries = stacked(batch)
        features = self.codec.features(queries.inputs)
        guides = self.retrieval.retrieve(queries, features, self.guide_count)
        adapted: dict[int, list[GuidePath]] = defaultdict(list)
        for result in self.adaptation.adapt(queries, features, guides):
            adapted[result.owner].append(result)
        return [self._best(adapted[place]) for place in range(len(queries))]

    def _best(self, results: list[GuidePath]) -> list[ImageCounterfactual]:
        """Those that reach the confidence, nearest first, and then the others, likeliest first."""
        if not results:
            return []
        results.sort(key=lambda one: (-min(one.counterfactual.probability, self.settings.confidence), one.distance))
        chosen = visibly_different(torch.stack([one.counterfactual.input for one in results]), self.settings.count)
        return [_record(results[place]) for place in chosen]

    @torch.no_grad()
    def kept_by_reconstruction(self, pixels: torch.Tensor) -> int:
        """How many of the images keep their class in the VAE's reconstruction."""
        pixels = pixels.to(self.codec.hardware.device)
        both = torch.stack([pixels, quantized(self.codec.decoded(self.codec.features(pixels)))])
        before, after = self.classifier.probabilities(both).argmax(dim=-1)
        return int((before == after).sum())


def _record(adapted: GuidePath) -> ImageCounterfactual:
    found, semi, path = adapted.counterfactual, adapted.semifactual, adapted.path
    semifactual = Semifactual(to_array(semi.input), semi.probability, semi.weight) if semi else None
    guide, midpoint = to_array(path[-1]), to_array(path[len(path) // 2])
    strip, along = to_array(torch.cat(path.unbind(), dim=-1)), tuple(adapted.probabilities)
    return ImageCounterfactual(
        to_array(found.input), found.probability, found.weight, guide, semifactual, midpoint, strip, along
    )
