"""The settings of the search for rows, and where its guides come from."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from datamodules.messages import require
from datamodules.tabular.format import as_names
from explainers.core.budget import QueryLimit
from explainers.core.settings import check_counts, setting

RuleFunction: TypeAlias = Callable[[Any, Any], Any]
"""A function from DataFrames of the original and the changed rows to whether each change is allowed."""
DeriveFunction: TypeAlias = Callable[[Any], Any]
"""A function from a DataFrame of rows to a column's values."""


@dataclass(frozen=True)
class TableSettings(QueryLimit):
    """The search.

    Args:
        keep: Columns that never change.
        range: The limits within which a column may change, as in hours=20:60. One end may be left empty.
        only_up: Columns that may only rise.
        only_down: Columns that may only fall.
        max_changes: The most columns that a counterfactual may change.
        count: The most counterfactuals to give for a row. They differ in which columns they change.
        confidence: The probability of the target to aim for. If it is out of reach, the highest is taken.
        plausibility: The penalty for staying near the old class's training rows. With 0, only the change counts.
        guides: The number of guides, which are rows of the target class whose values are tried.
        seed: The seed for generated guides.
        rule: Conditions that every result meets, in the syntax of DataFrame.eval, as in "debt <= old_debt". NAME is a
            cell's new value, and old_NAME its original.
        derive: Columns that are computed from others whenever one of those changes, as in "total=tenure * monthly".
        cost: Factors on what changing a column costs, as in age=5. The cost is 1 plus the distance.
        by: A column for each of whose groups the report and evaluate give success and cost. It need not be a feature.
    """

    keep: tuple[str, ...] = ()
    range: tuple[str, ...] = ()
    only_up: tuple[str, ...] = ()
    only_down: tuple[str, ...] = ()
    max_changes: int | None = None
    count: int = 1
    confidence: float = 0.8
    plausibility: float = 30.0
    guides: int = 50
    seed: int = 0
    rule: tuple[str | RuleFunction, ...] = ()
    derive: tuple[str | tuple[str, DeriveFunction], ...] = ()
    cost: tuple[str, ...] = ()
    by: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.range, Mapping):
            object.__setattr__(self, "range", [f"{name}={_ends(name, ends)}" for name, ends in self.range.items()])
        if isinstance(self.cost, Mapping):
            object.__setattr__(self, "cost", [f"{name}={factor}" for name, factor in self.cost.items()])
        if isinstance(self.derive, Mapping):
            formulas = [(name, how) if callable(how) else f"{name}={how}" for name, how in self.derive.items()]
            object.__setattr__(self, "derive", formulas)
        for name in ("rule", "derive"):
            given = getattr(self, name)
            object.__setattr__(
                self, name, (given,) if isinstance(given, str) or callable(given) else tuple(given or ())
            )
        for name in ("keep", "range", "only_up", "only_down", "cost"):
            object.__setattr__(self, name, as_names(getattr(self, name)))
        check_counts(self, count=100, guides=1000)
        if self.max_changes is not None:
            check_counts(self, max_changes=100_000)
        require(0 <= self.confidence <= 1, f"--confidence must be from 0 to 1, not {self.confidence}.")
        require(0 <= self.plausibility <= 1000, f"--plausibility must be from 0 to 1,000, not {self.plausibility}.")


def _ends(name: str, ends: object) -> str:
    if isinstance(ends, str):
        return ends
    require(isinstance(ends, tuple | list), f"--range needs two ends for {name}, as in (20, 60) or (None, 60).")
    return ":".join("" if end is None else str(end) for end in ends)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class TableSources:
    """Data and guides.

    Args:
        train_data: The classifier's training table. It sets each column's kind, range and categories.
        c2c_vae: A checkpoint trained with configs/table_c2c_vae.yaml, to generate the guides. Default: real rows.
        method: Your own function that gives the guides, as module:name or file.py:name.
    """

    train_data: Any = setting(None, path=True, type=str | None)
    c2c_vae: str | os.PathLike[str] | None = setting(None, path=True, type=str | None)
    method: object = setting(None, path=True, type=str | None)

    def __post_init__(self) -> None:
        require(self.train_data is not None, "Name the table that the classifier was trained on with --train_data.")
        require(self.c2c_vae is None or self.method is None, "Give --c2c_vae or --method, not both.")
