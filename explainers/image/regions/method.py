"""`--method regions`: retrieve real images of the target class, align them to the query, and copy regions of one.

The background stays, unless the flip needs it or it makes the change much smaller.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import repeat

import torch

from explainers.core.choice import Verdict
from explainers.core.runtime.batching import run_together
from explainers.image.changes import changed_area
from explainers.image.classifiers.classifier import LoadedImageClassifier
from explainers.image.method import ImageQuery, quantized, to_array
from explainers.image.records import ImageCounterfactual
from explainers.image.regions.alignment import Warps, best_poses, refined, with_colour
from explainers.image.regions.blending import Guide
from explainers.image.regions.evidence import FeatureEvidence
from explainers.image.regions.geometry import framed_mask
from explainers.image.regions.library import GuideIndex, picture_features
from explainers.image.regions.search import ImageScorer, RegionSearch
from explainers.image.settings import ImageSettings
from explainers.image.subject import subject_mask

_RETRIEVED = 256
_ALIGNED, _PER_FURTHER_RESULT = 18, 2
_UNALIGNED = 2
_FALLBACK_GUIDES = 16
_BACKGROUNDS_TRIED = 3
_MUCH_OF_THE_WAY = 0.75
"""The share of the way to the decision boundary, in log-odds, from which the background is searched too."""
_MUCH_SMALLER = 0.4
"""A result that changes the background is preferred if its area is less than this share of the other's."""
_THUMBNAIL_SIDE = 32
"""No subject is looked for up to this size. Its outline would be coarse, and a digit's class is its outline."""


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
        if not len(self.guide_index.members[query.target]):
            return []
        (patches,) = self.guide_index.model.patches([query.pixels])
        search = _QuerySearch(self, query, patches)
        if max(query.pixels.shape[1:]) <= _THUMBNAIL_SIDE:
            return await search.anywhere()
        if (subject := subject_mask(query.pixels, patches)) is None:
            return [replace(found, subject_area=0.0) for found in await search.anywhere()]
        found = await search.within(subject)
        if not found or await search.background_matters(subject):
            anywhere = await search.anywhere()
            if not found or (anywhere and (anywhere[0].area or 0) < _MUCH_SMALLER * (found[0].area or 0)):
                found = anywhere
        image, is_subject = to_array(query.pixels), subject.cpu().numpy()
        return [
            replace(
                result,
                subject_area=float(is_subject.mean()),
                background_area=changed_area(image, result.image, ~is_subject),
            )
            for result in found
        ]


class _QuerySearch:
    """One query's retrieved guides, and the searches among their regions."""

    def __init__(self, method: RegionMethod, query: ImageQuery, patches: torch.Tensor) -> None:
        self.index, self.scorer, self.settings = method.guide_index, method.scorer, method.settings
        self.query, self.patches = query, patches
        (mean,), (self.parts,) = picture_features(patches[None], self.index.axes)
        indices, maps = self.index.nearest(mean, query.target, _RETRIEVED)
        scores, poses = best_poses(self.parts, maps)
        both_scores = torch.stack([scores, (maps * self.parts).sum(dim=(1, 2, 3))])
        by_pose, as_they_are = both_scores.argsort(dim=1, descending=True, stable=True).tolist()
        best = by_pose[: _ALIGNED + _PER_FURTHER_RESULT * (self.settings.count - 1)]
        self.aligned, self.maps, self.poses = [indices[match] for match in best], maps[best], poses[best]
        self.unwarped = [indices[match] for match in as_they_are[: _UNALIGNED + _FALLBACK_GUIDES]]
        """The guides that are not warped, because a model may rely on a fixed position."""
        self._picture = cache(lambda index: self.index.pixels(index).to(query.pixels.device))

    async def within(self, subject: torch.Tensor) -> list[ImageCounterfactual]:
        """Return counterfactuals that take only the guides' subjects, and change only the query's."""
        pixels, kept, masks = self.query.pixels, self.query.kept, self.index.subjects(self.aligned)
        finer = map(with_colour, self.maps, map(self._picture, self.aligned), masks)
        own = with_colour(self.parts, pixels, framed_mask(subject, masks.shape[-1]))
        warps = refined(own, torch.stack(list(finer)), self.poses)
        guides = self._guides(self.aligned, warps, warps.of_masks(masks, pixels.shape[1:]) * subject)
        return await self._among(guides, replace(self.query, kept=~subject if kept is None else kept | ~subject))

    async def background_matters(self, subject: torch.Tensor) -> bool:
        """Return whether a guide's background alone moves the classifier much of the way to the target."""
        query = self.query
        stays = subject if query.kept is None else subject | query.kept
        guides = self._guides(self.unwarped[:_BACKGROUNDS_TRIED])
        search = RegionSearch(self.scorer, query, self.settings.confidence)
        verdicts = await search.ask(torch.stack, [query.pixels.where(stays, guide.pixels) for guide in guides])
        start = Verdict(query.probability, False).log_odds
        return any(
            verdict.accepted or verdict.log_odds > (1 - _MUCH_OF_THE_WAY) * min(start, 0) > start
            for verdict in verdicts
        )

    async def anywhere(self) -> list[ImageCounterfactual]:
        """Return counterfactuals that may change any part of the picture."""
        finer = torch.stack(list(map(with_colour, self.maps, map(self._picture, self.aligned))))
        warps = refined(with_colour(self.parts, self.query.pixels), finer, self.poses)
        if found := await self._among(self._guides(self.aligned + self.unwarped[:_UNALIGNED], warps), self.query):
            return found
        return await self._among(self._guides(self.unwarped[_UNALIGNED:]), self.query, ranks=False)

    async def _among(self, guides: list[Guide], query: ImageQuery, ranks: bool = True) -> list[ImageCounterfactual]:
        evidence = FeatureEvidence(self.index, query, self.patches, self.parts)
        search = RegionSearch(self.scorer, query, self.settings.confidence, evidence)
        return await search.search(await search.ranked(guides) if ranks else guides, self.settings.count)

    def _guides(
        self, indices: list[int], warps: Warps | None = None, shares: torch.Tensor | None = None
    ) -> list[Guide]:
        """Return training images as guides in the query's shape. Those beyond the given warps are not warped.

        `shares` has a (1, H, W) weight for each guide's pixels, where the rest is the query's.
        """
        warps, pixels = warps or Warps.rigid(self.poses[:0]), self.query.pixels
        images = warps.with_unwarped(len(indices) - len(warps.poses)).of_pixels(
            list(map(self._picture, indices)), pixels
        )
        if shares is not None:
            images = map(torch.lerp, repeat(pixels / 255), images, shares)
        return [
            Guide(quantized(image), self.index.rows[index].id) for index, image in zip(indices, images, strict=True)
        ]
