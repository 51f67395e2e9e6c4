"""Pictures of any shape in one frame: the square from -1 to 1 that just holds them. Nothing is stretched."""

from functools import lru_cache

import torch
from torch.nn.functional import grid_sample, interpolate


def extent(pixels: torch.Tensor) -> torch.Tensor:
    """How far a picture reaches in its frame, across and down."""
    height, width = pixels.shape[-2:]
    return torch.tensor([width, height], device=pixels.device) / max(height, width)


def centres(height: int, width: int, device: torch.device) -> torch.Tensor:
    """(height, width, 2): where the pixels of such a picture lie in its frame."""
    down, across = ((2 * torch.arange(side, device=device) + 1 - side) / max(height, width) for side in (height, width))
    return torch.stack(torch.meshgrid(across, down, indexing="xy"), dim=-1)


def sampled(image: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """A (C, H, W) image at (h, w, 2) points of its frame. Beyond its edges it is mirrored."""
    home = "cpu" if image.is_mps else image.device  # Apple's MPS has no bicubic kernel.
    grid = (points / extent(image))[None].to(home)
    return grid_sample(image[None].to(home), grid, "bicubic", "reflection", align_corners=False)[0].to(image.device)


def interpolated(maps: torch.Tensor, size: tuple[int, ...]) -> torch.Tensor:
    """(C, H, W) floats."""
    shrinks = size[0] < maps.shape[1] or size[1] < maps.shape[2]
    home = "cpu" if maps.is_mps and shrinks else maps.device  # Nor has it one that antialiases, in every version.
    return interpolate(maps[None].to(home), tuple(size), mode="bilinear", antialias=shrinks)[0].to(maps.device)


def scaled_size(pixels: torch.Tensor, longer: int) -> tuple[int, ...]:
    return tuple(max(1, round(side * longer / max(pixels.shape[-2:]))) for side in pixels.shape[-2:])


def framed(pixels: torch.Tensor, side: int) -> torch.Tensor:
    """(C, H, W) bytes as the whole of their frame: (3, side, side) in [0, 1]."""
    image = interpolated(pixels / 255, scaled_size(pixels, side)).expand(3, -1, -1)
    return image if image.shape[1:] == (side, side) else sampled(image, centres(side, side, pixels.device))


def blurred(maps: torch.Tensor, sigma: float) -> torch.Tensor:
    """(C, H, W) under a Gaussian."""
    down, across = (_gaussian(side, sigma, maps.device) for side in maps.shape[-2:])
    return down @ maps @ across.T


@lru_cache(64)
def _gaussian(side: int, sigma: float, device: torch.device) -> torch.Tensor:
    """(side, side). It ends at two deviations, so what is far from a mask stays exactly as it is."""
    places = torch.arange(side, device=device)
    distances = (places[:, None] - places).abs() / sigma
    weights = (-distances.square() / 2).exp() * (distances <= 2.01)
    return weights / weights.sum(dim=1, keepdim=True)
