"""The data modules for texts. They serve padded batches, and add any extra training rows."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

import torch
from torch.utils.data import Dataset

from datamodules.base import LabelledDataModule, SplitDataModule
from datamodules.extra import with_extra
from datamodules.files.formats import TextFormat, indices_named
from datamodules.files.source import TableSource
from datamodules.files.texts import TextRow, TextSource, TextSplit, has_lone_surrogate
from datamodules.labels import class_index, name_key
from datamodules.messages import counted, listed, log, require
from datamodules.splits import WHOLE

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

TextKey = tuple[str, str]

_FORMULA_GUARD = re.compile(r"^'(?=\s*[=+\-@])")
"""The apostrophe that an export puts before a CSV cell that a spreadsheet would run as a formula."""


class _ExtraFormat(TextFormat):
    """The format of the --data.extra table. No flag renames its columns, so `read_extra_rows` reports missing ones."""

    needed = None  # type: ignore[assignment]


def text_key(text: str, pair: str | None) -> TextKey:
    """Return the key by which rows are matched: the text and its pair, without formula guards or outer spaces."""
    return _FORMULA_GUARD.sub("", text).strip(), _FORMULA_GUARD.sub("", pair or "").strip()


@dataclass(frozen=True)
class ExtraRow(TextRow):
    """A row of the --data.extra table."""

    original: str = ""
    """The text that this row was made from, or "" if the table does not say."""

    @property
    def keys(self) -> set[TextKey]:
        """The keys of this row and of the row that it was made from."""
        return {text_key(text, self.pair) for text in (self.text, self.original) if text}


def read_extra_rows(path: str, paired: bool) -> list[ExtraRow]:
    source, name = TableSource(path, _ExtraFormat()), f"--data.extra {path}"
    require(WHOLE in source.splits, f"{name} has splits. Name one table.")
    table = source.splits[WHOLE]()
    columns = [indices_named(column, table.header) for column in ("text", "label", "pair", "orig_text")]
    require(
        columns[0] and columns[1],
        f"{name} needs the columns text and label (it has: {listed(table.header)}). "
        "Write it with `explain.py export --for_training`.",
    )
    require(columns[2] or not paired, f'{name} has no column "pair", which --data.pair_column needs.')
    require(paired or not columns[2], f"{name} has pairs. Name the source's column of them with --data.pair_column.")
    if not columns[3]:
        log.warning('%s has no column "orig_text", so the rows that it was made from may be in validation.', name)
    cells = (
        [_FORMULA_GUARD.sub("", row[found[0]]) if found else "" for found in columns] for row in table.filled_rows()
    )
    return [
        ExtraRow(str(number), text, label.strip() or None, pair if paired else None, original)
        for number, (text, label, pair, original) in enumerate(cells)
    ]


TextBatch = tuple[dict[str, torch.Tensor], torch.Tensor]
Row = TypeVar("Row", bound=TextRow)


class _TrainingTextFormat(TextFormat):
    flag = "--data."


class _BaseTextDataModule(SplitDataModule):
    """Serves texts, padded to the longest in each batch.

    Args:
        source: A table (CSV, TSV, JSON Lines, Parquet, Excel), a folder of train.* and test.* tables, or a Hub id.
        max_words: Leave out the texts that have more words than this.
        batch_size: The number of texts in a step, on each device.
        validation_share: The share of the training split that is held out when the source has no validation split.
        split_seed: The seed for choosing the held-out examples.
        num_workers: The number of processes that prepare batches.
        extra: A table of more rows to train on, from `explain.py export --for_training`. Validation omits them.
    """

    def __init__(
        self,
        source: str,
        max_words: int | None = None,
        batch_size: int = 16,
        validation_share: float = 0.1,
        split_seed: int = 0,
        num_workers: int = 0,
        extra: str | None = None,
        **table: Any,
    ) -> None:
        super().__init__(source, batch_size, validation_share, split_seed, num_workers)
        require(max_words is None or max_words >= 1, f"--data.max_words must be at least 1, not {max_words}.")
        self.max_words, self.extra = max_words, extra
        self.layout = _TrainingTextFormat(**table)
        if (name_key(self.layout.text_column), name_key(self.layout.label_column)) == ("gen_text", "label"):
            log.warning(
                'In a plain export, "label" is the original\'s and not that of "gen_text", so training would undo each '
                "flip. Write the table with `explain.py export --for_training`, and give it as --data.extra."
            )

    @cached_property
    def tables(self) -> TextSource:
        return TextSource(self.source, self.layout)

    def split_names(self) -> Collection[str]:
        return self.tables.splits

    def setup(self, stage: str) -> None:
        first_time = "train" not in self.datasets
        super().setup(stage)
        if self.extra and first_time and stage != "test":
            self._add_extra(self.extra)

    def read_usable(self, split: str, need_labels: bool) -> TextSplit:
        """Return a split without the rows that cannot be trained on, and warn about those."""
        table = self.tables.read(split, need_labels)
        return TextSplit(self._usable_rows(table.rows, self.source, need_labels), table.classes)

    def _usable_rows(self, rows: Sequence[Row], source: str, need_labels: bool) -> list[Row]:
        reasons = ["without a label" if need_labels and row.label is None else self._why_unusable(row) for row in rows]
        for reason, count in Counter(filter(None, reasons)).items():
            log.warning("Left out %s %s.", counted(count, "row"), reason)
        usable = [row for row, reason in zip(rows, reasons, strict=True) if reason is None]
        require(usable, f"{source} has no usable row. Each needs a text{' and a label' * need_labels}.")
        for row in usable:
            self.digest.update((row.text + (row.pair or "")).encode())
        return usable

    def _add_extra(self, path: str) -> None:
        """Add the rows of the --data.extra table to the training split.

        Validation must hold neither these rows nor their originals, and the model must not learn the test split.
        """
        rows = read_extra_rows(path, paired=self.layout.pair_column is not None)
        rows = self._usable_rows(rows, path, need_labels=isinstance(self, LabelledDataModule))
        splits, validation = self.tables.splits, self.datasets["validation"]
        tested = {text_key(row.text, row.pair) for row in (self.tables.read("test").rows if "test" in splits else ())}
        held_out = [text_key(row["text"], row["pair"]) for row in cast(Any, validation)]

        def as_dataset(kept: list[ExtraRow]) -> Dataset[object]:
            targets = [self.target_of(row) for row in kept]
            self.digest.update(repr(targets).encode())
            return self.dataset(kept, targets)

        self.datasets |= with_extra(self.datasets, rows, as_dataset, held_out, tested, "validation" not in splits)

    def target_of(self, row: TextRow) -> int:
        """Return the class index of an extra row. It is 0 for unlabelled texts."""
        return 0

    def _why_unusable(self, row: TextRow) -> str | None:
        if not row.text.strip():
            return "without a text"
        if row.pair is not None and not row.pair.strip():
            return "without a pair"
        if has_lone_surrogate(row.text + (row.pair or "")):
            return "with half of a Unicode character"
        if self.max_words is not None and len(row.text.split()) > self.max_words:
            return f"of more than {self.max_words} words"
        return None

    def dataset(self, examples: Sequence[TextRow], targets: list[int]) -> Dataset[object]:
        import datasets

        texts, pairs = [row.text for row in examples], [row.pair for row in examples]
        return datasets.Dataset.from_dict({"text": texts, "pair": pairs, "label": targets})

    def explaining_flags(self) -> list[str]:
        """Return the arguments that make explain.py explain a few of these texts."""
        return ["--input", self.source, *self.layout.as_flags(), "--limit", "5"]

    def use_tokenizer(self, tokenizer: "PreTrainedTokenizerBase", paired: bool = False) -> None:
        """Make the loaders tokenize and pad each batch. With `paired`, each text follows its pair."""
        self.collate = partial(_padded_batch, tokenizer, ("pair", "text") if paired else ("text",))


class TextDataModule(_BaseTextDataModule, LabelledDataModule):
    """Serves labelled texts."""

    def read(self, split: str) -> tuple[Sequence[TextRow], list[str]]:
        table = self.read_usable(split, need_labels=True)
        self.declared_classes = table.classes
        return table.rows, [str(row.label) for row in table.rows]

    def target_of(self, row: TextRow) -> int:
        way_out = f"--data.extra uses it, but {self.source} does not. Mend or remove those labels."
        return class_index(str(row.label), self.classes, way_out)


class UnlabelledTextDataModule(_BaseTextDataModule):
    """Serves texts without labels, all as class 0."""

    def load(self, split: str) -> tuple[Dataset[object], list[int]]:
        rows = self.read_usable(split, need_labels=False).rows
        groups = [0] * len(rows)
        return self.dataset(rows, groups), groups


def _padded_batch(
    tokenizer: "PreTrainedTokenizerBase", columns: Sequence[str], rows: list[dict[str, Any]]
) -> TextBatch:
    texts = ([row[column] for row in rows] for column in columns)
    tokens = tokenizer(*texts, padding=True, truncation=True, return_tensors="pt")
    return dict(tokens), torch.tensor([row["label"] for row in rows])
