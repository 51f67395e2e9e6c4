"""Where a guide shows the target class, as the feature model sees it. The classifier is not asked."""

from collections.abc import Sequence

import torch

from explainers.image.method import ImageQuery
from explainers.image.regions.blending import COLOUR, MARKS, Blend, Guide, Segmenter, cells_of, with_marks
from explainers.image.regions.geometry import blurred, centres, interpolated, sampled
from explainers.image.regions.library import PATCHES, GuideIndex

_MIXED_PIECES = 9
"""The number of pieces into which a mixed guide is split."""


class FeatureEvidence:
    """Scores the cells of pictures by a linear discriminant between one query's class and its target."""

    def __init__(self, guide_index: GuideIndex, query: ImageQuery, patches: torch.Tensor, parts: torch.Tensor) -> None:
        """Prepare for one query, given its patch features and its map of parts."""
        self.model, self.query, self.segmenter = guide_index.model, query, Segmenter.of(query.pixels, parts)
        self.direction = guide_index.discriminant(query.source, query.target).to(patches.device)
        self.query_evidence = self._evidence(patches)
        self.of_marks: dict[Guide, torch.Tensor] = {}

    def reranked(self, guides: Sequence[Guide]) -> list[Guide]:
        """Sort guides so that those whose marks have the most evidence come first. Their results transfer better."""
        means = self._of_marks(guides).mean(dim=(1, 2))
        return [guides[number] for number in means.argsort(descending=True, stable=True).tolist()]

    def mixed(self, guide: Guide, others: Sequence[Guide]) -> Guide:
        """Mix a guide with others: it keeps its colours, and each piece takes the detail with the most evidence."""
        pixels, candidates = self.query.pixels, [guide, *others]
        blends = [Blend(pixels, candidate.pixels, self.query.kept) for candidate in candidates]
        pieces = torch.stack(self.segmenter.split(blends[0].whole(MARKS), _MIXED_PIECES))[:, MARKS].float()
        best = (pieces.flatten(1) @ self._of_marks(candidates).flatten(1).T).argmax(dim=1)
        if not best.any():
            return guide
        shares = pieces.new_zeros(len(candidates), *pieces.shape[1:]).index_add_(0, best, pieces).to(pixels.device)
        picture = pixels + blends[0].layers[COLOUR]
        for blend, share in zip(blends, interpolated(blurred(shares, 1), pixels.shape[1:]), strict=True):
            picture.addcmul_(blend.layers.sum(dim=0) - blend.layers[COLOUR], share)
        other_ids = {str(candidate.id) for number, candidate in enumerate(candidates) if number in best} - {guide.id}
        return Guide(picture.round_().clamp_(0, 255).byte(), guide.id, tuple(sorted(other_ids)))

    def gain(self, guide: Guide) -> torch.Tensor:
        """Return the (h, w) z-scores of how much more evidence the guide has than the query at each cell."""
        gain = self._evidence(self.model.patches([guide.pixels])[0]) - self.query_evidence
        return (gain - gain.mean()) / (gain.std(correction=0) + 1e-8)

    def _of_marks(self, guides: Sequence[Guide]) -> torch.Tensor:
        """Return the (guides, h, w) evidence of the query with each guide's marks, on the CPU."""
        if new := [guide for guide in guides if guide not in self.of_marks]:
            marked = with_marks(self.query.pixels, torch.stack([guide.pixels for guide in new]), self.query.kept)
            evidence = torch.stack([self._evidence(patches) for patches in self.model.patches(list(marked))])
            self.of_marks.update(zip(new, evidence.cpu(), strict=True))
        return torch.stack([self.of_marks[guide] for guide in guides])

    def _evidence(self, patches: torch.Tensor) -> torch.Tensor:
        """Return (h, w) evidence. A picture's feature is the mean of its patches, so its score splits by patch."""
        scores = (patches @ self.direction / patches.mean(dim=0).norm()).view(1, PATCHES, PATCHES)
        height, width = cells_of(self.query.pixels)
        return sampled(scores, centres(height, width, patches.device))[0]
