"""The subject of a photograph, told from its background by DINOv2's patch features and then by colour."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from explainers.image.regions.geometry import blurred, centres, interpolated, sampled, scaled_size

_SIDE = 112
"""The outline is found on a copy of the picture whose longer side has this many pixels."""
_MOST_OF_THE_BORDER = 0.75
"""A subject covers less of the border than of the picture. This is the most that the ratio of the two may be."""
_LEAST_BY_COLOUR = 0.62
"""The share of the pixels whose side their colour alone tells at least. In a texture it is a half."""
_AREAS = (0.04, 0.92)
_SMALL_PIECE = 0.25
"""A piece of the mask is dropped if it is smaller than this share of the largest."""
_LEVELS, _ROUNDS = 12, 2
_MOST_BY_COLOUR, _BAND = 2.5, 1 / 22
"""The most log-odds that a colour gives, and how far from the outline, as a share of a side, it can overrule it."""

Mask = NDArray[np.bool_]


def subject_mask(pixels: torch.Tensor, patches: torch.Tensor) -> torch.Tensor | None:
    """Return an (H, W) mask of the subject of (C, H, W) bytes, or None if they have no clear one, as with a texture.

    `patches` has the (patches, features) embeddings of the picture's frame. The mask is on the pixels' device.
    """
    size = scaled_size(pixels, min(_SIDE, max(pixels.shape[1:])))
    centred = patches - patches.mean(dim=0)
    fetched = torch.cat([(centred @ centred.T).flatten(), interpolated(pixels / 255, size).flatten()]).cpu()
    gram, small = fetched[: len(patches) ** 2].view(len(patches), -1), fetched[len(patches) ** 2 :].view(-1, *size)
    inside = _by_features(gram, size)
    colours = (small.expand(3, -1, -1) * _LEVELS).long().clamp(max=_LEVELS - 1).numpy()
    for _ in range(_ROUNDS):
        if not _is_clear(inside):
            return None
        by_colour = _odds_by_colour(colours, inside)
        if ((by_colour[inside] > 0).mean() + (by_colour[~inside] < 0).mean()) / 2 < _LEAST_BY_COLOUR:
            return None
        depth = ndimage.distance_transform_edt(inside) - ndimage.distance_transform_edt(~inside)
        by_place = _MOST_BY_COLOUR * (depth / (_BAND * max(size))).clip(-2, 2)
        inside = _solid(ndimage.gaussian_filter(by_colour + by_place, 1) > 0)
    if not _is_clear(inside):
        return None
    soft = blurred(torch.from_numpy(inside).float(), 1).to(pixels.device)
    return interpolated(soft[None], pixels.shape[1:])[0] > 0.5


def _by_features(gram: torch.Tensor, size: tuple[int, ...]) -> Mask:
    """Cut the patches' first principal component midway between its two sides. The border's side is the background."""
    component = torch.linalg.eigh(gram).eigenvectors[:, -1].reshape(1, math.isqrt(len(gram)), -1)
    scores = sampled(component, centres(size[0], size[1], gram.device))[0]
    is_high = scores > scores.mean()
    inside = (scores > (scores[is_high].mean() + scores[~is_high].mean()) / 2).numpy()
    return _solid(~inside if _border(inside).mean() > inside.mean() else inside)


def _border(mask: Mask) -> Mask:
    return np.concatenate([mask[0], mask[-1], mask[1:-1, 0], mask[1:-1, -1]])


def _is_clear(inside: Mask) -> bool:
    return bool(
        _AREAS[0] <= inside.mean() <= _AREAS[1] and _border(inside).mean() <= _MOST_OF_THE_BORDER * inside.mean()
    )


def _solid(inside: Mask) -> Mask:
    """Return a mask without its small pieces and its holes."""
    pieces, _ = ndimage.label(inside)
    sizes = np.bincount(pieces.ravel(), inside.ravel())
    return np.asarray(ndimage.binary_fill_holes(inside & (sizes >= _SMALL_PIECE * sizes.max())[pieces]))


def _odds_by_colour(colours: NDArray[np.int64], inside: Mask) -> NDArray[np.float32]:
    """Return each pixel's log-odds of being the subject, by how common its colour is well within each side."""
    cells = np.ravel_multi_index(tuple(colours), (_LEVELS,) * 3)

    def density(side: Mask) -> NDArray[np.float64]:
        core = ndimage.binary_erosion(side, iterations=max(1, max(side.shape) // 28), border_value=1)
        counts = np.bincount(cells[core if core.any() else side], minlength=_LEVELS**3).reshape((_LEVELS,) * 3)
        return np.asarray(ndimage.gaussian_filter(counts / counts.sum(), 0.5).ravel() + 1e-5)

    odds = np.log(density(inside) / density(~inside))
    return np.asarray(odds.clip(-_MOST_BY_COLOUR, _MOST_BY_COLOUR)[cells], np.float32)
