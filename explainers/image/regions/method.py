"""`--method regions`: retrieve real images of the target class, align them to the query, and copy regions of one."""

from collections.abc import Sequence

import torch

from explainers.core.runtime.batching import run_together
from explainers.image.classifiers.classifier import LoadedImageClassifier
from explainers.image.method import ImageQuery, quantized
from explainers.image.records import ImageCounterfactual
from explainers.image.regions.alignment import Warps, best_poses, refined, with_colour
from explainers.image.regions.blending import Guide
from explainers.image.regions.library import GuideIndex, picture_features
from explainers.image.regions.search import FeatureEvidence, ImageScorer, RegionSearch
from explainers.image.settings import ImageSettings

_RETRIEVED = 256
_ALIGNED, _PER_FURTHER_RESULT = 18, 2
_UNALIGNED = 2
_FALLBACK_GUIDES = 16


class RegionMethod:
    """The method that takes its guides from the training images, and searches among their regions."""

    def __init__(self, classifier: LoadedImageClassifier, guide_index: GuideIndex, settings: ImageSettings) -> None:
        self.scorer, self.guide_index, self.settings = ImageScorer(classifier), guide_index, settings

    def failure(self, query: ImageQuery) -> str:
        if not len(self.guide_index.members[query.target]):
            return "No training image has the target class. Add one to --train_data, or choose another --target."
        return (
            "The classifier gives the target class to none of the guides, which are training images of that class. "
            "Check the order of its classes and its preprocessing."
        )

    def search(self, queries: Sequence[ImageQuery]) -> list[list[ImageCounterfactual]]:
        return list(run_together(map(self._search, queries), len(queries)))

    async def _search(self, query: ImageQuery) -> list[ImageCounterfactual]:
        """Search for one query. It is embedded and aligned alone, because descent would magnify a batch's rounding."""
        guide_index, count = self.guide_index, self.settings.count
        if not len(guide_index.members[query.target]):
            return []
        patches = guide_index.model.patches([query.pixels])
        (mean,), (parts,) = picture_features(patches, guide_index.axes)
        indices, maps = guide_index.nearest(mean, query.target, _RETRIEVED)
        unaligned = [
            indices[match] for match in _best((maps * parts).sum(dim=(1, 2, 3)), _UNALIGNED + _FALLBACK_GUIDES)
        ]
        guides = self._aligned(query, parts, indices, maps) + self._unaligned(query, unaligned[:_UNALIGNED])
        search = RegionSearch(
            self.scorer, query, self.settings.confidence, FeatureEvidence(guide_index, query, patches[0], parts)
        )
        found = await search.search(await search.ranked(guides), count)
        return found or await search.search(self._unaligned(query, unaligned[_UNALIGNED:]), count)

    def _aligned(self, query: ImageQuery, parts: torch.Tensor, indices: list[int], maps: torch.Tensor) -> list[Guide]:
        """Return the retrieved images that match the query best, each warped onto it."""
        scores, poses = best_poses(parts, maps)
        best = _best(scores, _ALIGNED + _PER_FURTHER_RESULT * (self.settings.count - 1))
        pictures = [self.guide_index.pixels(indices[match]).to(parts.device) for match in best]
        finer = torch.stack([with_colour(maps[match], pixels) for match, pixels in zip(best, pictures, strict=True)])
        warps = refined(with_colour(parts, query.pixels), finer, poses[best])
        return [
            Guide(quantized(warps[number].of_pixels(pixels, query.pixels)), self.guide_index.rows[indices[match]].id)
            for number, (match, pixels) in enumerate(zip(best, pictures, strict=True))
        ]

    def _unaligned(self, query: ImageQuery, indices: list[int]) -> list[Guide]:
        """Return training images as guides without warping them, because a model may rely on a fixed position."""
        identity = Warps.rigid(torch.tensor([[0.0, 0, 0, 0, 1]], device=query.pixels.device))
        pictures = (self.guide_index.pixels(index).to(query.pixels.device) for index in indices)
        return [
            Guide(quantized(identity.of_pixels(pixels, query.pixels)), self.guide_index.rows[index].id)
            for index, pixels in zip(indices, pictures, strict=True)
        ]


def _best(scores: torch.Tensor, count: int) -> list[int]:
    return scores.argsort(descending=True, stable=True)[:count].tolist()
