"""What an image method is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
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


def to_bytes(images: torch.Tensor) -> torch.Tensor:
    return (images * 255).round_().clamp_(0, 255).byte()


def to_array(pixels: torch.Tensor) -> NDArray[np.float32]:
    """8-bit pixels in the form that users get, and that their functions take."""
    return (pixels.cpu() / 255).numpy()
