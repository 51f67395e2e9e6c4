"""The sources of images: a file, a folder, a table that names files, `digits`, or a torchvision data set."""

import copy
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from datamodules.files.folders import existing_path, files_below, shortened, sub_folders
from datamodules.files.readers import is_table
from datamodules.labels import name_key, natural_order
from datamodules.messages import UserError, counted, first_line, listed, log, require
from datamodules.splits import WHOLE, by_split, fixed_split
from datamodules.vision.decoding import (
    DICOM_WAY_OUT,
    HEIC_SUFFIXES,
    IMAGE_SUFFIXES,
    ImageFormat,
    PictureReader,
    as_seen,
    is_dicom,
)
from datamodules.vision.label_tables import read_labels, split_of, tables_in

if TYPE_CHECKING:
    from torchvision.datasets import VisionDataset

IMAGE_NAME = re.compile(r"(?P<original>[0-9a-f]{16})-[a-z]+-\d+\.png")
"""The name of an exported image, which starts with the digest of the image that it was made from."""


def image_name(original: str, check: str, number: int) -> str:
    return f"{original}-{check}-{number}.png"


@dataclass(frozen=True, slots=True)
class ImageRow:
    """An image that has not been decoded yet, with its id and its label."""

    id: str
    label: str | None
    open: Callable[[], Image.Image]
    """The function that decodes the image. If the image cannot be used, it raises a `UserError` that says why."""
    path: Path | None = None


@dataclass(frozen=True)
class ImageSplit:
    """The images of one split."""

    rows: list[ImageRow]
    classes: Sequence[str] = ()
    """The class names in order, where the source declares them."""
    fault: str | None = None
    """A message that says why the labels are absent or cannot be trusted, and how to fix that."""


_TORCHVISION_SPLIT_NAMES = {
    "Imagenette": {"test": "val"},
    "ImageNet": {"test": "val"},
    "OxfordIIITPet": {"train": "trainval"},
    "Places365": {"train": "train-standard", "test": "val"},
}


def named_splits(source: str, root: str) -> dict[str, Callable[[], ImageSplit]] | None:
    """Return a reader for each split of `digits` or of a torchvision data set, or None for any other name."""
    if source.lower() == "digits":
        return {split: partial(_digits, split) for split in ("train", "test")}
    name, _, variant = source.lower().partition(":")
    if not name.isalnum():
        return None
    from torchvision import datasets

    dataset_class = {
        exported.lower(): getattr(datasets, exported) for exported in datasets.__all__ if exported[0].isupper()
    }.get(name)
    if dataset_class is None:
        return None
    require(not variant or name == "emnist", f"{dataset_class.__name__} has no variants. Leave out :{variant}.")
    return {split: partial(_torchvision, dataset_class, variant, root, split) for split in ("train", "test")}


