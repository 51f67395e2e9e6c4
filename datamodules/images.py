"""Labelled images as batches of floats in [0, 1]."""

import math
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import Any

import torch
from torch.utils.data import ConcatDataset, DataLoader, Dataset, TensorDataset

from datamodules.base import LabelledDataModule
from datamodules.image_source import DEFAULT_ROOT, ImageSource
from datamodules.image_stack import stack_images
from datamodules.labels import name_key
from datamodules.messages import counted, listed, log, require
from datamodules.pictures import LEAST_SIDE, MOST_SIDE, Shape

LEAST_IMAGES_OF_A_CLASS = 3

ImageBatch = tuple[torch.Tensor, torch.Tensor]


class ImageDataModule(LabelledDataModule):
    """Labelled images of one shape, held in memory.

    Args:
        source: A folder with a sub-folder for each class (alone, or under train/ and test/), digits, or a
            torchvision name such as MNIST.
        root: Where a torchvision data set is, or is downloaded to.
        size: [height, width] to resize to. Default: the commonest, scaled down to at most 128 pixels a side.
        channels: 1 for grey or 3 for colour. Default: grey if all images are.
        min_epoch_size: A smaller training split is repeated within an epoch, so that it gets enough steps.
        batch_size: Images in a step, on each device.
        validation_share: The share of train that is held out when the source has no validation split.
        split_seed: Seeds that draw.
        num_workers: Processes that prepare batches.
    """

    def __init__(
        self,
        source: str,
        root: str = DEFAULT_ROOT,
        size: tuple[int, int] | None = None,
        channels: int | None = None,
        min_epoch_size: int = 4096,
        batch_size: int = 64,
        validation_share: float = 0.1,
        split_seed: int = 0,
        num_workers: int = 0,
    ) -> None:
        super().__init__(source, batch_size, validation_share, split_seed, num_workers)
        require(
            all(LEAST_SIDE <= side <= MOST_SIDE for side in size or ()),
            f"--data.size must have sides from {LEAST_SIDE} to {MOST_SIDE}, not {size}.",
        )
        require(channels in (None, 1, 3), f"--data.channels must be 1 or 3, not {channels}.")
        require(batch_size >= 2, f"--data.batch_size must be at least 2 for batch normalization, not {batch_size}.")
        self.root, self.size, self.channels, self.min_epoch_size = root, size, channels, min_epoch_size
        self.shape: Shape | None = None
        """Found in the training split, unless a restored model has set it."""

    @cached_property
    def images(self) -> ImageSource:
        return ImageSource(self.source, self.root)

    def split_names(self) -> Collection[str]:
        return self.images.splits

    def read(self, split: str) -> tuple[torch.Tensor, list[str]]:
        images = self.images.read(split, need_labels=True)
        rows = [row for row in images.rows if row.label is not None]
        if len(rows) < len(images.rows):
            log.warning("Left out %s outside the class folders.", counted(len(images.rows) - len(rows), "image"))
        wanted = (self.shape.channels, self.shape[1:]) if self.shape else (self.channels, self.size)
        stack = stack_images(rows, self.source, *wanted)
        labels = [str(row.label) for row in stack.rows]
        if self.shape is None:
            self.shape, self.declared_classes = Shape(*stack.pixels.shape[1:]), images.classes
            log.info("The images are %s.", self.shape)
            self._refuse_small_classes(labels)
        self.digest.update(stack.pixels.data)
        return torch.from_numpy(stack.pixels), labels

    def _refuse_small_classes(self, labels: list[str]) -> None:
        sizes = Counter(map(name_key, labels))
        counts = {name: sizes[name_key(name)] for name in self.declared_classes}
        small = [f'"{name}" has {count}' for name, count in counts.items() if count < LEAST_IMAGES_OF_A_CLASS]
        require(
            not small,
            f"Each class needs at least {LEAST_IMAGES_OF_A_CLASS} images to train on, and in {self.source} "
            f"{listed(small)}. Add images, or remove the class.",
        )

    def dataset(self, examples: torch.Tensor, targets: list[int]) -> Dataset[Any]:
        return TensorDataset(examples, torch.tensor(targets))

    def train_dataloader(self) -> DataLoader[Any]:
        train: Any = self.datasets["train"]
        epoch: ConcatDataset[Any] = ConcatDataset([train] * max(1, math.ceil(self.min_epoch_size / len(train))))
        return self._loader("train", epoch, whole_batches=True)  # Batch normalization cannot train on a batch of one.

    def on_after_batch_transfer(self, batch: ImageBatch, dataloader_idx: int) -> ImageBatch:
        """Images travel to the device as bytes. Features, which a C2C-VAE puts in their place, stay as they are."""
        examples, targets = batch
        return examples / 255 if examples.dtype == torch.uint8 else examples, targets

    def training_flags(self) -> list[str]:
        """The arguments that make another training run read the same images."""
        flags = ["--data.source", self.source, *self._root_flag()]
        flags += ["--data.size", str(list(self.size))] if self.size else []
        return flags + (["--data.channels", str(self.channels)] if self.channels else [])

    def explaining_flags(self) -> list[str]:
        """The arguments that make explain.py explain a few of them."""
        return ["--input", self.source, *self._root_flag(), "--sample", "8", "--output", "out"]

    def _root_flag(self) -> list[str]:
        return [] if self.root == DEFAULT_ROOT else ["--data.root", self.root]
