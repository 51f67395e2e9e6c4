"""The networks that generate images: the VAE, the C2C-VAE over its features, and PIECE's DCGAN."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import nn
from torch.distributions import Normal

from datamodules.vision.decoding import Shape


@dataclass(frozen=True)
class Pyramid:
    """The sizes of the feature maps in a convolutional network that halves an image several times."""

    shape: Shape
    first_width: int

    @property
    def widths(self) -> list[int]:
        """The number of channels after each halving. The last feature map has at most 8 cells a side."""
        levels = max(1, math.ceil(math.log2(max(self.shape[1:]) / 8)))
        return [min(self.first_width * 2**level, 256) for level in range(levels)]

    @property
    def top(self) -> tuple[int, int, int]:
        """The channels, height and width of the smallest feature map."""
        scale = 2 ** len(self.widths)
        return self.widths[-1], math.ceil(self.shape.height / scale), math.ceil(self.shape.width / scale)

    def padded(self, images: torch.Tensor) -> torch.Tensor:
        """Return the images padded so that their sides halve evenly at every level."""
        scale = 2 ** len(self.widths)
        return torch.nn.functional.pad(images, (0, -self.shape.width % scale, 0, -self.shape.height % scale))

    def cropped(self, images: torch.Tensor) -> torch.Tensor:
        """Return the images without the padding that `padded` adds."""
        return images[..., : self.shape.height, : self.shape.width]


_HIDDEN_SIZE = 256


def gaussian(output: torch.Tensor) -> Normal:
    """Return the normal distribution whose means and log-variances are the two halves of a layer's output.

    They are not validated, because that would wait for the device.
    """
    mean, log_variance = output.float().chunk(2, dim=-1)
    return Normal(mean, (log_variance.clamp(-20, 10) / 2).exp(), validate_args=False)  # The exponential would overflow.


class ImageAutoencoder(nn.Module):
    """The VAE's network for images. `features` is the paper's encoder f, and `images` is its decoder f'."""

    def __init__(self, shape: Shape, latent_size: int) -> None:
        super().__init__()
        self.shape, self.latent_size = shape, latent_size
        self.pyramid = Pyramid(shape, first_width=16)
        cells = math.prod(self.pyramid.top)
        down: list[nn.Module] = []
        up: list[nn.Module] = []
        for fine, coarse in pairwise([shape.channels, *self.pyramid.widths]):
            down += [nn.Conv2d(fine, coarse, 4, 2, 1, bias=False), nn.BatchNorm2d(coarse), nn.SiLU()]
            up[:0] = [nn.BatchNorm2d(coarse), nn.SiLU(), nn.Conv2d(coarse, 4 * fine, 3, 1, 1), nn.PixelShuffle(2)]
        self.encoder = nn.Sequential(*down, nn.Flatten(), *perceptron(cells, 2 * latent_size))
        self.decoder = nn.Sequential(*perceptron(latent_size, cells), nn.Unflatten(1, self.pyramid.top), *up)
        self.decoder.to(memory_format=torch.channels_last)
        # This gives each colour a gain and an offset. With convolutions alone, the decoder is slow to learn colour.
        self.tint = nn.Linear(latent_size, 2 * shape.channels) if shape.channels > 1 else None
        if self.tint is not None:
            nn.init.normal_(self.tint.weight, std=0.02)
            nn.init.zeros_(self.tint.bias)

    def posterior(self, images: torch.Tensor) -> Normal:
        return gaussian(self.encoder(self.pyramid.padded(images)))

    def logits(self, features: torch.Tensor) -> torch.Tensor:
        logits = self.pyramid.cropped(self.decoder(features))
        if self.tint is None:
            return logits
        gain, offset = self.tint(features)[..., None, None].chunk(2, dim=1)
        return logits * (1 + gain) + offset

    def features(self, images: torch.Tensor) -> torch.Tensor:
        return self.posterior(images).mean

    def images(self, features: torch.Tensor) -> torch.Tensor:
        return self.logits(features).float().sigmoid()


