"""The settings that choose the checks of a text audit."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from datamodules.files.readers import read_rows_without_header
from datamodules.messages import listed, require
from explainers.core.digests import digest
from explainers.core.settings import check_counts, setting

BUILT_IN = ("gender", "names", "places", "typos", "case", "punctuation")
_MAX_SWAPS = 10_000

SwapsSource = str | os.PathLike[str] | Iterable[Iterable[object]]
"""The path of a table of interchangeable phrases, or its rows."""


@dataclass(frozen=True)
class AuditSettings:
    """Checks.

    Args:
        checks: The checks to run, among gender, names, places, typos, case, punctuation and swaps. Default: all.
        swaps: A table without a header. Each row is a set of interchangeable words or phrases.
        variants: The most variants of a text for one check. Default: 6 typos, 12 names, 40 places and 40 swaps.
        seed: The seed for the typos, the names and --sample.
    """

    checks: Sequence[str] | None = None
    swaps: SwapsSource | None = setting(None, path=True, type=str | None)
    variants: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        require(not isinstance(self.checks, str), "--checks must be a list of names, not one string.")
        unknown = [name for name in self.checks or () if name not in (*BUILT_IN, "swaps")]
        require(not unknown, f'There is no check "{listed(unknown)}". Choose among: {listed(BUILT_IN)}, swaps.')
        require("swaps" not in self.requested or self.swaps is not None, "The check swaps needs a table. Give --swaps.")
        if self.variants is not None:
            check_counts(self, variants=1000)

    @property
    def requested(self) -> list[str]:
        """The checks that the user asked for by name, or by giving --swaps."""
        return list(dict.fromkeys([*(self.checks or ()), *["swaps"] * (self.swaps is not None)]))

    @property
    def enabled(self) -> list[str]:
        """The checks to run: the requested ones, and all built-in ones if --checks names none."""
        return [
            name for name in (*BUILT_IN, "swaps") if name in self.requested or (name in BUILT_IN and not self.checks)
        ]

    def read_swaps(self, encoding: str = "utf-8") -> list[list[str]]:
        """The sets of interchangeable phrases, read from the table or, in Python, from a list of lists."""
        if self.swaps is None:
            return []
        rows: Sequence[Iterable[object]]
        if isinstance(self.swaps, str | os.PathLike):
            rows = read_rows_without_header(Path(self.swaps).expanduser(), encoding)
        else:
            rows = list(self.swaps)
        require(not any(isinstance(row, str) for row in rows), "--swaps must be a list of lists of words or phrases.")
        sets = [members for row in rows if (members := [str(cell).strip() for cell in row if str(cell).strip()])]
        require(sets, "--swaps has no rows. Each row is a set of interchangeable words or phrases.")
        require(sum(map(len, sets)) <= _MAX_SWAPS, f"--swaps may have {_MAX_SWAPS:,} phrases. Split the table.")
        for members in sets:
            require(
                len({" ".join(member.lower().split()) for member in members}) > 1,
                f'--swaps has "{listed(members[:1])}" alone in a row. Each row needs two or more different words or '
                "phrases, each in a cell of its own, and the table has no title or header.",
            )
        return sets

    def identity(self, sets: Sequence[Sequence[str]]) -> dict[str, object]:
        """The values that decide the variants, which must match when a run is resumed."""
        swaps = digest([ascii(sets).encode()]) if sets else None
        return {"checks": self.enabled, "swaps": swaps, "variants": self.variants, "seed": self.seed}
