"""The search among regions: which guide to copy from, and the fewest of its regions that flip the classifier."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import torch
from scipy.special import expit, logit

from explainers.core.choice import Choice, Chooser, Chosen, Verdict, affordable_verdicts, meets
from explainers.core.runtime.batching import batched, chunks
from explainers.cvc.queries import probability_of
from explainers.image.changes import changed_area
from explainers.image.classifiers.classifier import LoadedImageClassifier
from explainers.image.method import ImageQuery, structural_dissimilarity, to_array, visibly_different
from explainers.image.records import ImageCounterfactual, Semifactual
from explainers.image.regions.blending import COLOUR, GRAIN, MARKS, TEXTURE, Blend, Guide, Segmenter, with_marks
from explainers.image.regions.evidence import FeatureEvidence
from explainers.image.regions.geometry import interpolated, scaled_size


class Candidate(NamedTuple):
    """A picture to classify for a query. It is drawn only when the classifier is ready for it."""

    query: ImageQuery
    draw: Callable[[list[Any]], torch.Tensor]
    """Draws the (pictures, C, H, W) bytes of several subjects at once."""
    subject: object


@dataclass(eq=False)
class ImageScorer:
    """Draws and classifies candidate pictures in batches, and counts the images and seconds that this takes."""

    classifier: LoadedImageClassifier
    passes: int = 0
    seconds: float = 0

    def exact(self, candidates: list[Candidate]) -> list[Verdict]:
        return self._verdicts(candidates, self.classifier.probabilities)

    def rough(self, candidates: list[Candidate]) -> list[Verdict]:
        return self._verdicts(candidates, self.classifier.rough_probabilities)

    def batch_size(self, query: ImageQuery) -> int:
        return max(1, self.classifier.hardware.pixel_budget // query.pixels[0].numel())

    def _verdicts(self, candidates: list[Candidate], classify: Callable[[torch.Tensor], torch.Tensor]) -> list[Verdict]:
        verdicts: list[Verdict] = []
        for _, group in groupby(candidates, key=lambda candidate: candidate.query.pixels.shape):
            same_shape = list(group)
            for batch in chunks(same_shape, self.batch_size(same_shape[0].query)):
                by_drawing = groupby(batch, key=lambda candidate: candidate.draw)
                pictures = torch.cat([draw([candidate.subject for candidate in alike]) for draw, alike in by_drawing])
                started = time.perf_counter()
                probabilities = classify(pictures)
                self.passes, self.seconds = self.passes + len(batch), self.seconds + time.perf_counter() - started
                sources, targets = torch.tensor([(query.source, query.target) for query, *_ in batch]).T
                wins = (self.classifier.decision.wins(probabilities, classes) for classes in (targets, sources))
                columns = (probability_of(probabilities, targets), *wins)
                verdicts += map(Verdict, *(column.tolist() for column in columns))
        return verdicts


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
_LOOKAHEAD = 64
"""The pictures that a GPU classifies in advance, which takes it less time than waiting for each verdict in turn."""

Subject = TypeVar("Subject")


class _Result(NamedTuple):
    chosen: Chosen
    picture: torch.Tensor
    record: ImageCounterfactual


@dataclass(frozen=True)
class RegionSearch:
    """The search for the guides and the regions that change one query's class."""

    scorer: ImageScorer
    query: ImageQuery
    confidence: float
    evidence_model: FeatureEvidence | None = None
    rough: bool = True
    """Whether candidates are chosen in --precision. A result is always checked and trimmed in float32."""

    def ask(
        self, draw: Callable[[list[Subject]], torch.Tensor], subjects: Sequence[Subject], keep: int = 1
    ) -> Awaitable[list[Verdict]]:
        """Draw and classify pictures for this query, in batches that are shared with other queries.

        `keep` queries of the budget are left unspent, by default the one that checks the result.
        """
        score = self.scorer.exact if self.is_exact else self.scorer.rough
        allowed = [self.query.budget.take(1, keep) for _ in subjects]
        candidates = [Candidate(self.query, draw, subject) for subject in subjects]
        return affordable_verdicts(candidates, allowed, partial(batched, score))

    @property
    def is_exact(self) -> bool:
        """Whether all passes are in float32. With a limit on queries they are, so that none is made twice."""
        return not (self.rough and self.scorer.classifier.has_rough_passes and self.query.budget.limit is None)

    @property
    def lookahead(self) -> int:
        is_free = self.scorer.classifier.on_gpu and self.query.budget.limit is None
        return min(_LOOKAHEAD, self.scorer.batch_size(self.query)) if is_free else 0

    @property
    def in_float32(self) -> Self:
        return replace(self, rough=False)

    async def ranked(self, guides: Sequence[Guide]) -> list[Guide]:
        """Sort guides by the log-odds that their marks alone gain for each unit of dissimilarity, best first."""
        query, start = self.query.pixels, Verdict(self.query.probability, False).log_odds
        # Ranking may take a quarter of a limited budget.
        count = max(1, int(min(len(guides), self.query.budget.left / 4)))
        guides, unranked = guides[:count], guides[count:]
        marked = [
            with_marks(query, torch.stack([guide.pixels for guide in batch]), self.query.kept)
            for batch in chunks(guides, self.scorer.batch_size(self.query))
        ]
        distances = torch.cat([structural_dissimilarity(batch / 255, query.expand_as(batch) / 255) for batch in marked])
        verdicts = await self.ask(torch.stack, [picture for batch in marked for picture in batch])
        efficiency = {
            guide: (verdict.log_odds - start) / (distance + 1e-3)
            for guide, verdict, distance in zip(guides, verdicts, distances.tolist(), strict=True)
        }
        order = sorted(guides, key=lambda guide: -efficiency[guide])
        best = self.evidence_model.reranked(order[:_RERANKED]) if self.evidence_model else order[:_RERANKED]
        return [*best, *order[_RERANKED:], *unranked]

    async def search(self, guides: Sequence[Guide], count: int) -> list[ImageCounterfactual]:
        """Return up to `count` counterfactuals, each from another guide.

        Guides that reach the confidence are used in the given order. If they are too few, the likeliest others follow.
        """
        found: list[_Result] = []
        weak: list[tuple[Guide, Verdict]] = []

        async def take(guide: Guide, whole: Verdict) -> None:
            used = {guide.id, *(name for result in found for name in result.record.lenders)}
            aim, others = self._aim(whole), [other for other in guides if other.id not in used][:_MIXED_IN]
            if new := await self._choose_regions(*await self._mix(guide, whole, others, aim), aim):
                pictures = torch.stack([result.picture for result in (*found, new)])
                if len(visibly_different(pictures, count)) == len(pictures):
                    found.append(new)

        for guide in guides:
            if len(found) < count and len(weak) < _MOST_WEAK_GUIDES * count:
                whole = await self._whole(guide)
                if whole.reaches(self.confidence):
                    await take(guide, whole)
                elif whole.accepted:
                    weak.append((guide, whole))
        for guide, whole in sorted(weak, key=lambda pair: -pair[1].probability):
            if len(found) < count:
                await take(guide, whole)
        return [result.record for result in sorted(found, key=lambda result: result.chosen.rank)]

    async def _whole(self, guide: Guide) -> Verdict:
        """Return the exact verdict on the whole guide, apart from the pixels that must not change."""
        kept = self.query.kept
        picture = guide.pixels if kept is None else self.query.pixels.where(kept, guide.pixels)
        return (await self.in_float32.ask(torch.stack, [picture]))[0]

    async def _mix(self, guide: Guide, whole: Verdict, others: list[Guide], aim: float) -> tuple[Guide, Verdict]:
        """Return the guide mixed with the others' best pieces if that still reaches the aim, or else unmixed."""
        if not self.evidence_model or (mixed := self.evidence_model.mixed(guide, others)) is guide:
            return guide, whole
        verdict = await self._whole(mixed)
        return (mixed, verdict) if verdict.reaches(aim) else (guide, whole)

    async def _choose_regions(self, guide: Guide, whole: Verdict, aim: float) -> _Result | None:
        """Rank a guide's regions, add them until the aim is reached, and undo the needless ones.

        The remaining regions are then split into finer pieces, of which the needless ones are undone too.
        """
        blend = Blend(self.query.pixels, guide.pixels, self.query.kept)
        segmenter, cell_costs = self._segmenter_and_costs(guide, blend.cell_costs())
        regions = [
            mask for layer, options in _REGIONS.items() for mask in segmenter.split(blend.whole(layer), *options)
        ]
        coarse = _RegionChooser(self, blend, cell_costs, regions)
        coarse.cache[coarse.all] = whole
        order = await coarse.weigh(coarse.all, _PAIRS, np.random.default_rng(self.query.seed))
        taken = await coarse.trim(await coarse.add_in_order(order, aim), aim)
        assert taken is not None

        shares = {part: round(_FINE_PIECES * coarse.costs[part] / taken.cost) for part in taken.parts}
        pieces = [
            piece
            for part, share in shares.items()
            for piece in segmenter.split(regions[part], min(max(share, 1), _MOST_PIECES))
        ]
        fine = _RegionChooser(self.in_float32, blend, cell_costs, pieces, is_final=True)
        start = fine.all
        if not self.is_exact and (guess := await _RegionChooser(self, blend, cell_costs, pieces).trim(start, aim)):
            start = guess.parts
        chosen = await fine.trim(start, aim)
        if not meets(chosen, aim) and start != fine.all:
            chosen = await fine.trim(fine.all, aim)
        if not meets(chosen, aim) and not self.is_exact:
            return await self.in_float32._choose_regions(guide, whole, aim)
        return _result(fine, chosen, await fine.path(chosen.parts), guide) if chosen else None

    def _segmenter_and_costs(self, guide: Guide, cell_costs: torch.Tensor) -> tuple[Segmenter, torch.Tensor]:
        """Return the segmenter and the cells' costs. Cells with a high evidence gain stay together and cost less."""
        if self.evidence_model is None:
            return Segmenter.of(self.query.pixels), cell_costs.cpu()
        fetched = torch.cat([cell_costs, self.evidence_model.gain(guide)[None]]).cpu()  # One wait serves both.
        cell_costs, gain = fetched[:-1], fetched[-1]
        return self.evidence_model.segmenter.with_gain(gain), cell_costs * (-_DISCOUNT * gain.clamp(-2, 2)).exp()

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
    """Chooses among the region masks of one blend."""

    def __init__(
        self,
        search: RegionSearch,
        blend: Blend,
        cell_costs: torch.Tensor,
        masks: Sequence[torch.Tensor],
        is_final: bool = False,
    ) -> None:
        self.blend, self.masks, self.all = blend, torch.stack(list(masks)), tuple(range(len(masks)))
        costs = (self.masks * cell_costs).sum(dim=(1, 2, 3)).tolist()
        ask = partial(search.ask, self._draw, keep=0 if is_final else 1)
        super().__init__(costs, ask, lookahead=search.lookahead)
        self.cache[()] = Verdict(search.query.probability, False, True)
        self.pictures: dict[Choice, torch.Tensor] = {(): blend.query}
        """The very pictures that the final chooser classified. Drawn in another batch, a pixel might differ."""
        self._is_final = is_final

    def _draw(self, choices: list[Choice]) -> torch.Tensor:
        pictures = self.blend.pictures(torch.stack([self.masks[list(choice)].any(dim=0) for choice in choices]))
        if self._is_final:
            self.pictures.update(zip(choices, pictures, strict=True))
        return pictures


def _result(regions: _RegionChooser, chosen: Chosen, path: list[Choice], guide: Guide) -> _Result:
    path = [step for step in path if step in regions.pictures]  # The budget may not have allowed every step.
    *steps, guide_pixels = torch.stack([*(regions.pictures[step] for step in path), guide.pixels]).cpu()
    query, picture, last = steps[0], steps[-1], regions.semifactual(path)
    small = scaled_size(query, min(_PATH_SIDE, max(query.shape[1:])))
    strip = torch.cat([interpolated(step.float(), small).round().byte() for step in steps], dim=-1)
    record = ImageCounterfactual(
        to_array(picture),
        chosen.probability,
        guide=to_array(guide_pixels),
        semifactual=Semifactual(to_array(steps[path.index(last)]), regions.cache[last].probability) if last else None,
        path=to_array(strip),
        path_probabilities=tuple(regions.cache[step].probability for step in path),
        mask=to_array(255 * (picture != query).any(dim=0, keepdim=True)),
        area=changed_area(to_array(query), to_array(picture)),
        guide_id=guide.id,
        other_guide_ids=guide.other_ids,
    )
    return _Result(chosen, picture, record)