class DeltaAutoencoder(nn.Module):
    """The C2C-VAE's network, which encodes differences of features, given a source class and a target class.

    `posterior` is the paper's encoder g, and `deltas` is its decoder g'.
    """

    def __init__(self, feature_size: int, latent_size: int, classes: int) -> None:
        super().__init__()
        self.latent_size = latent_size
        condition = 32
        self.source, self.target = nn.Embedding(classes, condition), nn.Embedding(classes, condition)
        self.encoder = perceptron(feature_size + 2 * condition, 2 * latent_size)
        self.decoder = perceptron(latent_size + 2 * condition, feature_size)

    def _with_classes(self, vectors: torch.Tensor, sources: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return torch.cat([vectors, self.source(sources), self.target(targets)], dim=-1)

    def posterior(self, deltas: torch.Tensor, sources: torch.Tensor, targets: torch.Tensor) -> Normal:
        return gaussian(self.encoder(self._with_classes(deltas, sources, targets)))

    def deltas(self, codes: torch.Tensor, sources: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return self.decoder(self._with_classes(codes, sources, targets)).float()


def perceptron(inputs: int, outputs: int) -> nn.Sequential:
    """Return an MLP with two hidden layers."""
    return nn.Sequential(
        nn.Linear(inputs, _HIDDEN_SIZE),
        nn.SiLU(),
        nn.Linear(_HIDDEN_SIZE, _HIDDEN_SIZE),
        nn.SiLU(),
        nn.Linear(_HIDDEN_SIZE, outputs),
    )


_TEMPERATURE = 4
"""Log-densities are divided by this, because Gaussians are far too confident in their tails."""
_MIN_VARIANCE = 0.02
"""This is added to every variance, because a VAE leaves some features unused, and those do not vary."""


class ClassDensity(nn.Module):
    """A Gaussian over features for each class. It judges an input's class without asking the explained classifier."""

    means: torch.Tensor
    whitening: torch.Tensor

    def __init__(self, classes: int, feature_size: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(classes, feature_size))
        self.register_buffer("whitening", torch.eye(feature_size).repeat(classes, 1, 1))

    def fit(self, features: torch.Tensor, classes: torch.Tensor) -> None:
        """Fit each class's Gaussian. A class with few examples has its covariance shrunk toward that of all."""
        size = features.shape[1]
        shared = features.T.cov().view(size, size)
        for number in classes.unique().tolist():
            members = features[classes == number]
            centred = members - members.mean(dim=0)
            covariance = (centred.T @ centred + size * shared) / (len(members) + size) + _MIN_VARIANCE * torch.eye(size)
            self.means[number] = members.mean(dim=0)
            self.whitening[number] = torch.linalg.cholesky(covariance).inverse()

    def negative_log_probability(self, features: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        """Return each row's negative log-probability of being in its given class, in nats."""
        whitened = torch.einsum("cij,ncj->nci", self.whitening, features[:, None] - self.means)
        log_density = self.whitening.diagonal(dim1=1, dim2=2).log().sum(dim=1) - whitened.square().sum(dim=2) / 2
        return nn.functional.cross_entropy(log_density / _TEMPERATURE, classes, reduction="none")


class Generator(nn.Module):
    """The DCGAN's generator, which maps latent vectors to images in [0, 1]."""

    def __init__(self, shape: Shape, latent_size: int) -> None:
        super().__init__()
        self.shape, self.latent_size = shape, latent_size
        self.pyramid = Pyramid(shape, first_width=64)
        layers: list[nn.Module] = []
        for fine, coarse in pairwise([shape.channels, *self.pyramid.widths]):
            layers[:0] = [nn.BatchNorm2d(coarse), nn.ReLU(), nn.ConvTranspose2d(coarse, fine, 4, 2, 1)]
        top = self.pyramid.top
        self.layers = nn.Sequential(nn.Linear(latent_size, math.prod(top)), nn.Unflatten(1, top), *layers)
        self.apply(_initialize)

    def forward(self, latents: torch.Tensor) -> torch.Tensor:
        return (self.pyramid.cropped(self.layers(latents)).tanh() + 1) / 2


class Discriminator(nn.Module):
    """The DCGAN's discriminator, which gives each image a logit for being real."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.pyramid = Pyramid(shape, first_width=64)
        layers: list[nn.Module] = []
        for fine, coarse in pairwise([shape.channels, *self.pyramid.widths]):
            normalization = nn.BatchNorm2d(coarse) if layers else nn.Identity()
            layers += [nn.Conv2d(fine, coarse, 4, 2, 1), normalization, nn.LeakyReLU(0.2)]
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(math.prod(self.pyramid.top), 1))
        self.apply(_initialize)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.layers(self.pyramid.padded(2 * images - 1))


def _initialize(layer: nn.Module) -> None:
    if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
        nn.init.normal_(layer.weight, std=0.02)
