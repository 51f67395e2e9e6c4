"""A DCGAN (Radford, Metz and Chintala 2016) for any supported image shape."""

import math
from itertools import pairwise

import torch
from torch import nn

from datamodules.pictures import Shape
from lightning_modules.networks.pyramid import Pyramid


class Generator(nn.Module):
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
