"""`--method regions`: retrieve real images of the target class, align them to the query, and copy regions of one."""

from collections.abc import Sequence

import torch

from explainers.core.runtime.batching import run_together
from explainers.image.classifiers.classifier import LoadedImageClassifier
from explainers.image.method import ImageQuery, quantized
from explainers.image.records import ImageCounterfactual
from explainers.image.regions.alignment import Warps, best_poses, refined, with_colour
from explainers.image.regions.blending import Guide
from explainers.image.regions.evidence import FeatureEvidence
from explainers.image.regions.library import GuideIndex, picture_features
from explainers.image.regions.search import ImageScorer, RegionSearch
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
        scores, poses = best_poses(parts, maps)
        both_scores = torch.stack([scores, (maps * parts).sum(dim=(1, 2, 3))])
        by_pose, as_they_are = both_scores.argsort(dim=1, descending=True, stable=True).tolist()
        best = by_pose[: _ALIGNED + _PER_FURTHER_RESULT * (count - 1)]
        # Some guides are not warped, because a model may rely on a fixed position.
        unwarped = [indices[match] for match in as_they_are[: _UNALIGNED + _FALLBACK_GUIDES]]
        chosen = [indices[match] for match in best] + unwarped[:_UNALIGNED]
        pictures = self._pictures(chosen)
        finer = torch.stack([with_colour(maps[match], pixels) for match, pixels in zip(best, pictures, strict=False)])
        warps = refined(with_colour(parts, query.pixels), finer, poses[best])
        guides = self._guides(query, chosen, pictures, warps)
        evidence = FeatureEvidence(guide_index, query, patches[0], parts)
        search = RegionSearch(self.scorer, query, self.settings.confidence, evidence)
        if found := await search.search(await search.ranked(guides), count):
            return found
        others = unwarped[_UNALIGNED:]
        return await search.search(self._guides(query, others, self._pictures(others), Warps.rigid(poses[:0])), count)

    def _pictures(self, indices: list[int]) -> list[torch.Tensor]:
        return [self.guide_index.pixels(index).to(self.guide_index.model.hardware.device) for index in indices]

    def _guides(self, query: ImageQuery, indices: list[int], pictures: list[torch.Tensor], warps: Warps) -> list[Guide]:
        """Return training images as guides in the query's shape. Those beyond the given warps are not warped."""
        images = warps.with_unwarped(len(pictures) - len(warps.poses)).of_pixels(pictures, query.pixels)
        rows = self.guide_index.rows
        return [Guide(quantized(image), rows[index].id) for index, image in zip(indices, images, strict=True)]
