"""Image files as a person sees them, and as 8-bit arrays of one shape."""

import os
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from datamodules.messages import UserError, first_line, require

SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".gif"}
MAX_PIXELS = 100_000_000
LEAST_SIDE, MOST_SIDE = 8, 128

Bytes = NDArray[np.uint8]
"""(channels, height, width), or a batch of such."""


class Shape(NamedTuple):
    channels: int
    height: int
    width: int

    def __str__(self) -> str:
        return f"{'grey' if self.channels == 1 else 'colour'}, {self.width} wide and {self.height} high"


def read_picture(path: str | os.PathLike[str]) -> Image.Image:
    too_large = f"It has more than {MAX_PIXELS // 10**6} megapixels."
    try:
        # Given a name, Pillow maps an uncompressed TIFF into memory, and garbles one that is stored rotated.
        with warnings.catch_warnings(action="ignore"), open(path, "rb") as file, Image.open(file) as image:
            require(image.width * image.height <= MAX_PIXELS, too_large)
            return as_seen(image)
    except UserError:
        raise
    except Image.DecompressionBombError:
        raise UserError(too_large) from None
    except Image.UnidentifiedImageError:
        raise UserError("It is not an image, or it is damaged.") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise UserError(f"It cannot be read ({first_line(error)}).") from None


def as_seen(image: Image.Image) -> Image.Image:
    """Upright, on a white page, and in 8-bit grey or RGB."""
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":  # Pillow's own conversion would cut these off at 255.
        white = 1 if image.mode == "F" else 65535
        values = np.asarray(image)
        require(
            values.min() >= 0 and values.max() <= white, f"Its values are not from 0 to {white}. Save it in 8 bits."
        )
        return Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def has_colour(image: Image.Image) -> bool:
    """By content, since grey images are often saved as RGB. Lossy formats tint them by a level or two."""
    return image.mode == "RGB" and int(np.ptp(np.asarray(image), axis=2).max()) > 2


def resized(image: Image.Image, width: int, height: int) -> Image.Image:
    """Stretched, so that nothing is cut off."""
    return image.resize((width, height), Image.Resampling.BICUBIC)


def to_bytes(image: Image.Image, shape: Shape) -> Bytes:
    fitted = resized(image, shape.width, shape.height).convert("L" if shape.channels == 1 else "RGB")
    return np.atleast_3d(np.asarray(fitted)).transpose(2, 0, 1).copy()


def to_picture(pixels: Bytes) -> Image.Image:
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
