"""Alignment: which guides can be laid over a query so that like parts meet, and how."""

import math
from dataclasses import dataclass
from itertools import product

import torch
from torch.nn.functional import grid_sample, interpolate

from explainers.image.regions.geometry import centres, extent, framed, interpolated, sampled, scaled_size

_TURNS, _SCALES, _SHIFTS = 12, (0.65, 0.82, 1.0, 1.2), (-0.2, 0.0, 0.2)
_FINE, _KNOTS = 28, 6
_STEPS, _RATE = 30, 0.02
_STIFFNESS = 4.0
_COLOUR = 4.0
_FADE = 0.12


@dataclass(frozen=True)
class Warps:
    """For each guide, a map from the query's frame to its own."""

    poses: torch.Tensor
    """(guides, 5): an angle, the log of a scale, a shift across and down, and -1 for a mirror image or else 1"""
    bends: torch.Tensor
    """(guides, 2, knots, knots): a smooth displacement"""

    @classmethod
    def rigid(cls, poses: torch.Tensor) -> "Warps":
        return cls(poses, poses.new_zeros(len(poses), 2, _KNOTS, _KNOTS))

    def __getitem__(self, place: int) -> "Warps":
        return Warps(self.poses[place, None], self.bends[place, None])

    def points(self, height: int, width: int) -> torch.Tensor:
        """(guides, height, width, 2): where each pixel of a query of that shape lies in each guide's frame."""
        side = max(height, width)
        top, left = (side - height) // 2, (side - width) // 2
        bends = interpolate(self.bends, (side, side), mode="bilinear", align_corners=True)
        across, down = centres(height, width, self.poses.device).unbind(dim=-1)
        angle, scale, right, lower, mirror = self.poses.T[..., None, None]
        cos, sin, across = scale.exp() * angle.cos(), scale.exp() * angle.sin(), across * mirror
        rigid = torch.stack([cos * across - sin * down + right, sin * across + cos * down + lower], dim=-1)
        return rigid + bends[..., top : top + height, left : left + width].movedim(1, -1)

    def of_maps(self, maps: torch.Tensor, side: int) -> torch.Tensor:
        """(guides, C, h, w) maps of the guides' frames, in the query's. They are zero where a guide ends."""
        return grid_sample(maps, self.points(side, side), align_corners=False)

    def of_pixels(self, guide: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        """The only guide's bytes, in the query's shape and in [0, 1]. Where it ends, it fades into the query."""
        longer = round(max(query.shape[1:]) / self.poses[0, 1].exp().item())
        image = (
            guide / 255
            if max(guide.shape[1:]) < 1.5 * longer
            else interpolated(guide / 255, scaled_size(guide, longer))
        )
        points = self.points(*query.shape[1:])[0]
        beyond = ((points.abs() - extent(guide)).amax(dim=-1) / _FADE).clamp(0, 1)
        return sampled(image, points).clamp(0, 1).lerp(query / 255, beyond)


def best_poses(query: torch.Tensor, guides: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each guide's best fit and its pose, for maps (C, side, side) and (guides, C, side, side).

    The query is laid out once in each pose, so that all guides in all poses cost one matrix product.
    """
    side = query.shape[-1]
    angles = [2 * math.pi * turn / _TURNS for turn in range(_TURNS)]
    poses = query.new_tensor(list(product(angles, map(math.log, _SCALES), _SHIFTS, _SHIFTS, (1, -1))))
    cells = ((Warps.rigid(poses).points(side, side).flatten(1, 2) + 1) * side / 2).floor().long()
    outside = ((cells < 0) | (cells >= side)).any(dim=-1)
    places = (cells[..., 1] * side + cells[..., 0]).masked_fill(outside, side * side)  # (poses, patches)
    laid_out = query.new_zeros(len(poses), len(query), side * side + 1)
    laid_out.scatter_add_(2, places[:, None].expand(-1, len(query), -1), query.flatten(1).expand(len(poses), -1, -1))
    fits, best = (guides.flatten(1) @ laid_out[..., :-1].flatten(1).T).max(dim=1)
    return fits, poses[best]


def with_colour(parts: torch.Tensor, pixels: torch.Tensor) -> torch.Tensor:
    """Finer maps of a picture's frame. Patches are too coarse to make outlines meet."""
    colour = framed(pixels, _FINE)
    tint = colour - colour.mean(dim=0)
    colour = torch.cat([_COLOUR * tint, colour.mean(dim=0, keepdim=True)])
    return torch.cat([interpolated(parts, (_FINE, _FINE)), colour - colour.mean(dim=(1, 2), keepdim=True)])


def refined(query: torch.Tensor, guides: torch.Tensor, poses: torch.Tensor) -> Warps:
    """The warps after gradient descent on maps `with_colour`. The field is stiff, as a loose one smears pictures."""
    # On the CPU: the maps are small, a GPU sums this gradient in any order, and Apple's has no kernel for it.
    device, (query, guides, poses) = query.device, (one.cpu() for one in (query, guides, poses))
    with torch.inference_mode(False), torch.enable_grad():
        query, guides, mirror = query.clone(), guides.clone(), poses[:, 4:].clone()
        free, bends = poses[:, :4].clone().requires_grad_(), Warps.rigid(poses).bends.requires_grad_()
        optimizer = torch.optim.Adam([free], _RATE)
        optimizer.add_param_group({"params": [bends], "lr": _RATE / 2})
        for _ in range(_STEPS):
            warps = Warps(torch.cat([free, mirror], dim=1), bends)
            misfits = (warps.of_maps(guides, _FINE) - query).square().sum(dim=1).mean(dim=(1, 2))
            strain = sum(bends.diff(dim=axis).square().mean(dim=(1, 2, 3)) for axis in (2, 3))
            optimizer.zero_grad()
            (misfits + _STIFFNESS * strain).sum().backward()
            optimizer.step()
    return Warps(torch.cat([free.detach(), mirror], dim=1).to(device), bends.detach().to(device))
