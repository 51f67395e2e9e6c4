"""A guide's difference from the query, split into regions, and the picture that a choice of them gives.

The difference has four layers. *Colour* is what varies slowly, such as the light or a leaf's hue. Of the rest, *marks*
are where the two differ most, as at a spot that only one of them has. Between them lie *texture* and, at its finest,
*grain*. So a guide can supply its marks in the query's own colours, which leaves no seam and spares the query's grain.
"""

from dataclasses import dataclass

import numpy as np
import torch

from explainers.image.changes import VISIBLE_CHANGE
from explainers.image.regions.geometry import blurred, centres, constant, interpolated, sampled, scaled_size

_PART_WEIGHT, _GAIN_WEIGHT = 0.8, 0.15
_ROUNDS = 8


@dataclass(frozen=True)
class Segmenter:
    """Splits masks into superpixels, by the position, the colour and the features of the query's cells.

    It works on the CPU, as all masks do, because k-means would wait for a device in every round.
    """

    features: torch.Tensor
    """The (features, h, w) description of the cells."""

    @classmethod
    def of(cls, query: torch.Tensor, parts: torch.Tensor | None = None) -> "Segmenter":
        """Describe each cell by the query's bytes and, if given, its map of parts."""
        height, width = cells_of(query)
        features = [blurred(interpolated(query / 255, (height, width)), 1)]
        features += [] if parts is None else [_PART_WEIGHT * sampled(parts, centres(height, width, query.device))]
        return cls(torch.cat(features).cpu())

    def with_gain(self, gain: torch.Tensor) -> "Segmenter":
        """Return a segmenter that also keeps together the cells where a guide's (h, w) evidence gain is alike."""
        return Segmenter(torch.cat([self.features, _GAIN_WEIGHT * gain[None]]))

    def split(self, cells: torch.Tensor, count: int, compactness: float = 1) -> list[torch.Tensor]:
        """Split a (layers, h, w) mask into at most `count` masks by k-means."""
        inside, (_, height, width) = cells.any(dim=0), cells.shape
        positions = compactness * centres(height, width, cells.device).movedim(-1, 0)
        points = torch.cat([positions, self.features]).numpy()[:, inside.numpy()]  # (features, cells)
        means = points.T[np.linspace(0, points.shape[1] - 1, 2 * count + 1).astype(int)[1::2]]
        for _ in range(_ROUNDS):
            nearest = (np.square(means).sum(axis=1, keepdims=True) - 2 * means @ points).argmin(axis=0)
            members = np.flatnonzero(np.bincount(nearest))[:, None] == nearest
            weights = members.astype(np.float32)
            means = weights @ points.T / weights.sum(axis=1, keepdims=True)
        return [cells & inside.masked_scatter(inside, own) for own in torch.from_numpy(members)]


MARKS, TEXTURE, COLOUR, GRAIN = range(4)

_CELLS = 56
"""The number of cells along the longer side of the grid on which regions are drawn."""
_COLOUR_SIGMA, _OUTLIER = 4.0, 0.08
_MARK_SIDE, _MARK_SHARE, _MARK_SHARE_OF_A_SUBJECT = 224, 0.25, 0.35
_GRAIN_SIGMA = 0.5
_FEATHERS = (0.6, 0.6, 2.0, 0.6)
"""The blur of each layer's mask edges, in cells. That of colour is widest, because a sharp edge would show."""
_LAYER_COSTS = (1.0, 1.0, 1.0, 1.5)
"""The cost of a changed pixel in each layer. Grain lowers the similarity to the query most."""
_LEAST_COST = 0.1


@dataclass(frozen=True, eq=False)
class Guide:
    """An image of the target class from which regions can be copied into the query."""

    pixels: torch.Tensor
    """The image as (C, H, W) bytes, aligned to the query."""
    id: str | None = None
    other_ids: tuple[str, ...] = ()
    """The ids of the further training images that were mixed into this guide."""


def cells_of(pixels: torch.Tensor) -> tuple[int, ...]:
    """Return the height and the width of a picture's grid of cells."""
    return scaled_size(pixels, min(_CELLS, max(pixels.shape[-2:])))


