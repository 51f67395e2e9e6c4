"""The audit's check that puts a photograph's subject on the backgrounds of other photographs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import cycle, islice
from random import Random
from typing import NamedTuple

import torch
from torch.nn.functional import max_pool2d

from datamodules.labels import name_key
from datamodules.messages import Skipped, log
from datamodules.vision.source import ImageRow
from explainers.image.inputs import ImagePredictor
from explainers.image.regions.geometry import blurred, interpolated, scaled_size
from explainers.image.regions.library import FeatureModel
from explainers.image.subject import subject_mask

BACKGROUNDS = 3
"""The number of backgrounds of other classes that an image gets, and of its own class."""
_SMALLEST_SIDE = 40
_POOL, _MOST_SORTED, _MOST_KEPT = 12, 1000, 128
"""The most backgrounds of a class, the most unlabelled images that are sorted to find some, and the most in memory."""
_FILLING_SIDE = 56


class Placed(NamedTuple):
    """A subject on another image's background."""

    pixels: torch.Tensor
    class_name: str
    source_id: str
    is_control: bool
    """Whether the background is of the subject's own class."""


class Backgrounds:
    """A seeded pool of each class's images, from which backgrounds are cut when they are first needed."""

    def __init__(
        self, predictor: ImagePredictor, rows: Sequence[ImageRow], model: Callable[[], FeatureModel], seed: int
    ) -> None:
        """`model` loads the feature model, which small images never need."""
        self.predictor, self.rows, self.model, self.seed = predictor, rows, model, seed
        self._numbers = {name_key(name): number for number, name in enumerate(predictor.classes)}
        self._background = lru_cache(_MOST_KEPT)(self._cut_background)

    def class_of(self, row: ImageRow) -> int | None:
        """An image's class by its label, or else by its prediction."""
        if (number := self._numbers.get(name_key(row.label or ""))) is not None:
            return number
        (answer,) = self.predictor.probabilities([row])
        return answer and self.predictor.decision.top_two(answer)[0]  # type: ignore[return-value]

    @cached_property
    def _pools(self) -> dict[int, list[int]]:
        order = Random(self.seed).sample(range(len(self.rows)), len(self.rows))
        labelled = [index for index in order if name_key(self.rows[index].label or "") in self._numbers]
        if order and not labelled:
            log.info("The images' labels name no class, so the classifier sorts their backgrounds.")
        pools: dict[int, list[int]] = defaultdict(list)
        for index in labelled or order[:_MOST_SORTED]:
            if (number := self.class_of(self.rows[index])) is not None and len(pools[number]) < _POOL:
                pools[number].append(index)
            if sum(map(len, pools.values())) == _POOL * len(self._numbers):
                break
        return dict(sorted(pools.items()))

    def _subject(self, pixels: torch.Tensor) -> torch.Tensor | None:
        if min(pixels.shape[1:]) < _SMALLEST_SIDE:
            return None
        return subject_mask(pixels, self.model().patches([pixels])[0].cpu())

    def _cut_background(self, index: int) -> tuple[torch.Tensor, torch.Tensor] | None:
        """An image's bytes, and the same with its subject filled in. It is None without a clear subject."""
        with suppress(Skipped):
            if (subject := self._subject(pixels := self.predictor.read(self.rows[index]))) is not None:
                return pixels, _filled(pixels, subject)
        return None

    def of(self, row: ImageRow, pixels: torch.Tensor, seed: int) -> list[Placed]:
        """The image's subject, if it has one, on other classes' backgrounds and on its own class's."""
        if not self.rows or (subject := self._subject(pixels)) is None or (own := self.class_of(row)) is None:
            return []
        random, edge = Random(seed), max(pixels.shape[1:]) / 320
        inside = (2 * blurred(subject.float(), edge) - 1).clamp(min=0)  # It fades inward, so no halo comes along.

        def placed(number: int) -> Iterator[Placed]:
            pool = self._pools.get(number, [])
            for index in random.sample(pool, len(pool)):
                if (cut := self._background(index)) and not torch.equal(cut[0], pixels):
                    image = interpolated(cut[1].float(), pixels.shape[1:]).lerp(pixels.float(), inside).round().byte()
                    yield Placed(image, self.predictor.classes[number], self.rows[index].id, number == own)

        numbers = [number for number in self._pools if number != own]
        supplies = list(map(placed, random.sample(numbers, len(numbers))))
        in_turn = (next(supply, None) for supply in islice(cycle(supplies), BACKGROUNDS * len(supplies)))
        others = list(islice(filter(None, in_turn), BACKGROUNDS))
        return others + list(islice(placed(own), len(others)))


def _filled(pixels: torch.Tensor, subject: torch.Tensor) -> torch.Tensor:
    """Return the bytes with the subject, and a margin around it, filled in smoothly from the background."""
    size = scaled_size(pixels, _FILLING_SIDE)
    hole = max_pool2d((interpolated(subject[None].float(), size) > 0).float(), 3, stride=1, padding=1)
    small, known = interpolated(pixels.float(), size), 1 - hole + 1e-6
    fill = (small * known).sum(dim=(1, 2), keepdim=True) / known.sum()
    for sigma in (16, 8, 4, 2):
        weights = blurred(known, sigma)
        fill = torch.lerp(fill.expand_as(small), blurred(small * known, sigma) / weights, (4 * weights).clamp(max=1))
    cover = (2 * interpolated(blurred(hole, 0.7), pixels.shape[1:])).clamp(max=1)
    return pixels.float().lerp(interpolated(fill, pixels.shape[1:]), cover).round().byte()
