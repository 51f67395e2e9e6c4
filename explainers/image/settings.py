"""What a user chooses for an image search: the classifier's options, the method, its models and its settings."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from datamodules.messages import listed, require
from datamodules.vision.source import DEFAULT_ROOT
from explainers.core.budget import QueryLimit
from explainers.core.classes import ClassOptions
from explainers.core.plugins import names_a_function
from explainers.core.settings import check_choices, check_counts, setting

if TYPE_CHECKING:
    import torch


_LARGEST_SIDE = 4096


@dataclass(frozen=True, kw_only=True)
class ImageClassifierOptions(ClassOptions):
    """The classifier.

    Args:
        architecture: The architecture of a state dict: a torchvision name, timm/NAME, cnn or mlp.
        normalize: Its input normalization: imagenet, none, or the means and then the standard deviations.
        size: The input size of a function or a module: N, or a height and a width.
    """

    architecture: str | None = None
    normalize: Sequence[str] | None = None
    size: Sequence[int] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size is None:
            return
        sides = list(self.size) if isinstance(self.size, Sequence) else [self.size]
        require(
            len(sides) in (1, 2) and all(isinstance(side, Integral) and 1 <= side <= _LARGEST_SIDE for side in sides),
            f"--size takes N, or a height and a width, from 1 to {_LARGEST_SIDE:,} pixels, not {self.size}.",
        )
        object.__setattr__(self, "size", (int(sides[0]), int(sides[-1])))

    def identity(self) -> dict[str, object]:
        return super().identity() | {"size": self.size}


Source = str | os.PathLike[str] | None
AnyImage: TypeAlias = "str | os.PathLike[str] | Image.Image | NDArray[np.generic] | torch.Tensor"
OwnImageMethod = Callable[[NDArray[np.float32], str, str], Sequence[AnyImage]]
"""A user's method: a function from an image, its predicted class and the target class to candidate images."""

DEFAULT_FEATURE_MODEL = "facebook/dinov2-small"
METHODS = {"regions": ["train_data"], "cvc": ["c2c_vae"], "piece": ["gan", "train_data"], "nearest": ["train_data"]}
"""The built-in methods, each with the flags that it needs."""
_SOURCES = {
    "c2c_vae": "a checkpoint trained with configs/vae.yaml and then configs/c2c_vae.yaml",
    "gan": "a checkpoint trained with configs/gan.yaml",
    "train_data": "the images that the classifier was trained on",
}


@dataclass(frozen=True)
class ImageModels:
    """The method, its models and its data.

    Args:
        c2c_vae: For cvc, a checkpoint trained with configs/c2c_vae.yaml.
        gan: For piece, a checkpoint trained with configs/gan.yaml.
        train_data: For regions, piece and nearest, the classifier's training images.
        root: The folder of a torchvision data set.
        method: regions, cvc, the baselines piece and nearest, or your own as module:name. Default: cvc with a
            --c2c_vae, and else regions.
        feature_model: For regions, the DINOv2 model that matches similar parts: a folder or a Hub id.
    """

    c2c_vae: Source = setting(None, path=True, type=str | None)
    gan: Source = setting(None, path=True, type=str | None)
    train_data: Source = setting(None, path=True, type=str | None)
    root: str = setting(DEFAULT_ROOT, path=True, aliases=["--data.root"])
    method: str | OwnImageMethod | None = setting(None, path="code", type=str | None)
    feature_model: str | os.PathLike[str] = setting(DEFAULT_FEATURE_MODEL, path=True, type=str)

    def chosen_method(self) -> str | OwnImageMethod:
        """Return the method, after checking that the checkpoints and the data that it needs were given."""
        require(
            any(source is not None for source in (self.method, self.c2c_vae, self.train_data)),
            f"A guide must come from somewhere. For photographs, pass --train_data: {_SOURCES['train_data']}, which "
            f"lend regions, with no training. For small images such as digits, pass --c2c_vae: {_SOURCES['c2c_vae']}.",
        )
        method = self.method or ("regions" if self.c2c_vae is None else "cvc")
        if callable(method) or names_a_function(method):
            return method
        require(method in METHODS, f"--method must be one of {listed(METHODS)}, or module:name, not {method}.")
        for name in METHODS[method]:
            require(getattr(self, name) is not None, f"--method {method} needs --{name}: {_SOURCES[name]}.")
        return method


@dataclass(frozen=True)
class ImageSettings(QueryLimit):
    """The search. The values shown are the preset's. From samples on, they apply only to cvc.

    Args:
        count: Return at most this many visibly different counterfactuals for each image.
        confidence: Continue past the decision boundary until the target has this probability.
        keep_mask: A PNG whose white pixels never change, or a folder of them that are named as the inputs.
        seed: The random seed, which is combined with each image's content.
        samples: K, the number of guides drawn for each image.
        sigma: The standard deviation of those draws.
        steps: The number of points on the path from the query to a guide. It is odd, to include lambda = 0.5.
        distance: The measure of distance to the query: squared error, as in the paper, or SSIM.
        typical_share: Of the K guides, decode only this share: those most like the target class's training images.
        filter_guides: Take only guides that the classifier gives the target class.
        shortlist: Adapt this many guides, and keep the one whose result is nearest.
        residual: Start the path at the query itself, not at the VAE's reconstruction of it.
        by_regions: Copy as few of a guide's regions as needed, instead of following the path toward it.
    """

    count: int = 1
    confidence: float = 0.9
    keep_mask: "AnyImage | None" = setting(None, path=True, type=str | None)
    seed: int = 0
    samples: int = 100
    sigma: float = 1.0
    steps: int = 11
    distance: Literal["ssim", "mse"] = "ssim"
    typical_share: float = 0.5
    filter_guides: bool = True
    shortlist: int = 4
    residual: bool = True
    by_regions: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choices(self)
        check_counts(self, count=100, samples=100_000, steps=1001, shortlist=100)
        require(self.steps >= 3 and self.steps % 2, f"--steps must be odd and at least 3, not {self.steps}.")
        require(0 < self.typical_share <= 1, f"--typical_share must be in (0, 1], not {self.typical_share}.")
        require(0 <= self.sigma < math.inf, f"--sigma must be at least 0, not {self.sigma}.")
        require(0 <= self.confidence < 1, f"--confidence must be at least 0 and below 1, not {self.confidence}.")


PRESETS = {
    "default": ImageSettings(),
    "paper": ImageSettings(
        confidence=0.0, steps=21, distance="mse", typical_share=1.0, filter_guides=False, shortlist=1, residual=False
    ),
}