def _digits(split: str) -> ImageSplit:
    """Return a split of scikit-learn's 1,797 digits of 8x8 pixels."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = np.rint(digits.images * 255 / 16).astype(np.uint8)
    numbers = fixed_split(digits.target.tolist(), split)
    return ImageSplit(
        [ImageRow(str(row), str(digits.target[row]), partial(Image.fromarray, pixels[row])) for row in numbers]
    )


def _torchvision(dataset_class: type["VisionDataset"], variant: str, root: str, split: str) -> ImageSplit:
    is_emnist = dataset_class.__name__ == "EMNIST"
    options: dict[str, object] = {"train": split == "train", "download": True}
    if is_emnist:
        options |= {"split": variant or "balanced"}
    else:
        wanted = options | {"split": _TORCHVISION_SPLIT_NAMES.get(dataset_class.__name__, {}).get(split, split)}
        options = {key: value for key, value in wanted.items() if key in inspect.signature(dataset_class).parameters}
    try:
        dataset = dataset_class(Path(root).expanduser(), **options)
        targets = _targets(dataset)
    except Exception as error:  # Downloads and the data sets' own checks share no base class.
        raise UserError(
            f"{dataset_class.__name__} did not load from {root} ({first_line(error)}). Name the folder that holds it "
            "with --data.root, or save its images in a sub-folder for each class."
        ) from None
    classes = _class_names(getattr(dataset, "classes", None) or range(max(targets) + 1))
    numbers = range(len(targets)) if options.keys() & {"train", "split"} else fixed_split(targets, split)
    rows = [ImageRow(str(row), classes[targets[row]], partial(_picture, dataset, row, is_emnist)) for row in numbers]
    return ImageSplit(rows, [classes[target] for target in sorted({*targets})])


def _picture(dataset: "VisionDataset", row: int, transposed: bool) -> Image.Image:
    image = as_seen(dataset[row][0])
    return image.transpose(Image.Transpose.TRANSPOSE) if transposed else image


def _targets(dataset: "VisionDataset") -> list[int]:
    if (targets := getattr(dataset, "targets", None)) is None:
        labels_only = copy.copy(dataset)
        labels_only.loader = str  # With this loader, no file is decoded just for its label.
        targets = [label for _, label in labels_only]
    return [int(target) for target in targets]


def _class_names(names: Sequence[object]) -> list[str]:
    """Return plain class names, also for ImageNet's tuples of synonyms and MNIST's "7 - seven".

    Letter case alone does not tell classes apart, so "a" becomes "small a" if there is also an "A".
    """
    plain = [re.sub(r"^(\d) - \w+$", r"\1", str(name[0] if isinstance(name, tuple) else name)) for name in names]
    return [f"small {name}" if name.islower() and name.upper() in plain else name for name in plain]


__all__ = ["DEFAULT_ROOT", "ImageRow", "ImageSource", "ImageSplit"]

DEFAULT_ROOT = "data"


class ImageSource:
    """A file, folder, table or named data set of images. It finds its splits at once, and lists each on demand."""

    def __init__(self, source: str, root: str = DEFAULT_ROOT, layout: ImageFormat | None = None) -> None:
        self.name = source
        self.layout = layout or ImageFormat()
        self._reader = PictureReader(self.layout)
        self.path = path = existing_path(source)
        self.splits: dict[str, Callable[[], ImageSplit]]
        named = None if path and path.is_file() else named_splits(source, root)
        # torchvision keeps MNIST in a folder named MNIST, which holds no picture.
        if named and not (path and any(_pictures(path, quiet=True))):
            self.splits, self.path = named, None
        elif path is None:
            raise UserError(
                f"{shortened(source)} does not exist, and is neither digits nor a torchvision data set. Check the path."
            )
        elif path.is_dir():
            self.splits = {
                name: partial(self._read_folder_split, path, name, folder)
                for name, folder in _split_folders(path).items()
            }
        elif is_table(path):
            self.splits = {WHOLE: partial(self._read_table_split, path)}
        else:
            self.splits = {WHOLE: partial(ImageSplit, self._rows(path.parent, {path: None}))}

    @property
    def files(self) -> Iterator[Path]:
        """The images of all splits, and the tables that may hold their labels. A named data set has none."""
        if self.path and self.path.is_dir():
            for folder in (self.path, *sub_folders(self.path)):
                yield from tables_in(folder)
            yield from _pictures(self.path, quiet=True)
        elif self.path:
            yield self.path
            yield from _pictures(self.path.parent, quiet=True) if is_table(self.path) else ()

    def read(self, split: str, need_labels: bool = False) -> ImageSplit:
        images = self.splits[split]()
        name = self.name if split == WHOLE else f"The {split} split of {self.name}"
        require(images.rows, f"{name} has no images. It needs PNG, JPEG, BMP, TIFF or WebP files.")
        if images.fault:
            require(not need_labels and not self.layout.is_chosen("label_column"), images.fault)
            log.warning("%s", images.fault)
        require(
            not need_labels or any(row.label is not None for row in images.rows),
            f"{name} has no classes. Put the images in a sub-folder for each class, or their labels in a table.",
        )
        return images

    def _rows(self, source: Path, labels: Mapping[Path, str | None]) -> list[ImageRow]:
        rows = (
            ImageRow(path.relative_to(source).as_posix(), label, partial(self._reader.read, path), path)
            for path, label in labels.items()
        )
        return sorted(rows, key=lambda row: (natural_order(row.id), row.id))

    def _read_table_split(self, table: Path) -> ImageSplit:
        """Return the images that a table names, which are looked for below the table's folder."""
        split_folder = by_split([folder.name for folder in sub_folders(table.parent)]).get(split_of(table) or "", [""])[
            0
        ]
        labels = read_labels(table, _pictures_to_read(table.parent / split_folder), self.layout)
        return ImageSplit(self._rows(table.parent, labels))

    def _read_folder_split(self, source: Path, split: str, folder: Path) -> ImageSplit:
        paths = {path: path.relative_to(folder).parts for path in _pictures_to_read(folder)}
        labels = {path: parts[0].strip() if len(parts) > 1 else None for path, parts in paths.items()}
        classes, fault = sub_folders(folder), None
        tables = _label_tables(source, split, folder)
        if tables and (len({*labels.values()} - {None}) < 2 or self.layout.is_chosen("label_column")):
            try:
                found = self._from_tables(tables, source, list(paths))
                return ImageSplit(self._rows(source, {path: found.get(path) for path in paths}))
            except UserError as error:
                fault = str(error)
        elif tables:
            log.info("The classes are the sub-folders. To use the labels in %s, name it as the source.", tables[0])
        return ImageSplit(
            self._rows(source, labels),
            [class_folder.name.strip() for class_folder in classes],
            fault or _why_not_classes(folder, classes),
        )

    def _from_tables(self, tables: Sequence[Path], source: Path, pictures: list[Path]) -> dict[Path, str | None]:
        labels_by_table, errors = {}, []
        for table in tables:
            shared = table.parent == source and split_of(table) is None
            try:
                labels_by_table[table] = read_labels(
                    table, list(_pictures(source, quiet=True)) if shared else pictures, self.layout
                )
            except UserError as error:
                errors.append(error)
        if not labels_by_table:
            raise errors[0]
        require(
            len(labels_by_table) == 1,
            f"Several tables label these images ({listed(labels_by_table)}). Name one as the source.",
        )
        ((table, labels),) = labels_by_table.items()
        log.info("The labels are those in %s.", table)
        return labels


