"""What each patch of a picture shows, by a pretrained vision transformer."""

import math
import os

import torch
from torch.nn.functional import normalize
from transformers import AutoModel

from datamodules.messages import require
from explainers.core.digests import weights_digest
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.inference import for_inference
from explainers.core.runtime.quiet import without_progress_bars
from explainers.image.regions.geometry import framed
from lightning_modules.pretrained import load_model

PATCHES = 14
"""Along a side."""
_DIMENSIONS = 24
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class FeatureModel:
    def __init__(self, source: str | os.PathLike[str], hardware: Hardware) -> None:
        with without_progress_bars():
            model = load_model(AutoModel, source, "--feature_model")
        require(
            model.config.model_type.startswith("dinov"),
            f"--feature_model {source} is a {model.config.model_type} model. Give one of the DINOv2 family.",
        )
        self.digest = weights_digest(model)
        self.model, self.hardware = for_inference(model, hardware), hardware

    @torch.no_grad()
    def patches(self, pictures: list[torch.Tensor]) -> torch.Tensor:
        """(pictures, patches, features) of the frames of (C, H, W) bytes."""
        side = PATCHES * self.model.config.patch_size
        images = torch.stack([framed(one.to(self.hardware.device), side) for one in pictures])
        with self.hardware.approximately():
            return self.model(standardized(images)).last_hidden_state[:, -(PATCHES**2) :].float()


def standardized(images: torch.Tensor) -> torch.Tensor:
    """By ImageNet's colours."""
    mean, deviation = images.new_tensor([_MEAN, _DEVIATION])[..., None, None]
    return (images - mean) / deviation


def principal_axes(patches: torch.Tensor) -> torch.Tensor:
    """(features, dimensions): those along which the patches of one picture differ most."""
    centred = (patches - patches.mean(dim=1, keepdim=True)).flatten(0, 1).cpu()
    return torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -_DIMENSIONS:].contiguous()


def described(patches: torch.Tensor, axes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each picture's mean feature, and its (dimensions, side, side) map of parts.

    The mean holds what all patches share, such as the class. Without it a leaf's rim meets a rim, sick or healthy.
    """
    means = patches.mean(dim=1)
    parts = normalize((patches - means[:, None]) @ axes.to(patches.device), dim=-1)
    return normalize(means, dim=-1), parts.mT.unflatten(-1, (math.isqrt(parts.shape[1]), -1))
