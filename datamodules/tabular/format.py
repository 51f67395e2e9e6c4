"""How a table of features is laid out, and what its cells mean."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, Literal

from datamodules.files.formats import FileFormat, indices_named
from datamodules.labels import name_key
from datamodules.messages import listed, require


@dataclass(frozen=True)
class FeatureFormat(FileFormat):
    """How to read the columns.

    Args:
        label_column: The column of class names. It is not a feature.
        id_column: The column of row ids. It is not a feature.
        drop: Other columns that are not features.
        categorical: Columns whose numbers stand for categories.
        order: A column's categories from low to high, as in grade=low,mid,high.
        missing: The marks for a missing value, such as ? or NA. An empty cell is always missing.
        decimal: The decimal mark. Default: inferred from the numbers.
        one_hot: Groups of dummy columns, as in job=job_*, or none. Default: those that the training data shows.
        encoding: The file's encoding, such as cp1252 or utf-16.
        delimiter: The character between cells, or `tab`. Default: inferred from the header.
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
    one_hot: tuple[str, ...] = ()
    may_lack_header: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.decimal in (None, ".", ","), f'{self.flag}decimal must be "." or ",", not "{self.decimal}".')
        if isinstance(self.order, Mapping):
            orders = [f"{name}={','.join(map(str, categories))}" for name, categories in self.order.items()]
            object.__setattr__(self, "order", orders)
        if isinstance(self.one_hot, Mapping):
            object.__setattr__(self, "one_hot", [f"{name}={pattern}" for name, pattern in self.one_hot.items()])
        for field in fields(self):
            if field.default == ():
                object.__setattr__(self, field.name, as_names(getattr(self, field.name)))

    def header_score(self, cells: Sequence[str]) -> int:
        """1 if the cells name the label column, else 0. The id column does not count, since a cell may well say ID."""
        return name_key(self.label_column) in map(name_key, cells)

    def columns_named(self, field: str, names: Iterable[str], header: Sequence[str]) -> list[str]:
        """The columns that a flag names, as the header spells them."""
        columns = []
        for name in names:
            indices = indices_named(name, header)
            require(
                len(indices) == 1,
                f'{self.flag}{field} names "{name}", which is not one of the columns: {listed(header, 100)}.',
            )
            columns.append(header[indices[0]])
        return columns

    def assignments(
        self, field: str, assignments: Iterable[str], header: Sequence[str], example: str
    ) -> dict[str, str]:
        """The value for each column, parsed from a flag's `column=value` items.

        A value may itself contain a `=`, as `<=50` does.
        """
        values: dict[str, str] = {}
        for assignment in assignments:
            cuts = [index for index, character in enumerate(assignment) if character == "="]
            require(cuts, f'{self.flag}{field} takes the form {example}, not "{assignment}".')
            cut = next((cut for cut in cuts if indices_named(assignment[:cut], header)), cuts[0])
            (name,) = self.columns_named(field, [assignment[:cut]], header)
            require(name not in values, f'{self.flag}{field} names "{name}" twice. Name it once.')
            values[name] = assignment[cut + 1 :]
        return values


def as_names(names: str | Iterable[object] | None) -> tuple[str, ...]:
    """The names as a tuple of strings. A Python caller may give a single name in place of a list."""
    if names is None or isinstance(names, str):
        return () if names is None else (names,)
    return tuple(map(str, names))
