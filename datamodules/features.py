"""The data module for tables. It holds labelled rows in memory and serves them as batches."""

import re
from collections.abc import Collection
from functools import cached_property
from typing import Any

import torch
from torch.utils.data import Dataset, TensorDataset

from datamodules.base import LabelledDataModule
from datamodules.messages import counted, log, require
from datamodules.tabular.coding import Coding
from datamodules.tabular.format import FeatureFormat
from datamodules.tabular.source import FeatureSource


class _TrainingFeatureFormat(FeatureFormat):
    flag = "--data."


class TableDataModule(LabelledDataModule):
    """Serves labelled rows of numbers and categories.

    Args:
        source: A table (CSV, TSV, JSON Lines, Parquet, Excel), a folder of train.* and test.* tables, or a Hub id.
        min_epoch_size: A smaller training split is repeated within an epoch, so that it gets enough steps.
        batch_size: The number of rows in a step, on each device.
        validation_share: The share of the training split that is held out when the source has no validation split.
        split_seed: The seed for choosing the held-out examples.
        num_workers: The number of processes that prepare batches.
    """

    def __init__(
        self,
        source: str,
        min_epoch_size: int = 8192,
        batch_size: int = 256,
        validation_share: float = 0.1,
        split_seed: int = 0,
        num_workers: int = 0,
        **table: Any,
    ) -> None:
        super().__init__(source, batch_size, validation_share, split_seed, num_workers)
        self.min_epoch_size, self.layout = min_epoch_size, _TrainingFeatureFormat(**table)
        self.coding: Coding | None = None
        """How cells become numbers. It is fitted on the training split, unless a restored model has set it."""

    @cached_property
    def tables(self) -> FeatureSource:
        return FeatureSource(self.source, self.layout)

    def split_names(self) -> Collection[str]:
        return self.tables.splits

    def read(self, split: str) -> tuple[torch.Tensor, list[str]]:
        raw = self.tables.read(split).with_header()
        if self.layout.place("label_column", raw.header, raw.source) is None:
            raise self.layout.missing_column_error("label_column", raw.header, raw.source)
        rows = raw.in_schema(self.coding.schema) if self.coding else raw.for_training()
        if self.coding is None:
            self.coding = Coding.fit(rows.schema, rows.cells)
            rows.schema.log_columns()
        labels = raw.names_in("label_column")
        labelled = [index for index, label in enumerate(labels) if label is not None]
        require(labelled, f"{raw.source} has no row with a label.")
        if len(labelled) < len(rows):
            log.warning("Left out %s without a label.", counted(len(rows) - len(labelled), "row"))
        positions = self.coding.positions(rows.schema, rows.cells)[labelled]
        self.digest.update(positions.data)
        return torch.from_numpy(positions), [str(labels[index]) for index in labelled]

    def dataset(self, examples: torch.Tensor, targets: list[int]) -> Dataset[object]:
        return TensorDataset(examples, torch.tensor(targets))

    def training_flags(self) -> list[str]:
        """Return the arguments that make another training run read the same rows."""
        format_flags = (re.sub("^--", "--data.", word) for word in self.layout.as_flags())
        return ["--data.source", self.source, *format_flags]

    def explaining_flags(self) -> list[str]:
        """Return the arguments that make explain.py explain a few of these rows."""
        return ["--train_data", self.source, "--input", self.source, *self.layout.as_flags(), "--limit", "5"]
