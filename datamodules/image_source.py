"""An image source: a file, a folder, a table that names files, `digits`, or a torchvision data set."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from datamodules.folders import existing_path, files_below, shortened, sub_folders
from datamodules.image_format import ImageFormat
from datamodules.image_rows import ImageRow, ImageSplit
from datamodules.image_sets import named_splits
from datamodules.label_tables import read_labels, split_of, tables_in
from datamodules.labels import name_key, natural_order
from datamodules.messages import UserError, counted, listed, log, require
from datamodules.pictures import DICOM_WAY_OUT, HEIC, SUFFIXES, PictureReader, is_dicom
from datamodules.splits import WHOLE, by_split
from datamodules.tables import is_table

__all__ = ["DEFAULT_ROOT", "ImageRow", "ImageSource", "ImageSplit"]

DEFAULT_ROOT = "data"


class ImageSource:
    """Finds the splits at once, and lists each when it is asked for."""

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
            self.splits = {name: partial(self._folder, path, name, one) for name, one in _split_folders(path).items()}
        elif is_table(path):
            self.splits = {WHOLE: partial(self._listed, path)}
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

    def _listed(self, table: Path) -> ImageSplit:
        """The images that a table names, from below its folder."""
        own = by_split([one.name for one in sub_folders(table.parent)]).get(split_of(table) or "", [""])[0]
        labels = read_labels(table, _pictures_to_read(table.parent / own), self.layout)
        return ImageSplit(self._rows(table.parent, labels))

    def _folder(self, source: Path, split: str, folder: Path) -> ImageSplit:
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
            self._rows(source, labels), [one.name.strip() for one in classes], fault or _not_classes(folder, classes)
        )

    def _from_tables(self, tables: Sequence[Path], source: Path, pictures: list[Path]) -> dict[Path, str | None]:
        readings, errors = {}, []
        for table in tables:
            shared = table.parent == source and split_of(table) is None
            try:
                readings[table] = read_labels(
                    table, list(_pictures(source, quiet=True)) if shared else pictures, self.layout
                )
            except UserError as error:
                errors.append(error)
        if not readings:
            raise errors[0]
        require(len(readings) == 1, f"Several tables label these images ({listed(readings)}). Name one as the source.")
        ((table, labels),) = readings.items()
        log.info("The labels are those in %s.", table)
        return labels


def _pictures(folder: Path, quiet: bool = False) -> Iterator[Path]:
    return files_below(folder, SUFFIXES | HEIC, quiet)


def _pictures_to_read(folder: Path) -> list[Path]:
    """A folder's pictures. DICOM files beside them are ignored, but a folder that has only those is refused."""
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
    """A split's own tables, or else those that are named for no split."""
    beside = tables_in(source)
    if split == WHOLE:
        return beside
    own = tables_in(folder) + [table for table in beside if split_of(table) == split]
    return own or [table for table in beside if split_of(table) is None]


def _not_classes(folder: Path, classes: Sequence[Path]) -> str | None:
    """Folders that all hold the same sub-folders are likelier splits, batches or sites."""
    inner = [{name_key(one.name): one.name for one in sub_folders(outer)} for outer in classes]
    common = [name for key, name in inner[0].items() if all(key in names for names in inner)] if inner else []
    if len(classes) < 2 or len(common) < 2:
        return None
    return (
        f"The folders {listed(one.name for one in classes)} of {folder} hold the same sub-folders ({listed(common)}), "
        "so they do not look like classes. If they are splits, name them train, validation and test. "
        "If they are classes, take the images out of the sub-folders, or put their labels in a table."
    )
