"""Functions that decode image files as a viewer shows them, and convert them to 8-bit arrays of one shape."""

import os
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageOps

from datamodules.files.formats import FileFormat
from datamodules.messages import UserError, WarnOnce, first_line, require


@dataclass(frozen=True)
class ImageFormat(FileFormat):
    """How to read images.

    Args:
        bits: The number of bits that a 16-bit grey image uses, such as 12 or 8.
        background: The colour behind transparent images: a name, or #rrggbb.
        label_column: The column of class names in a table of the images' labels.
        file_column: That table's column of file names. Default: the one that names most of the images.
        encoding: That table's encoding, such as cp1252 or utf-16.
        delimiter: The character between that table's cells, or `tab`. Default: the header's.
        quotes: Whether double quotes enclose that table's cells.
        sheet: That table's sheet in a workbook. Default: the only one that has the label column.
    """

    bits: int = 16
    background: str = "white"
    label_column: str = "label"
    file_column: str | None = None

    needed: ClassVar[str] = "label_column"

    def __post_init__(self) -> None:
        from PIL import ImageColor

        super().__post_init__()
        require(1 <= self.bits <= 16, f"{self.flag}bits must be from 1 to 16, not {self.bits}.")
        try:
            ImageColor.getrgb(self.background)
        except ValueError:
            raise UserError(
                f'{self.flag}background "{self.background}" is no colour. Give a name such as black, or #rrggbb.'
            ) from None


IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".avif", ".ppm", ".pgm"}
HEIC_SUFFIXES = {".heic", ".heif"}
"""Users see these files as pictures, so they are reported as unsupported and not passed over as stray files."""
DICOM_WAY_OUT = "Save each as a PNG, with the window that the classifier was trained on; pydicom reads them."
MAX_PIXELS = 100_000_000
MIN_SIDE, MAX_SIDE = 8, 128
_MIN_CONTRAST = 16

ImageBytes = NDArray[np.uint8]
"""An 8-bit image with the shape (channels, height, width), or a batch of such images."""


class Shape(NamedTuple):
    """The shape of an image. As a string, it is a phrase for messages."""

    channels: int
    height: int
    width: int

    def __str__(self) -> str:
        return f"{'grey' if self.channels == 1 else 'colour'}, {self.width} wide and {self.height} high"


class PictureReader:
    """Decodes images so that they are upright, opaque, and 8-bit grey or RGB. It warns once if that makes one blank."""

    def __init__(self, layout: ImageFormat | None = None) -> None:
        self.layout = layout or ImageFormat()
        self._warn_once = WarnOnce()

    def read(self, path: str | os.PathLike[str]) -> Image.Image:
        """Return the picture in a file, or raise a `UserError` that says why it cannot be read."""
        too_large = f"It has more than {MAX_PIXELS // 10**6} megapixels."
        try:
            # Given a name, Pillow maps an uncompressed TIFF into memory, and garbles one that is stored rotated.
            with warnings.catch_warnings(action="ignore"), open(path, "rb") as file, Image.open(file) as image:
                require(image.width * image.height <= MAX_PIXELS, too_large)
                return self.as_seen(image, os.fspath(path))
        except UserError:
            raise
        except Image.DecompressionBombError:
            raise UserError(too_large) from None
        except Image.UnidentifiedImageError:
            if Path(path).suffix.lower() in HEIC_SUFFIXES:
                raise UserError("HEIC images are not supported. Save it as JPEG or PNG.") from None
            if is_dicom(path):
                raise UserError(f"DICOM files are not supported. {DICOM_WAY_OUT}") from None
            raise UserError("It is not an image, or it is damaged.") from None
        except (OSError, ValueError, SyntaxError, EOFError) as error:
            raise UserError(f"It cannot be read ({first_line(error)}).") from None

    def as_seen(self, image: Image.Image, name: str = "An image") -> Image.Image:
        """Return an image as a viewer shows it: upright, opaque, and 8-bit grey or RGB. Warnings call it `name`."""
        deep_colour = ";16" in str(getattr(image, "tile", ""))  # Pillow keeps only the upper 8 of these 16 bits.
        image = ImageOps.exif_transpose(image)
        if image.mode[0] in "IF":  # Pillow's own conversion would cut these off at 255.
            return self._in_8_bits(image, name)
        if deep_colour and np.asarray(image.convert("RGB")).max() < _MIN_CONTRAST:
            self._warn_of_blank(name, "it has 16 bits a colour, and uses the lowest only. Save it in 8 bits.")
        if image.has_transparency_data:
            image = self._on_background(image.convert("RGBA"), name)
        return image.convert("L" if image.mode in ("1", "L") else "RGB")

    def _in_8_bits(self, image: Image.Image, name: str) -> Image.Image:
        white, flag = 1 if image.mode == "F" else 2**self.layout.bits - 1, f"{self.layout.flag}bits"
        values = np.asarray(image)
        peak = values.max()
        way_out = f"Pass a higher {flag}." if image.mode != "F" and white < peak < 2**16 else "Save it in 8 bits."
        require(values.min() >= 0 and peak <= white, f"Its values are not from 0 to {white}. {way_out}")
        if (
            image.mode != "F"
            and 0 < peak <= white // _MIN_CONTRAST
            and self.layout.bits > (bits := 8 if peak < 2**8 else 12)
        ):
            self._warn_of_blank(name, f"its values fit in {bits} of its 16 bits. If it has {bits}, pass {flag} {bits}.")
        return Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))

    def _on_background(self, image: Image.Image, name: str) -> Image.Image:
        background = Image.new("RGBA", image.size, (*ImageColor.getrgb(self.layout.background)[:3], 255))
        composite = Image.alpha_composite(background, image)
        if _is_uniform(composite) and not _is_uniform(image.getchannel("A")):
            contrasting = "black" if np.asarray(background.convert("L")).max() > 127 else "white"
            self._warn_of_blank(
                name, f"it is drawn in the background's colour. Pass {self.layout.flag}background {contrasting}."
            )
        return composite

    def _warn_of_blank(self, name: str, cause: str) -> None:
        self._warn_once(f"{name} turns blank, and others may: {cause}", topic=cause)


