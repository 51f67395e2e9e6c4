"""What all image methods share: the query, distances between images, and the test for visibly different results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from explainers.core.budget import QueryBudget
from explainers.cvc.queries import Queries
from explainers.image.records import ImageCounterfactual

NO_IMAGE_IN_TARGET = "The classifier gives no training image the target class."


@dataclass(frozen=True)
class ImageQuery:
    """An image to explain, with its predicted class and the target class."""

    pixels: torch.Tensor
    """The image as (C, H, W) bytes, on the classifier's device."""
    source: int
    """The predicted class."""
    target: int
    probability: float
    """The probability of the target class."""
    seed: int
    kept: torch.Tensor | None = None
    """An (H, W) mask of the pixels that must not change."""
    budget: QueryBudget = field(default_factory=QueryBudget)
    """The budget of queries. Every picture that is drawn counts as a new input."""


class Method(Protocol):
    """A way to search for counterfactual images."""

    def failure(self, query: ImageQuery, /) -> str:
        """Return the reason why a query has no counterfactual, given that its mask is not the cause."""

    def search(self, queries: Sequence[ImageQuery], /) -> list[list[ImageCounterfactual]]:
        """Return each query's counterfactuals, best first."""


def stacked(queries: Sequence[ImageQuery]) -> Queries:
    """Stack queries whose images all have the same shape into one batch."""
    pixels = torch.stack([query.pixels for query in queries])
    sources, targets = torch.tensor([(query.source, query.target) for query in queries]).T
    generators = [torch.Generator().manual_seed(query.seed) for query in queries]
    return Queries(pixels, sources, targets, generators, [query.budget for query in queries])


def quantized(images: torch.Tensor) -> torch.Tensor:
    """Round floats in [0, 1] to bytes."""
    return (images * 255).round_().clamp_(0, 255).byte()


def to_array(pixels: torch.Tensor) -> NDArray[np.float32]:
    """Convert bytes to the float32 array in [0, 1] that users get and that their functions take."""
    return (pixels.cpu() / 255).numpy()


_WINDOW = 7


def squared_error(images: torch.Tensor, queries: torch.Tensor) -> torch.Tensor:
    return (images - queries).square().mean(dim=(1, 2, 3))


def structural_dissimilarity(images: torch.Tensor, queries: torch.Tensor) -> torch.Tensor:
    """Return (1 - SSIM) / 2 for each pair of an image and a query.

    Squared error prefers a faint stroke to a crisp one that lies beside the query's, and this distance does not.
    """
    down, across = (_window_means(side, images.device) for side in images.shape[2:])
    moments = torch.stack([images, queries, images * images + queries * queries, images * queries])
    mean, query_mean, squares, product = (moments @ across.T).mT @ down.T
    shared, separate = mean * query_mean, mean * mean + query_mean * query_mean
    luminance = (2 * shared + 0.01**2) / (separate + 0.01**2)
    structure = (2 * (product - shared) + 0.03**2) / (squares - separate + 0.03**2)
    return (1 - (luminance * structure).mean(dim=(1, 2, 3))) / 2


@cache
def _window_means(side: int, device: torch.device) -> torch.Tensor:
    """Return the (windows, side) matrix of sliding means. On small images it is many times faster than pooling."""
    return torch.eye(side, device=device).unfold(0, _WINDOW, 1).mean(dim=2)


DISTANCES: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "mse": squared_error,
    "ssim": structural_dissimilarity,
}


LEAST_CONTRAST = 32
"""A pixel differs between two results if it does so by at least this many of 255 levels."""
LEAST_SHARE = 0.02
"""Two results are visibly different if at least this share of their pixels differs."""


def visibly_different(candidates: torch.Tensor, count: int) -> list[int]:
    """Return the indices of the first `count` (C, H, W) byte images that differ visibly from those chosen before."""
    chosen: list[int] = []
    for index, candidate in enumerate(candidates):
        if len(chosen) == count:
            break
        differences = (candidates[chosen].short() - candidate.short()).abs().amax(dim=1)  # (chosen, H, W)
        if not chosen or ((differences >= LEAST_CONTRAST).float().mean(dim=(1, 2)) >= LEAST_SHARE).all():
            chosen.append(index)
    return chosen
