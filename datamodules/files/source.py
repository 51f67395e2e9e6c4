"""The sources of rows: a table, a folder of tables, or a Hub data set."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from datamodules.files.cells import RawTable
from datamodules.files.folders import existing_path, shortened
from datamodules.files.formats import FileFormat
from datamodules.files.readers import dataset_table, is_table, read_table
from datamodules.files.spool import Spool
from datamodules.messages import UserError, first_line, listed, require
from datamodules.splits import WHOLE, by_split

_SHARD = re.compile(r"-\d{5}-of-(\d{5})(-[0-9a-f]+)?$")


def may_be_hub_id(name: str) -> bool:
    """Return whether a name has the form of a Hugging Face Hub id, `name` or `owner/name`."""
    return re.fullmatch(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", name, flags=re.ASCII) is not None


class TableSource:
    """A table, a folder of tables, or a Hub data set. It finds its splits at once, and reads each on demand."""

    def __init__(self, source: str, layout: FileFormat) -> None:
        self.name = source
        self.splits: dict[str, Callable[[], RawTable]]
        self.paths: dict[str, list[Path]] = {}
        """The files of each split. A Hub data set has none."""
        if path := existing_path(source):
            self.paths = _folder_splits(path) if path.is_dir() else {WHOLE: [path]}
            self.splits = {split: partial(_read_concatenated, paths, layout) for split, paths in self.paths.items()}
        else:
            name, *config = source.split(":", 1)
            may_be_named = all(map(may_be_hub_id, [name, *config])) and not is_table(Path(source))
            require(may_be_named, f"{shortened(source)} does not exist. {self._missing_source_advice()}")
            self.splits = self._named_splits(source) or _hub_splits(name, config, layout)

    @property
    def files(self) -> list[Path]:
        return [path for paths in self.paths.values() for path in paths]

    def training_split(self) -> str:
        """The name of the split to train on, which is the whole table if it has no splits."""
        split = WHOLE if WHOLE in self.splits else "train"
        require(split in self.splits, f"{self.name} has no train split (it has: {listed(self.splits)}).")
        return split

    def describe(self, split: str) -> str:
        """Return the words that name a split at the start of a message."""
        return self.name if split == WHOLE else f"The {split} split of {self.name}"

    def _named_splits(self, name: str) -> dict[str, Callable[[], RawTable]]:
        """Return the splits of the built-in data set of that name, if a subclass has one."""
        return {}

    def _missing_source_advice(self) -> str:
        return "Check the path."


def _folder_splits(folder: Path) -> dict[str, list[Path]]:
    """Return the files of each split in a folder, or else in its data/, where the Hub keeps a data set's tables."""
    for location in filter(Path.is_dir, (folder, folder / "data")):
        tables = defaultdict(list)
        for path in filter(is_table, sorted(location.iterdir())):
            tables[_SHARD.sub("", path.name.partition(".")[0])].append(path)
        if splits := by_split(tables):
            return {
                split: _checked_split_files([path for name in names for path in tables[name]], location)
                for split, names in splits.items()
            }
    raise UserError(f"{folder} has no table named train.* or test.*. Name a file in it instead.")


def _checked_split_files(paths: list[Path], folder: Path) -> list[Path]:
    """Return a split's paths, after checking that they are a single file or a complete set of shards."""
    shard = _SHARD.search(paths[0].name.partition(".")[0])
    names = listed(path.name for path in paths)
    if shard is None:
        require(len(paths) == 1, f"{folder} has several tables of one split ({names}). Keep one, or name the file.")
    else:
        require(
            len(paths) == int(shard[1]),
            f"{folder} has {len(paths)} files of a split that was saved in {int(shard[1])} ({names}). "
            "Copy it again, or name one file.",
        )
    return paths


def _read_concatenated(paths: Sequence[Path], layout: FileFormat) -> RawTable:
    first, *others = tables = [read_table(path, layout) for path in paths]
    if not others:
        return first
    for path, table in zip(paths, tables, strict=True):
        require(table.header == first.header, f"{path} has other columns than {paths[0].name}. Save them alike.")
    rows = Spool(row for table in tables for row in table.rows)
    return replace(first, rows=rows, opaque={place for table in tables for place in table.opaque})


def _hub_splits(name: str, config: list[str], layout: FileFormat) -> dict[str, Callable[[], RawTable]]:
    from datasets import load_dataset

    try:
        datasets = {str(split).lower(): dataset for split, dataset in load_dataset(name, *config).items()}
    except Exception as error:  # The Hub's failures share no base class.
        configs = re.search(r"available(?: configs)?: \[(.*)\]", str(error), flags=re.IGNORECASE)
        if configs and (names := re.findall(r"'(.+?)'", configs[1])):
            raise UserError(f"{name} has the configs {listed(names)}. Name one, as in {name}:{names[0]}.") from None
        raise UserError(
            f"{name} is not a file or folder here, and did not load as a Hub data set ({first_line(error)}). "
            "Check the path or the id. A config follows a colon, as in nyu-mll/glue:sst2."
        ) from None
    standard = {names[0]: split for split, names in by_split(datasets).items()}
    return {
        standard.get(split, split): partial(dataset_table, dataset, layout, name) for split, dataset in datasets.items()
    }