def is_dicom(path: str | os.PathLike[str]) -> bool:
    """Return whether a file is DICOM, by its suffix or, as scanners often give none, by the mark after its preamble."""
    with suppress(OSError), open(path, "rb") as file:
        return Path(path).suffix.lower() in (".dcm", ".dicom") or file.read(132)[128:] == b"DICM"
    return False


def _is_uniform(image: Image.Image) -> bool:
    return bool(np.ptp(np.asarray(image), axis=(0, 1)).max() < _MIN_CONTRAST)


def read_picture(path: str | os.PathLike[str]) -> Image.Image:
    """Return the picture in a file, decoded with the default settings."""
    return PictureReader().read(path)


def as_seen(image: Image.Image) -> Image.Image:
    """Return an image upright, opaque, and in 8-bit grey or RGB, with the default settings."""
    return PictureReader().as_seen(image)


def has_colour(image: Image.Image) -> bool:
    """Return whether an image's pixels have colour. Its mode does not tell, since grey images are often saved as RGB.

    Channels may differ by two levels in a grey image, because lossy formats tint it that much.
    """
    return image.mode == "RGB" and int(np.ptp(np.asarray(image), axis=2).max()) > 2


def resized(image: Image.Image, width: int, height: int) -> Image.Image:
    """Return the image stretched to the size, so that nothing is cut off."""
    return image.resize((width, height), Image.Resampling.BICUBIC)


def to_bytes(image: Image.Image, shape: Shape) -> ImageBytes:
    """Return an image as an 8-bit array of the shape, resized and converted to grey or RGB as needed."""
    fitted = resized(image, shape.width, shape.height).convert("L" if shape.channels == 1 else "RGB")
    return np.atleast_3d(np.asarray(fitted)).transpose(2, 0, 1).copy()


def picture_digest(picture: Image.Image) -> str:
    """Return a digest of a picture's pixels, which does not depend on its file's name."""
    return xxhash.xxh3_64_hexdigest(repr((picture.mode, picture.size)).encode() + picture.tobytes())


def to_levels(values: NDArray[np.floating]) -> NDArray[np.uint8]:
    """Round values from 0 to 1 to the nearest of 256 levels."""
    return np.rint(values * 255).astype(np.uint8)


def to_picture(pixels: ImageBytes) -> Image.Image:
    """Return an 8-bit array of the shape (channels, height, width) as a Pillow image."""
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
