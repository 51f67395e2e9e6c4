"""How a table of features is laid out, and what its cells mean."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, Literal

from datamodules.files.formats import FileFormat, places_named
from datamodules.labels import name_key
from datamodules.messages import listed, require


@dataclass(frozen=True)
class FeatureFormat(FileFormat):
    """How to read the columns.

    Args:
        label_column: The column of class names. It is no feature.
        id_column: The column of row ids. It is no feature.
        drop: Other columns that are no features.
        categorical: Columns whose numbers are codes.
        order: A column's categories from low to high, as in grade=low,mid,high.
        missing: What stands for a missing value, such as ? or NA. An empty cell always does.
        decimal: The decimal mark. Default: the one that the numbers show.
        encoding: The file's encoding, such as cp1252 or utf-16.
        delimiter: The character between cells, or `tab`. Default: the header's.
        quotes: Whether double quotes enclose cells.
        sheet: The workbook's sheet. Default: the only one that has the columns.
    """

    label_column: str = "label"
    id_column: str = "id"
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    decimal: Literal[".", ","] | None = None
    may_lack_header: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.decimal in (None, ".", ","), f'{self.flag}decimal must be "." or ",", not "{self.decimal}".')
        if isinstance(self.order, Mapping):
            object.__setattr__(self, "order", [f"{name}={','.join(map(str, one))}" for name, one in self.order.items()])
        for field in fields(self):
            if field.default == ():
                object.__setattr__(self, field.name, as_names(getattr(self, field.name)))

    def header_score(self, cells: Sequence[str]) -> int:
        """The id column does not count, since a cell may well say ID."""
        return name_key(self.label_column) in map(name_key, cells)

    def named(self, field: str, names: Iterable[str], header: Sequence[str]) -> list[str]:
        """The columns that a flag names, as the header spells them."""
        found = []
        for name in names:
            places = places_named(name, header)
            require(
                len(places) == 1,
                f'{self.flag}{field} names "{name}", which is not one of the columns: {listed(header, 100)}.',
            )
            found.append(header[places[0]])
        return found

    def assigned(self, field: str, items: Iterable[str], header: Sequence[str], example: str) -> dict[str, str]:
        """From a flag's `column=value` items. A value may itself have a `=`, as `<=50` does."""
        found: dict[str, str] = {}
        for item in items:
            cuts = [place for place, character in enumerate(item) if character == "="]
            require(cuts, f'{self.flag}{field} takes the form {example}, not "{item}".')
            cut = next((cut for cut in cuts if places_named(item[:cut], header)), cuts[0])
            (name,) = self.named(field, [item[:cut]], header)
            require(name not in found, f'{self.flag}{field} names "{name}" twice. Name it once.')
            found[name] = item[cut + 1 :]
        return found


def as_names(names: str | Iterable[object] | None) -> tuple[str, ...]:
    """From Python, one name may stand for a list of one."""
    if names is None or isinstance(names, str):
        return () if names is None else (names,)
    return tuple(map(str, names))
