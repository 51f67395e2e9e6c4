"""Alignment: finding the warp that lays a guide over a query so that similar parts meet."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import torch
from torch.nn.functional import grid_sample, interpolate

from explainers.image.regions.geometry import (
    blurred,
    centres,
    constant,
    extent,
    framed,
    interpolated,
    sampled,
    scaled_size,
)

_ROTATIONS, _SCALES, _SHIFTS = 12, (0.65, 0.82, 1.0, 1.2), (-0.2, 0.0, 0.2)
_FINE, _KNOTS = 28, 6
_STEPS, _RATE = 30, 0.02
_STIFFNESS = 4.0
_COLOUR, _OUTLINE = 4.0, 1.5
_FADE = 0.12


@dataclass(frozen=True)
class Warps:
    """A batch of warps, each of which maps the query's frame to a guide's frame."""

    poses: torch.Tensor
    """The (guides, 5) poses: an angle, a log scale, shifts across and down, and -1 to mirror or else 1."""
    displacements: torch.Tensor
    """The (guides, 2, knots, knots) control points of a smooth displacement field."""

    @classmethod
    def rigid(cls, poses: torch.Tensor) -> "Warps":
        """Return the warps that have these poses and no displacement field."""
        return cls(poses, poses.new_zeros(len(poses), 2, _KNOTS, _KNOTS))

    def points(self, height: int, width: int) -> torch.Tensor:
        """Return the (guides, height, width, 2) coordinates of the query's pixels in each guide's frame."""
        side = max(height, width)
        top, left = (side - height) // 2, (side - width) // 2
        # Resizing by a matrix product has a gradient that a GPU sums in a fixed order, unlike `interpolate`.
        knots = torch.eye(_KNOTS, device=self.poses.device)[None]
        weights = interpolate(knots, side, mode="linear", align_corners=True)[0]  # (knots, side)
        displacements = weights[:, top : top + height].T @ self.displacements @ weights[:, left : left + width]
        across, down = centres(height, width, self.poses.device).unbind(dim=-1)
        angle, scale, right, lower, mirror = self.poses.T[..., None, None]
        cos, sin, across = scale.exp() * angle.cos(), scale.exp() * angle.sin(), across * mirror
        rigid = torch.stack([cos * across - sin * down + right, sin * across + cos * down + lower], dim=-1)
        return rigid + displacements.movedim(1, -1)

    def of_maps(self, maps: torch.Tensor, side: int) -> torch.Tensor:
        """Warp (guides, C, h, w) maps from the guides' frames into the query's. They are zero where a guide ends."""
        return grid_sample(maps, self.points(side, side), align_corners=False)

    def of_pixels(self, guides: Sequence[torch.Tensor], query: torch.Tensor) -> Iterator[torch.Tensor]:
        """Warp each guide's bytes to the query's shape, in [0, 1]. Where a guide ends, it fades into the query."""
        for number, (guide, scale) in enumerate(zip(guides, self.poses[:, 1].exp().tolist(), strict=True)):
            image, longer = guide / 255, round(max(query.shape[1:]) / scale)
            if max(guide.shape[1:]) >= 1.5 * longer:
                image = interpolated(image, scaled_size(guide, longer))
            points = Warps(self.poses[number, None], self.displacements[number, None]).points(*query.shape[1:])[0]
            beyond = ((points.abs() - extent(guide)).amax(dim=-1) / _FADE).clamp(0, 1)
            yield sampled(image, points).clamp(0, 1).lerp(query / 255, beyond)

    def of_masks(self, masks: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
        """Warp (guides, 1, h, w) masks to a picture of this size, and fade each out before its edge."""
        cores = (2 * blurred(masks, 1) - 1).clamp(min=0)
        return grid_sample(cores, self.points(*size), align_corners=False)

    def with_unwarped(self, count: int) -> "Warps":
        """Return these warps, followed by `count` that leave their guides as they are."""
        still = Warps.rigid(constant((0.0, 0.0, 0.0, 0.0, 1.0), self.poses.device).expand(count, -1))
        return Warps(torch.cat([self.poses, still.poses]), torch.cat([self.displacements, still.displacements]))


def best_poses(query: torch.Tensor, guides: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each guide's best match score and its pose, given maps (C, side, side) and (guides, C, side, side).

    The query is laid out once in each pose, so that all guides in all poses cost one matrix product.
    """
    side = query.shape[-1]
    angles = [2 * math.pi * turn / _ROTATIONS for turn in range(_ROTATIONS)]
    poses = query.new_tensor(list(product(angles, map(math.log, _SCALES), _SHIFTS, _SHIFTS, (1, -1))))
    cells = ((Warps.rigid(poses).points(side, side).flatten(1, 2) + 1) * side / 2).floor().long()
    outside = ((cells < 0) | (cells >= side)).any(dim=-1)
    indices = (cells[..., 1] * side + cells[..., 0]).masked_fill(outside, side * side)  # (poses, patches)
    laid_out = query.new_zeros(len(poses), len(query), side * side + 1)
    laid_out.scatter_add_(2, indices[:, None].expand(-1, len(query), -1), query.flatten(1).expand(len(poses), -1, -1))
    scores, best = (guides.flatten(1) @ laid_out[..., :-1].flatten(1).T).max(dim=1)
    return scores, poses[best]


def with_colour(parts: torch.Tensor, pixels: torch.Tensor, subject: torch.Tensor | None = None) -> torch.Tensor:
    """Return a finer map of parts with the picture's colours added. Patches are too coarse to align outlines.

    With the (1, side, side) mask of a `subject`, the map has that mask in place of the background.
    """
    colour = framed(pixels, _FINE)
    tint = colour - colour.mean(dim=0)
    colour = torch.cat([_COLOUR * tint, colour.mean(dim=0, keepdim=True)])
    maps = torch.cat([interpolated(parts, (_FINE, _FINE)), colour - colour.mean(dim=(1, 2), keepdim=True)])
    if subject is None:
        return maps
    inside = interpolated(subject, (_FINE, _FINE))
    return torch.cat([maps * inside, _OUTLINE * inside])


def refined(query: torch.Tensor, guides: torch.Tensor, poses: torch.Tensor) -> Warps:
    """Refine poses into warps by gradient descent on maps from `with_colour`.

    The displacement field is kept stiff, because a loose one smears pictures.
    """
    device = query.device
    if query.is_mps:  # MPS has no kernel for the gradient of `grid_sample`.
        query, guides, poses = query.cpu(), guides.cpu(), poses.cpu()
    with torch.inference_mode(False), torch.enable_grad():
        query, guides, mirror = query.clone(), guides.clone(), poses[:, 4:].clone()
        free, displacements = poses[:, :4].clone().requires_grad_(), Warps.rigid(poses).displacements.requires_grad_()
        optimizer = torch.optim.Adam([free], _RATE)
        optimizer.add_param_group({"params": [displacements], "lr": _RATE / 2})
        for _ in range(_STEPS):
            warps = Warps(torch.cat([free, mirror], dim=1), displacements)
            errors = (warps.of_maps(guides, _FINE) - query).square().sum(dim=1).mean(dim=(1, 2))
            roughness = sum(displacements.diff(dim=axis).square().mean(dim=(1, 2, 3)) for axis in (2, 3))
            optimizer.zero_grad()
            (errors + _STIFFNESS * roughness).sum().backward()
            optimizer.step()
    return Warps(torch.cat([free.detach(), mirror], dim=1).to(device), displacements.detach().to(device))
