"""The class-to-class VAE: it learns how the features of one class differ from those of another."""

from typing import Any, Self

import torch
from torch.utils.data import DataLoader, Dataset, TensorDataset

from datamodules.images import ImageBatch, ImageDataModule
from datamodules.messages import require
from lightning_modules.networks.autoencoders import DeltaAutoencoder, ImageAutoencoder
from lightning_modules.networks.class_density import ClassDensity
from lightning_modules.vae import VAE
from lightning_modules.variational import Variational

_MOST_CLASSES_SHOWN = 16


class C2CVAE(Variational):
    """Trains a conditional VAE on the feature differences of pairs of images, under a frozen VAE.

    Args:
        vae: The VAE's checkpoint. It is copied into this model's.
        latent_size: Dimensions of a difference's code.
        kl_weight: Lower gives more varied differences, and higher keeps them near the mean for their classes.
        learning_rate: AdamW's peak learning rate.
    """

    kind = "c2c_vae"

    def __init__(self, vae: str, latent_size: int = 16, kl_weight: float = 1.0, learning_rate: float = 2e-3) -> None:
        super().__init__(latent_size, kl_weight, learning_rate)
        self.save_hyperparameters()
        self.vae_path = vae
        self.encoded: set[str] = set()

    def build(self, data: ImageDataModule) -> None:
        vae = VAE.load(self.vae_path)
        channels, height, width = vae.shape
        require(
            vae.shape == data.shape,
            f"The images of --model.vae are {vae.shape}, but those of {data.source} are {data.shape}. Train a VAE on "
            f"these, or convert them with --data.size [{height},{width}] --data.channels {channels}.",
        )
        self.rebuild({"shape": vae.shape, "feature_size": vae.latent_size})
        self.vae.load_state_dict(vae.network.state_dict())

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"feature_size": self.feature_size}

    def rebuild(self, description: dict[str, Any]) -> None:
        self.feature_size = description["feature_size"]
        super().rebuild(description)

    def make_networks(self) -> None:
        self.vae = ImageAutoencoder(self.shape, self.feature_size).eval().requires_grad_(False)
        self.network = DeltaAutoencoder(self.feature_size, self.latent_size, len(self.classes))
        self.density = ClassDensity(len(self.classes), self.feature_size)

    def train(self, mode: bool = True) -> Self:
        """The VAE stays in eval mode, or its batch statistics would drift."""
        super().train(mode)
        if hasattr(self, "vae"):
            self.vae.eval()
        return self

    def usage(self, checkpoint: str) -> tuple[str, list[str]]:
        models = ["--classifier", "YOUR_CLASSIFIER", "--c2c_vae", checkpoint]
        return "explain", ["image", *models, *self.data.explaining_flags()]

    def setup(self, stage: str) -> None:
        """Features take the place of the data module's images, so each is computed once."""
        super().setup(stage)
        datasets = self.data.datasets
        datasets |= {split: self._encode(datasets[split]) for split in datasets.keys() - self.encoded}
        self.encoded = set(datasets)
        features, classes = datasets["test" if stage == "test" else "train"].tensors
        require(len(classes.unique()) > 1, f"{self.data.source} has one class only, and a pair needs two.")
        if stage == "fit":
            self.density.fit(features, classes)
        order = classes.argsort(stable=True)
        device = self.trainer.strategy.root_device
        self.partners, self.sizes = features[order].to(device), classes.bincount(minlength=len(self.classes)).to(device)

    @torch.no_grad()
    def _encode(self, images: Dataset[Any]) -> TensorDataset:
        device = self.trainer.strategy.root_device
        self.vae.to(device)
        batches = [
            (self.vae.features(batch.to(device) / 255).cpu(), labels) for batch, labels in DataLoader(images, 256)
        ]
        return TensorDataset(*map(torch.cat, zip(*batches, strict=True)))

    def draw_partners(self, sources: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """For each source class a fresh image's features and its class. Each other class is equally likely."""
        others = (self.sizes > 0) & (torch.arange(len(self.sizes), device=sources.device) != sources[:, None])
        targets = torch.multinomial(others.float(), 1)[:, 0]
        within = torch.randint_like(targets, 2**31) % self.sizes[targets]
        return self.partners[(self.sizes.cumsum(0) - self.sizes)[targets] + within], targets

    def terms(self, batch: ImageBatch) -> tuple[torch.Tensor, torch.Tensor]:
        features, sources = batch
        partners, targets = self.draw_partners(sources)
        deltas = features - partners
        posterior = self.network.posterior(deltas, sources, targets)
        errors = self.network.deltas(posterior.sample(), sources, targets) - deltas
        return errors.square().sum(dim=1).mean(), posterior.kl()

    def show(self, batch: ImageBatch) -> None:
        """A row for each class: a query's reconstruction, then that query carried to each class in order."""
        features, classes = (tensor.to(self.device) for tensor in self.data.datasets["validation"].tensors)
        shown = classes.unique()[:_MOST_CLASSES_SHOWN]
        queries = features[(classes == shown[:, None]).byte().argmax(dim=1), None]  # (rows, 1, features)
        sources, targets = torch.meshgrid(shown, shown, indexing="ij")
        deltas = self.network.deltas(queries.new_zeros(*sources.shape, self.latent_size), sources, targets)
        carried = torch.cat([queries, queries - deltas * (sources != targets)[..., None]], dim=1)
        self.log_grid("val/carried_to_each_class", self.vae.images(carried.flatten(0, 1)), columns=len(shown) + 1)
