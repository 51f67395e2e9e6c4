"""CVC (section 3.1): retrieve a guide in the target class, then adapt the query toward it."""

from collections import defaultdict
from collections.abc import Sequence

import torch

from explainers.core.runtime.batching import chunks, run_together
from explainers.cvc.adaptation import Adaptation, Adapted
from explainers.cvc.differences import ClassDifferences
from explainers.cvc.retrieval import AcceptedGuides, NearestGuides, Retrieval
from explainers.image.classifiers.classifier import ImageClassifier
from explainers.image.codec import ImageCodec
from explainers.image.diversity import visibly_different
from explainers.image.method import ImageQuery, stacked, to_array, to_bytes
from explainers.image.records import ImageCounterfactual, Semifactual
from explainers.image.regions.blending import Guide
from explainers.image.regions.judge import Judge
from explainers.image.regions.lending import Lending
from explainers.image.settings import ImageSettings
from lightning_modules.c2c_vae import C2CVAE

_GUIDES_AT_ONCE = 2**16
"""Queries times K, on a CPU."""
_SPARE_GUIDES_PER_RESULT = 4
"""For each result after the first, as two guides may lead to nearly the same image."""


class ClassToClass:
    def __init__(self, classifier: ImageClassifier, model: C2CVAE, settings: ImageSettings) -> None:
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
        queries, judge = stacked(batch), Judge(self.classifier)
        features = self.codec.features(queries.inputs)
        guides = self.retrieval.retrieve(queries, features, self.guide_count)
        if not len(guides.owners):
            return [[] for _ in batch]
        pictures = to_bytes(self.codec.decoded(features[guides.owners] - guides.deltas))
        searches = (
            Lending(judge, query, self.settings.confidence).search(
                [Guide(pixels) for pixels in pictures[guides.owners == place]], self.settings.count
            )
            for place, query in enumerate(batch)
        )
        return list(run_together(searches, len(batch)))

    def _along_paths(self, batch: Sequence[ImageQuery]) -> list[list[ImageCounterfactual]]:
        queries = stacked(batch)
        features = self.codec.features(queries.inputs)
        guides = self.retrieval.retrieve(queries, features, self.guide_count)
        adapted: dict[int, list[Adapted]] = defaultdict(list)
        for result in self.adaptation.adapt(queries, features, guides):
            adapted[result.owner].append(result)
        return [self._best(adapted[place]) for place in range(len(queries))]

    def _best(self, results: list[Adapted]) -> list[ImageCounterfactual]:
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
        both = torch.stack([pixels, to_bytes(self.codec.decoded(self.codec.features(pixels)))])
        before, after = self.classifier.probabilities(both).argmax(dim=-1)
        return int((before == after).sum())


def _record(adapted: Adapted) -> ImageCounterfactual:
    found, semi, path = adapted.counterfactual, adapted.semifactual, adapted.path
    semifactual = Semifactual(to_array(semi.input), semi.probability, semi.weight) if semi else None
    guide, midpoint = to_array(path[-1]), to_array(path[len(path) // 2])
    strip, along = to_array(torch.cat(path.unbind(), dim=-1)), tuple(adapted.probabilities)
    return ImageCounterfactual(
        to_array(found.input), found.probability, found.weight, guide, semifactual, midpoint, strip, along
    )
