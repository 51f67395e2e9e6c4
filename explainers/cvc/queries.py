"""The inputs that CVC explains together, and what it needs to know of their classifier and their VAE."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import torch

from explainers.core.classes import Decision


@dataclass(frozen=True)
class Queries:
    inputs: torch.Tensor
    """(queries, ...), as the classifier is given them"""
    sources: torch.Tensor
    """The predicted classes."""
    targets: torch.Tensor
    generators: list[torch.Generator]
    """Each query's own randomness, on the CPU so that every device draws the same."""

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, places: torch.Tensor | Sequence[int]) -> Self:
        places = torch.as_tensor(places)
        generators = [self.generators[place] for place in places.tolist()]
        return type(self)(self.inputs[places], self.sources[places], self.targets[places], generators)

    def normal_draws(self, *size: int) -> torch.Tensor:
        """(queries, *size)"""
        return torch.stack([torch.randn(size, generator=one) for one in self.generators]).to(self.inputs.device)


class TensorClassifier(Protocol):
    @property
    def decision(self) -> Decision: ...

    def probabilities(self, inputs: torch.Tensor, /) -> torch.Tensor:
        """(..., classes), for inputs under any leading dimensions."""


def probability_of(probabilities: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    """`classes` has one entry for each place of the first dimension."""
    index = classes.view(-1, *[1] * (probabilities.ndim - 1)).expand(*probabilities.shape[:-1], 1)
    return probabilities.gather(-1, index)[..., 0]


def merit(probabilities: torch.Tensor, accepted: torch.Tensor, confidence: float) -> torch.Tensor:
    """1 for an accepted input that reaches the confidence, its probability for another accepted one, and else 0."""
    return probabilities.where(probabilities < confidence, 1.0) * accepted


class Codec(Protocol):
    """A VAE around one kind of input. What it decodes is continuous, and an input is what a user can be given."""

    @property
    def batch_size(self) -> int:
        """How many inputs may be decoded at once."""

    def features(self, inputs: torch.Tensor, /) -> torch.Tensor:
        """The paper's f: (inputs, features)."""

    def decoded(self, features: torch.Tensor, /) -> torch.Tensor:
        """The paper's f', for features under any leading dimensions."""

    def as_inputs(self, decoded: torch.Tensor, /) -> torch.Tensor: ...

    def as_decoded(self, inputs: torch.Tensor, /) -> torch.Tensor: ...

    def distance(self, decoded: torch.Tensor, others: torch.Tensor, /) -> torch.Tensor:
        """Row by row."""

    def paths(self, decoded: torch.Tensor, queries: torch.Tensor, weights: torch.Tensor, /) -> torch.Tensor:
        """The inputs along (guides, steps, ...) decoded paths. What the VAE lost of the queries may be added back."""
