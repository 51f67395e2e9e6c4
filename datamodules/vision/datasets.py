"""The data sets of training images. Small images are stacked in memory, and photographs stay on disk until needed."""

import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Dataset, Subset
from torchvision.transforms import v2

from datamodules.files.spool import Spool
from datamodules.messages import UserError, counted, log, require
from datamodules.vision.decoding import MAX_SIDE, MIN_SIDE, ImageBytes, Shape, has_colour, resized, to_bytes
from datamodules.vision.source import ImageRow


@dataclass(frozen=True)
class ImageStack:
    """Images of one shape, held in one array."""

    rows: list[ImageRow]
    """The rows whose images could be read."""
    pixels: ImageBytes
    """The images, with the shape (rows, channels, height, width)."""


def stack_images(
    rows: Sequence[ImageRow], source: str, channels: int | None = None, size: Sequence[int] | None = None
) -> ImageStack:
    """Read the images into one array, and skip with a warning those that cannot be read.

    `size` is a height and a width. It defaults to the commonest size, brought within the supported range. Without
    `channels`, the stack is grey if all images are.
    """
    readable: list[ImageRow] = []
    sizes: Counter[tuple[int, int]] = Counter()
    in_colour = False

    def small_copies() -> Iterator[ImageBytes]:
        nonlocal in_colour
        for row in rows:
            try:
                picture = row.open()
            except UserError as error:
                log.warning("Skipped %s. %s", row.path or row.id, error)
                continue
            readable.append(row)
            sizes[picture.height, picture.width] += 1
            height, width = size or _supported_size(picture.height, picture.width)
            picture = resized(picture, width, height)
            in_colour = in_colour or (channels is None and has_colour(picture))
            yield np.asarray(picture)

    copies = Spool(small_copies())  # They wait on disk, as the shape is not known until all are read.
    require(readable, f"{source} has no image that can be read.")
    height, width = size or _supported_size(*sizes.most_common(1)[0][0])
    shape = Shape(channels or (3 if in_colour else 1), height, width)
    if resized_count := len(readable) - sizes[height, width]:
        log.warning("Resized %s of %s to %d wide and %d high.", counted(resized_count, "image"), source, width, height)
    pixels = np.empty((len(readable), *shape), np.uint8)
    for index, copy in enumerate(copies):
        pixels[index] = to_bytes(Image.fromarray(copy), shape)
    return ImageStack(readable, pixels)


def _supported_size(height: int, width: int) -> tuple[int, int]:
    scale = min(1, MAX_SIDE / max(height, width))
    return max(MIN_SIDE, round(height * scale)), max(MIN_SIDE, round(width * scale))


_MIN_CROP_AREA = 0.5
"""The smallest share of an image's area that a random crop keeps.

ImageNet's 0.08 suits long training. In a small data set it would often cut off what the label is about.
"""


@dataclass(frozen=True)
class PhotoDataset(Dataset[tuple[torch.Tensor, int]]):
    """A data set that reads each image from disk when it is asked for."""

    rows: Sequence[ImageRow]
    targets: Sequence[int]
    shape: Shape
    augment: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        picture = self.rows[index].open()
        pixels = to_bytes(self._crop_and_flip(picture) if self.augment else picture, self.shape)
        return torch.from_numpy(pixels), self.targets[index]

    def _crop_and_flip(self, picture: Image.Image) -> Image.Image:
        """Return a random crop of the picture, mirrored at random.

        The crop has about the picture's own proportions, so that it is stretched as the whole picture would be.
        """
        aspect = picture.width / picture.height
        crop = v2.RandomResizedCrop(
            self.shape[1:], (_MIN_CROP_AREA, 1), (aspect * 3 / 4, aspect * 4 / 3), v2.InterpolationMode.BICUBIC
        )
        return v2.RandomHorizontalFlip()(crop(picture))


def augmented(photos: Any) -> Any:
    """Return the same `PhotoDataset`, or selection from some, with its images cropped and mirrored at random."""
    if isinstance(photos, ConcatDataset):
        return ConcatDataset(map(augmented, photos.datasets))
    if isinstance(photos, Subset):
        return Subset(augmented(photos.dataset), photos.indices)
    return replace(photos, augment=True)


@dataclass(frozen=True)
class ImageScan:
    """The result of opening every image once, without keeping its pixels."""

    rows: list[ImageRow]
    """The rows whose images can be read."""
    checksum: int
    """A CRC-32 over the pixels of those images."""
    in_colour: bool
    """Whether any of them has colour."""

    @classmethod
    def of(cls, rows: Any, workers: int) -> "ImageScan":
        """Scan the rows' images with that many worker processes, and warn about those that cannot be read."""
        # With its own generator, the loader leaves the run's random draws alone.
        loader = DataLoader(rows, 32, num_workers=workers, collate_fn=_inspect_images, generator=torch.Generator())
        readable, checksum, in_colour = [], 0, False
        for row, result in zip(rows, (result for batch in loader for result in batch), strict=True):
            if isinstance(result, str):
                log.warning("Skipped %s. %s", row.path or row.id, result)
                continue
            readable.append(row)
            checksum, in_colour = zlib.crc32(result[0].to_bytes(4), checksum), in_colour or result[1]
        return cls(readable, checksum, in_colour)


def _inspect_images(rows: list[ImageRow]) -> list[tuple[int, bool] | str]:
    """Return each image's checksum and whether it has colour, or the reason why it cannot be read."""

    def inspect(row: ImageRow) -> tuple[int, bool] | str:
        try:
            picture = row.open()
        except UserError as error:
            return str(error)
        return zlib.crc32(picture.tobytes()), has_colour(picture.resize((64, 64), Image.Resampling.NEAREST))

    return [inspect(row) for row in rows]
