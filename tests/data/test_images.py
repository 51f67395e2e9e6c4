import struct

import numpy as np
import pytest
from PIL import Image

from datamodules.images import ImageDataModule
from datamodules.messages import UserError
from datamodules.vision.decoding import Shape, read_picture, to_bytes
from datamodules.vision.source import ImageSource

SEEN = np.full((8, 12), 255, np.uint8)
SEEN[:4, :6], SEEN[4:, :3] = 0, 102
GREY = Image.fromarray(SEEN)


def rotated_by_exif(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    GREY.rotate(90, expand=True).save(path, exif=exif, quality=100)


def transparent(path):
    ink = Image.new("RGBA", GREY.size)
    ink.putalpha(Image.fromarray(255 - SEEN))
    ink.save(path, lossless=True)


def palette_with_a_clear_colour(path):
    image = Image.fromarray(SEEN // 100)
    image.putpalette([0, 0, 0, 102, 102, 102, 255, 0, 0])
    image.save(path, transparency=2)


SAVERS = {
    "plain.PNG": GREY.save,
    "plain.Bmp": GREY.convert("RGB").save,
    "alpha.png": transparent,
    "alpha.webp": transparent,
    "palette.png": palette_with_a_clear_colour,
    "deep.png": Image.fromarray(SEEN.astype(np.uint16) * 257).save,
    "deep.TIFF": Image.fromarray(SEEN.astype(np.uint16) * 257).save,
    "float.tif": Image.fromarray(SEEN.astype(np.float32) / 255).save,
    "print.jpg": lambda path: GREY.convert("CMYK").save(path, quality=100),
    "phone.JPEG": rotated_by_exif,
    "phone.tif": rotated_by_exif,
}


def fill(folder, names, size=(12, 8), colour=200):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, colour if isinstance(colour, tuple) else (colour,) * 3).save(folder / name)
    return str(folder)


def classes(*names, each=4):
    return [f"{name}/{number}.png" for name in names for number in range(each)]


def loaded(source, **options):
    data = ImageDataModule(source, **options)
    data.setup("fit")
    return data


@pytest.mark.parametrize("name", SAVERS)
def test_an_image_reads_as_a_person_sees_it(tmp_path, name):
    SAVERS[name](tmp_path / name)
    (row,) = ImageSource(str(tmp_path)).read("all").rows
    assert np.abs(to_bytes(row.open(), Shape(1, 8, 12))[0].astype(int) - SEEN).max() <= 2


def test_an_image_above_100_megapixels_is_refused_from_its_header(tmp_path):
    GREY.save(tmp_path / "huge.bmp")
    content = (tmp_path / "huge.bmp").read_bytes()
    for side in (10_001, 30_000):
        (tmp_path / "huge.bmp").write_bytes(content[:18] + struct.pack("<ii", side, side) + content[26:])
        with pytest.raises(UserError, match="100 megapixels"):
            read_picture(tmp_path / "huge.bmp")


def test_stray_files_are_ignored_and_an_unreadable_image_is_named(tmp_path, caplog):
    source = fill(tmp_path, [*classes("10", "2"), ".ipynb_checkpoints/a.png", "__MACOSX/2/a.png"])
    for name in (".DS_Store", "2/._0.png", "2/Thumbs.db", "2/broken.png"):
        (tmp_path / name).write_bytes(b"no image")
    data = loaded(source)
    assert (data.classes, data.shape) == (["2", "10"], Shape(1, 8, 12))
    assert len(data.datasets["train"]) + len(data.datasets["validation"]) == 8
    assert [line for line in caplog.messages if "Skipped" in line] == [
        f"Skipped {tmp_path / '2' / 'broken.png'}. It is not an image, or it is damaged."
    ]


def test_large_and_mixed_photos_take_the_commonest_shape_and_the_run_says_so(tmp_path, caplog):
    fill(tmp_path, classes("cat"), size=(400, 300), colour=(200, 10, 10))
    data = loaded(fill(tmp_path, classes("dog", each=3), size=(30, 50)))
    images, _ = data.on_after_batch_transfer(next(iter(data.train_dataloader())), 0)
    assert images.shape[1:] == (3, 96, 128)
    assert images.max() == pytest.approx(200 / 255)
    assert "Resized 7 images" in caplog.text


def test_split_folders_are_told_from_a_class_named_train(tmp_path):
    split = ImageSource(fill(tmp_path / "a", classes("Train/x", "Train/y", "val/x", "test/y")))
    assert {*split.splits} == {"train", "validation", "test"}
    assert (split.read("test").rows[0].id, split.read("test").rows[0].label) == ("test/y/0.png", "y")
    assert loaded(fill(tmp_path / "b", classes("train", "car"))).classes == ["car", "train"]


def test_a_torchvision_set_is_read_from_its_root(tmp_path):
    raw = tmp_path / "MNIST" / "raw"
    raw.mkdir(parents=True)
    for split in ("train", "t10k"):
        (raw / f"{split}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 2051, 8, 28, 28) + bytes(8 * 28 * 28))
        (raw / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, 8) + bytes([7, 3] * 4))
    rows = ImageSource("MNIST", str(tmp_path)).read("test").rows
    assert [(row.id, row.label, row.open().size) for row in rows[:2]] == [("0", "7", (28, 28)), ("1", "3", (28, 28))]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([*classes("a", "c"), "b/.hidden.png"], '"b" has 0'),
        (classes("a"), "one class only"),
        (["1.png", "2.png"], "sub-folder for each class"),
        ([], "has no images"),
    ],
)
def test_a_folder_that_cannot_be_trained_on_is_refused(tmp_path, names, cause):
    with pytest.raises(UserError, match=cause):
        loaded(fill(tmp_path, names))


DICOM = bytes(128) + b"DICM\x02\x00\x00\x00UL\x04\x00"


@pytest.mark.parametrize("name", ["scan.dcm", "IM0001"])
def test_dicom_is_named_as_a_file_in_a_folder_and_in_a_table(tmp_path, name):
    (tmp_path / "chest").mkdir()
    (tmp_path / "chest" / name).write_bytes(DICOM)
    (tmp_path / "labels.csv").write_text(f"file,label\n{name},clear\n")
    for source in (tmp_path / "chest" / name, tmp_path, tmp_path / "labels.csv"):
        images = ImageSource(str(source))
        with pytest.raises(UserError, match=r"DICOM files.* not supported\. Save each as a PNG"):
            images.read(*images.splits).rows[0].open()


def test_dicom_files_beside_their_pngs_are_ignored(tmp_path):
    (tmp_path / "scan.dcm").write_bytes(DICOM)
    Image.new("L", (8, 8)).save(tmp_path / "scan.png")
    images = ImageSource(str(tmp_path))
    assert [row.id for row in images.read(*images.splits).rows] == ["scan.png"]
