"""A source's images in memory, as one 8-bit array."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from datamodules.image_source import ImageRow
from datamodules.messages import UserError, counted, log, require
from datamodules.pictures import LEAST_SIDE, MOST_SIDE, Bytes, Shape, has_colour, resized, to_bytes


@dataclass(frozen=True)
class ImageStack:
    rows: list[ImageRow]
    """Those that could be read."""
    pixels: Bytes
    """(rows, channels, height, width)"""


def stack_images(
    rows: Sequence[ImageRow], source: str, channels: int | None = None, size: Sequence[int] | None = None
) -> ImageStack:
    """`size` is a height and a width. By default it is the commonest, and the stack is grey if all images are."""
    readable, pictures, sizes = [], [], []
    for row in rows:
        try:
            picture = row.open()
        except UserError as error:
            log.warning("Skipped %s. %s", row.path or row.id, error)
            continue
        readable.append(row)
        sizes.append((picture.height, picture.width))
        # Only small copies are kept. Without a given size, the final one is not known until all are read.
        height, width = size or _supported(picture.height, picture.width)
        pictures.append(resized(picture, width, height))
    require(readable, f"{source} has no image that can be read.")
    height, width = size or _supported(*Counter(sizes).most_common(1)[0][0])
    shape = Shape(channels or _channels(pictures), height, width)
    if others := sum(other != (height, width) for other in sizes):
        log.warning("Resized %s of %s to %d wide and %d high.", counted(others, "image"), source, width, height)
    return ImageStack(readable, np.stack([to_bytes(picture, shape) for picture in pictures]))


def _supported(height: int, width: int) -> tuple[int, int]:
    scale = min(1, MOST_SIDE / max(height, width))
    return max(LEAST_SIDE, round(height * scale)), max(LEAST_SIDE, round(width * scale))


def _channels(pictures: Sequence[Image.Image]) -> int:
    return 3 if any(map(has_colour, pictures)) else 1
