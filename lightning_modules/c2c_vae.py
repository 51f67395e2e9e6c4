"""The class-to-class VAE (C2C-VAE), which learns how the features of one class differ from those of another."""

import os
from typing import Any, Self

import torch
from torch.utils.data import DataLoader, Dataset, TensorDataset

from datamodules.base import LabelledDataModule, SplitDataModule
from datamodules.messages import require
from lightning_modules.checkpoint_files import CHECKPOINT_KEY, read_checkpoint
from lightning_modules.networks.generative import ClassDensity, DeltaAutoencoder
from lightning_modules.table_vae import TableVAE
from lightning_modules.vae import VAE
from lightning_modules.variational import Batch, FeatureVAE, VariationalModule

_VAES: dict[str, type[VAE | TableVAE]] = {module.kind: module for module in (VAE, TableVAE)}
_MAX_CLASSES_SHOWN = 16


def _vae_class(description: dict[str, Any]) -> type[VAE | TableVAE]:
    return _VAES[description.get("vae_kind", VAE.kind)]


class C2CVAE(VariationalModule):
    """Trains a conditional VAE on the feature differences of pairs of examples, under a frozen VAE.

    Args:
        vae: The VAE's checkpoint. Its weights are copied into this model's checkpoint.
        latent_size: The number of dimensions of a difference's latent code.
        kl_weight: The KL term's weight. Lower gives more varied differences, and higher keeps them near the mean for
            their classes.
        learning_rate: AdamW's peak learning rate.
    """

    kind = "c2c_vae"
    data_class = LabelledDataModule
    base: FeatureVAE
    """The Lightning module of the frozen VAE. Only its network, `vae`, is registered as a submodule of this one."""

    def __init__(self, vae: str, latent_size: int = 16, kl_weight: float = 1.0, learning_rate: float = 2e-3) -> None:
        super().__init__(latent_size, kl_weight, learning_rate)
        self.save_hyperparameters()
        self.vae_path = vae
        self.encoded: set[str] = set()

    @classmethod
    def data_class_of(cls, description: dict[str, Any]) -> type[SplitDataModule]:
        return _vae_class(description).data_class

    @classmethod
    def load_over(cls, vae: type[FeatureVAE], path: str | os.PathLike[str]) -> Self:
        """Load a C2C-VAE from its checkpoint, and refuse it unless it was trained over the given class of VAE."""
        module = cls.load(path)
        require(
            isinstance(module.base, vae),
            f"{path} was trained over a {module.base.kind}, where one over a {vae.kind} is needed. "
            f"Start from configs/{vae.kind}.yaml.",
        )
        return module

    def prepare_for_new_model(self, data: LabelledDataModule) -> None:
        checkpoint = read_checkpoint(self.vae_path, *_VAES)
        base: FeatureVAE = _VAES[checkpoint[CHECKPOINT_KEY]["kind"]].restore(checkpoint)
        require(
            isinstance(data, base.data_class),
            f"--model.vae is a {base.kind}, which needs --data {base.data_class.__name__}.",
        )
        base.share_coding(data)
        object.__setattr__(self, "base", base)

    def build(self, data: LabelledDataModule) -> None:
        if not hasattr(self, "base"):  # Only train.py calls the hook, and a plain Trainer does not.
            self.prepare_for_new_model(data)
        self.base.check_data(data)
        self._attach_vae(self.base)

    def describe(self) -> dict[str, Any]:
        return self.base.describe() | {"feature_size": self.base.latent_size, "vae_kind": self.base.kind}

    def rebuild(self, description: dict[str, Any]) -> None:
        base = _vae_class(description)(latent_size=description["feature_size"])
        base.classes = self.classes
        base.rebuild(description)
        self._attach_vae(base)

    def _attach_vae(self, base: FeatureVAE) -> None:
        object.__setattr__(self, "base", base)
        self.vae: Any = base.network.eval().requires_grad_(False)
        self.network = DeltaAutoencoder(base.latent_size, self.latent_size, len(self.classes))
        self.density = ClassDensity(len(self.classes), base.latent_size)

    def prepare_for_restored_model(self, data: LabelledDataModule) -> None:
        self.base.prepare_for_restored_model(data)
        super().prepare_for_restored_model(data)

    def train(self, mode: bool = True) -> Self:
        """Set the mode, but keep the frozen VAE in eval mode, where its batch statistics do not drift."""
        super().train(mode)
        if hasattr(self, "vae"):
            self.vae.eval()
        return self

    def next_command(self, checkpoint: str) -> tuple[str, list[str]]:
        return "explain", self.base.explaining_arguments(checkpoint, self.data)

    def setup(self, stage: str) -> None:
        """Replace the data module's examples with their features, so that each example is encoded only once."""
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
    def _encode(self, examples: Dataset[object]) -> TensorDataset:
        device, batches = self.trainer.strategy.root_device, []
        self.vae.to(device)
        for batch, classes in DataLoader(examples, 256):
            inputs, _ = self.data.on_after_batch_transfer((batch.to(device), classes), 0)
            batches.append((self.base.features(inputs).cpu(), classes))
        return TensorDataset(*map(torch.cat, zip(*batches, strict=True)))

    def draw_partners(self, sources: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the features and the class of a random example of another class, for each source class.

        All other classes that have examples are equally likely.
        """
        others = (self.sizes > 0) & (torch.arange(len(self.sizes), device=sources.device) != sources[:, None])
        targets = (others * (1 + torch.rand(others.shape, device=others.device))).argmax(dim=1)
        offsets = torch.randint_like(targets, 2**31) % self.sizes[targets]
        return self.partners[(self.sizes.cumsum(0) - self.sizes)[targets] + offsets], targets

    def make_pairs(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Pair each example with a random partner, and return the differences, source classes and target classes.

        Every second pair is reversed, because otherwise a rare class would seldom be the source.
        """
        features, classes = batch
        partners, partner_classes = self.draw_partners(classes)
        flip = torch.arange(len(classes), device=classes.device) % 2 == 1
        deltas = (features - partners).to(self.dtype)
        return (
            deltas.where(~flip[:, None], -deltas),
            classes.where(~flip, partner_classes),
            partner_classes.where(~flip, classes),
        )

    def loss_terms(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        deltas, sources, targets = self.make_pairs(batch)
        codes, kl = self.sample_posterior(self.network.posterior(deltas, sources, targets))
        return (self.network.deltas(codes, sources, targets) - deltas).square().sum(dim=1).mean(), kl

    def log_examples(self, batch: Batch) -> None:
        """Log a row for each class: one example's reconstruction, and then that example moved to each class."""
        features, classes = (tensor.to(self.device) for tensor in self.data.datasets["validation"].tensors)
        shown = classes.unique()[:_MAX_CLASSES_SHOWN]
        queries = features[(classes == shown[:, None]).byte().argmax(dim=1), None]  # (rows, 1, features)
        sources, targets = torch.meshgrid(shown, shown, indexing="ij")
        prior_mean = queries.new_zeros(*sources.shape, self.latent_size, dtype=self.dtype)
        deltas = self.network.deltas(prior_mean, sources, targets)
        moved = torch.cat([queries, queries - deltas * (sources != targets)[..., None]], dim=1)
        self.base.log_class_changes(self, moved.to(self.dtype))
