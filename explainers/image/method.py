"""What every image method shares: its query, the distances between images, and which results a person tells apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from explainers.cvc.queries import Queries
from explainers.image.records import ImageCounterfactual

NO_IMAGE_IN_TARGET = "The classifier gives no training image the target class."


@dataclass(frozen=True)
class ImageQuery:
    pixels: torch.Tensor
    """(C, H, W) bytes, on the classifier's device"""
    source: int
    """The predicted class."""
    target: int
    probability: float
    """Of the target."""
    seed: int
    kept: torch.Tensor | None = None
    """(H, W): the pixels that must not change"""


class Method(Protocol):
    def failure(self, query: ImageQuery, /) -> str:
        """Why the query has no counterfactual, where a mask is not the cause."""

    def search(self, queries: Sequence[ImageQuery], /) -> list[list[ImageCounterfactual]]:
        """Each query's counterfactuals, best first."""


def stacked(queries: Sequence[ImageQuery]) -> Queries:
    """For the methods whose images all have one shape."""
    pixels = torch.stack([one.pixels for one in queries])
    sources, targets = torch.tensor([(one.source, one.target) for one in queries], device=pixels.device).T
    return Queries(pixels, sources, targets, [torch.Generator().manual_seed(one.seed) for one in queries])


def quantized(images: torch.Tensor) -> torch.Tensor:
    return (images * 255).round_().clamp_(0, 255).byte()


def to_array(pixels: torch.Tensor) -> NDArray[np.float32]:
    """8-bit pixels in the form that users get, and that their functions take."""
    return (pixels.cpu() / 255).numpy()


_WINDOW = 7


def squared_error(images: torch.Tensor, queries: torch.Tensor) -> torch.Tensor:
    return (images - queries).square().mean(dim=(1, 2, 3))


def structural_dissimilarity(images: torch.Tensor, queries: torch.Tensor) -> torch.Tensor:
    """(1 - SSIM) / 2. Squared error prefers a faint stroke to a crisp one beside the query's, and this does not."""
    down, across = (_window_means(side, images.device) for side in images.shape[2:])
    moments = torch.stack([images, queries, images * images + queries * queries, images * queries])
    mean, query_mean, squares, product = (moments @ across.T).mT @ down.T
    shared, separate = mean * query_mean, mean * mean + query_mean * query_mean
    luminance = (2 * shared + 0.01**2) / (separate + 0.01**2)
    structure = (2 * (product - shared) + 0.03**2) / (squares - separate + 0.03**2)
    return (1 - (luminance * structure).mean(dim=(1, 2, 3))) / 2


@cache
def _window_means(side: int, device: torch.device) -> torch.Tensor:
    """(windows, side). On small images a product with it is many times as fast as pooling."""
    return torch.eye(side, device=device).unfold(0, _WINDOW, 1).mean(dim=2)


DISTANCES: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "mse": squared_error,
    "ssim": structural_dissimilarity,
}


LEAST_CONTRAST = 32
"""Of 255 levels: a smaller difference in a pixel is not counted."""
LEAST_SHARE = 0.02
"""Of the pixels."""


def visibly_different(candidates: torch.Tensor, count: int) -> list[int]:
    """The places of the first `count` of (candidates, C, H, W) bytes that each differ visibly from those before."""
    chosen: list[int] = []
    for place, candidate in enumerate(candidates):
        if len(chosen) == count:
            break
        differences = (candidates[chosen].short() - candidate.short()).abs().amax(dim=1)  # (chosen, H, W)
        if ((differences >= LEAST_CONTRAST).float().mean(dim=(1, 2)) >= LEAST_SHARE).all():
            chosen.append(place)
    return chosen
