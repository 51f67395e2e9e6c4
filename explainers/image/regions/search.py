"""The search among regions: which guide to take from, and the fewest of its regions that flip the classifier."""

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
from explainers.image.regions.blending import COLOUR, GRAIN, MARKS, TEXTURE, Blend, Guide, Segments, cells_of
from explainers.image.regions.geometry import blurred, centres, interpolated, sampled, scaled_size
from explainers.image.regions.library import PATCHES, Library

Drawing = Callable[[], torch.Tensor]
"""Gives a picture's bytes. Pictures are drawn only as the classifier is ready for them."""


@dataclass(eq=False)
class ImageScorer:
    classifier: LoadedImageClassifier
    passes: int = 0
    seconds: float = 0

    def __call__(self, items: list[tuple[ImageQuery, Drawing]]) -> list[Verdict]:
        verdicts: list[Verdict] = []
        for shape, alike in groupby(items, key=lambda item: item[0].pixels.shape):
            for batch in chunks(alike, max(1, self.classifier.hardware.pixel_budget // shape[1:].numel())):
                pictures, started = torch.stack([draw() for _, draw in batch]), time.perf_counter()
                answers = self.classifier.probabilities(pictures).cpu()
                self.passes, self.seconds = self.passes + len(batch), self.seconds + time.perf_counter() - started
                sources, targets = torch.tensor([(query.source, query.target) for query, _ in batch]).T
                reached = answers.gather(1, targets[:, None])[:, 0]
                wins = (self.classifier.decision.wins(answers, classes).tolist() for classes in (targets, sources))
                verdicts += map(Verdict, reached.tolist(), *wins)
        return verdicts


_PIECES = 9
"""Of a mixed guide."""


class FeatureEvidence:
    def __init__(self, library: Library, query: ImageQuery, patches: torch.Tensor, parts: torch.Tensor) -> None:
        """`patches` and `parts` are the query's."""
        self.model, self.query, self.parts = library.model, query, parts
        self.direction = library.evidence(query.source, query.target).to(patches.device)
        self.own = self._evidence(patches)
        self.of_marks: dict[Guide, torch.Tensor] = {}

    def reviewed(self, guides: Sequence[Guide]) -> list[Guide]:
        """Those whose marks speak most for the target come first. Their results transfer better."""
        return sorted(guides, key=lambda guide: -float(self._of_marks(guide).mean()))

    def mixed(self, guide: Guide, helpers: Sequence[Guide]) -> Guide:
        """In the guide's colours, each piece of the picture has the detail of whichever speaks most for the target."""
        pixels, every = self.query.pixels, [guide, *helpers]
        blends = [Blend(pixels, one.pixels, self.query.kept) for one in every]
        pieces = torch.stack(Segments(pixels, self.parts).split(blends[0].whole(MARKS), _PIECES))[:, MARKS].float()
        evidence = torch.stack([self._of_marks(one) for one in every])
        best = (pieces.flatten(1) @ evidence.flatten(1).T).argmax(dim=1)
        if not best.any():
            return guide
        shares = pieces.new_zeros(len(every), *pieces.shape[1:]).index_add_(0, best, pieces)
        picture = pixels + blends[0].layers[COLOUR]
        for blend, share in zip(blends, interpolated(blurred(shares, 1), pixels.shape[1:]), strict=True):
            picture.addcmul_(blend.layers.sum(dim=0) - blend.layers[COLOUR], share)
        others = {str(one.id) for number, one in enumerate(every) if number in best} - {guide.id}
        return Guide(picture.round_().clamp_(0, 255).byte(), guide.id, tuple(sorted(others)))

    def promise(self, guide: Guide) -> torch.Tensor:
        """(h, w): how much more than the query the guide speaks for the target at each cell, as a standard score."""
        gain = self._evidence(self.model.patches([guide.pixels])[0]) - self.own
        return (gain - gain.mean()) / (gain.std(correction=0) + 1e-8)

    def _of_marks(self, guide: Guide) -> torch.Tensor:
        if guide not in self.of_marks:
            marks = Blend(self.query.pixels, guide.pixels, self.query.kept).marked()
            self.of_marks[guide] = self._evidence(self.model.patches([marks])[0])
        return self.of_marks[guide]

    def _evidence(self, patches: torch.Tensor) -> torch.Tensor:
        """(h, w). A picture is described by its patches' mean, so the discriminant splits among them."""
        scores = (patches @ self.direction / patches.mean(dim=0).norm()).view(1, PATCHES, PATCHES)
        height, width = cells_of(self.query.pixels)
        return sampled(scores, centres(height, width, patches.device))[0]


_REGIONS = {MARKS: (9, 1.0), TEXTURE: (4, 0.4), COLOUR: (3, 0.4), GRAIN: (2, 0.4)}
"""How many each layer has, and how compact they are."""
_PAIRS = 12
_FINER, _MOST_PIECES = 10, 4
"""The regions taken are split into about this many, and each into this many at most."""
_REVIEWED, _HELPERS = 3, 2
_DISCOUNT = 0.5
"""What a deviation of promise takes off the logarithm of a cell's price."""
_MOST_WEAK_GUIDES = 4
_SHARE_OF_A_WEAK_GUIDE = 0.8
"""Of the way from the boundary, in log-odds."""
_PATH_SIDE = 256


@dataclass(frozen=True)
class RegionSearch:
    """The search for one query."""

    scorer: ImageScorer
    query: ImageQuery
    confidence: float
    adviser: FeatureEvidence | None = None

    def ask(self, drawings: Sequence[Drawing]) -> Awaitable[list[Verdict]]:
        return batched(self.scorer, [(self.query, draw) for draw in drawings])

    def blend(self, guide: Guide) -> Blend:
        return Blend(self.query.pixels, guide.pixels, self.query.kept)

    async def ranked(self, guides: Sequence[Guide]) -> list[Guide]:
        """Those whose marks alone go furthest for the likeness that they cost come first."""
        query, start = self.query.pixels[None] / 255, Verdict(self.query.probability, False).log_odds
        marked = [self.blend(guide).marked() for guide in guides]
        worth = {
            guide: (verdict.log_odds - start) / (float(structural_dissimilarity(one[None] / 255, query)) + 1e-3)
            for guide, one, verdict in zip(guides, marked, await self.ask([one.clone for one in marked]), strict=True)
        }
        order = sorted(guides, key=lambda guide: -worth[guide])
        return self.adviser.reviewed(order[:_REVIEWED]) + order[_REVIEWED:] if self.adviser else order

    async def search(self, guides: Sequence[Guide], count: int) -> list[ImageCounterfactual]:
        """Each result is from another guide: the first that are sure of the target, or else the surest."""
        found: list[tuple[Chosen, torch.Tensor, ImageCounterfactual]] = []
        weak: list[tuple[Guide, Verdict]] = []

        async def take(guide: Guide, whole: Verdict) -> None:
            used = {guide.id, *(name for *_, record in found for name in record.lenders)}
            aim, helpers = self._aim(whole), [one for one in guides if one.id not in used][:_HELPERS]
            chosen, picture, record = await self._lend(*await self._helped(guide, whole, helpers, aim), aim)
            pictures = torch.stack([*(one for _, one, _ in found), picture])
            if len(visibly_different(pictures, count)) == len(pictures):
                found.append((chosen, picture, record))

        for guide in guides:
            if len(found) < count and len(weak) < _MOST_WEAK_GUIDES * count:
                (whole,) = await self.ask([partial(self._whole, guide)])
                if whole.reaches(self.confidence):
                    await take(guide, whole)
                elif whole.accepted:
                    weak.append((guide, whole))
        for guide, whole in sorted(weak, key=lambda one: -one[1].probability):
            if len(found) < count:
                await take(guide, whole)
        return [record for _, _, record in sorted(found, key=lambda one: one[0].rank)]

    def _whole(self, guide: Guide) -> torch.Tensor:
        kept = self.query.kept
        return guide.pixels if kept is None else self.query.pixels.where(kept, guide.pixels)

    async def _helped(self, guide: Guide, whole: Verdict, helpers: list[Guide], aim: float) -> tuple[Guide, Verdict]:
        """The guide with its helpers' best pieces, if the classifier is still sure enough of that."""
        if not self.adviser or (mixed := self.adviser.mixed(guide, helpers)) is guide:
            return guide, whole
        (verdict,) = await self.ask([partial(self._whole, mixed)])
        return (mixed, verdict) if verdict.reaches(aim) else (guide, whole)

    async def _lend(self, guide: Guide, whole: Verdict, aim: float) -> tuple[Chosen, torch.Tensor, ImageCounterfactual]:
        """Weigh the regions, add them until that is enough, and undo the needless ones; then the same, more finely."""
        blend = self.blend(guide)
        segments, prices = self._outlook(guide, blend.prices())
        regions = [one for layer, how in _REGIONS.items() for one in segments.split(blend.whole(layer), *how)]
        coarse = _Regions(self, blend, prices, regions, whole)
        order = await coarse.weigh(coarse.all, _PAIRS, np.random.default_rng(self.query.seed))
        taken = await coarse.trim(await coarse.add_in_order(order, aim), aim)
        assert taken is not None

        shares = {part: round(_FINER * coarse.costs[part] / taken.cost) for part in taken.parts}
        pieces = [
            one
            for part, share in shares.items()
            for one in segments.split(regions[part], min(max(share, 1), _MOST_PIECES))
        ]
        fine = _Regions(self, blend, prices, pieces, coarse.known[taken.parts])
        chosen = await fine.trim(fine.all, aim)
        assert chosen is not None
        return chosen, fine.picture(chosen.parts), _record(fine, await fine.path(chosen.parts), guide)

    def _outlook(self, guide: Guide, prices: torch.Tensor) -> tuple[Segments, torch.Tensor]:
        """Cells that the adviser expects much of are kept together, and cost less."""
        if self.adviser is None:
            return Segments(self.query.pixels), prices
        promise = self.adviser.promise(guide)
        segments = Segments(self.query.pixels, self.adviser.parts, promise)
        return segments, prices * (-_DISCOUNT * promise.clamp(-2, 2)).exp()

    def _aim(self, whole: Verdict) -> float:
        """To be as sure as a weak guide, a result would have to take all of it."""
        if whole.reaches(self.confidence):
            return self.confidence
        boundary = self.scorer.classifier.decision.least(self.query.target, 0)
        nearer = (1 - _SHARE_OF_A_WEAK_GUIDE) * logit(boundary) + _SHARE_OF_A_WEAK_GUIDE * whole.log_odds
        return min(float(expit(nearer)), whole.probability)


class _Regions(Chooser):
    """The choice among masks of one blend. `whole` is the verdict on all of them."""

    def __init__(
        self, lending: RegionSearch, blend: Blend, prices: torch.Tensor, masks: Sequence[torch.Tensor], whole: Verdict
    ) -> None:
        self.blend, self.masks, self.all = blend, torch.stack(list(masks)), tuple(range(len(masks)))
        costs = (self.masks * prices).sum(dim=(1, 2, 3)).tolist()
        super().__init__(costs, lambda choices: lending.ask([partial(self.picture, one) for one in choices]))
        self.known |= {(): Verdict(lending.query.probability, False, True), self.all: whole}

    def picture(self, choice: Choice) -> torch.Tensor:
        return self.blend.picture(self.masks[list(choice)].any(dim=0))


def _record(regions: _Regions, path: list[Choice], guide: Guide) -> ImageCounterfactual:
    query, picture, semi = regions.blend.query, regions.picture(path[-1]), regions.semifactual(path)
    small = scaled_size(query, min(_PATH_SIDE, max(query.shape[1:])))
    strip = torch.cat([interpolated(regions.picture(step).float(), small).round().byte() for step in path], dim=-1)
    along = tuple(regions.known[step].probability for step in path)
    return ImageCounterfactual(
        to_array(picture),
        along[-1],
        guide=to_array(guide.pixels),
        semifactual=Semifactual(to_array(regions.picture(semi)), regions.known[semi].probability) if semi else None,
        path=to_array(strip),
        path_probabilities=along,
        mask=to_array(255 * (picture != query).any(dim=0, keepdim=True)),
        area=changed_area(to_array(query), to_array(picture)),
        guide_id=guide.id,
        other_guide_ids=guide.others,
    )
