"""Whatever a user calls an image, as bytes of the models' shape."""

import os
from typing import Any

import numpy as np
import torch
from PIL import Image

from datamodules.messages import UserError, log, require
from datamodules.pictures import MAX_PIXELS, Bytes, Shape, as_seen, has_colour, read_picture, to_bytes, to_picture


def as_picture(image: Any) -> Image.Image:
    """From a path, a PIL image, or an array or tensor of bytes or of floats in [0, 1]."""
    if isinstance(image, str | os.PathLike):
        return read_picture(image)
    if isinstance(image, Image.Image):
        require(image.width * image.height <= MAX_PIXELS, f"It has more than {MAX_PIXELS // 10**6} megapixels.")
        return as_seen(image)
    if not isinstance(image, np.ndarray | torch.Tensor):
        raise UserError(f"It is a {type(image).__name__}. Give a path, a PIL image, an array or a tensor.")
    values = image.detach().cpu().numpy() if isinstance(image, torch.Tensor) else image
    if values.ndim == 2 or (values.ndim == 3 and values.shape[0] not in (1, 3)):
        values = np.atleast_3d(values).transpose(2, 0, 1)
    require(
        values.ndim == 3 and len(values) in (1, 3) and 0 < values[0].size <= MAX_PIXELS,
        f"It has the shape {tuple(image.shape)}. Give (C, H, W), (H, W, C) or (H, W), with 1 or 3 channels.",
    )
    if values.dtype != np.uint8:
        require(
            values.min() >= 0 and values.max() <= 1,
            f"Its values run from {values.min():.3g} to {values.max():.3g}. Give floats in [0, 1], or uint8.",
        )
        values = np.rint(values * 255).astype(np.uint8)
    return to_picture(values)


class Fitter:
    """Brings pictures to one shape, and says once what that does to them."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.said: set[str] = set()

    def __call__(self, picture: Image.Image) -> Bytes:
        channels, height, width = self.shape
        if picture.size != (width, height):
            self._say(f"Images of another size are resized to the models', {width} wide and {height} high.")
        if channels == 1 and has_colour(picture):
            self._say("Colour images are turned grey, as the models read grey ones.")
        return to_bytes(picture, self.shape)

    def _say(self, notice: str) -> None:
        if notice not in self.said:
            self.said.add(notice)
            log.warning(notice)
