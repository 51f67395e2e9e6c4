"""Reading the texts of a table, a folder of tables, or a Hub data set."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from datamodules.files.cells import RawTable
from datamodules.files.formats import TextFormat
from datamodules.files.source import TableSource, may_be_hub_id
from datamodules.files.spool import Spool
from datamodules.messages import log, require

__all__ = ["TextRow", "TextSource", "TextSplit", "has_lone_surrogate", "may_be_hub_id"]


@dataclass(frozen=True)
class TextRow:
    """A text with its id, and its label and its pair if it has them."""

    id: str
    text: str
    label: str | None = None
    pair: str | None = None
    """The second text. It is None if there is no pair column, and "" if its cell is empty."""


@dataclass(frozen=True)
class TextSplit:
    """The texts of one split."""

    rows: Sequence[TextRow]
    classes: Sequence[str]
    """The class names in order, where the source declares them."""


def has_lone_surrogate(text: str) -> bool:
    """Return whether a text has half of a character, as JSON cut within an emoji does. Tokenizers refuse such texts."""
    return re.search(r"[\ud800-\udfff]", text) is not None


class TextSource(TableSource):
    """A source of tables whose splits are read as texts."""

    def __init__(self, source: str, layout: TextFormat) -> None:
        self.layout = layout
        super().__init__(source, layout)

    def read(self, split: str, need_labels: bool = False) -> TextSplit:
        table, name = self.splits[split](), self.describe(split)
        text, label, row_id, pair = (
            self._column_index(
                table, name, f"{role}_column", needed=role == "text" or (role == "label" and need_labels)
            )
            for role in ("text", "label", "id", "pair")
        )

        def cell(row: Sequence[str], column: int | None) -> str:
            return "" if column is None else row[column]

        rows = Spool(
            TextRow(
                cell(row, row_id).strip() or str(number),
                cell(row, text),
                cell(row, label).strip() or None,
                None if pair is None else row[pair],
            )
            for number, row in enumerate(table.filled_rows())
        )
        require(rows, f"{name} has no rows. It needs one for each text.")
        return TextSplit(rows, table.classes)

    def _column_index(self, table: RawTable, name: str, field: str, needed: bool) -> int | None:
        column = self.layout.place(field, table.header, name)
        if column is None:
            if needed:
                raise self.layout.missing_column_error(field, table.header, name)
        elif needed or self.layout.is_chosen(field):
            way_out = f"Choose a column of strings with {self.layout.flag}{field}"
            table.require_plain(column, name, f"{way_out}, or name the bytes' {self.layout.flag}encoding.")
        elif column in table.opaque:
            log.warning('%s has lists, objects or binary data in "%s", which is ignored.', name, table.header[column])
            return None
        return column

    def _missing_source_advice(self) -> str:
        is_sentence = " " in self.name and self.layout.flag == TextFormat.flag
        return super()._missing_source_advice() + " A text itself is given with --text." * is_sentence
