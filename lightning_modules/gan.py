"""The GAN in which PIECE renders its explanations."""

import math
from typing import Any

import torch
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch.nn.functional import binary_cross_entropy_with_logits, normalize
from torchmetrics import CatMetric

from datamodules.images import ImageBatch
from datamodules.messages import require
from lightning_modules.image_module import ImageModule, log_grid
from lightning_modules.networks.generative import Discriminator, Generator


class GAN(ImageModule):
    """Trains a DCGAN.

    Args:
        latent_size: The number of dimensions of the generator's input.
        learning_rate: Adam's learning rate, for both networks.
    """

    kind = "gan"
    monitor = ("val/sliced_wasserstein", "min")

    def __init__(self, latent_size: int = 100, learning_rate: float = 4e-4) -> None:
        super().__init__(learning_rate)
        self.save_hyperparameters()
        require(1 <= latent_size <= 4096, f"--model.latent_size must be from 1 to 4,096, not {latent_size}.")
        self.latent_size = latent_size
        self.automatic_optimization = False
        self.projections = CatMetric(nan_strategy="disable")

    def make_networks(self) -> None:
        self.generator = Generator(self.shape, self.latent_size)
        self.discriminator = Discriminator(self.shape)

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if isinstance(self.trainer.strategy, DDPStrategy):  # Each backward pass reaches one network only.
            self.trainer.strategy._ddp_kwargs["find_unused_parameters"] = True

    def next_command(self, checkpoint: str) -> tuple[str, list[str]]:
        method = ["--method", "piece", "--gan", checkpoint, "--train_data", self.data.source]
        return "explain", ["image", "--classifier", "YOUR_CLASSIFIER", *method, *self.data.explaining_flags()]

    def training_step(self, batch: ImageBatch) -> None:
        real, _ = batch
        fake = self.generator(torch.randn(len(real), self.latent_size, device=self.device))
        optimizers: Any = self.optimizers()
        # A target of 0.9 keeps the discriminator from becoming so sure that the generator learns nothing.
        self._update(optimizers[0], self._loss(real, 0.9) + self._loss(fake.detach(), 0.0), "discriminator")
        with self.toggled_optimizer(optimizers[1]):
            self._update(optimizers[1], self._loss(fake, 1.0), "generator")

    def _loss(self, images: torch.Tensor, target: float) -> torch.Tensor:
        logits = self.discriminator(images)
        return binary_cross_entropy_with_logits(logits, torch.full_like(logits, target))

    def _update(self, optimizer: torch.optim.Optimizer, loss: torch.Tensor, name: str) -> None:
        optimizer.zero_grad()
        self.manual_backward(self.check_finite(loss))
        optimizer.step()
        self.log_means({f"train/{name}_loss": loss}, 1, prog_bar=True)

    def validation_step(self, batch: ImageBatch) -> None:
        real, _ = batch
        fake = self.generator(torch.randn(len(real), self.latent_size, device=self.device))
        directions = normalize(self.fixed_noise(math.prod(self.shape), 64), dim=0)
        both = torch.stack([real, fake], dim=1).flatten(2)
        self.projections.update((both @ directions).float())  # (images, 2, directions)

    test_step = validation_step

    def _log_distance(self, split: str) -> None:
        """Log the sliced Wasserstein distance between real and generated images.

        It falls as a GAN learns, which the losses do not.
        """
        real, fake = self.projections.compute().sort(dim=0).values.unbind(1)
        self.projections.reset()
        self.log(f"{split}/sliced_wasserstein", (real - fake).abs().mean(), prog_bar=True)

    def on_validation_epoch_end(self) -> None:
        self._log_distance("val")
        log_grid(self, "val/samples", self.generator(self.fixed_noise(48, self.latent_size)), columns=12)

    def on_test_epoch_end(self) -> None:
        self._log_distance("test")

    def configure_optimizers(self) -> OptimizerLRScheduler:
        networks = (self.discriminator, self.generator)
        return [torch.optim.Adam(network.parameters(), self.learning_rate, betas=(0.5, 0.999)) for network in networks]
