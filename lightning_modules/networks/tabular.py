"""Networks over a table's rows, which come as `Coding.positions`."""

import torch
from torch import nn
from torch.distributions import Normal

from datamodules.tabular.coding import Coding
from datamodules.tabular.columns import Numbers
from lightning_modules.networks.generative import gaussian, perceptron


class Levels(nn.Module):
    """A unit for each level of each column. A category turns its own on, and a number all those up to its own."""

    columns: torch.Tensor
    ranks: torch.Tensor
    are_numbers: torch.Tensor

    def __init__(self, coding: Coding) -> None:
        super().__init__()
        sizes = torch.tensor([max(1, len(levels)) for levels in coding.levels])
        self.shape, self.width = (len(sizes), int(sizes.max())), int(sizes.sum())
        are_numbers = torch.tensor([isinstance(column, Numbers) for column in coding.schema.columns])
        self.register_buffer("columns", torch.repeat_interleave(sizes), persistent=False)
        self.register_buffer("ranks", torch.cat([torch.arange(int(size)) for size in sizes]), persistent=False)
        self.register_buffer("are_numbers", are_numbers[self.columns], persistent=False)

    def forward(self, positions: torch.Tensor) -> torch.Tensor:
        beyond = positions[:, self.columns] - self.ranks
        return (beyond + 1).clamp(0, 1).where(self.are_numbers, beyond == 0)

    def by_column(self, logits: torch.Tensor) -> torch.Tensor:
        """(rows, columns, levels), from a logit for each unit."""
        table = logits.new_full((len(logits), *self.shape), -torch.inf)
        table[:, self.columns, self.ranks] = logits
        return table


def row_classifier(coding: Coding, hidden_size: int, dropout: float, classes: int) -> nn.Sequential:
    levels = Levels(coding)
    layers: list[nn.Module] = [levels]
    for inputs in (levels.width, hidden_size):
        layers += [nn.Linear(inputs, hidden_size), nn.SiLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(hidden_size, classes))


class RowAutoencoder(nn.Module):
    """The paper's f (`features`) and f' (`ranks`). It decodes every column as a category, so to real values only."""

    def __init__(self, coding: Coding, latent_size: int) -> None:
        super().__init__()
        self.levels = Levels(coding)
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
