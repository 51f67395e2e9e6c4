"""How a user's table is laid out, and which of its columns to take."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import ClassVar

from datamodules.labels import name_key
from datamodules.messages import UserError, listed, require

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "none": "\x1f"}


@dataclass(frozen=True)
class TableFormat:
    """How to read a table.

    Args:
        text_column: The column of texts, in any letter case.
        label_column: The column of class names.
        id_column: The column of row ids.
        encoding: The file's encoding, such as cp1252 or utf-16.
        delimiter: The character between cells, `tab`, or `none` for a single column. Default: the header's.
        quotes: Whether double quotes enclose cells. With false they are part of the text.
        sheet: The workbook's sheet. Default: the only one that has the text column.
    """

    text_column: str = "text"
    label_column: str = "label"
    id_column: str = "id"
    encoding: str = "utf-8"
    delimiter: str | None = None
    quotes: bool = True
    sheet: str | None = None

    flag: ClassVar[str] = "--"
    """What precedes a field's name in the command that messages refer to."""

    def __post_init__(self) -> None:
        try:
            "text".encode(self.encoding)
        except LookupError:
            raise UserError(
                f'{self.flag}encoding "{self.encoding}" is unknown. Common ones are utf-8, cp1252 and utf-16.'
            ) from None
        require(
            all(len(delimiter) == 1 and delimiter not in '"\r\n' for delimiter in self.delimiters),
            f'{self.flag}delimiter must be one character, tab or none, not "{self.delimiter}".',
        )

    @property
    def delimiters(self) -> list[str]:
        """The characters that may stand between cells."""
        return list(",;\t|") if self.delimiter is None else [_DELIMITER_NAMES.get(self.delimiter, self.delimiter)]

    def as_flags(self) -> list[str]:
        """The arguments that make explain.py read a table in this way."""
        changed = (field.name for field in fields(self) if getattr(self, field.name) != field.default)
        return [argument for name in changed for argument in (f"--{name}", str(getattr(self, name)))]

    def header_score(self, cells: Sequence[str]) -> int:
        """How many of the wanted columns a row names; 0 without the text column."""
        names = {name_key(cell) for cell in cells}
        found = [name_key(name) in names for name in (self.text_column, self.label_column, self.id_column)]
        return sum(found) if found[0] else 0

    def locate(self, header: Sequence[str], source: str) -> list[int | None]:
        """The places of the text, label and id columns. The last two may be absent unless they were chosen."""
        places = []
        for field in ("text_column", "label_column", "id_column"):
            name = getattr(self, field)
            matches = [place for place, cell in enumerate(header) if cell == name] or [
                place for place, cell in enumerate(header) if name_key(cell) == name_key(name)
            ]
            require(len(matches) <= 1, f'{source} has {len(matches)} columns named "{name}". Rename all but one.')
            if not matches and (field == "text_column" or name != getattr(TableFormat, field)):
                raise self.missing(field, header, source)
            places.append(matches[0] if matches else None)
        return places

    def missing(self, field: str, header: Sequence[str], source: str) -> UserError:
        return UserError(
            f'{source} has no column "{getattr(self, field)}" (it has: {listed(filter(None, header)) or "none"}). '
            f"Choose one with {self.flag}{field}."
        )
