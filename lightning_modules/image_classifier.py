"""An image classifier, trained from random weights."""

from typing import Any

import torch
from torch.nn.functional import pad
from torchmetrics.classification import MulticlassConfusionMatrix

from datamodules.images import ImageBatch
from datamodules.messages import require
from lightning_modules.classification import Classifier
from lightning_modules.confusion import confusion_picture
from lightning_modules.image_module import ImageModule
from lightning_modules.networks.classifiers import classifier_network
from lightning_modules.schedules import adamw_with_decay


class ImageClassifier(ImageModule, Classifier):
    """Trains a classifier on labelled images.

    Args:
        architecture: cnn, mlp, or a torchvision name such as resnet18.
        learning_rate: AdamW's peak learning rate.
        shift: Training images are moved at random by up to this share of a side.
    """

    kind = "image_classifier"

    def __init__(self, architecture: str = "cnn", learning_rate: float = 3e-3, shift: float = 0.08) -> None:
        super().__init__(learning_rate)
        self.save_hyperparameters()
        require(0 <= shift <= 0.5, f"--model.shift must be from 0 to 0.5, not {shift}.")
        self.architecture, self.shift = architecture, shift

    def make_networks(self) -> None:
        self.network = classifier_network(self.architecture, self.shape, len(self.classes), "--model.architecture")
        self.confusion = MulticlassConfusionMatrix(len(self.classes))

    def usage(self, checkpoint: str) -> tuple[str, list[str]]:
        method = ["--method", "nearest", "--train_data", self.data.source]
        return "explain", ["image", "--classifier", checkpoint, *method, *self.data.explaining_flags()]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network(images)

    def training_step(self, batch: ImageBatch) -> torch.Tensor:
        images, targets = batch
        return super().training_step((self._shifted(images), targets))

    def _shifted(self, images: torch.Tensor) -> torch.Tensor:
        _, height, width = self.shape
        down, across = int(self.shift * height), int(self.shift * width)
        # (images, channels, downward shifts, sideways shifts, height, width), as a view
        windows = pad(images, (across, across, down, down), mode="replicate").unfold(2, height, 1).unfold(3, width, 1)
        rows, columns = (torch.randint(2 * most + 1, (len(images),)) for most in (down, across))
        return windows[torch.arange(len(images)), :, rows, columns]

    def observe(self, predictions: torch.Tensor, targets: torch.Tensor) -> None:
        self.confusion.update(predictions, targets)

    def _log_confusion(self, split: str) -> None:
        self.log_picture(f"{split}/confusion", confusion_picture(self.confusion.compute(), self.classes))
        self.confusion.reset()

    def on_validation_epoch_end(self) -> None:
        self._log_confusion("val")

    def on_test_epoch_end(self) -> None:
        self._log_confusion("test")

    def configure_optimizers(self) -> Any:
        return adamw_with_decay(self.parameters(), self.learning_rate, self.trainer)
