"""The loss of a variational autoencoder, with its two terms logged apart."""

import math
from typing import Any

import torch

from datamodules.images import ImageBatch
from datamodules.messages import require
from lightning_modules.image_module import ImageModule
from lightning_modules.schedules import adamw_with_decay


class Variational(ImageModule):
    monitor = ("val/loss", "min")

    def __init__(self, latent_size: int, kl_weight: float, learning_rate: float) -> None:
        super().__init__(learning_rate)
        require(1 <= latent_size <= 4096, f"--model.latent_size must be from 1 to 4,096, not {latent_size}.")
        require(0 <= kl_weight < math.inf, f"--model.kl_weight must be at least 0, not {kl_weight}.")
        self.latent_size, self.kl_weight = latent_size, kl_weight

    def terms(self, batch: ImageBatch) -> tuple[torch.Tensor, torch.Tensor]:
        """The reconstruction error and the KL divergence, for an example."""
        raise NotImplementedError

    def show(self, batch: ImageBatch) -> None:
        """Log pictures, given the first validation batch."""
        raise NotImplementedError

    def _step(self, batch: ImageBatch, split: str) -> torch.Tensor:
        reconstruction, kl = self.terms(batch)
        loss = self.finite(reconstruction + self.kl_weight * kl)
        figures = {f"{split}/loss": loss, f"{split}/reconstruction": reconstruction, f"{split}/kl": kl}
        self.log_means(figures, len(batch[0]), prog_bar=split == "val")
        return loss

    def training_step(self, batch: ImageBatch) -> torch.Tensor:
        return self._step(batch, "train")

    def validation_step(self, batch: ImageBatch, batch_idx: int) -> None:
        self._step(batch, "val")
        if batch_idx == 0:
            self.show(batch)

    def test_step(self, batch: ImageBatch) -> None:
        self._step(batch, "test")

    def configure_optimizers(self) -> Any:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return adamw_with_decay(trained, self.learning_rate, self.trainer)
