"""Images for training: small ones stacked in memory, and photographs that stay on disk until a step needs them."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, Subset
from torchvision.transforms import v2

from datamodules.files.spool import Spool
from datamodules.messages import UserError, counted, log, require
from datamodules.vision.decoding import LEAST_SIDE, MOST_SIDE, Bytes, Shape, has_colour, resized, to_bytes
from datamodules.vision.source import ImageRow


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
    readable: list[ImageRow] = []
    sizes: Counter[tuple[int, int]] = Counter()
    in_colour = False

    def small_copies() -> Iterator[Bytes]:
        nonlocal in_colour
        for row in rows:
            try:
                picture = row.open()
            except UserError as error:
                log.warning("Skipped %s. %s", row.path or row.id, error)
                continue
            readable.append(row)
            sizes[picture.height, picture.width] += 1
            height, width = size or _supported(picture.height, picture.width)
            picture = resized(picture, width, height)
            in_colour = in_colour or (channels is None and has_colour(picture))
            yield np.asarray(picture)

    copies = Spool(small_copies())  # They wait on disk, as the shape is not known until all are read.
    require(readable, f"{source} has no image that can be read.")
    height, width = size or _supported(*sizes.most_common(1)[0][0])
    shape = Shape(channels or (3 if in_colour else 1), height, width)
    if others := len(readable) - sizes[height, width]:
        log.warning("Resized %s of %s to %d wide and %d high.", counted(others, "image"), source, width, height)
    pixels = np.empty((len(readable), *shape), np.uint8)
    for place, copy in enumerate(copies):
        pixels[place] = to_bytes(Image.fromarray(copy), shape)
    return ImageStack(readable, pixels)


def _supported(height: int, width: int) -> tuple[int, int]:
    scale = min(1, MOST_SIDE / max(height, width))
    return max(LEAST_SIDE, round(height * scale)), max(LEAST_SIDE, round(width * scale))


_LEAST_CROP = 0.5
"""Of the area. ImageNet's 0.08 suits long training, and would often cut off what a small set's label is about."""


@dataclass(frozen=True)
class Photos(Dataset[tuple[torch.Tensor, int]]):
    rows: Sequence[ImageRow]
    targets: Sequence[int]
    shape: Shape
    augment: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, place: int) -> tuple[torch.Tensor, int]:
        picture = self.rows[place].open()
        pixels = to_bytes(self._varied(picture) if self.augment else picture, self.shape)
        return torch.from_numpy(pixels), self.targets[place]

    def _varied(self, picture: Image.Image) -> Image.Image:
        """A crop has about the picture's own proportions, so that it is stretched as the whole would be."""
        aspect = picture.width / picture.height
        crop = v2.RandomResizedCrop(
            self.shape[1:], (_LEAST_CROP, 1), (aspect * 3 / 4, aspect * 4 / 3), v2.InterpolationMode.BICUBIC
        )
        return v2.RandomHorizontalFlip()(crop(picture))


def augmented(photos: Any) -> Any:
    """The same `Photos`, or the same subset of them, cropped and mirrored at random."""
    if isinstance(photos, Subset):
        return Subset(augmented(photos.dataset), photos.indices)
    return replace(photos, augment=True)


@dataclass(frozen=True)
class Survey:
    """What one look at every image shows."""

    rows: list[ImageRow]
    """Those that can be read."""
    checksum: int
    in_colour: bool

    @classmethod
    def of(cls, rows: Any, workers: int) -> "Survey":
        # With its own generator, the loader leaves the run's random draws alone.
        looks = DataLoader(rows, 32, num_workers=workers, collate_fn=_looks, generator=torch.Generator())
        readable, checksum, in_colour = [], 0, False
        for row, look in zip(rows, (look for batch in looks for look in batch), strict=True):
            if isinstance(look, str):
                log.warning("Skipped %s. %s", row.path or row.id, look)
                continue
            readable.append(row)
            checksum, in_colour = zlib.crc32(look[0].to_bytes(4), checksum), in_colour or look[1]
        return cls(readable, checksum, in_colour)


def _looks(rows: list[ImageRow]) -> list[tuple[int, bool] | str]:
    def look(row: ImageRow) -> tuple[int, bool] | str:
        try:
            picture = row.open()
        except UserError as error:
            return str(error)
        return zlib.crc32(picture.tobytes()), has_colour(picture.resize((64, 64), Image.Resampling.NEAREST))

    return [look(row) for row in rows]
