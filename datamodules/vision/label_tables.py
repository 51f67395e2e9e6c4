"""Reading the labels of images from a table that names their files."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from datamodules.files.cells import RawTable, table_kind
from datamodules.files.folders import entries
from datamodules.files.readers import is_table, read_table
from datamodules.labels import name_key
from datamodules.messages import UserError, counted, listed, log, require
from datamodules.splits import STANDARD, split_name
from datamodules.vision.decoding import ImageFormat

_FileIndex = Mapping[str, Sequence[Path]]


def tables_in(folder: Path) -> list[Path]:
    """Return the tables in a folder that may hold labels.

    Beside images, .txt and .json files are notes, and the labels in a sample submission are dummies.
    """
    tables = (path for path in entries(folder) if is_table(path) and table_kind(path) not in (".txt", ".json"))
    return [path for path in tables if "submission" not in path.name.lower()]


def split_of(table: Path) -> str | None:
    """Return the standard split that a table is named for, such as `train` for train_labels.csv, or else None."""
    name = split_name(re.sub(r"labels?|annotations?|metadata", "", table.name.lower().partition(".")[0]))
    return name if name in STANDARD else None


def read_labels(path: Path, pictures: Sequence[Path], layout: ImageFormat) -> dict[Path, str | None]:
    """Return the label of each picture that the table names by its path, its name, or its name without suffix."""
    table, source = read_table(path, layout), str(path)
    label_column = layout.place("label_column", table.header, source)
    assert label_column is not None
    table.require_plain(label_column, source, f"Choose a column of class names with {layout.flag}label_column.")
    index = _file_index(pictures, path.parent)
    file_column = _file_column(table, label_column, index, layout, source)
    labels: dict[Path, str | None] = {}
    absent = []
    for row in table.filled_rows():
        name, label = row[file_column].strip(), row[label_column].strip() or None
        found = _matching_files(name, index)
        require(len(found) <= 1, f'{path}: "{name}" may be any of {listed(found)}. Give its folder and suffix too.')
        if not found:
            absent.append(name)
        elif name_key((earlier := labels.setdefault(found[0], label)) or "") != name_key(label or ""):
            raise UserError(f'{path} gives "{name}" the labels "{earlier}" and "{label}". Keep one row for each image.')
    if absent:
        log.warning("%s names %s that cannot be found: %s.", path, counted(len(absent), "image"), listed(absent, 3))
    return labels


def _file_index(pictures: Sequence[Path], folder: Path) -> _FileIndex:
    """Map each trailing part of the pictures' paths, with and without suffix, to the pictures that have it."""
    index = defaultdict(list)
    for picture in pictures:
        parts = picture.relative_to(folder).parts
        for ending in ("/".join(parts[start:]).casefold() for start in range(len(parts))):
            index[ending].append(picture)
            index[ending.rpartition(".")[0]].append(picture)
    return index


def _matching_files(name: str, index: _FileIndex) -> Sequence[Path]:
    """Return the pictures that match the longest trailing part of a name, which may be a path on another machine."""
    parts = name.strip().casefold().replace("\\", "/").split("/")
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((index[ending] for ending in endings if ending in index), ())


def _file_column(table: RawTable, label_column: int, index: _FileIndex, layout: ImageFormat, source: str) -> int:
    """Return the index of the column of file names: the chosen one, or else the one that names the most images."""
    if (chosen := layout.place("file_column", table.header, source)) is not None:
        return chosen
    scores = dict.fromkeys((column for column in range(len(table.header)) if column != label_column), 0)
    for row in table.rows:
        for column in scores:
            # A row number may equal a file's name by chance, but not with the suffix.
            scores[column] += bool(_matching_files(row[column], index)) * (1 + len(table.rows) * ("." in row[column]))
    best = [column for column, score in scores.items() if score and score == max(scores.values())]
    require(
        len(best) == 1,
        f"{source} has {'several columns that name' if best else 'no column that names'} the images "
        f"(it has: {listed(table.header)}). Choose one with {layout.flag}file_column.",
    )
    return best[0]
