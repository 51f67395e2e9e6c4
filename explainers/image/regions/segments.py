"""Regions: cells that are near each other and alike."""

import torch

from explainers.image.regions.blending import cells_of
from explainers.image.regions.geometry import blurred, centres, resized, sampled

_PART_WEIGHT, _PROMISE_WEIGHT = 0.8, 0.15
_ROUNDS = 8


class Segments:
    def __init__(
        self, query: torch.Tensor, parts: torch.Tensor | None = None, promise: torch.Tensor | None = None
    ) -> None:
        """`query` is bytes, `parts` are the feature maps of its frame, and `promise` is an adviser's."""
        size = cells_of(query)
        places = centres(size[0], size[1], query.device)
        looks = [blurred(resized(query / 255, size), 1)]
        looks += [] if parts is None else [_PART_WEIGHT * sampled(parts, places)]
        looks += [] if promise is None else [_PROMISE_WEIGHT * promise[None]]
        # On the CPU, so that a device's rounding moves no border.
        self.places, self.looks = places.cpu(), torch.cat(looks).movedim(0, -1).cpu()

    def split(self, cells: torch.Tensor, count: int, compactness: float = 1) -> list[torch.Tensor]:
        """A (layers, h, w) mask as at most `count` masks, by k-means."""
        inside = cells.any(dim=0).cpu()
        points = torch.cat([compactness * self.places[inside], self.looks[inside]], dim=1)
        means = points[torch.linspace(0, len(points) - 1, 2 * count + 1).long()[1::2]]
        for _ in range(_ROUNDS):
            nearest = torch.cdist(points, means).argmin(dim=1)
            means = torch.stack([points[nearest == number].mean(dim=0) for number in nearest.unique()])
        labels = torch.full(inside.shape, -1).masked_scatter(inside, nearest).to(cells.device)
        return [cells & (labels == number) for number in nearest.unique().tolist()]
