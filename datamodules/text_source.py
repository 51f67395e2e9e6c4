"""A text source: a table, a folder of tables, or a Hub data set."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from datamodules.messages import UserError, first_line, require
from datamodules.splits import STANDARD, WHOLE, split_name
from datamodules.spool import Spool
from datamodules.table_format import TableFormat
from datamodules.tables import Table, dataset_table, is_table, read_table


@dataclass(frozen=True)
class TextRow:
    id: str
    text: str
    label: str | None = None


@dataclass(frozen=True)
class TextSplit:
    rows: Sequence[TextRow]
    classes: Sequence[str]
    """The class names in order, where the source declares them."""


def may_be_hub_id(name: str) -> bool:
    return re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name, flags=re.ASCII) is not None


def has_lone_surrogate(text: str) -> bool:
    """Half of a character, as JSON cut in the middle of an emoji has. Tokenizers refuse it."""
    return re.search(r"[\ud800-\udfff]", text) is not None


class TextSource:
    """Finds the splits at once, and reads each when it is asked for."""

    def __init__(self, source: str, layout: TableFormat) -> None:
        self.name = source
        self.layout = layout
        path = Path(source).expanduser()
        self.splits: dict[str, Callable[[], Table]]
        if path.is_dir():
            self.splits = self._folder_splits(path)
        elif path.exists():
            self.splits = {WHOLE: partial(read_table, path, layout)}
        else:
            require(may_be_hub_id(source) and not is_table(path), f"{source} does not exist. Check the path.")
            self.splits = self._hub_splits()

    def read(self, split: str, need_labels: bool = False) -> TextSplit:
        table = self.splits[split]()
        name = self.name if split == WHOLE else f"The {split} split of {self.name}"
        text, label, row_id = self.layout.locate(table.header, name)
        if need_labels and label is None:
            raise self.layout.missing("label_column", table.header, name)

        def cell(row: Sequence[str], place: int | None) -> str:
            return "" if place is None else row[place]

        filled = (row for row in table.rows if "".join(row).strip())
        rows = Spool(
            TextRow(cell(row, row_id).strip() or str(number), cell(row, text), cell(row, label).strip() or None)
            for number, row in enumerate(filled)
        )
        require(rows, f"{name} has no rows. It needs one for each text.")
        return TextSplit(rows, table.classes)

    def _folder_splits(self, folder: Path) -> dict[str, Callable[[], Table]]:
        files: dict[str, Path] = {}
        for path in sorted(folder.iterdir()):
            split = split_name(path.name.partition(".")[0])
            if split in STANDARD and is_table(path):
                other = files.setdefault(split, path)
                require(other == path, f"{folder} has both {other.name} and {path.name}. Keep one, or name the file.")
        require(files, f"{folder} has no table named train.* or test.*. Name a file in it instead.")
        return {split: partial(read_table, path, self.layout) for split, path in files.items()}

    def _hub_splits(self) -> dict[str, Callable[[], Table]]:
        from datasets import load_dataset

        try:
            splits = load_dataset(self.name)
        except Exception as error:  # The Hub's failures share no base class.
            raise UserError(
                f"{self.name} is not a file or folder here, and did not load as a Hub data set "
                f"({first_line(error)}). Check the path or the id."
            ) from None
        return {
            split_name(str(split)): partial(dataset_table, dataset, self.layout, self.name)
            for split, dataset in splits.items()
        }
