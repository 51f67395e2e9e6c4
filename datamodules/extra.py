"""The extra training examples of --data.extra, which must not leak into validation or from the test split."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, Protocol, TypeVar

from torch.utils.data import ConcatDataset, Dataset, Subset

from datamodules.messages import counted, log, require


class Extra(Protocol):
    @property
    def keys(self) -> Collection[Hashable]:
        """The keys of this example and of the one that it was made from."""


AnyExtra = TypeVar("AnyExtra", bound=Extra)


def with_extra(
    datasets: dict[str, Any],
    rows: Sequence[AnyExtra],
    as_dataset: Callable[[list[AnyExtra]], Dataset[object]],
    validation_keys: Sequence[Hashable],
    test_keys: Collection[Hashable],
    may_move: bool,
) -> dict[str, Any]:
    """Return the train and validation splits with the extra rows. Validation has neither them nor their originals.

    With `may_move`, an original that was held out is trained on instead, unless that takes over half of validation.
    """
    rows = _without_leakage(rows, {*test_keys}, "test")
    related = {key for row in rows for key in row.keys}
    moved = [index for index, key in enumerate(validation_keys) if key in related]
    moved = moved if may_move and 2 * len(moved) <= len(validation_keys) else []
    kept = sorted({*range(len(validation_keys))} - {*moved})
    rows = _without_leakage(rows, {validation_keys[index] for index in kept}, "validation")
    parts = [datasets["train"], Subset(datasets["validation"], moved), as_dataset(rows)]
    log.info("--data.extra adds %s to training.", counted(len(rows), "row"))
    if moved:
        log.info("%s moved from validation to training with them.", counted(len(moved), "original"))
    return {"train": ConcatDataset(parts), "validation": Subset(datasets["validation"], kept)}


def _without_leakage(rows: Sequence[AnyExtra], held_out: set[Hashable], split: str) -> list[AnyExtra]:
    """Return the extra rows that are neither in a held-out split nor made from one of its rows."""
    kept = [row for row in rows if held_out.isdisjoint(row.keys)]
    require(
        kept,
        f"Every row of --data.extra was made from the {split} split, and would spoil its figures. "
        "Make it from the training rows, with `explain.py --split train`.",
    )
    if len(kept) < len(rows):
        left_out = counted(len(rows) - len(kept), "row")
        log.warning("Left out %s of --data.extra, made from the %s split.", left_out, split)
    return kept
