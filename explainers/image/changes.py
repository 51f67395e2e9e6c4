"""Which pixels of a picture changed, as a share of its area and as a picture."""

from typing import Any

import numpy as np
from PIL import Image, ImageFilter

Picture = Any
"""A float32 array (C, H, W) in [0, 1] with 8-bit levels. In a stored record it is the path of a PNG instead."""

VISIBLE_CHANGE = 8
"""A pixel counts as changed if it differs by more than this many of 255 levels."""
_DIMMED = 0.25


def changed_pixels(query: Picture, counterfactual: Picture) -> Any:
    """Return the (H, W) mask of the pixels that visibly differ between a query and its counterfactual."""
    return abs(counterfactual - query).max(axis=0) * 255 > VISIBLE_CHANGE + 0.5


def changed_area(query: Picture, counterfactual: Picture, within: Any = True) -> float:
    """Return the share of all pixels that visibly changed, counting only those `within` an (H, W) mask."""
    return float((changed_pixels(query, counterfactual) & within).mean())


def dimmed(query: Picture, counterfactual: Picture) -> Picture:
    """Draw the counterfactual with all that stayed as it was in dark grey."""
    changed = Image.fromarray(changed_pixels(query, counterfactual)).convert("L")
    nearby = np.asarray(changed.filter(ImageFilter.GaussianBlur(max(changed.size) / 150))) / np.float32(255)
    shown = (3 * nearby).clip(max=1)
    return shown * counterfactual + (1 - shown) * _DIMMED * counterfactual.mean(axis=0)
