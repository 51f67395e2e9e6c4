"""Reading the images that a user gives: inputs, which are resized for the models, and masks of pixels to keep."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import adaptive_max_pool2d

from datamodules.files.folders import existing_path, files_below
from datamodules.messages import Unreadable, UserError, WarnOnce, log, require
from datamodules.vision.decoding import (
    MAX_PIXELS,
    MIN_SIDE,
    ImageBytes,
    ImageFormat,
    PictureReader,
    Shape,
    has_colour,
    to_bytes,
    to_levels,
    to_picture,
)
from datamodules.vision.source import ImageRow
from explainers.core.digests import digest, weights_digest
from explainers.core.identity import black_box_identity
from explainers.core.predictor import Predictor
from explainers.core.runtime.batching import chunks
from explainers.image.classifiers.classifier import LoadedImageClassifier
from explainers.image.method import to_array
from explainers.image.settings import AnyImage

LONGEST_SIDE = 1024
_READ_TOGETHER = 32


def as_picture(image: object, reader: PictureReader | None = None) -> Image.Image:
    """Return a PIL image for a path, a PIL image, or an array or tensor of bytes or of floats in [0, 1]."""
    reader = reader or PictureReader()
    if isinstance(image, str | os.PathLike):
        return reader.read(image)
    if isinstance(image, Image.Image):
        require(image.width * image.height <= MAX_PIXELS, f"It has more than {MAX_PIXELS // 10**6} megapixels.")
        return reader.as_seen(image)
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
        values = to_levels(values)
    return to_picture(values)


class Resizer:
    """Converts pictures to the models' shape, and warns once of each way in which that changes them."""

    def __init__(self, channels: int, size: tuple[int, int] | None, quiet: bool = False) -> None:
        """Resize to `size`, a height and a width. Without one, pictures keep their size within limits."""
        self.channels, self.size = channels, size
        self._warn_once: Callable[[str], None] = (lambda _: None) if quiet else WarnOnce()

    @classmethod
    def of(cls, classifier: LoadedImageClassifier, any_size: bool, quiet: bool = False) -> Self:
        """Make the resizer for a classifier. With `any_size`, it imposes a size only if the classifier needs one."""
        shape = classifier.own_shape or (None if any_size else classifier.shape)
        return cls((shape or classifier.shape).channels, shape and (shape.height, shape.width), quiet)

    def __call__(self, picture: Image.Image) -> ImageBytes:
        scale = min(1, LONGEST_SIDE / max(picture.size))
        height, width = self.size or (max(MIN_SIDE, round(side * scale)) for side in picture.size[::-1])
        if picture.size != (width, height):
            self._warn_once(
                f"Images of another size are resized to the models', {width} wide and {height} high."
                if self.size
                else f"Images are scaled so that each side has {MIN_SIDE} to {LONGEST_SIDE:,} pixels."
            )
        if self.channels == 1 and has_colour(picture):
            self._warn_once("Colour images are turned grey, as the models read grey ones.")
        return to_bytes(picture, Shape(self.channels, height, width))


def probabilities_of(classifier: LoadedImageClassifier, pictures: Sequence[torch.Tensor]) -> list[list[float]]:
    """Return the class probabilities of (C, H, W) byte images whose sizes may differ."""
    batches = (torch.stack(list(same_shape)) for _, same_shape in groupby(pictures, key=lambda pixels: pixels.shape))
    return [answer for pixels in batches for answer in classifier.probabilities(pixels).tolist()]


