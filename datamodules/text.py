"""Texts as padded batches."""

from collections import Counter
from collections.abc import Collection
from functools import cached_property, partial
from typing import Any

import torch
from torch.utils.data import Dataset

from datamodules.base import LabelledDataModule, SplitDataModule
from datamodules.messages import counted, log, require
from datamodules.table_format import TableFormat
from datamodules.text_source import TextRow, TextSource, TextSplit, has_lone_surrogate

TextBatch = tuple[dict[str, torch.Tensor], torch.Tensor]


class _TrainingTableFormat(TableFormat):
    flag = "--data."


class _Texts(SplitDataModule):
    """Texts, padded to the longest in each batch.

    Args:
        source: A table (CSV, TSV, JSON Lines, Parquet, Excel), a folder of train.* and test.* tables, or a Hub id.
        max_words: Leave out the texts that have more words than this.
        batch_size: Texts in a step, on each device.
        validation_share: The share of train that is held out when the source has no validation split.
        split_seed: Seeds that draw.
        num_workers: Processes that prepare batches.
    """

    def __init__(
        self,
        source: str,
        max_words: int | None = None,
        batch_size: int = 16,
        validation_share: float = 0.1,
        split_seed: int = 0,
        num_workers: int = 0,
        **table: Any,
    ) -> None:
        super().__init__(source, batch_size, validation_share, split_seed, num_workers)
        require(max_words is None or max_words >= 1, f"--data.max_words must be at least 1, not {max_words}.")
        self.max_words = max_words
        self.layout = _TrainingTableFormat(**table)

    @cached_property
    def tables(self) -> TextSource:
        return TextSource(self.source, self.layout)

    def split_names(self) -> Collection[str]:
        return self.tables.splits

    def usable(self, split: str, need_labels: bool) -> TextSplit:
        table = self.tables.read(split, need_labels)
        faults = ["without a label" if need_labels and row.label is None else self._fault(row) for row in table.rows]
        for fault, count in Counter(filter(None, faults)).items():
            log.warning("Left out %s %s.", counted(count, "row"), fault)
        rows = [row for row, fault in zip(table.rows, faults, strict=True) if fault is None]
        require(rows, f"{self.source} has no usable row. Each needs a text{' and a label' * need_labels}.")
        for row in rows:
            self.digest.update(row.text.encode())
        return TextSplit(rows, table.classes)

    def _fault(self, row: TextRow) -> str | None:
        if not row.text.strip():
            return "without a text"
        if has_lone_surrogate(row.text):
            return "with half of a Unicode character"
        if self.max_words is not None and len(row.text.split()) > self.max_words:
            return f"of more than {self.max_words} words"
        return None

    def dataset(self, examples: list[str], targets: list[int]) -> Dataset[Any]:
        import datasets

        return datasets.Dataset.from_dict({"text": examples, "label": targets})

    def explaining_flags(self) -> list[str]:
        """The arguments that make explain.py explain a few of these texts."""
        return ["--input", self.source, *self.layout.as_flags(), "--limit", "5"]

    def use_tokenizer(self, tokenizer: Any) -> None:
        self.collate = partial(_padded_batch, tokenizer)


class TextDataModule(_Texts, LabelledDataModule):
    """Labelled texts."""

    def read(self, split: str) -> tuple[list[str], list[str]]:
        table = self.usable(split, need_labels=True)
        self.declared_classes = table.classes
        return [row.text for row in table.rows], [str(row.label) for row in table.rows]


class UnlabelledTextDataModule(_Texts):
    """Texts alone. Their batches have the class 0 throughout."""

    def load(self, split: str) -> tuple[Dataset[Any], list[int]]:
        texts = [row.text for row in self.usable(split, need_labels=False).rows]
        groups = [0] * len(texts)
        return self.dataset(texts, groups), groups


def _padded_batch(tokenizer: Any, rows: list[dict[str, Any]]) -> TextBatch:
    tokens = tokenizer([row["text"] for row in rows], padding=True, truncation=True, return_tensors="pt")
    return dict(tokens), torch.tensor([row["label"] for row in rows])
