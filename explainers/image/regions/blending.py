"""A guide's difference from the query, split into regions, and the picture that a choice of them gives.

The difference has four layers. *Colour* is what varies slowly, such as the light or a leaf's hue. Of the rest, *marks*
are where the two differ most, as at a spot that only one of them has. Between them lie *texture* and, at its finest,
*grain*. So a guide can lend its marks in the query's own colours, which leaves no seam and spares the query's grain.
"""

from dataclasses import dataclass

import torch

from explainers.image.records import VISIBLE
from explainers.image.regions.geometry import blurred, centres, interpolated, sampled, scaled_size

_PART_WEIGHT, _PROMISE_WEIGHT = 0.8, 0.15
_ROUNDS = 8


class Segments:
    def __init__(
        self, query: torch.Tensor, parts: torch.Tensor | None = None, promise: torch.Tensor | None = None
    ) -> None:
        """`query` is bytes, `parts` are the feature maps of its frame, and `promise` is an adviser's."""
        size = cells_of(query)
        places = centres(size[0], size[1], query.device)
        looks = [blurred(interpolated(query / 255, size), 1)]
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


MARKS, TEXTURE, COLOUR, GRAIN = range(4)

_CELLS = 56
"""Along the longer side of the maps on which parts are drawn."""
_COLOUR_SIGMA, _OUTLIER = 4.0, 0.08
_MARK_SIDE, _MARK_SHARE = 224, 0.25
_GRAIN_SIGMA = 0.5
_FEATHERS = (0.6, 0.6, 2.0, 0.6)
"""Of each layer's masks, in cells. A sharp edge in colour would show."""
_PRICES = (1.0, 1.0, 1.0, 1.5)
"""Of a changed pixel in each layer. Grain costs the most likeness."""
_LEAST_PRICE = 0.1


@dataclass(frozen=True, eq=False)
class Guide:
    pixels: torch.Tensor
    """Bytes, aligned to the query."""
    id: str | None = None
    others: tuple[str, ...] = ()
    """The further images that are mixed into it."""


def cells_of(pixels: torch.Tensor) -> tuple[int, ...]:
    return scaled_size(pixels, min(_CELLS, max(pixels.shape[1:])))


def _colour(difference: torch.Tensor) -> torch.Tensor:
    """A local mean that passes over outliers, or a spot would leave its halo behind."""
    coarse = interpolated(difference, cells_of(difference))
    smooth = blurred(coarse, _COLOUR_SIGMA)
    for _ in range(3):
        weights = (1 + (coarse - smooth).square().mean(dim=0, keepdim=True) / _OUTLIER**2) ** -2
        smooth = blurred(coarse * weights, _COLOUR_SIGMA) / blurred(weights, _COLOUR_SIGMA)
    return interpolated(smooth, difference.shape[1:])


def _where_marks_are(detail: torch.Tensor) -> torch.Tensor:
    """(1, H, W) in [0, 1]"""
    side = min(_MARK_SIDE, max(detail.shape[1:]))
    unit = side / _MARK_SIDE
    strength = blurred(interpolated(detail, scaled_size(detail, side)), 1.2 * unit).square().mean(dim=0, keepdim=True)
    strength = blurred(strength.sqrt(), 1.5 * unit)
    strongest = (strength > strength.quantile(1 - _MARK_SHARE)).float()
    return interpolated((1.6 * blurred(strongest, 1.5 * unit)).clamp(max=1), detail.shape[1:])


class Blend:
    """A part, or a choice of parts, is a (layers, h, w) mask of cells. All of them give the guide."""

    def __init__(self, query: torch.Tensor, guide: torch.Tensor, kept: torch.Tensor | None = None) -> None:
        """Both are (C, H, W) bytes. The (H, W) pixels that are `kept` never change."""
        self.query = query
        difference = guide / 255 - query / 255
        colour = _colour(difference)
        marks = (difference - colour) * _where_marks_are(difference - colour)
        rest = difference - colour - marks
        texture = blurred(rest, _GRAIN_SIGMA * max(query.shape[1:]) / _CELLS)
        self.layers = 255 * torch.stack([marks, texture, colour, rest - texture])
        if kept is not None:
            self.layers *= ~kept

    def whole(self, *layers: int) -> torch.Tensor:
        cells = torch.zeros(len(self.layers), *cells_of(self.query), dtype=torch.bool, device=self.query.device)
        cells[list(layers)] = True
        return cells

    def prices(self) -> torch.Tensor:
        """(layers, h, w): what taking each cell costs, by the area that it changes."""
        changed = interpolated((self.layers.abs().amax(dim=1) > VISIBLE).float(), cells_of(self.query))
        return (changed + _LEAST_PRICE) * changed.new_tensor(_PRICES)[:, None, None] / changed[0].numel()

    def marked(self) -> torch.Tensor:
        """The bytes with the marks alone."""
        return (self.query + self.layers[MARKS]).round_().clamp_(0, 255).byte()

    def picture(self, cells: torch.Tensor) -> torch.Tensor:
        """The bytes with these cells taken."""
        unit = max(cells.shape[1:]) / _CELLS
        soft = torch.stack([blurred(one, unit * sigma) for one, sigma in zip(cells.float(), _FEATHERS, strict=True)])
        picture = self.query.float()
        for layer, mask in zip(self.layers, interpolated(soft, self.query.shape[1:]), strict=True):
            picture.addcmul_(layer, mask)
        return picture.round_().clamp_(0, 255).byte()
