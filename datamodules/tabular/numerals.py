"""Parsing numbers as people type them: with a decimal point or comma, and with or without thousands separators."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow
from numpy.typing import NDArray
from pyarrow import compute

from datamodules.messages import UserError, require
from datamodules.tabular.format import FeatureFormat

TEXT = "string[pyarrow]"

_THOUSANDS_SEPARATORS = {".": ",' ’\u00a0\u202f", ",": ".' ’\u00a0\u202f"}
_NUMBER = {
    mark: rf"[-+−]?((\d+|[1-9]\d{{0,2}}([{separators}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    for mark, separators in _THOUSANDS_SEPARATORS.items()
}
_PLAIN = r"^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$"
_AMBIGUOUS_POINT = r"^-?[1-9]\d{0,2}\.\d{3}([eE]|$)"


def _in_ascii_digits(cells: pd.Series) -> pyarrow.Array:
    """The strings, with full-width, Arabic-Indic and other scripts' digits as 0 to 9."""
    strings = pyarrow.array(cells.array)
    if compute.all(compute.string_is_ascii(strings), min_count=0).as_py():
        return strings
    translated = (text and re.sub(r"\d", lambda digit: str(int(digit[0])), text) for text in strings.to_pylist())
    return pyarrow.array(translated, pyarrow.large_string())


def _matches(cells: pd.Series, pattern: str) -> NDArray[np.bool_]:
    """A mask of the cells that match the whole pattern.

    Arrow is called directly, because pandas parses the pattern anew in Python for every column.
    """
    return np.asarray(compute.match_substring_regex(_in_ascii_digits(cells), f"^(?:{pattern})$").fill_null(False))


def _count(strings: pyarrow.Array, pattern: str) -> int:
    return compute.sum(compute.match_substring_regex(strings, pattern), min_count=0).as_py()


def are_numbers(cells: pd.Series) -> NDArray[np.bool_]:
    """A mask of the cells that are numbers, with either decimal mark."""
    return _matches(cells, _NUMBER["."]) | _matches(cells, _NUMBER[","])


def have_units(cells: pd.Series) -> NDArray[np.bool_]:
    """A mask of the cells that are numbers with a currency or percent sign."""
    return _matches(cells, "-?[$€£¥] ?-?[0-9][0-9.,' ]*|-?[0-9][0-9.,' \u00a0]*[$€£¥%]")


def have_leading_zeros(cells: pd.Series) -> NDArray[np.bool_]:
    return _matches(cells, r"0\d+")


def _marks_shown(cells: pd.Series) -> dict[str, str]:
    """For each decimal mark that the cells use, an example that is a number only with that mark."""
    cells = cells[_matches(cells, ".*[.,].*")]
    point, comma = _matches(cells, _NUMBER["."]), _matches(cells, _NUMBER[","])
    return {mark: cells[only].iloc[0] for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


@dataclass(frozen=True)
class NumberReader:
    """The parser of one table's numbers.

    The table's other numbers decide how 1,234 and 1.234 are read. Where they leave that open, the cell is refused.
    """

    source: str
    layout: FeatureFormat
    columns: Callable[[], Iterable[pd.Series]]
    """A function that gives the table's columns of strings. It is called only if a column's own mark is unclear."""
    delimiter: str | None = None

    @cached_property
    def _mark_of_the_table(self) -> str | None:
        # In a file with typed cells, real numbers have a point, whichever mark its text cells use.
        if not self.delimiter:
            return None
        distinct = (cells.dropna().drop_duplicates() for cells in self.columns())
        marks = {mark for cells in distinct if are_numbers(cells).all() for mark in _marks_shown(cells)}
        return marks.pop() if len(marks) == 1 else None

    def read_plain(self, cells: pd.Series) -> pd.Series | None:
        """The strings as numbers if all are written as a program writes them, or else None.

        This is the quick path, which most columns take.
        """
        strings = pyarrow.array(cells.array)
        if self.layout.decimal == "," or _count(strings, _PLAIN) < len(strings) - strings.null_count:
            return None
        points = _count(strings, r"\.")
        return None if points and points == _count(strings, _AMBIGUOUS_POINT) else _parsed(strings)

    def read(self, cells: pd.Series, name: str) -> pd.Series:
        """The strings as numbers, in the dtype that pandas would give them. Some may be missing."""
        if (numbers := self.read_plain(cells)) is not None:
            return numbers
        flag = self.layout.flag
        mark = self.layout.decimal or self._mark(cells, name)
        wrong = cells[cells.notna().to_numpy() & ~_matches(cells, _NUMBER[mark])]
        if len(wrong):
            advice = f"Save all with {mark!r} as the decimal mark" if are_numbers(wrong)[0] else "Mend it"
            raise UserError(
                f'{self.source} has "{wrong.iloc[0][:40]}" among the numbers of "{name}". {advice}, '
                f"or name it in {flag}missing if it stands for a missing value."
            )
        strings = compute.replace_substring_regex(_in_ascii_digits(cells), f"[{_THOUSANDS_SEPARATORS[mark]}+]", "")
        return _parsed(compute.replace_substring(compute.replace_substring(strings, mark, "."), "−", "-"))

    def _mark(self, cells: pd.Series, name: str) -> str:
        """The decimal mark that a column uses, or else the one that the rest of the table uses."""
        shown = _marks_shown(cells)
        require(
            len(shown) < 2,
            f'{self.source} has both "{shown.get(".")}" and "{shown.get(",")}" in "{name}". Use one decimal mark.',
        )
        if mark := next(iter(shown), None) or self._mark_of_the_table:
            return mark
        unsure = cells[_matches(cells, ".*[.,].*" if self.delimiter == ";" else ".*,.*") & are_numbers(cells)]
        require(
            unsure.empty,
            f'{self.source} has "{next(iter(unsure), "")}" in "{name}", which may have decimals or a thousands '
            f"separator. Name the decimal mark with {self.layout.flag}decimal . or {self.layout.flag}decimal ,",
        )
        return "."


def _parsed(strings: pyarrow.Array) -> pd.Series:
    """The strings as integers if all are whole, so that a long code keeps its digits, and otherwise as floats."""
    try:
        return pd.Series(np.array(strings.cast("int64")), copy=False)
    except pyarrow.ArrowInvalid:
        return pd.Series(np.array(strings.cast("float64")), copy=False)
