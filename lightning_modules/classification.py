"""The training steps and the metrics that the classifiers of texts, images and tables share."""

from typing import Any

import torch
from torch.nn import functional
from torchmetrics import MetricCollection
from torchmetrics.classification import MulticlassAccuracy, MulticlassF1Score

from lightning_modules.checkpoints import SelfContainedModule


class ClassifierModule(SelfContainedModule):
    """The base class of classifiers. A subclass's `forward` maps a batch's inputs to logits."""

    monitor = ("val/accuracy", "max")

    def setup(self, stage: str) -> None:
        super().setup(stage)
        count = len(self.classes)
        self.answers = torch.zeros(count**2, dtype=torch.long, device=self.trainer.strategy.root_device)
        """The flattened confusion matrix of this training epoch: the count of each pair of target and prediction."""
        scores = MetricCollection(
            {"accuracy": MulticlassAccuracy(count, average="micro"), "f1": MulticlassF1Score(count, average="macro")},
            compute_groups=False,
        )
        self.scores = torch.nn.ModuleList(scores.clone(prefix=f"{split}/") for split in ("train", "val", "test"))

    def _step(self, batch: tuple[Any, torch.Tensor], split: str) -> torch.Tensor:
        inputs, targets = batch
        logits = self(inputs)
        loss = self.check_finite(functional.cross_entropy(logits, targets))
        self.log_means({f"{split}/loss": loss}, len(targets), prog_bar=True)
        if split == "train":
            self.answers.scatter_add_(0, targets * len(self.classes) + logits.argmax(dim=1), torch.ones_like(targets))
        else:
            self.record_predictions(logits.argmax(dim=1), targets)
            self._score(logits.argmax(dim=1), targets, split)
        return loss

    def _score(self, predictions: torch.Tensor, targets: torch.Tensor, split: str) -> None:
        scores: Any = self.scores[("train", "val", "test").index(split)]
        scores.update(predictions, targets)
        self.log_dict(scores, on_step=False, on_epoch=True, prog_bar=split == "val", batch_size=len(targets))

    def on_train_epoch_end(self) -> None:
        """Score the whole epoch's predictions at once, because each update of torchmetrics waits for the device."""
        if len(pairs := torch.repeat_interleave(self.answers)):
            self._score(pairs % len(self.classes), pairs // len(self.classes), "train")
            self.answers.zero_()

    def record_predictions(self, predictions: torch.Tensor, targets: torch.Tensor) -> None:
        """Receive the predictions for a validation or test batch. A subclass may collect them."""

    def training_step(self, batch: tuple[Any, torch.Tensor]) -> torch.Tensor:
        return self._step(batch, "train")

    def validation_step(self, batch: tuple[Any, torch.Tensor]) -> None:
        self._step(batch, "val")

    def test_step(self, batch: tuple[Any, torch.Tensor]) -> None:
        self._step(batch, "test")
