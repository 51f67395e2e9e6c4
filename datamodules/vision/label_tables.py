"""Images' labels from a table that names their files."""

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

_Index = Mapping[str, Sequence[Path]]


def tables_in(folder: Path) -> list[Path]:
    """Those that may hold labels. Beside images, .txt and .json are notes, and a sample submission's are dummies."""
    tables = (path for path in entries(folder) if is_table(path) and table_kind(path) not in (".txt", ".json"))
    return [path for path in tables if "submission" not in path.name.lower()]


def split_of(table: Path) -> str | None:
    """`train` for train.csv and train_labels.csv."""
    name = split_name(re.sub(r"labels?|annotations?|metadata", "", table.name.lower().partition(".")[0]))
    return name if name in STANDARD else None


def read_labels(path: Path, pictures: Sequence[Path], layout: ImageFormat) -> dict[Path, str | None]:
    """The label of each of the pictures that the table names: by its path, its name, or its name without suffix."""
    table, source = read_table(path, layout), str(path)
    label = layout.place("label_column", table.header, source)
    assert label is not None
    table.require_plain(label, source, f"Choose a column of class names with {layout.flag}label_column.")
    index = _index(pictures, path.parent)
    column = _file_column(table, label, index, layout, source)
    labels: dict[Path, str | None] = {}
    absent = []
    for row in table.filled_rows():
        name, own = row[column].strip(), row[label].strip() or None
        found = _named(name, index)
        require(len(found) <= 1, f'{path}: "{name}" may be any of {listed(found)}. Give its folder and suffix too.')
        if not found:
            absent.append(name)
        elif name_key((other := labels.setdefault(found[0], own)) or "") != name_key(own or ""):
            raise UserError(f'{path} gives "{name}" the labels "{other}" and "{own}". Keep one row for each image.')
    if absent:
        log.warning("%s names %s that cannot be found: %s.", path, counted(len(absent), "image"), listed(absent, 3))
    return labels


def _index(pictures: Sequence[Path], folder: Path) -> _Index:
    """The pictures under each ending of their paths, with and without suffix."""
    index = defaultdict(list)
    for picture in pictures:
        parts = picture.relative_to(folder).parts
        for ending in ("/".join(parts[start:]).casefold() for start in range(len(parts))):
            index[ending].append(picture)
            index[ending.rpartition(".")[0]].append(picture)
    return index


def _named(name: str, index: _Index) -> Sequence[Path]:
    """A path from another machine is known by its ending."""
    parts = name.strip().casefold().replace("\\", "/").split("/")
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((index[ending] for ending in endings if ending in index), ())


def _file_column(table: RawTable, label: int, index: _Index, layout: ImageFormat, source: str) -> int:
    if (chosen := layout.place("file_column", table.header, source)) is not None:
        return chosen
    scores = dict.fromkeys((place for place in range(len(table.header)) if place != label), 0)
    for row in table.rows:
        for place in scores:
            # A row number may equal a file's name by chance, but not with the suffix.
            scores[place] += bool(_named(row[place], index)) * (1 + len(table.rows) * ("." in row[place]))
    best = [place for place, score in scores.items() if score and score == max(scores.values())]
    require(
        len(best) == 1,
        f"{source} has {'several columns that name' if best else 'no column that names'} the images "
        f"(it has: {listed(table.header)}). Choose one with {layout.flag}file_column.",
    )
    return best[0]
