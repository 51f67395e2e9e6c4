"""The measures that `evaluate` takes of each counterfactual image."""

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean
from typing import Protocol

import numpy as np
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torch import nn
from torch.nn.functional import normalize
from transformers import AutoModel

from datamodules.messages import require
from datamodules.vision.decoding import Shape, to_bytes, to_levels, to_picture
from explainers.core.runtime.hardware import Hardware
from explainers.image.changes import Picture, changed_area
from explainers.image.classifiers.classifier import LoadedImageClassifier, PenultimateFeatures
from explainers.image.regions.geometry import interpolated, scaled_size
from explainers.image.regions.library import standardized
from lightning_modules.pretrained import load_model, without_progress_bars

DROPOUT_PASSES = 100
AUTOENCODER_STEPS = 600


@dataclass(frozen=True)
class ImagePair:
    """A query and one of its counterfactuals, with the numbers of the predicted class and the target class."""

    query: Picture
    counterfactual: Picture
    source: int
    target: int


class Measure(Protocol):
    """A function that scores pairs of a query and a counterfactual."""

    def __call__(self, pairs: Sequence[ImagePair]) -> list[dict[str, float]]:
        """Return each pair's scores by name. A score that does not apply to a pair is left out."""


@contextmanager
def _seeded() -> Iterator[None]:
    with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []):
        torch.manual_seed(0)
        yield


def as_bytes(pictures: Sequence[Picture], shape: Sequence[int] | None = None) -> torch.Tensor:
    """Stack pictures as (N, C, H, W) bytes, resized to `shape` if one is given."""
    levels = [to_levels(picture) for picture in pictures]
    return torch.from_numpy(
        np.stack([to_bytes(to_picture(image), Shape(*shape)) for image in levels] if shape else levels)
    )


def proximity(pairs: Sequence[ImagePair]) -> list[dict[str, float]]:
    """Return each pair's SSIM (scikit-image's, 7x7 uniform window), PSNR and share of visibly changed pixels."""
    return [
        {
            "ssim": float(structural_similarity(pair.query, pair.counterfactual, data_range=1, channel_axis=0)),
            "psnr": float(peak_signal_noise_ratio(pair.query, pair.counterfactual, data_range=1)),
            "area": changed_area(pair.query, pair.counterfactual),
        }
        for pair in pairs
    ]


class MonteCarloDropout:
    """MC-Mean and MC-STD: the mean and standard deviation of the target's probability while dropout is on."""

    def __init__(self, classifier: LoadedImageClassifier) -> None:
        self.classifier = copy.deepcopy(classifier)
        for layer in self.layers(self.classifier):
            layer.train()

    @staticmethod
    def layers(classifier: LoadedImageClassifier) -> list[nn.Module]:
        """Return the classifier's dropout layers whose rate is above zero. A black box has none."""
        layers = classifier.network.modules() if classifier.network else ()
        return [layer for layer in layers if isinstance(layer, nn.modules.dropout._DropoutNd) and layer.p > 0]

    def __call__(self, pairs: Sequence[ImagePair]) -> list[dict[str, float]]:
        scores = []
        for pair in pairs:
            with _seeded():
                passes = as_bytes([pair.counterfactual]).expand(DROPOUT_PASSES, -1, -1, -1)
                probabilities = self.classifier.probabilities(passes)[:, pair.target]
            scores.append({"mc_mean": probabilities.mean().item(), "mc_std": probabilities.std().item()})
        return scores


class NeighbourDistance:
    """NN-Dist: the Euclidean distance to the nearest training image, in the penultimate layer."""

    def __init__(self, features: PenultimateFeatures, training: torch.Tensor) -> None:
        self.features, self.training, self.shape = features, features.of_bytes(training), training.shape[1:]

    def __call__(self, pairs: Sequence[ImagePair]) -> list[dict[str, float]]:
        counterfactuals = self.features.of_bytes(as_bytes([pair.counterfactual for pair in pairs], self.shape))
        nearest = self.training[torch.cdist(counterfactuals, self.training).argmin(dim=1)]
        return [{"nn_distance": distance} for distance in (counterfactuals - nearest).norm(dim=1).tolist()]


class ReconstructionErrorRatio:
    """IM1: the reconstruction error of the target class's autoencoder, divided by that of the original class's."""

    def __init__(self, training: torch.Tensor, classes: torch.Tensor) -> None:
        self.training, self.classes, self.shape = training.flatten(1), classes, training.shape[1:]
        self.autoencoders: dict[int, nn.Module] = {}

    def __call__(self, pairs: Sequence[ImagePair]) -> list[dict[str, float]]:
        present = set(self.classes.tolist())
        return [
            {
                "im1": self._error(pair.counterfactual, pair.target)
                / (self._error(pair.counterfactual, pair.source) + 1e-8)
            }
            if {pair.source, pair.target} <= present
            else {}
            for pair in pairs
        ]

    def _error(self, picture: Picture, class_index: int) -> float:
        if class_index not in self.autoencoders:
            self.autoencoders[class_index] = _fit_autoencoder(self.training[self.classes == class_index])
        pixels = as_bytes([picture], self.shape).flatten() / 255
        with torch.no_grad():
            return (self.autoencoders[class_index](pixels).sigmoid() - pixels).square().sum().item()


def _fit_autoencoder(rows: torch.Tensor) -> nn.Module:
    """Train an autoencoder with 16 latent dimensions, which maps flattened images to their pixels' logits."""
    size = rows.shape[1]
    with _seeded(), torch.enable_grad():
        network = nn.Sequential(
            nn.Linear(size, 128), nn.SiLU(), nn.Linear(128, 16), nn.Linear(16, 128), nn.SiLU(), nn.Linear(128, size)
        )
        optimizer = torch.optim.Adam(network.parameters(), 3e-3 * min(1, math.sqrt(784 / size)), fused=True)
        for _ in range(AUTOENCODER_STEPS):
            batch = rows[torch.randint(len(rows), (64,))] / 255
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(network(batch), batch).backward()
            optimizer.step()
    return network


_SIDE = 224


class PerceptualDistance:
    """LPIPS (Zhang et al. 2018) without its learned weights, which ranges from 0 to 1.

    It is half the squared distance between unit feature vectors, averaged over positions and the network's stages.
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
    def __call__(self, pairs: Sequence[ImagePair]) -> list[dict[str, float]]:
        return [{"perceptual_distance": self._between(pair)} for pair in pairs]

    def _between(self, pair: ImagePair) -> float:
        both = [torch.from_numpy(picture) for picture in (pair.query, pair.counterfactual)]
        images = torch.stack([interpolated(image, scaled_size(image, _SIDE)).expand(3, -1, -1) for image in both])
        with self.hardware.full_precision():
            stages = self.model(standardized(images.to(self.hardware.device)), output_hidden_states=True).hidden_states
        return fmean(normalize(stage, dim=1).diff(dim=0).square().sum(dim=1).mean().item() / 2 for stage in stages)
