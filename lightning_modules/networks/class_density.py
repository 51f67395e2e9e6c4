"""Where each class's images lie among a VAE's features."""

import torch
from torch import nn

_TEMPERATURE = 4
"""Gaussians are far too sure of themselves in their tails."""
_LEAST_VARIANCE = 0.02
"""A VAE leaves some features unused, and those have none."""


class ClassDensity(nn.Module):
    """A Gaussian for each class. It judges an image's class without asking the classifier that is explained."""

    means: torch.Tensor
    whitening: torch.Tensor

    def __init__(self, classes: int, feature_size: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(classes, feature_size))
        self.register_buffer("whitening", torch.eye(feature_size).repeat(classes, 1, 1))

    def fit(self, features: torch.Tensor, classes: torch.Tensor) -> None:
        """A class with few images borrows from the covariance of all."""
        size = features.shape[1]
        shared = features.T.cov().view(size, size)
        for number in classes.unique().tolist():
            own = features[classes == number]
            centred = own - own.mean(dim=0)
            covariance = (centred.T @ centred + size * shared) / (len(own) + size) + _LEAST_VARIANCE * torch.eye(size)
            self.means[number] = own.mean(dim=0)
            self.whitening[number] = torch.linalg.cholesky(covariance).inverse()

    def surprise(self, features: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        """Each row's negative log-probability of being in its class, in nats."""
        white = torch.einsum("cij,ncj->nci", self.whitening, features[:, None] - self.means)
        log_density = self.whitening.diagonal(dim1=1, dim2=2).log().sum(dim=1) - white.square().sum(dim=2) / 2
        return nn.functional.cross_entropy(log_density / _TEMPERATURE, classes, reduction="none")
