"""A mask protects the same pixels, however an editor saved it."""

import numpy as np
import pytest
from PIL import Image

from explainers.image.inputs import KeepMasks

KEPT = np.zeros((16, 24), bool)
KEPT[:8, :8] = True
GREY = Image.fromarray(KEPT).convert("L")


def on_transparent(colour):
    picture = Image.new("RGBA", GREY.size, colour)
    picture.putalpha(GREY)
    return picture


def turned_by_exif():
    picture = GREY.transpose(Image.Transpose.ROTATE_90)
    exif = picture.getexif()
    exif[0x0112] = 6
    return picture, {"exif": exif}


SAVED = {
    "bits.png": (GREY.convert("1"), {}),
    "palette.png": (GREY.convert("RGB").quantize(2), {}),
    "ones.png": (Image.fromarray(KEPT.astype(np.uint8)), {}),
    "sixteen bits.png": (Image.fromarray(KEPT.astype(np.uint16) * 65535), {}),
    "ones in sixteen bits.png": (Image.fromarray(KEPT.astype(np.uint16)), {}),
    "white on transparent.PNG": (on_transparent("white"), {}),
    "red on transparent.png": (on_transparent("red"), {}),
    "lossy.jpg": (GREY, {"quality": 60}),
    "turned.png": turned_by_exif(),
}


@pytest.mark.parametrize("name", SAVED)
def test_each_way_of_saving_keeps_the_same_pixels(tmp_path, name):
    picture, options = SAVED[name]
    picture.save(tmp_path / name, **options)
    assert np.array_equal(KeepMasks(tmp_path / name).only, KEPT)


def test_black_on_transparent_is_said_to_protect_nothing(tmp_path, caplog):
    on_transparent("black").save(tmp_path / "mask.png")
    assert not KeepMasks(tmp_path / "mask.png").only.any()
    assert "protects nothing" in caplog.text and "--background" not in caplog.text