class ImagePredictor(Predictor[ImageRow, torch.Tensor]):
    """Reads image rows as (C, H, W) bytes and classifies them."""

    noun = "image"

    def __init__(self, classifier: LoadedImageClassifier, name: str, any_size: bool) -> None:
        """Wrap a classifier that the user called `name`. `any_size` says that the method takes any image size."""
        super().__init__(classifier, classifier.hardware)
        self.classifier, self.name, self._resize = classifier, name, Resizer.of(classifier, any_size)

    def read(self, row: ImageRow) -> torch.Tensor:
        try:
            return torch.from_numpy(self._resize(row.open()))
        except UserError as error:
            raise Unreadable(str(error)) from None

    @torch.no_grad()
    def classify(self, inputs: Sequence[torch.Tensor]) -> list[list[float]]:
        return probabilities_of(self.classifier, inputs)

    def probabilities(self, rows: Sequence[ImageRow]) -> list[list[float] | None]:
        """Return each row's class probabilities. Photographs are large, so only a few are read at a time."""
        classify = super().probabilities
        return [answer for chunk in chunks(rows, _READ_TOGETHER * self.hardware.scale) for answer in classify(chunk)]

    def key(self, row: ImageRow) -> str:
        return row.id

    def input_fields(self, input: torch.Tensor) -> dict[str, object]:
        return {"image": to_array(input)}

    def identity(self, rows: Sequence[ImageRow]) -> dict[str, object]:
        if (network := self.classifier.network) is not None:
            return {"labels": self.classes, "classifier": weights_digest(network)}
        answers = black_box_identity(self.name, self.classifier.noise, self.probabilities, rows)
        return {"labels": self.classes, "classifier": answers}


class _MaskReader(PictureReader):
    """A picture reader for masks, which thresholds images of more than 8 bits at half their highest value."""

    def _in_8_bits(self, image: Image.Image, name: str) -> Image.Image:
        values = np.asarray(image)
        return Image.fromarray(values > values.max() / 2).convert("L")

    def _warn_of_blank(self, name: str, cause: str) -> None:
        """Stay silent, because the flags that this warning names do not apply to a mask."""


class KeepMasks:
    """The masks of --keep_mask: one for all images, or a folder of PNGs that are named like the images."""

    def __init__(self, source: AnyImage) -> None:
        self.source, self.reader = source, _MaskReader(ImageFormat(background="black"))
        self.folder: Path | None = None
        self.files: dict[str, Path] = {}
        path = existing_path(os.fspath(source)) if isinstance(source, str | os.PathLike) else None
        if path and path.is_dir():
            self.folder = path
            self.files = {_key(file.relative_to(path).as_posix()): file for file in files_below(path, {".png"}, True)}
            if not self.files:
                raise UserError(f"--keep_mask {source} has no PNG files. Name each as its image, with .png.")
        else:
            self.only = self._read(path or source)

    def _read(self, source: AnyImage) -> torch.Tensor:
        """Read a mask as booleans. The upper half of its range is white, so that masks of 0 and 1 work too."""
        name = f" {source}" if isinstance(source, str | os.PathLike) else ""
        try:
            picture = as_picture(source, self.reader)
        except UserError as error:
            raise UserError(f"--keep_mask{name} cannot be used. {error}") from None
        levels = torch.from_numpy(np.array(picture.convert("L")))
        if not levels.any():
            log.warning("--keep_mask%s has no white pixel, so it protects nothing. Transparent counts as black.", name)
        return levels > levels.max() // 2

    def of(self, row: ImageRow, size: tuple[int, ...]) -> torch.Tensor:
        """Return a row's (H, W) mask at the given size. A pixel is kept if any white pixel of the mask falls on it."""
        mask = self.only if self.folder is None else self._read(self._file(row))
        return adaptive_max_pool2d(mask[None].float(), size)[0] > 0

    def _file(self, row: ImageRow) -> Path:
        for name in _names(row):
            if path := self.files.get(_key(name)):
                return path
        raise UserError(f"--keep_mask {self.folder} has no mask for it. Name one as the image, with .png.")

    @property
    def digest(self) -> str:
        if self.folder is None:
            return digest([str(self.only.shape).encode(), self.only.numpy().tobytes()])
        return digest(ascii(name).encode() + path.read_bytes() for name, path in sorted(self.files.items()))


def _key(name: str) -> str:
    return name.casefold().removesuffix(".png")


def _names(row: ImageRow) -> Iterator[str]:
    """Yield the names that an image's mask may have: its path with ever fewer folders, with and without suffix."""
    parts = (row.path or PurePosixPath(row.id)).parts
    for start in range(len(parts)):
        name = PurePosixPath(*parts[start:])
        yield from (str(name), str(name.parent / name.stem))
