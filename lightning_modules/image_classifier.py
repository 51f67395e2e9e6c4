"""An image classifier, trained from random weights or fine-tuned."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch.nn.functional import pad
from torchmetrics.classification import MulticlassConfusionMatrix

from datamodules.images import MAX_PHOTO_SIDE, ImageBatch
from datamodules.messages import printable, require
from lightning_modules.classification import ClassifierModule
from lightning_modules.image_module import ImageModule, log_picture
from lightning_modules.networks.classifiers import (
    check_input_shape,
    classifier_network,
    network_from_description,
    pretrained_network,
)
from lightning_modules.schedules import adamw_with_decay

_MAX_CLASSES_WITH_VALUES, _MAX_CLASSES_WITH_NAMES = 16, 50


def confusion_picture(counts: torch.Tensor, classes: Sequence[str]) -> torch.Tensor:
    """Return a picture of a confusion matrix. Each row is a true class, and shows the shares of its predictions."""
    from matplotlib import figure, rc_context
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from sklearn.metrics import ConfusionMatrixDisplay

    shares = counts.cpu().numpy() / counts.sum(dim=1, keepdim=True).clamp(min=1).cpu().numpy()
    names = [printable(" ".join(name.split()))[:16] for name in classes]
    display = ConfusionMatrixDisplay(shares, display_labels=names)
    # A class name must not be parsed as a formula, and the font may lack its letters.
    with rc_context({"text.parse_math": False, "font.size": 8}), warnings.catch_warnings(action="ignore"):
        page = figure.Figure((7, 6), layout="tight")
        style = {"cmap": "Blues", "values_format": ".0%", "xticks_rotation": "vertical"}
        display.plot(ax=page.subplots(), include_values=len(classes) <= _MAX_CLASSES_WITH_VALUES, **style)
        if len(classes) > _MAX_CLASSES_WITH_NAMES:
            display.ax_.set(xticks=[], yticks=[])
        canvas = FigureCanvasAgg(page)
        canvas.draw()
    return torch.from_numpy(np.array(canvas.buffer_rgba())[..., :3]).permute(2, 0, 1)


class ImageClassifier(ImageModule, ClassifierModule):
    """Trains a classifier on labelled images.

    Args:
        architecture: The network to train from random weights: cnn, mlp, or a torchvision name such as resnet18.
        learning_rate: AdamW's peak learning rate.
        shift: Training images are moved at random by up to this share of a side.
        pretrained: A model to fine-tune instead: a torchvision name, or a timm or transformers folder or Hub id.
        frozen: The share of the pretrained weight tensors, counted from the input, that are not trained.
    """

    kind = "image_classifier"
    max_side = MAX_PHOTO_SIDE

    def __init__(
        self,
        architecture: str = "cnn",
        learning_rate: float = 3e-3,
        shift: float = 0.08,
        pretrained: str | None = None,
        frozen: float = 0.0,
    ) -> None:
        super().__init__(learning_rate)
        self.save_hyperparameters()
        require(0 <= shift <= 0.5, f"--model.shift must be from 0 to 0.5, not {shift}.")
        require(
            pretrained is None or architecture == "cnn",
            f"--model.pretrained {pretrained} brings its own architecture. To fine-tune another, name it there. "
            f"To train {architecture} from random weights, add --model.pretrained null.",
        )
        require(0 <= frozen < 1, f"--model.frozen must be at least 0 and below 1, not {frozen}.")
        require(pretrained or not frozen, "--model.frozen needs --model.pretrained.")
        self.architecture, self.shift, self.pretrained, self.frozen = architecture, shift, pretrained, frozen
        self.backbone: dict[str, Any] | None = None

    def describe(self) -> dict[str, Any]:
        return super().describe() | ({"backbone": self.backbone} if self.backbone else {})

    def rebuild(self, description: dict[str, Any]) -> None:
        self.backbone = description.get("backbone")
        super().rebuild(description)

    def make_networks(self) -> None:
        classes = len(self.classes)
        if self.backbone:
            self.network = network_from_description(self.backbone, classes)
        elif self.pretrained:
            self.network, self.backbone = pretrained_network(self.pretrained, classes)
            check_input_shape(self.network, self.shape, f"--model.pretrained {self.pretrained}")
        else:
            self.network = classifier_network(self.architecture, self.shape, classes, "--model.architecture")
        tensors = list(self.network.parameters())
        for weights in tensors[: min(int(self.frozen * len(tensors)), len(tensors) - 2)]:  # The new head always trains.
            weights.requires_grad_(False)
        self.confusion = MulticlassConfusionMatrix(classes)

    def next_command(self, checkpoint: str) -> tuple[str, list[str]]:
        method = ["--method", "regions" if self.pretrained else "nearest", "--train_data", self.data.source]
        return "explain", ["image", "--classifier", checkpoint, *method, *self.data.explaining_flags()]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.network(images)

    def training_step(self, batch: ImageBatch) -> torch.Tensor:
        images, targets = batch
        return super().training_step((self._shifted(images) if self.shift else images, targets))

    def _shifted(self, images: torch.Tensor) -> torch.Tensor:
        _, height, width = self.shape
        down, across = int(self.shift * height), int(self.shift * width)
        # This view has the shape (images, channels, downward shifts, sideways shifts, height, width).
        windows = pad(images, (across, across, down, down), mode="replicate").unfold(2, height, 1).unfold(3, width, 1)
        rows, columns = (torch.randint(2 * limit + 1, (len(images),), device=self.device) for limit in (down, across))
        return windows[torch.arange(len(images), device=self.device), :, rows, columns]

    def record_predictions(self, predictions: torch.Tensor, targets: torch.Tensor) -> None:
        self.confusion.update(predictions, targets)

    def _log_confusion(self, split: str) -> None:
        counts = self.confusion.compute()
        if self.trainer.is_global_zero and self.loggers and not self.trainer.sanity_checking:
            log_picture(self, f"{split}/confusion", confusion_picture(counts, self.classes))
        self.confusion.reset()

    def on_validation_epoch_end(self) -> None:
        self._log_confusion("val")

    def on_test_epoch_end(self) -> None:
        self._log_confusion("test")

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return adamw_with_decay(self.parameters(), self.learning_rate, self.trainer)