def _colour(difference: torch.Tensor, kept: torch.Tensor | None) -> torch.Tensor:
    """Return the colour layer: a local mean that ignores outliers, so that a spot leaves no halo behind.

    It ignores the `kept` pixels too, so that the colour holds up to a subject's outline.
    """
    coarse = interpolated(difference, cells_of(difference))
    free = torch.ones_like(coarse) if kept is None else interpolated(~kept[None] + 1e-3, coarse.shape[-2:])
    smooth = blurred(coarse * free, _COLOUR_SIGMA) / blurred(free, _COLOUR_SIGMA)
    for _ in range(3):
        weights = free * (1 + (coarse - smooth).square().mean(dim=-3, keepdim=True) / _OUTLIER**2) ** -2
        smooth = blurred(coarse * weights, _COLOUR_SIGMA) / blurred(weights, _COLOUR_SIGMA)
    return interpolated(smooth, difference.shape[-2:])


def _marks_mask(detail: torch.Tensor, kept: torch.Tensor | None) -> torch.Tensor:
    """Return a soft (..., 1, H, W) mask in [0, 1] of where the detail differs most."""
    side = min(_MARK_SIDE, max(detail.shape[-2:]))
    unit = side / _MARK_SIDE
    share: float | torch.Tensor = _MARK_SHARE
    if kept is not None:
        detail, share = detail * ~kept, _MARK_SHARE_OF_A_SUBJECT * (1 - kept.float().mean())
    strength = blurred(interpolated(detail, scaled_size(detail, side)), 1.2 * unit).square().mean(dim=-3, keepdim=True)
    strength = blurred(strength.sqrt(), 1.5 * unit)
    strongest = (strength > strength.flatten(-2).quantile(1 - share, dim=-1)[..., None, None]).float()
    return interpolated((1.6 * blurred(strongest, 1.5 * unit)).clamp(max=1), detail.shape[-2:])


def with_marks(query: torch.Tensor, guides: torch.Tensor, kept: torch.Tensor | None = None) -> torch.Tensor:
    """Return the query's bytes with only a guide's marks added, for each of the (guides, C, H, W) byte images."""
    difference = guides / 255 - query / 255
    detail = difference - _colour(difference, kept)
    marks = 255 * detail * _marks_mask(detail, kept)
    return (query + (marks if kept is None else marks * ~kept)).round_().clamp_(0, 255).byte()


class Blend:
    """A guide's difference from the query in four layers, from which any regions can be added to the query.

    A region, or a choice of regions, is a (layers, h, w) mask of cells. Taking all cells gives the guide.
    """

    def __init__(self, query: torch.Tensor, guide: torch.Tensor, kept: torch.Tensor | None = None) -> None:
        """Split the difference of two (C, H, W) byte images. Pixels in the (H, W) mask `kept` never change."""
        self.query = query
        difference = guide / 255 - query / 255
        colour = _colour(difference, kept)
        marks = (difference - colour) * _marks_mask(difference - colour, kept)
        rest = difference - colour - marks
        texture = blurred(rest, _GRAIN_SIGMA * max(query.shape[1:]) / _CELLS)
        self.layers = 255 * torch.stack([marks, texture, colour, rest - texture])
        if kept is not None:
            self.layers *= ~kept

    def whole(self, *layers: int) -> torch.Tensor:
        """Return the mask of all cells in the given layers."""
        cells = torch.zeros(len(self.layers), *cells_of(self.query), dtype=torch.bool)
        cells[list(layers)] = True
        return cells

    def cell_costs(self) -> torch.Tensor:
        """Return the (layers, h, w) cost of taking each cell, which grows with the area that it changes."""
        changed = interpolated((self.layers.abs().amax(dim=1) > VISIBLE_CHANGE).float(), cells_of(self.query))
        return (changed + _LEAST_COST) * constant(_LAYER_COSTS, changed.device)[:, None, None] / changed[0].numel()

    def pictures(self, choices: torch.Tensor) -> torch.Tensor:
        """Return the query's bytes with cells taken from the guide, for each of the (choices, layers, h, w) masks."""
        cells, unit = choices.to(self.query.device).float(), max(choices.shape[-2:]) / _CELLS
        soft = torch.stack([blurred(cells[:, layer], unit * sigma) for layer, sigma in enumerate(_FEATHERS)], dim=1)
        pictures = self.query.float().repeat(len(cells), 1, 1, 1)
        for layer, masks in zip(self.layers, interpolated(soft, self.query.shape[1:]).split(1, dim=1), strict=True):
            pictures.addcmul_(layer, masks)
        return pictures.round_().clamp_(0, 255).byte()
