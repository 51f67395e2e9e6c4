"""The VAE for images. CVC moves images between classes in its feature space."""

from pathlib import Path

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, l1_loss

from datamodules.images import ImageDataModule
from datamodules.messages import require
from lightning_modules.checkpoints import SelfContainedModule
from lightning_modules.image_module import ImageModule, log_grid
from lightning_modules.networks.generative import ImageAutoencoder
from lightning_modules.variational import Batch, FeatureVAE

_REFERENCE_PIXELS, _REFERENCE_SPREAD = 28 * 28, 0.12
_MAX_GAIN = 20


def error_scale(images: torch.Tensor) -> torch.Tensor:
    """Return the factor for a batch's mean reconstruction error that lets one KL weight suit every kind of image.

    Each channel counts as an image of MNIST's size, and of at least about its contrast. Otherwise the KL term wins on
    colour or faint images, and the VAE keeps only their outline.
    """
    spread = (images - images.mean(dim=0)).abs().mean()
    return images.shape[1] * _REFERENCE_PIXELS * (_REFERENCE_SPREAD / spread).clamp(1, _MAX_GAIN)


class VAE(ImageModule, FeatureVAE):
    """Trains a convolutional variational autoencoder.

    Args:
        latent_size: The number of features that an image is encoded to.
        kl_weight: The KL term's weight. Lower gives closer reconstructions, and higher likelier images between them.
        learning_rate: AdamW's peak learning rate.
    """

    kind = "vae"
    network: ImageAutoencoder

    def __init__(self, latent_size: int = 20, kl_weight: float = 1.0, learning_rate: float = 2e-3) -> None:
        super().__init__(latent_size, kl_weight, learning_rate)
        self.save_hyperparameters()

    def make_networks(self) -> None:
        self.network = ImageAutoencoder(self.shape, self.latent_size)

    def next_command(self, checkpoint: str) -> tuple[str, list[str]]:
        folder = ["--trainer.default_root_dir", str(Path(checkpoint).parents[1].parent / "c2c_vae")]
        model = ["--config", "configs/c2c_vae.yaml", "--model.vae", checkpoint]
        return "train", ["fit", *model, *self.data.training_flags(), *folder]

    def loss_terms(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        images, _ = batch
        codes, kl = self.sample_posterior(self.network.posterior(images))
        logits = self.network.logits(codes)
        # Cross-entropy alone paints an uncertain stroke faintly. The absolute error makes the decoder decide.
        error = binary_cross_entropy_with_logits(logits, images) / 2 + l1_loss(logits.sigmoid(), images)
        return error * error_scale(images), kl

    def log_examples(self, batch: Batch) -> None:
        images = batch[0][:: max(1, len(batch[0]) // 12)][:12]
        reconstructions = self.network.images(self.network.features(images).to(self.dtype))
        log_grid(self, "val/reconstructions", torch.cat([images, reconstructions]), columns=len(images))
        log_grid(self, "val/samples", self.network.images(self.fixed_noise(36, self.latent_size)), columns=12)

    def check_data(self, data: ImageDataModule) -> None:
        require(not data.augment, "A C2C-VAE encodes each image once. Leave out --data.augment.")
        channels, height, width = self.shape
        require(
            self.shape == data.shape,
            f"The images of --model.vae are {self.shape}, but those of {data.source} are {data.shape}. Train a VAE on "
            f"these, or convert them with --data.size [{height},{width}] --data.channels {channels}.",
        )

    def features(self, examples: torch.Tensor) -> torch.Tensor:
        return self.network.features(examples.to(next(self.network.parameters()).dtype))

    def log_class_changes(self, c2c_vae: SelfContainedModule, features: torch.Tensor) -> None:
        images = self.network.images(features.flatten(0, 1))
        log_grid(c2c_vae, "val/carried_to_each_class", images, columns=features.shape[1])

    def explaining_arguments(self, c2c_checkpoint: str, data: ImageDataModule) -> list[str]:
        return ["image", "--classifier", "YOUR_CLASSIFIER", "--c2c_vae", c2c_checkpoint, *data.explaining_flags()]
