"""The search among regions: which guide to copy from, and the fewest of its regions that flip the classifier."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
import torch
from scipy.special import expit, logit

from explainers.core.choice import Choice, Chooser, Chosen, Verdict
from explainers.core.runtime.batching import batched, chunks
from explainers.image.classifiers.classifier import LoadedImageClassifier
from explainers.image.method import ImageQuery, structural_dissimilarity, to_array, visibly_different
from explainers.image.records import ImageCounterfactual, Semifactual, changed_area
from explainers.image.regions.blending import COLOUR, GRAIN, MARKS, TEXTURE, Blend, Guide, Segmenter, cells_of
from explainers.image.regions.geometry import blurred, centres, interpolated, sampled, scaled_size
from explainers.image.regions.library import PATCHES, GuideIndex

Drawing = Callable[[], torch.Tensor]
"""A function that returns a picture's bytes. Pictures are drawn only when the classifier is ready for them."""


@dataclass(eq=False)
class ImageScorer:
    """Draws and classifies candidate pictures in batches, and counts the images and seconds that this takes."""

    classifier: LoadedImageClassifier
    passes: int = 0
    seconds: float = 0

    def __call__(self, candidates: list[tuple[ImageQuery, Drawing]]) -> list[Verdict]:
        verdicts: list[Verdict] = []
        for shape, same_shape in groupby(candidates, key=lambda candidate: candidate[0].pixels.shape):
            for batch in chunks(same_shape, max(1, self.classifier.hardware.pixel_budget // shape[1:].numel())):
                pictures, started = torch.stack([draw() for _, draw in batch]), time.perf_counter()
                probabilities = self.classifier.probabilities(pictures).cpu()
                self.passes, self.seconds = self.passes + len(batch), self.seconds + time.perf_counter() - started
                sources, targets = torch.tensor([(query.source, query.target) for query, _ in batch]).T
                of_target = probabilities.gather(1, targets[:, None])[:, 0]
                wins = (
                    self.classifier.decision.wins(probabilities, classes).tolist() for classes in (targets, sources)
                )
                verdicts += map(Verdict, of_target.tolist(), *wins)
        return verdicts


_MIXED_PIECES = 9
"""The number of pieces into which a mixed guide is split."""


class FeatureEvidence:
    """Estimates from the feature model, without the classifier, where a guide shows the target class.

    The evidence is the score of a linear discriminant between the query's class and the target.
    """

    def __init__(self, guide_index: GuideIndex, query: ImageQuery, patches: torch.Tensor, parts: torch.Tensor) -> None:
        """Prepare for one query, given its patch features and its map of parts."""
        self.model, self.query, self.parts = guide_index.model, query, parts
        self.direction = guide_index.discriminant(query.source, query.target).to(patches.device)
        self.query_evidence = self._evidence(patches)
        self.of_marks: dict[Guide, torch.Tensor] = {}

    def reranked(self, guides: Sequence[Guide]) -> list[Guide]:
        """Sort guides so that those whose marks have the most evidence come first. Their results transfer better."""
        return sorted(guides, key=lambda guide: -float(self._of_marks(guide).mean()))

    def mixed(self, guide: Guide, others: Sequence[Guide]) -> Guide:
        """Mix a guide with others: it keeps its colours, and each piece takes the detail with the most evidence."""
        pixels, candidates = self.query.pixels, [guide, *others]
        blends = [Blend(pixels, candidate.pixels, self.query.kept) for candidate in candidates]
        masks = Segmenter(pixels, self.parts).split(blends[0].whole(MARKS), _MIXED_PIECES)
        pieces = torch.stack(masks)[:, MARKS].float()
        evidence = torch.stack([self._of_marks(candidate) for candidate in candidates])
        best = (pieces.flatten(1) @ evidence.flatten(1).T).argmax(dim=1)
        if not best.any():
            return guide
        shares = pieces.new_zeros(len(candidates), *pieces.shape[1:]).index_add_(0, best, pieces)
        picture = pixels + blends[0].layers[COLOUR]
        for blend, share in zip(blends, interpolated(blurred(shares, 1), pixels.shape[1:]), strict=True):
            picture.addcmul_(blend.layers.sum(dim=0) - blend.layers[COLOUR], share)
        other_ids = {str(candidate.id) for number, candidate in enumerate(candidates) if number in best} - {guide.id}
        return Guide(picture.round_().clamp_(0, 255).byte(), guide.id, tuple(sorted(other_ids)))

    def gain(self, guide: Guide) -> torch.Tensor:
        """Return the (h, w) z-scores of how much more evidence the guide has than the query at each cell."""
        gain = self._evidence(self.model.patches([guide.pixels])[0]) - self.query_evidence
        return (gain - gain.mean()) / (gain.std(correction=0) + 1e-8)

    def _of_marks(self, guide: Guide) -> torch.Tensor:
        if guide not in self.of_marks:
            marks = Blend(self.query.pixels, guide.pixels, self.query.kept).marked()
            self.of_marks[guide] = self._evidence(self.model.patches([marks])[0])
        return self.of_marks[guide]

    def _evidence(self, patches: torch.Tensor) -> torch.Tensor:
        """Return (h, w) evidence. A picture's feature is the mean of its patches, so its score splits by patch."""
        scores = (patches @ self.direction / patches.mean(dim=0).norm()).view(1, PATCHES, PATCHES)
        height, width = cells_of(self.query.pixels)
        return sampled(scores, centres(height, width, patches.device))[0]


_REGIONS = {MARKS: (9, 1.0), TEXTURE: (4, 0.4), COLOUR: (3, 0.4), GRAIN: (2, 0.4)}
"""The number of regions in each layer, and how compact they are."""
_PAIRS = 12
"""The number of random subsets, each with its complement, from which the regions' effects are estimated."""
_FINE_PIECES, _MOST_PIECES = 10, 4
"""The chosen regions are split into about this many pieces in all, and each into at most this many."""
_RERANKED, _MIXED_IN = 3, 2
_DISCOUNT = 0.5
"""How much one standard deviation of evidence gain lowers the logarithm of a cell's cost."""
_MOST_WEAK_GUIDES = 4
_SHARE_OF_A_WEAK_GUIDE = 0.8
"""How far a result must go, in log-odds, from the decision boundary toward a guide below the confidence."""
_PATH_SIDE = 256


@dataclass(frozen=True)
class RegionSearch:
    """The search for the guides and the regions that change one query's class."""

    scorer: ImageScorer
    query: ImageQuery
    confidence: float
    evidence_model: FeatureEvidence | None = None

    def ask(self, drawings: Sequence[Drawing]) -> Awaitable[list[Verdict]]:
        """Classify pictures for this query, in batches that are shared with other queries."""
        return batched(self.scorer, [(self.query, draw) for draw in drawings])

    def blend(self, guide: Guide) -> Blend:
        return Blend(self.query.pixels, guide.pixels, self.query.kept)

    async def ranked(self, guides: Sequence[Guide]) -> list[Guide]:
        """Sort guides by the log-odds that their marks alone gain for each unit of dissimilarity, best first."""
        query, start = self.query.pixels[None] / 255, Verdict(self.query.probability, False).log_odds
        marked = [self.blend(guide).marked() for guide in guides]
        verdicts = await self.ask([picture.clone for picture in marked])
        efficiency = {
            guide: (verdict.log_odds - start) / (float(structural_dissimilarity(picture[None] / 255, query)) + 1e-3)
            for guide, picture, verdict in zip(guides, marked, verdicts, strict=True)
        }
        order = sorted(guides, key=lambda guide: -efficiency[guide])
        return self.evidence_model.reranked(order[:_RERANKED]) + order[_RERANKED:] if self.evidence_model else order

    async def search(self, guides: Sequence[Guide], count: int) -> list[ImageCounterfactual]:
        """Return up to `count` counterfactuals, each from another guide.

        Guides that reach the confidence are used in the given order. If they are too few, the likeliest others follow.
        """
        found: list[tuple[Chosen, torch.Tensor, ImageCounterfactual]] = []
        weak: list[tuple[Guide, Verdict]] = []

        async def take(guide: Guide, whole: Verdict) -> None:
            used = {guide.id, *(name for *_, record in found for name in record.lenders)}
            aim, others = self._aim(whole), [other for other in guides if other.id not in used][:_MIXED_IN]
            chosen, picture, record = await self._choose_regions(*await self._mix(guide, whole, others, aim), aim)
            pictures = torch.stack([*(earlier for _, earlier, _ in found), picture])
            if len(visibly_different(pictures, count)) == len(pictures):
                found.append((chosen, picture, record))

        for guide in guides:
            if len(found) < count and len(weak) < _MOST_WEAK_GUIDES * count:
                (whole,) = await self.ask([partial(self._whole, guide)])
                if whole.reaches(self.confidence):
                    await take(guide, whole)
                elif whole.accepted:
                    weak.append((guide, whole))
        for guide, whole in sorted(weak, key=lambda pair: -pair[1].probability):
            if len(found) < count:
                await take(guide, whole)
        return [record for _, _, record in sorted(found, key=lambda result: result[0].rank)]

    def _whole(self, guide: Guide) -> torch.Tensor:
        """Return the whole guide, except at the pixels that must not change."""
        kept = self.query.kept
        return guide.pixels if kept is None else self.query.pixels.where(kept, guide.pixels)

    async def _mix(self, guide: Guide, whole: Verdict, others: list[Guide], aim: float) -> tuple[Guide, Verdict]:
        """Return the guide mixed with the others' best pieces if that still reaches the aim, or else unmixed."""
        if not self.evidence_model or (mixed := self.evidence_model.mixed(guide, others)) is guide:
            return guide, whole
        (verdict,) = await self.ask([partial(self._whole, mixed)])
        return (mixed, verdict) if verdict.reaches(aim) else (guide, whole)

    async def _choose_regions(
        self, guide: Guide, whole: Verdict, aim: float
    ) -> tuple[Chosen, torch.Tensor, ImageCounterfactual]:
        """Rank a guide's regions, add them until the aim is reached, and undo the needless ones.

        The remaining regions are then split into finer pieces, of which the needless ones are undone too.
        """
        blend = self.blend(guide)
        segmenter, cell_costs = self._segmenter_and_costs(guide, blend.cell_costs())
        regions = [
            mask for layer, options in _REGIONS.items() for mask in segmenter.split(blend.whole(layer), *options)
        ]
        coarse = _RegionChooser(self, blend, cell_costs, regions, whole)
        order = await coarse.weigh(coarse.all, _PAIRS, np.random.default_rng(self.query.seed))
        taken = await coarse.trim(await coarse.add_in_order(order, aim), aim)
        assert taken is not None

        shares = {part: round(_FINE_PIECES * coarse.costs[part] / taken.cost) for part in taken.parts}
        pieces = [
            piece
            for part, share in shares.items()
            for piece in segmenter.split(regions[part], min(max(share, 1), _MOST_PIECES))
        ]
        fine = _RegionChooser(self, blend, cell_costs, pieces, coarse.cache[taken.parts])
        chosen = await fine.trim(fine.all, aim)
        assert chosen is not None
        return chosen, fine.picture(chosen.parts), _record(fine, await fine.path(chosen.parts), guide)

    def _segmenter_and_costs(self, guide: Guide, cell_costs: torch.Tensor) -> tuple[Segmenter, torch.Tensor]:
        """Return the segmenter and the cells' costs. Cells with a high evidence gain stay together and cost less."""
        if self.evidence_model is None:
            return Segmenter(self.query.pixels), cell_costs
        gain = self.evidence_model.gain(guide)
        segmenter = Segmenter(self.query.pixels, self.evidence_model.parts, gain)
        return segmenter, cell_costs * (-_DISCOUNT * gain.clamp(-2, 2)).exp()

    def _aim(self, whole: Verdict) -> float:
        """Return the probability that a result must reach.

        For a guide below the confidence it is less than the guide's own, which only the whole guide would reach.
        """
        if whole.reaches(self.confidence):
            return self.confidence
        boundary = self.scorer.classifier.decision.min_probability(self.query.target, 0)
        nearer = (1 - _SHARE_OF_A_WEAK_GUIDE) * logit(boundary) + _SHARE_OF_A_WEAK_GUIDE * whole.log_odds
        return min(float(expit(nearer)), whole.probability)


class _RegionChooser(Chooser):
    """Chooses among the region masks of one blend. `whole` is the verdict on all of them together."""

    def __init__(
        self,
        search: RegionSearch,
        blend: Blend,
        cell_costs: torch.Tensor,
        masks: Sequence[torch.Tensor],
        whole: Verdict,
    ) -> None:
        self.blend, self.masks, self.all = blend, torch.stack(list(masks)), tuple(range(len(masks)))
        costs = (self.masks * cell_costs).sum(dim=(1, 2, 3)).tolist()
        super().__init__(costs, lambda choices: search.ask([partial(self.picture, choice) for choice in choices]))
        self.cache |= {(): Verdict(search.query.probability, False, True), self.all: whole}

    def picture(self, choice: Choice) -> torch.Tensor:
        return self.blend.picture(self.masks[list(choice)].any(dim=0))


def _record(regions: _RegionChooser, path: list[Choice], guide: Guide) -> ImageCounterfactual:
    query, picture, last = regions.blend.query, regions.picture(path[-1]), regions.semifactual(path)
    small = scaled_size(query, min(_PATH_SIDE, max(query.shape[1:])))
    strip = torch.cat([interpolated(regions.picture(step).float(), small).round().byte() for step in path], dim=-1)
    probabilities = tuple(regions.cache[step].probability for step in path)
    return ImageCounterfactual(
        to_array(picture),
        probabilities[-1],
        guide=to_array(guide.pixels),
        semifactual=Semifactual(to_array(regions.picture(last)), regions.cache[last].probability) if last else None,
        path=to_array(strip),
        path_probabilities=probabilities,
        mask=to_array(255 * (picture != query).any(dim=0, keepdim=True)),
        area=changed_area(to_array(query), to_array(picture)),
        guide_id=guide.id,
        other_guide_ids=guide.other_ids,
    )
