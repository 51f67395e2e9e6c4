"""The base classes of the VAEs. They hold the loss, and the interface that a C2C-VAE needs of the VAE beneath it."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import nn
from torch.distributions import Normal, kl_divergence

from datamodules.messages import require
from lightning_modules.checkpoints import SelfContainedModule
from lightning_modules.schedules import adamw_with_decay

Batch = Sequence[torch.Tensor]
"""A batch is a tensor of examples and a tensor of their classes."""


class VariationalModule(SelfContainedModule):
    """The base class of models whose loss is a reconstruction error plus a weighted KL divergence."""

    monitor = ("val/loss", "min")

    def __init__(self, latent_size: int, kl_weight: float, learning_rate: float) -> None:
        super().__init__(learning_rate)
        require(1 <= latent_size <= 4096, f"--model.latent_size must be from 1 to 4,096, not {latent_size}.")
        require(0 <= kl_weight < math.inf, f"--model.kl_weight must be at least 0, not {kl_weight}.")
        self.latent_size, self.kl_weight = latent_size, kl_weight

    def loss_terms(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the reconstruction error and the KL divergence, each as a mean over the batch's examples."""
        raise NotImplementedError

    def log_examples(self, batch: Batch) -> None:
        """Log examples of the model's output, given the first validation batch."""

    def sample_posterior(self, posterior: Normal) -> tuple[torch.Tensor, torch.Tensor]:
        """Return a latent code for each example, and the mean KL divergence from the standard normal, in nats."""
        prior = Normal(posterior.loc.new_zeros(()), posterior.loc.new_ones(()), validate_args=False)
        return posterior.rsample().to(self.dtype), kl_divergence(posterior, prior).sum(dim=-1).mean()

    def _step(self, batch: Batch, split: str) -> torch.Tensor:
        reconstruction, kl = self.loss_terms(batch)
        loss = self.check_finite(reconstruction + self.kl_weight * kl)
        metrics = {f"{split}/loss": loss, f"{split}/reconstruction": reconstruction, f"{split}/kl": kl}
        self.log_means(metrics, len(batch[0]), prog_bar=split == "val")
        return loss

    def training_step(self, batch: Batch) -> torch.Tensor:
        return self._step(batch, "train")

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._step(batch, "val")
        if batch_idx == 0:
            self.log_examples(batch)

    def test_step(self, batch: Batch) -> None:
        self._step(batch, "test")

    def configure_optimizers(self) -> OptimizerLRScheduler:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return adamw_with_decay(trained, self.learning_rate, self.trainer)


class FeatureVAE(VariationalModule):
    """The base class of VAEs that encode one kind of input to features.

    A C2C-VAE rebuilds such a VAE from `latent_size` and `describe()`, and takes its `network`.
    """

    network: nn.Module

    def share_coding(self, data: Any) -> None:
        """Tell a C2C-VAE's data module, before it reads, how this VAE's own data was turned into numbers."""

    def check_data(self, data: Any) -> None:
        """Raise a `UserError` if this trained VAE cannot encode the examples that a data module has read."""
        raise NotImplementedError

    def features(self, examples: torch.Tensor) -> torch.Tensor:
        """Return the features (the paper's f) of a batch of examples, as the data module hands it to a step."""
        raise NotImplementedError

    def log_class_changes(self, c2c_vae: SelfContainedModule, features: torch.Tensor) -> None:
        """Log an example of each class, followed by that example moved to each class.

        `features` has the shape (classes, 1 + classes, features).
        """

    def explaining_arguments(self, c2c_checkpoint: str, data: Any) -> list[str]:
        """Return the arguments that make explain.py use a C2C-VAE that was trained over this VAE."""
        raise NotImplementedError