def _pictures(folder: Path, quiet: bool = False) -> Iterator[Path]:
    return files_below(folder, IMAGE_SUFFIXES | HEIC_SUFFIXES, quiet)


def _pictures_to_read(folder: Path) -> list[Path]:
    """Return a folder's pictures. DICOM files beside them are ignored, but a folder that has only those is refused."""
    pictures = list(_pictures(folder))
    require(
        pictures or not any(map(is_dicom, files_below(folder, {".dcm", ".dicom", ".ima", ""}, quiet=True))),
        f"{folder} holds DICOM files, which are not supported. {DICOM_WAY_OUT}",
    )
    return pictures


def _split_folders(source: Path) -> dict[str, Path]:
    folders = [folder.name for folder in sub_folders(source)]
    splits = {split: source / names[0] for split, names in by_split(folders).items()}
    others = [name for name in folders if source / name not in splits.values()]
    # Beside "car" and "ship", a folder "train" that holds pictures itself is a class.
    if not splits or (others and len(splits) == 1 and not any(map(sub_folders, splits.values()))):
        return {WHOLE: source}
    if others:
        log.warning(
            "%s has splits, so its %s left out: %s.", source, counted(len(others), "other folder"), listed(others)
        )
    return splits


def _label_tables(source: Path, split: str, folder: Path) -> list[Path]:
    """Return a split's own tables, or else the tables that are named for no split."""
    beside = tables_in(source)
    if split == WHOLE:
        return beside
    split_tables = tables_in(folder) + [table for table in beside if split_of(table) == split]
    return split_tables or [table for table in beside if split_of(table) is None]


def _why_not_classes(folder: Path, classes: Sequence[Path]) -> str | None:
    """Return a message if the class folders all hold the same sub-folders, and otherwise None.

    Such folders are more likely to be splits, batches or sites.
    """
    inner = [{name_key(path.name): path.name for path in sub_folders(outer)} for outer in classes]
    common = [name for key, name in inner[0].items() if all(key in names for names in inner)] if inner else []
    if len(classes) < 2 or len(common) < 2:
        return None
    return (
        f"The folders {listed(path.name for path in classes)} of {folder} hold the same sub-folders "
        f"({listed(common)}), so they do not look like classes. If they are splits, name them train, validation "
        "and test. If they are classes, take the images out of the sub-folders, or put their labels in a table."
    )


def holds_only_pictures(source: str) -> bool:
    """Return whether a path is a picture, or a folder that has pictures and no table of its own."""
    if (path := existing_path(source)) is None or path.is_file():
        return path is not None and path.suffix.lower() in IMAGE_SUFFIXES
    return not any(map(is_table, path.iterdir())) and any(_pictures(path, quiet=True))
