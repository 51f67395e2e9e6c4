"""Coordinates for pictures of any shape. A picture's *frame* is the square from -1 to 1 that just holds it.

A picture is centred in its frame and never stretched.
"""

from functools import lru_cache

import torch
from torch.nn.functional import grid_sample, interpolate


def extent(pixels: torch.Tensor) -> torch.Tensor:
    """Return how far a picture reaches from the centre of its frame, across and down."""
    height, width = pixels.shape[-2:]
    return constant((width / max(height, width), height / max(height, width)), pixels.device)


@lru_cache(64)
def constant(values: tuple[float, ...], device: torch.device) -> torch.Tensor:
    """Return the values as a tensor that must not be changed. It is kept, because each upload makes a GPU wait."""
    return torch.tensor(values, device=device)


def centres(height: int, width: int, device: torch.device) -> torch.Tensor:
    """Return the (height, width, 2) coordinates of the pixels of a picture of this size in its frame."""
    down, across = ((2 * torch.arange(side, device=device) + 1 - side) / max(height, width) for side in (height, width))
    return torch.stack(torch.meshgrid(across, down, indexing="xy"), dim=-1)


def sampled(image: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """Sample a (C, H, W) image at (h, w, 2) points of its frame. Beyond its edges the image is mirrored."""
    device = "cpu" if image.is_mps else image.device  # Apple's MPS has no bicubic kernel.
    grid = (points / extent(image))[None].to(device)
    return grid_sample(image[None].to(device), grid, "bicubic", "reflection", align_corners=False)[0].to(image.device)


def interpolated(maps: torch.Tensor, size: tuple[int, ...]) -> torch.Tensor:
    """Resize (..., C, H, W) floats bilinearly, with antialiasing if they shrink."""
    shrinks = size[0] < maps.shape[-2] or size[1] < maps.shape[-1]
    device = "cpu" if maps.is_mps and shrinks else maps.device  # MPS cannot antialias in every version.
    resized = interpolate(
        maps.reshape(-1, *maps.shape[-3:]).to(device), tuple(size), mode="bilinear", antialias=shrinks
    )
    return resized.view(*maps.shape[:-2], *size).to(maps.device)


def scaled_size(pixels: torch.Tensor, longer: int) -> tuple[int, ...]:
    """Return a picture's height and width when it is scaled so that its longer side is `longer`."""
    return tuple(max(1, round(side * longer / max(pixels.shape[-2:]))) for side in pixels.shape[-2:])


def framed(pixels: torch.Tensor, side: int) -> torch.Tensor:
    """Render the whole frame of (C, H, W) bytes as a (3, side, side) image in [0, 1]."""
    image = interpolated(pixels / 255, scaled_size(pixels, side)).expand(3, -1, -1)
    return image if image.shape[1:] == (side, side) else sampled(image, centres(side, side, pixels.device))


def framed_mask(mask: torch.Tensor, side: int) -> torch.Tensor:
    """Render the whole frame of an (H, W) mask as (1, side, side) floats."""
    return framed(255 * mask[None], side)[:1]


def blurred(maps: torch.Tensor, sigma: float) -> torch.Tensor:
    """Blur (..., H, W) maps with a Gaussian."""
    down, across = (_gaussian(side, sigma, maps.device) for side in maps.shape[-2:])
    return down @ maps @ across.T


@lru_cache(64)
def _gaussian(side: int, sigma: float, device: torch.device) -> torch.Tensor:
    """Return the (side, side) blur matrix. It is cut off at two sigmas, so pixels far from a mask never change."""
    positions = torch.arange(side, device=device)
    distances = (positions[:, None] - positions).abs() / sigma
    weights = (-distances.square() / 2).exp() * (distances <= 2.01)
    return weights / weights.sum(dim=1, keepdim=True)
