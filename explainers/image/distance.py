"""How near images are to their queries, row by row. Both are (rows, C, H, W) in [0, 1]."""

from collections.abc import Callable
from functools import cache

import torch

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
