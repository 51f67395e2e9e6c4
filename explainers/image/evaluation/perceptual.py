"""A perceptual distance, in the features of a pretrained network that no search uses."""

from collections.abc import Sequence
from statistics import fmean

import torch
from torch.nn.functional import normalize
from transformers import AutoModel

from datamodules.messages import require
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.quiet import without_progress_bars
from explainers.image.evaluation.measures import Pair
from explainers.image.regions.features import standardized
from explainers.image.regions.geometry import resized, scaled_size
from lightning_modules.pretrained import load_model

_SIDE = 224


class PerceptualDistance:
    """LPIPS (Zhang et al. 2018) without its learned weights, from 0 to 1.

    It is half the squared distance between the unit feature vectors at each place, averaged over places and stages.
    """

    def __init__(self, source: str, hardware: Hardware) -> None:
        with without_progress_bars():
            model = load_model(AutoModel, source, "--perceptual_model")
        require(
            model.config.model_type in ("resnet", "convnext", "convnextv2", "regnet"),
            f"--perceptual_model {source} is a {model.config.model_type} model. Give a ResNet, a ConvNeXt or a RegNet.",
        )
        self.model, self.hardware = model.eval().to(hardware.device), hardware

    @torch.no_grad()
    def __call__(self, pairs: Sequence[Pair]) -> list[dict[str, float]]:
        return [{"perceptual_distance": self._between(pair)} for pair in pairs]

    def _between(self, pair: Pair) -> float:
        both = [torch.from_numpy(one) for one in (pair.query, pair.counterfactual)]
        images = torch.stack([resized(one, scaled_size(one, _SIDE)).expand(3, -1, -1) for one in both])
        with self.hardware.exactly():
            stages = self.model(standardized(images.to(self.hardware.device)), output_hidden_states=True).hidden_states
        return fmean(normalize(stage, dim=1).diff(dim=0).square().sum(dim=1).mean().item() / 2 for stage in stages)
