"""How an image of any supported shape is halved down to a small grid, and doubled back."""

import math
from dataclasses import dataclass

import torch

from datamodules.pictures import Shape


@dataclass(frozen=True)
class Pyramid:
    shape: Shape
    first_width: int

    @property
    def widths(self) -> list[int]:
        """The channels after each halving. The last grid has at most 8 cells a side."""
        levels = max(1, math.ceil(math.log2(max(self.shape[1:]) / 8)))
        return [min(self.first_width * 2**level, 256) for level in range(levels)]

    @property
    def top(self) -> tuple[int, int, int]:
        scale = 2 ** len(self.widths)
        return self.widths[-1], math.ceil(self.shape.height / scale), math.ceil(self.shape.width / scale)

    def padded(self, images: torch.Tensor) -> torch.Tensor:
        """To sides that halve evenly."""
        scale = 2 ** len(self.widths)
        return torch.nn.functional.pad(images, (0, -self.shape.width % scale, 0, -self.shape.height % scale))

    def cropped(self, images: torch.Tensor) -> torch.Tensor:
        return images[..., : self.shape.height, : self.shape.width]
