"""The data module for images. It serves labelled images as batches of floats in [0, 1]."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import Dataset, Subset, TensorDataset

from datamodules.base import LabelledDataModule
from datamodules.extra import with_extra
from datamodules.labels import class_index, name_key
from datamodules.messages import UserError, counted, listed, log, require
from datamodules.splits import WHOLE
from datamodules.vision.datasets import ImageScan, PhotoDataset, augmented, stack_images
from datamodules.vision.decoding import MAX_SIDE, MIN_SIDE, ImageFormat, Shape, picture_digest
from datamodules.vision.source import DEFAULT_ROOT, IMAGE_NAME, ImageRow, ImageSource, ImageSplit

MAX_PHOTO_SIDE = 1024
_FEW_IMAGES = 3

ImageBatch = tuple[torch.Tensor, torch.Tensor]


class _TrainingImageFormat(ImageFormat):
    flag = "--data."


def _digest(row: ImageRow) -> str | None:
    try:
        return picture_digest(row.open())
    except UserError:
        return None


@dataclass(frozen=True)
class _ExtraImage:
    row: ImageRow

    @cached_property
    def keys(self) -> set[str | None]:
        name = IMAGE_NAME.fullmatch(Path(self.row.id).name)
        return {_digest(self.row), name and name["original"]} - {None}


class ImageDataModule(LabelledDataModule):
    """Serves labelled images of one shape.

    Small images are held in memory. Large or augmented ones are read from disk.

    Args:
        source: A folder with a sub-folder for each class (alone, or under train/ and test/), digits, or a
            torchvision name such as MNIST.
        root: The folder that holds a torchvision data set, or that it is downloaded to.
        size: The [height, width] to resize to. Default: the commonest, scaled down to at most 128 pixels a side.
        channels: The number of channels, 1 for grey or 3 for colour. Default: grey if all images are.
        min_epoch_size: A smaller training split is repeated within an epoch, so that it gets enough steps.
        batch_size: The number of images in a step, on each device.
        validation_share: The share of the training split that is held out when the source has no validation split.
        split_seed: The seed for choosing the held-out examples.
        num_workers: The number of processes that prepare batches.
        augment: Crop and mirror each training image at random. It needs `size`.
        extra: A folder of more images to train on, from `explain.py export --for_training`. Validation omits them.
    """

    drop_last = True  # Batch normalization cannot train on a batch of one.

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
        augment: bool = False,
        extra: str | None = None,
        **reading: Any,
    ) -> None:
        super().__init__(source, batch_size, validation_share, split_seed, num_workers)
        require(
            all(MIN_SIDE <= side <= MAX_PHOTO_SIDE for side in size or ()),
            f"--data.size must have sides from {MIN_SIDE} to {MAX_PHOTO_SIDE}, not {size}.",
        )
        require(channels in (None, 1, 3), f"--data.channels must be 1 or 3, not {channels}.")
        require(batch_size >= 2, f"--data.batch_size must be at least 2 for batch normalization, not {batch_size}.")
        require(size or not augment, "--data.augment needs a --data.size, such as [224,224].")
        self.augment, self.layout = augment, _TrainingImageFormat(**reading)
        self.root, self.size, self.channels, self.min_epoch_size = root, size, channels, min_epoch_size
        self.extra, self._rows = extra, list[Sequence[ImageRow]]()
        """The images of each split that was read, in the order of its data set."""
        self.shape: Shape | None = None
        """The shape of every image. It comes from the training split, unless a restored model has set it."""

    @cached_property
    def images(self) -> ImageSource:
        return ImageSource(self.source, self.root, self.layout)

    def split_names(self) -> Collection[str]:
        return self.images.splits

    def setup(self, stage: str) -> None:
        first_time = "train" not in self.datasets
        super().setup(stage)
        if self.extra and first_time and stage != "test":
            self._add_extra(self.extra)

    def _add_extra(self, path: str) -> None:
        source, splits, validation = ImageSource(path, self.root), self.images.splits, self.datasets["validation"]
        require(
            WHOLE in source.splits, f"--data.extra {path} has splits. Name one folder with a folder for each class."
        )
        rows = [_ExtraImage(row) for row in source.read(WHOLE, need_labels=True).rows if row.label is not None]
        if not all(IMAGE_NAME.fullmatch(Path(extra.row.id).name) for extra in rows):
            log.warning(
                "--data.extra %s has images that no export named, so their originals may be in validation.", path
            )
        read = self._rows[-1]
        held_out = [read[index] for index in validation.indices] if isinstance(validation, Subset) else read
        tested = {_digest(row) for row in (self.images.read("test").rows if "test" in splits else ())} - {None}

        def as_dataset(kept: list[_ExtraImage]) -> Dataset[object]:
            examples, labels = self._read_images(ImageSplit([extra.row for extra in kept]))
            way_out = f"--data.extra uses it, but {self.source} does not. Rename or remove that folder."
            targets = [class_index(label, self.classes, way_out) for label in labels]
            self.digest.update(repr(targets).encode())
            return self.dataset(examples, targets)

        keys = list(map(_digest, held_out))
        self.datasets |= with_extra(self.datasets, rows, as_dataset, keys, tested, "validation" not in splits)

    def read(self, split: str) -> tuple[torch.Tensor | Sequence[ImageRow], list[str]]:
        return self._read_images(self.images.read(split, need_labels=True))

    def _read_images(self, images: ImageSplit) -> tuple[torch.Tensor | Sequence[ImageRow], list[str]]:
        rows = [row for row in images.rows if row.label is not None]
        if len(rows) < len(images.rows):
            log.warning("Left out %s outside the class folders.", counted(len(images.rows) - len(rows), "image"))
        channels, size = (self.shape.channels, self.shape[1:]) if self.shape else (self.channels, self.size)
        examples: torch.Tensor | Sequence[ImageRow]
        if size and (self.augment or max(size) > MAX_SIDE):
            scan = ImageScan.of(rows, self.num_workers)
            require(scan.rows, f"{self.source} has no image that can be read.")
            rows = examples = scan.rows
            shape = Shape(channels or (3 if scan.in_colour else 1), *size)
            self.digest.update(scan.checksum.to_bytes(4))
        else:
            stack = stack_images(rows, self.source, channels, size)
            rows, examples, shape = stack.rows, torch.from_numpy(stack.pixels), Shape(*stack.pixels.shape[1:])
            self.digest.update(stack.pixels.data)
        labels = [str(row.label) for row in rows]
        self._rows.append(rows)
        if self.shape is None:
            self.shape, self.declared_classes = shape, images.classes
            log.info("The images are %s.", self.shape)
            self._check_class_sizes(labels)
        return examples, labels

    def _check_class_sizes(self, labels: list[str]) -> None:
        sizes = Counter(map(name_key, labels))
        counts = {name: sizes[name_key(name)] for name in self.declared_classes}
        empty = [f'"{name}" has 0' for name, count in counts.items() if not count]
        require(
            not empty,
            f"Each class needs an image to train on, and in {self.source} {listed(empty)}. "
            "Add images, or remove the class.",
        )
        if small := [f'"{name}" has {count}' for name, count in counts.items() if count < _FEW_IMAGES]:
            log.warning("Some classes have very few images: %s.", listed(small))

    def dataset(self, examples: torch.Tensor | Sequence[ImageRow], targets: list[int]) -> Dataset[object]:
        if isinstance(examples, torch.Tensor):
            return TensorDataset(examples, torch.tensor(targets))
        assert self.shape is not None
        return PhotoDataset(examples, targets, self.shape)

    def training_examples(self) -> Dataset[object]:
        return augmented(self.datasets["train"]) if self.augment else self.datasets["train"]

    def on_after_batch_transfer(self, batch: ImageBatch, dataloader_idx: int) -> ImageBatch:
        """Scale a batch of images to [0, 1], once it has travelled to the device as bytes.

        A C2C-VAE replaces the images with their features, and those stay as they are.
        """
        examples, targets = batch
        if examples.dtype != torch.uint8:
            return batch
        return (examples / 255).to(self.trainer.lightning_module.dtype if self.trainer else torch.float32), targets

    def training_flags(self) -> list[str]:
        """Return the arguments that make another training run read the same images."""
        flags = ["--data.source", self.source, *self._root_flag()]
        format_flags = self.layout.as_flags()
        for flag, value in zip(format_flags[::2], format_flags[1::2], strict=True):
            flags += [flag.replace("--", "--data."), value]
        flags += ["--data.size", str(list(self.size))] if self.size else []
        return flags + (["--data.channels", str(self.channels)] if self.channels else [])

    def explaining_flags(self) -> list[str]:
        """Return the arguments that make explain.py explain a few of these images."""
        return ["--input", self.source, *self._root_flag(), *self.layout.as_flags(), "--sample", "8", "--output", "out"]

    def _root_flag(self) -> list[str]:
        return [] if self.root == DEFAULT_ROOT else ["--data.root", self.root]
