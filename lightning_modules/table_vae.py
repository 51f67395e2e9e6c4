"""The VAE for tables. CVC moves rows between classes in its feature space."""

from pathlib import Path

import torch
from torch.nn.functional import cross_entropy

from datamodules.features import TableDataModule
from datamodules.messages import require
from lightning_modules.networks.tabular import RowAutoencoder
from lightning_modules.table_module import TableModule
from lightning_modules.variational import Batch, FeatureVAE


class TableVAE(TableModule, FeatureVAE):
    """Trains a variational autoencoder that treats every column as a category.

    Args:
        latent_size: The number of features that a row is encoded to.
        kl_weight: The KL term's weight. Lower gives closer reconstructions, and higher likelier rows between them.
        learning_rate: AdamW's peak learning rate.
    """

    kind = "table_vae"
    network: RowAutoencoder

    def __init__(self, latent_size: int = 16, kl_weight: float = 0.3, learning_rate: float = 3e-3) -> None:
        super().__init__(latent_size, kl_weight, learning_rate)
        self.save_hyperparameters()

    def make_networks(self) -> None:
        self.network = RowAutoencoder(self.coding, self.latent_size)

    def next_command(self, checkpoint: str) -> tuple[str, list[str]]:
        folder = ["--trainer.default_root_dir", str(Path(checkpoint).parents[1].parent / "table_c2c_vae")]
        model = ["--config", "configs/table_c2c_vae.yaml", "--model.vae", checkpoint]
        return "train", ["fit", *model, *self.data.training_flags(), *folder]

    def loss_terms(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        positions, _ = batch
        codes, kl = self.sample_posterior(self.network.posterior(positions))
        logits, ranks = self.network.logits(codes).flatten(0, 1), positions.round().long().flatten()
        return cross_entropy(logits, ranks, ignore_index=-1, reduction="sum") / len(positions), kl

    def share_coding(self, data: TableDataModule) -> None:
        data.coding = self.coding

    def check_data(self, data: TableDataModule) -> None:
        require(
            data.coding and data.coding.describe() == self.coding.describe(),
            f"The columns of --model.vae are not those of {data.source}. Train a VAE on this table.",
        )

    def features(self, examples: torch.Tensor) -> torch.Tensor:
        return self.network.features(examples.to(next(self.network.parameters()).dtype))

    def explaining_arguments(self, c2c_checkpoint: str, data: TableDataModule) -> list[str]:
        return ["table", "--classifier", "YOUR_CLASSIFIER", "--c2c_vae", c2c_checkpoint, *data.explaining_flags()]
