"""An image source: a file, a folder, `digits`, or a torchvision data set. Pixels are read when they are needed."""

import inspect
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from datamodules.labels import natural_order
from datamodules.messages import UserError, counted, first_line, listed, log, require
from datamodules.pictures import SUFFIXES, as_seen, read_picture
from datamodules.sampling import stratified_split
from datamodules.splits import STANDARD, WHOLE, split_name

DEFAULT_ROOT = "data"

# Pictures to their owners, so they are named as unreadable and not passed over as stray files.
_OTHER_PICTURES = {".heic", ".heif", ".avif", ".ppm", ".pgm"}


@dataclass(frozen=True, slots=True)
class ImageRow:
    id: str
    label: str | None
    open: Callable[[], Image.Image]
    """Raises a `UserError` that says why the image cannot be used."""
    path: Path | None = None


@dataclass(frozen=True)
class ImageSplit:
    rows: list[ImageRow]
    classes: Sequence[str] = ()
    """The class names in order, where the source declares them."""


class ImageSource:
    def __init__(self, source: str, root: str = DEFAULT_ROOT) -> None:
        self.name = source
        path = Path(source).expanduser()
        self.splits: dict[str, Callable[[], ImageSplit]]
        named = _named_splits(source, root) if not path.is_file() else None
        # torchvision keeps MNIST in a folder named MNIST, which holds no picture.
        if named and not (path.is_dir() and any(_pictures_below(path))):
            self.splits = named
        elif path.is_dir():
            self.splits = _folder_splits(path)
        else:
            require(
                path.exists(),
                f"{source} does not exist, and is neither digits nor a torchvision data set. Check the path.",
            )
            row = ImageRow(path.name, None, partial(read_picture, path), path)
            self.splits = {WHOLE: partial(ImageSplit, [row])}

    def read(self, split: str, need_labels: bool = False) -> ImageSplit:
        images = self.splits[split]()
        name = self.name if split == WHOLE else f"The {split} split of {self.name}"
        require(images.rows, f"{name} has no images. It needs PNG, JPEG, BMP, TIFF or WebP files.")
        require(
            not need_labels or any(row.label is not None for row in images.rows),
            f"{name} has no classes. Put the images in a sub-folder for each class.",
        )
        return images


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "__pycache__", "@eaDir")


def _sub_folders(folder: Path) -> list[Path]:
    found = (path for path in folder.iterdir() if path.is_dir() and _is_visible(path.name))
    return sorted(found, key=lambda path: (natural_order(path.name), path.name))


def _pictures_below(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = filter(_is_visible, folders)
        paths = (Path(parent, name) for name in filter(_is_visible, files))
        yield from (path for path in paths if path.suffix.lower() in SUFFIXES | _OTHER_PICTURES)


def _folder_splits(source: Path) -> dict[str, Callable[[], ImageSplit]]:
    folders = _sub_folders(source)
    splits = {split_name(folder.name): folder for folder in folders if split_name(folder.name) in STANDARD}
    others = [folder.name for folder in folders if folder not in splits.values()]
    # Beside "car" and "ship", a folder "train" that holds pictures itself is a class.
    if not splits or (others and not any(map(_sub_folders, splits.values()))):
        return {WHOLE: partial(_folder_split, source, source)}
    if others:
        log.warning(
            "%s has splits, so its %s left out: %s.", source, counted(len(others), "other folder"), listed(others)
        )
    return {name: partial(_folder_split, source, folder) for name, folder in splits.items()}


def _folder_split(source: Path, folder: Path) -> ImageSplit:
    rows = []
    for path in _pictures_below(folder):
        first, *rest = path.relative_to(folder).parts
        label = first.strip() if rest else None
        rows.append(ImageRow(path.relative_to(source).as_posix(), label, partial(read_picture, path), path))
    rows.sort(key=lambda row: (natural_order(row.id), row.id))
    return ImageSplit(rows, [path.name.strip() for path in _sub_folders(folder)])


def _named_splits(name: str, root: str) -> dict[str, Callable[[], ImageSplit]] | None:
    if name.lower() == "digits":
        return {split: partial(_digits, split) for split in ("train", "test")}
    if not name.isalnum():
        return None
    from torchvision import datasets

    kind = {known.lower(): getattr(datasets, known) for known in datasets.__all__ if known[0].isupper()}.get(
        name.lower()
    )
    return None if kind is None else {split: partial(_torchvision, kind, root, split) for split in ("train", "test")}


def _digits(split: str) -> ImageSplit:
    """scikit-learn's 1,797 digits of 8x8 pixels. A fixed fifth of them is the test split."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = np.rint(digits.images * 255 / 16).astype(np.uint8)
    numbers = stratified_split(digits.target.tolist(), 0.2, seed=0)[split == "test"]
    return ImageSplit([ImageRow(str(n), str(digits.target[n]), partial(Image.fromarray, pixels[n])) for n in numbers])


def _torchvision(kind: Any, root: str, split: str) -> ImageSplit:
    accepted = inspect.signature(kind).parameters
    options = {"train": split == "train", "split": split, "download": True}
    try:
        dataset = kind(Path(root).expanduser(), **{key: value for key, value in options.items() if key in accepted})
        targets = getattr(dataset, "targets", None)
        numbers = [int(number) for number in ([label for _, label in dataset] if targets is None else targets)]
    except Exception as error:  # Downloads and the data sets' own checks share no base class.
        raise UserError(
            f"{kind.__name__} did not load from {root} ({first_line(error)}). Name the folder that holds it with "
            "--data.root, or save its images in a sub-folder for each class."
        ) from None
    names = getattr(dataset, "classes", None) or range(max(numbers) + 1)
    classes = [re.sub(r"^(\d) - \w+$", r"\1", str(name)) for name in names]  # MNIST's "7 - seven"

    def picture(row: int) -> Image.Image:
        return as_seen(dataset[row][0])

    return ImageSplit([ImageRow(str(row), classes[n], partial(picture, row)) for row, n in enumerate(numbers)], classes)
