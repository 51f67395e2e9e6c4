"""The texts of a table, a folder of tables, or a Hub data set."""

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
    id: str
    text: str
    label: str | None = None
    pair: str | None = None
    """None without a pair column, and empty where its cell is."""


@dataclass(frozen=True)
class TextSplit:
    rows: Sequence[TextRow]
    classes: Sequence[str]
    """The class names in order, where the source declares them."""


def has_lone_surrogate(text: str) -> bool:
    """Half of a character, as JSON cut in the middle of an emoji has. Tokenizers refuse it."""
    return re.search(r"[\ud800-\udfff]", text) is not None


class TextSource(TableSource):
    def __init__(self, source: str, layout: TextFormat) -> None:
        self.layout = layout
        super().__init__(source, layout)

    def read(self, split: str, need_labels: bool = False) -> TextSplit:
        table, name = self.splits[split](), self.describe(split)
        text, label, row_id, pair = (
            self._place(table, name, f"{what}_column", needed=what == "text" or (what == "label" and need_labels))
            for what in ("text", "label", "id", "pair")
        )

        def cell(row: Sequence[str], place: int | None) -> str:
            return "" if place is None else row[place]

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

    def _place(self, table: RawTable, name: str, field: str, needed: bool) -> int | None:
        place = self.layout.place(field, table.header, name)
        if place is None:
            if needed:
                raise self.layout.no_column(field, table.header, name)
        elif needed or self.layout.is_chosen(field):
            way_out = f"Choose a column of strings with {self.layout.flag}{field}"
            table.require_plain(place, name, f"{way_out}, or name the bytes' {self.layout.flag}encoding.")
        elif place in table.opaque:
            log.warning('%s has lists, objects or binary data in "%s", which is ignored.', name, table.header[place])
            return None
        return place

    def _way_to_a_source(self) -> str:
        is_sentence = " " in self.name and self.layout.flag == TextFormat.flag
        return super()._way_to_a_source() + " A text itself is given with --text." * is_sentence
