"""The settings that say how a user's table is laid out, and which of its columns to read."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import ClassVar

from datamodules.labels import name_key
from datamodules.messages import UserError, listed, require

NO_DELIMITER = "\x1f"
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "none": NO_DELIMITER}


@dataclass(frozen=True, kw_only=True)
class FileFormat:
    """The settings that say how a table is saved. A subclass adds a `*_column` field for each column that it reads."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    quotes: bool = True
    sheet: str | None = None

    flag: ClassVar[str] = "--"
    """The prefix that turns a field's name into its flag in messages."""
    needed: ClassVar[str | None] = None
    """The field that names the column that the table must have."""
    may_lack_header: ClassVar[bool] = False
    """Whether the first row may be data and not a header."""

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

    @property
    def columns(self) -> dict[str, str]:
        """The names of the columns that are looked for, by field."""
        names = {field.name: getattr(self, field.name) for field in fields(self) if field.name.endswith("_column")}
        return {field: name for field, name in names.items() if name is not None}

    def is_chosen(self, field: str) -> bool:
        """Return whether a field differs from its default."""
        return bool(getattr(self, field) != getattr(type(self), field))

    def as_flags(self) -> list[str]:
        """Return the arguments that make explain.py read a table in this way."""
        flags = []
        for name in filter(self.is_chosen, (field.name for field in fields(self))):
            value = getattr(self, name)
            flags += [f"--{name}", *map(str, value if isinstance(value, tuple) else [value])]
        return flags

    def header_score(self, cells: Sequence[str]) -> int:
        """Return how many of the wanted columns a row names, or 0 if it lacks the required one."""
        names = {name_key(cell) for cell in cells}
        found = [field for field, name in self.columns.items() if name_key(name) in names]
        return len(found) if self.needed in (None, *found) else 0

    def columns_to_read(self, header: Sequence[str], source: str) -> list[str]:
        """Return the names of the columns to load, for file formats that can skip the others."""
        return list(header)

    def place(self, field: str, header: Sequence[str], source: str) -> int | None:
        """Return the index of a field's column, or None if it is absent.

        An absent column is an error if it is the required one, or if the user has named it.
        """
        if (name := getattr(self, field)) is None:
            return None
        matches = indices_named(name, header)
        require(len(matches) <= 1, f'{source} has {len(matches)} columns named "{name}". Rename all but one.')
        if not matches and (field == self.needed or self.is_chosen(field)):
            raise self.missing_column_error(field, header, source)
        return matches[0] if matches else None

    def missing_column_error(self, field: str, header: Sequence[str], source: str) -> UserError:
        """Return the error that says that a field's column is missing."""
        return UserError(
            f'{source} has no column "{getattr(self, field)}" (it has: {listed(filter(None, header)) or "none"}). '
            f"Choose one with {self.flag}{field}."
        )


def indices_named(name: str, header: Sequence[str]) -> list[int]:
    """Return the indices of the columns with exactly that name, or else with it in another letter case or spacing."""
    if header.count(name) == 1:
        return [header.index(name)]
    return [index for index, cell in enumerate(header) if cell == name] or [
        index for index, cell in enumerate(header) if name_key(cell) == name_key(name)
    ]


@dataclass(frozen=True)
class TextFormat(FileFormat):
    """How to read a table.

    Args:
        text_column: The column of texts, in any letter case.
        label_column: The column of class names.
        id_column: The column of row ids.
        pair_column: The column of second texts, such as premises or questions, for a model that reads pairs.
        encoding: The file's encoding, such as cp1252 or utf-16.
        delimiter: The character between cells, `tab`, or `none` for a single column. Default: the header's.
        quotes: Whether double quotes enclose cells. With false they are part of the text.
        sheet: The workbook's sheet. Default: the only one that has the text column.
    """

    text_column: str = "text"
    label_column: str = "label"
    id_column: str = "id"
    pair_column: str | None = None

    needed: ClassVar[str] = "text_column"

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.pair_column != self.text_column,
            f'{self.flag}pair_column and {self.flag}text_column are both "{self.text_column}". '
            f"Name the other text's column with {self.flag}text_column.",
        )

    def columns_to_read(self, header: Sequence[str], source: str) -> list[str]:
        indices = (self.place(field, header, source) for field in self.columns)
        return list(dict.fromkeys(header[index] for index in indices if index is not None))

    def locate(self, header: Sequence[str], source: str) -> list[int | None]:
        """Return the indices of the text, label and id columns."""
        return [self.place(field, header, source) for field in ("text_column", "label_column", "id_column")]
