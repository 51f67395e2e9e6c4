"""The checks of an image audit that change the whole picture, at strengths that leave it the same to a person."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from datamodules.messages import listed, require
from datamodules.vision.source import DEFAULT_ROOT
from explainers.core.settings import setting
from explainers.image.settings import DEFAULT_FEATURE_MODEL, Source

if TYPE_CHECKING:
    import torch

BACKGROUND = "background"
_USUAL_SIDE = 224
"""Blur is given in pixels for a picture of this size, and scaled for any other."""

Variants = Iterator[tuple[str, "torch.Tensor"]]
"""Each value that a check tries, with the (C, H, W) bytes that it gives."""


def _transforms() -> Any:
    from torchvision.transforms.v2 import functional  # Importing it takes seconds, which --help should not.

    return functional


def _blur(pixels: "torch.Tensor", seed: int) -> Variants:
    for name, sigma in (("slight", 0.6), ("moderate", 1.0), ("strong", 1.4)):
        sigma *= max(pixels.shape[1:]) / _USUAL_SIDE
        side = 2 * min(round(3 * sigma), min(pixels.shape[1:]) - 1) + 1
        down = _transforms().gaussian_blur(pixels.float(), [1, side], sigma)  # Two passes cost less than one square.
        yield name, _transforms().gaussian_blur(down, [side, 1], sigma).round().byte()


def _jpeg(pixels: "torch.Tensor", seed: int) -> Variants:
    for quality in (75, 50, 30):
        yield f"quality {quality}", _transforms().jpeg(pixels, quality)


def _noise(pixels: "torch.Tensor", seed: int) -> Variants:
    import torch

    noise = torch.randn(pixels.shape, generator=torch.Generator().manual_seed(seed))
    for levels in (4, 8):
        yield f"{levels} levels of 255", (pixels + levels * noise).round().clamp(0, 255).byte()


def _brightness(pixels: "torch.Tensor", seed: int) -> Variants:
    for change in (-0.3, -0.15, 0.15, 0.3):
        yield f"{change:+.0%}", _transforms().adjust_brightness(pixels, 1 + change)


def _colour(pixels: "torch.Tensor", seed: int) -> Variants:
    for sign in (-1, 1):
        yield f"saturation {sign * 0.25:+.0%}", _transforms().adjust_saturation(pixels, 1 + sign * 0.25)
        yield f"hue {sign * 6:+} degrees", _transforms().adjust_hue(pixels, sign * 6 / 360)


def _mirror(pixels: "torch.Tensor", seed: int) -> Variants:
    yield "left to right", _transforms().horizontal_flip(pixels)


def _shift(pixels: "torch.Tensor", seed: int) -> Variants:
    height, width = pixels.shape[1:]
    down, across = (max(1, round(0.04 * side)) for side in (height, width))
    padded = _transforms().pad(pixels, [across, down], padding_mode="reflect")
    for name, start in (("down and right", 0), ("up and left", 2)):
        yield name, _transforms().crop(padded, start * down, start * across, height, width)


TRANSFORMS: dict[str, Callable[["torch.Tensor", int], Variants]] = {
    "blur": _blur,
    "jpeg": _jpeg,
    "noise": _noise,
    "brightness": _brightness,
    "colour": _colour,
    "mirror": _mirror,
    "shift": _shift,
}
BUILT_IN = (*TRANSFORMS, BACKGROUND)


@dataclass(frozen=True)
class ImageAuditSettings:
    """Checks.

    Args:
        checks: The checks to run, among blur, jpeg, noise, brightness, colour, mirror, shift and background.
            Default: all.
        train_data: The images whose backgrounds are tried. Default: the input.
        root: The folder of a torchvision data set.
        feature_model: The DINOv2 model that tells a subject from its background: a folder or a Hub id.
        seed: The seed for the noise, the backgrounds and --sample.
    """

    checks: Sequence[str] | None = None
    train_data: Source = setting(None, path=True, type=str | None)
    root: str = setting(DEFAULT_ROOT, path=True, aliases=["--data.root"])
    feature_model: Source = setting(DEFAULT_FEATURE_MODEL, path=True, type=str)
    seed: int = 0

    def __post_init__(self) -> None:
        require(not isinstance(self.checks, str), "--checks must be a list of names, not one string.")
        unknown = [name for name in self.checks or () if name not in BUILT_IN]
        require(not unknown, f'There is no check "{listed(unknown)}". Choose among: {listed(BUILT_IN)}.')

    @property
    def enabled(self) -> list[str]:
        return [name for name in BUILT_IN if not self.checks or name in self.checks]
