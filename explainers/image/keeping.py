"""`keep_mask`: the pixels that must not change."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import adaptive_max_pool2d

from datamodules.folders import existing_path, files_below
from datamodules.image_format import ImageFormat
from datamodules.image_rows import ImageRow
from datamodules.messages import UserError, log
from datamodules.pictures import PictureReader
from explainers.core.digests import digest
from explainers.image.inputs import as_picture
from explainers.image.sources import AnyImage


class _MaskReader(PictureReader):
    def _in_8_bits(self, image: Image.Image, name: str) -> Image.Image:
        values = np.asarray(image)
        return Image.fromarray(values > values.max() / 2).convert("L")

    def _say(self, name: str, cause: str) -> None:
        """The flags that a picture's notices name do not apply to a mask."""


class KeepMasks:
    """One mask for all images, or a folder of PNGs that are named as the images."""

    def __init__(self, source: AnyImage) -> None:
        self.reader = _MaskReader(ImageFormat(background="black"))
        self.folder: Path | None = None
        self.files: dict[str, Path] = {}
        path = existing_path(os.fspath(source)) if isinstance(source, str | os.PathLike) else None
        if path and path.is_dir():
            self.folder = path
            self.files = {_key(one.relative_to(path).as_posix()): one for one in files_below(path, {".png"}, True)}
            if not self.files:
                raise UserError(f"--keep_mask {source} has no PNG files. Name each as its image, with .png.")
        else:
            self.only = self._read(path or source)

    def _read(self, source: AnyImage) -> torch.Tensor:
        """White is the upper half of its range, so that masks of 0 and 1 work too."""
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
        """(H, W). Where the sizes differ, a pixel is kept if any white one falls on it."""
        mask = self.only if self.folder is None else self._read(self._file(row))
        return adaptive_max_pool2d(mask[None].float(), size)[0] > 0

    def _file(self, row: ImageRow) -> Path:
        for name in _names(row):
            if found := self.files.get(_key(name)):
                return found
        raise UserError(f"--keep_mask {self.folder} has no mask for it. Name one as the image, with .png.")

    @property
    def digest(self) -> str:
        if self.folder is None:
            return digest([str(self.only.shape).encode(), self.only.numpy().tobytes()])
        return digest(ascii(name).encode() + path.read_bytes() for name, path in sorted(self.files.items()))


def _key(name: str) -> str:
    return name.casefold().removesuffix(".png")


def _names(row: ImageRow) -> Iterator[str]:
    """The image's path with ever fewer of its folders, each with and without its suffix."""
    parts = (row.path or PurePosixPath(row.id)).parts
    for start in range(len(parts)):
        name = PurePosixPath(*parts[start:])
        yield from (str(name), str(name.parent / name.stem))
