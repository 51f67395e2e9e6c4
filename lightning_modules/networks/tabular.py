"""The networks for a table's rows, which they take in the form that `Coding.positions` returns."""

import torch
from torch import nn
from torch.distributions import Normal

from datamodules.tabular.coding import Coding
from datamodules.tabular.columns import NumericColumn
from lightning_modules.networks.generative import gaussian, perceptron


class LevelEncoder(nn.Module):
    """Encodes a row with one unit for each level of each column.

    A category is one-hot. A number has a thermometer code, which turns on all units up to its own level.
    """

    columns: torch.Tensor
    ranks: torch.Tensor
    are_numbers: torch.Tensor

    def __init__(self, coding: Coding) -> None:
        super().__init__()
        sizes = torch.tensor([max(1, len(levels)) for levels in coding.levels])
        self.shape, self.width = (len(sizes), int(sizes.max())), int(sizes.sum())
        are_numbers = torch.tensor([isinstance(column, NumericColumn) for column in coding.schema.columns])
        self.register_buffer("columns", torch.repeat_interleave(sizes), persistent=False)
        self.register_buffer("ranks", torch.cat([torch.arange(int(size)) for size in sizes]), persistent=False)
        self.register_buffer("are_numbers", are_numbers[self.columns], persistent=False)

    def forward(self, positions: torch.Tensor) -> torch.Tensor:
        offsets = positions[:, self.columns] - self.ranks
        return (offsets + 1).clamp(0, 1).where(self.are_numbers, offsets == 0)

    def by_column(self, logits: torch.Tensor) -> torch.Tensor:
        """Rearrange a logit for each unit into the shape (rows, columns, levels), padded with minus infinity."""
        table = logits.new_full((len(logits), *self.shape), -torch.inf)
        table[:, self.columns, self.ranks] = logits
        return table


def row_classifier(coding: Coding, hidden_size: int, dropout: float, classes: int) -> nn.Sequential:
    """Return an MLP with two hidden layers that maps rows to logits."""
    levels = LevelEncoder(coding)
    layers: list[nn.Module] = [levels]
    for inputs in (levels.width, hidden_size):
        layers += [nn.Linear(inputs, hidden_size), nn.SiLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(hidden_size, classes))


class RowAutoencoder(nn.Module):
    """The VAE's network for rows. `features` is the paper's encoder f, and `ranks` is its decoder f'.

    It decodes every column as a category, so it produces only values that occur in the data.
    """

    def __init__(self, coding: Coding, latent_size: int) -> None:
        super().__init__()
        self.levels = LevelEncoder(coding)
        self.encoder = perceptron(self.levels.width, 2 * latent_size)
        self.decoder = perceptron(latent_size, self.levels.width)

    def posterior(self, positions: torch.Tensor) -> Normal:
        return gaussian(self.encoder(self.levels(positions)))

    def logits(self, features: torch.Tensor) -> torch.Tensor:
        return self.levels.by_column(self.decoder(features).float())

    def features(self, positions: torch.Tensor) -> torch.Tensor:
        return self.posterior(positions).mean

    def ranks(self, features: torch.Tensor) -> torch.Tensor:
        return self.logits(features).argmax(dim=2)
