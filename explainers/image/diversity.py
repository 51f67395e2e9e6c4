"""Which of several counterfactuals a person would tell apart."""

import torch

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
