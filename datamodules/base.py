"""The base classes of all data modules. They choose the splits, make the loaders, and find the class names."""

import hashlib
import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Sequence, Sized
from typing import Any

from pytorch_lightning import LightningDataModule
from pytorch_lightning.overrides.distributed import UnrepeatedDistributedSampler
from torch.utils.data import ConcatDataset, DataLoader, Dataset, DistributedSampler, Subset

from datamodules.labels import class_index, class_names
from datamodules.messages import counted, listed, log, require
from datamodules.splits import WHOLE, stratified_split


class SplitDataModule(LightningDataModule):
    """Serves a train, a validation and a test split.

    Args:
        source: The path or name of the data.
        batch_size: The number of examples in a step, on each device.
        validation_share: The share of the training split that is held out when the source has no validation split.
        split_seed: The seed for choosing the held-out examples.
        num_workers: The number of processes that prepare batches.
    """

    min_epoch_size = 1
    """A training split with fewer examples than this is repeated within each epoch."""
    drop_last = False
    """Whether training drops an epoch's last batch if it is incomplete."""

    def __init__(
        self,
        source: str,
        batch_size: int = 16,
        validation_share: float = 0.1,
        split_seed: int = 0,
        num_workers: int = 0,
    ) -> None:
        super().__init__()
        require(batch_size >= 1, f"--data.batch_size must be at least 1, not {batch_size}.")
        require(0 < validation_share < 1, f"--data.validation_share must be between 0 and 1, not {validation_share}.")
        require(num_workers >= 0, f"--data.num_workers must be at least 0, not {num_workers}.")
        self.source = source
        self.batch_size = batch_size
        self.validation_share = validation_share
        self.split_seed = split_seed
        self.num_workers = num_workers
        self.datasets: dict[str, Dataset[object]] = {}
        self.collate: Callable[[list[Any]], Any] | None = None
        self.digest = hashlib.sha256()
        """A hash of the data read so far. It tells whether a resumed run has the same data."""

    def split_names(self) -> Collection[str]:
        raise NotImplementedError

    def load(self, split: str) -> tuple[Dataset[object], list[int]]:
        """Return a split's data set and each example's group. A held-out validation split is stratified by group."""
        raise NotImplementedError

    def setup(self, stage: str) -> None:
        splits = self.split_names()
        if stage == "test":
            if "test" not in self.datasets:
                require({"test", WHOLE} & {*splits}, f"{self.source} has no test split (it has: {listed(splits)}).")
                if WHOLE in splits:
                    log.warning("%s has no test split, so all of it is tested on.", self.source)
                self.datasets["test"] = self.load(WHOLE if WHOLE in splits else "test")[0]
        elif "train" not in self.datasets:
            require({"train", WHOLE} & {*splits}, f"{self.source} has no train split (it has: {listed(splits)}).")
            train, targets = self.load(WHOLE if WHOLE in splits else "train")
            if "validation" in splits:
                self.datasets |= {"train": train, "validation": self.load("validation")[0]}
            else:
                kept, held_out = stratified_split(targets, self.validation_share, self.split_seed)
                require(held_out, f"{self.source} has too few examples to hold any out for validation. Add more.")
                log.info("%s held out for validation.", counted(len(held_out), "example"))
                self.datasets |= {"train": Subset(train, kept), "validation": Subset(train, held_out)}

    def state_dict(self) -> dict[str, str]:
        return {"digest": self.digest.hexdigest()}

    def load_state_dict(self, state_dict: dict[str, str]) -> None:
        require(
            not (self.trainer and self.trainer.state.fn == "fit") or state_dict == self.state_dict(),
            f"{self.source} has changed since the checkpoint was trained on it. "
            "Start a new run with another --trainer.default_root_dir.",
        )

    def _sampler(self, dataset: Any, split: str) -> DistributedSampler[object] | None:
        """Return the sampler that shards a split between processes, or None if there is only one process.

        Lightning's own sampler would pad the shards with repeated rows, which then count twice in the metrics.
        """
        if self.trainer is None or self.trainer.world_size == 1:
            return None
        processes, rank = self.trainer.world_size, self.trainer.global_rank
        require(
            len(dataset) >= processes,
            f"The {split} split has {counted(len(dataset), 'example')}, too few for {processes} processes. "
            "Use fewer --trainer.devices, or more data.",
        )
        if split != "train":
            return UnrepeatedDistributedSampler(dataset, processes, rank, shuffle=False)
        seed = int(os.environ.get("PL_GLOBAL_SEED", 0))
        return DistributedSampler(dataset, processes, rank, seed=seed, drop_last=True)

    def _loader(self, split: str, dataset: Any) -> DataLoader[object]:
        sampler = self._sampler(dataset, split)
        return DataLoader(
            dataset,
            self.batch_size,
            shuffle=split == "train" and sampler is None,
            sampler=sampler,
            num_workers=self.num_workers,
            collate_fn=self.collate,
            pin_memory=self.trainer is not None and self.trainer.strategy.root_device.type == "cuda",
            drop_last=split == "train" and self.drop_last and len(sampler or dataset) > self.batch_size,
        )

    def training_examples(self) -> Any:
        """Return the data set to train on. A subclass may add augmentation here."""
        return self.datasets["train"]

    def train_dataloader(self) -> DataLoader[object]:
        examples = self.training_examples()
        repeats = math.ceil(self.min_epoch_size / len(examples))
        return self._loader("train", ConcatDataset([examples] * repeats) if repeats > 1 else examples)

    def val_dataloader(self) -> DataLoader[object]:
        return self._loader("validation", self.datasets["validation"])

    def test_dataloader(self) -> DataLoader[object]:
        return self._loader("test", self.datasets["test"])


class LabelledDataModule(SplitDataModule):
    """Serves examples that each have a class."""

    classes: Sequence[str] = ()
    """The class names. They come from the training split, unless a restored model has set them."""
    declared_classes: Sequence[str] = ()
    """The class names in the order that the source declares, if it declares one."""

    def read(self, split: str) -> tuple[Sized, list[str]]:
        """Return a split's examples and their labels."""
        raise NotImplementedError

    def dataset(self, examples: Any, targets: list[int]) -> Dataset[object]:
        """Return a data set that pairs the examples from `read` with their class indices."""
        raise NotImplementedError

    def load(self, split: str) -> tuple[Dataset[object], list[int]]:
        examples, labels = self.read(split)
        self.classes = self.classes or class_names(labels, self.declared_classes)
        way_out = f"{self.source} uses it, but the model's training data did not. Mend or remove those labels."
        indices = {label: class_index(label, self.classes, way_out) for label in dict.fromkeys(labels)}
        require(
            len(self.classes) >= 2,
            f'{self.source} has one class only, "{self.classes[0]}". Training needs examples of two or more.',
        )
        targets = [indices[label] for label in labels]
        if not self.datasets:
            sizes = Counter(targets)
            log.info("Classes: %s.", listed(f"{name} ({sizes[index]:,})" for index, name in enumerate(self.classes)))
        self.digest.update(repr(targets).encode())
        return self.dataset(examples, targets), targets
