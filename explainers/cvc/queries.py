"""The inputs that CVC explains together, and what it needs to know of their classifier and their VAE."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import torch

from explainers.core.budget import QueryBudget
from explainers.core.classes import Decision


@dataclass(frozen=True)
class Queries:
    """A batch of inputs to explain, with their predicted classes and their targets."""

    inputs: torch.Tensor
    """The (queries, ...) inputs, in the form that the classifier takes."""
    sources: torch.Tensor
    """The predicted classes. Classes, indices and probabilities stay on the CPU, where decisions need no wait."""
    targets: torch.Tensor
    generators: list[torch.Generator]
    """Each query's random generator. They are on the CPU, so that every device draws the same numbers."""
    budgets: Sequence[QueryBudget] = ()
    """Each query's budget, if the classifier is to be asked."""

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, indices: torch.Tensor | Sequence[int]) -> Self:
        indices = torch.as_tensor(indices)
        generators = [self.generators[index] for index in indices.tolist()]
        budgets = self.budgets and [self.budgets[index] for index in indices.tolist()]
        return type(self)(self.inputs[indices], self.sources[indices], self.targets[indices], generators, budgets)

    def paid_for(self, indices: torch.Tensor, count: int, keep: int = 0) -> torch.Tensor:
        """Pay for `count` inputs of the query at each index, and return the mask of those that could afford it."""
        return torch.tensor([self.budgets[index].take(count, keep) for index in indices.tolist()], dtype=torch.bool)

    def normal_draws(self, *size: int) -> torch.Tensor:
        """Draw (queries, *size) standard normal numbers, each query's from its own generator."""
        return torch.stack([torch.randn(size, generator=generator) for generator in self.generators]).to(
            self.inputs.device
        )


class TensorClassifier(Protocol):
    """A classifier whose inputs are tensors."""

    @property
    def decision(self) -> Decision: ...

    def probabilities(self, inputs: torch.Tensor, /) -> torch.Tensor:
        """Return the (..., classes) probabilities of inputs with any leading dimensions, on the CPU."""

    def rough_probabilities(self, inputs: torch.Tensor, /) -> torch.Tensor:
        """Return approximate probabilities, which only choose what to try."""


def probability_of(probabilities: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    """Select the probability of one class, which `classes` gives for each index of the first dimension."""
    index = classes.view(-1, *[1] * (probabilities.ndim - 1)).expand(*probabilities.shape[:-1], 1)
    return probabilities.gather(-1, index)[..., 0]


def merit(probabilities: torch.Tensor, accepted: torch.Tensor, confidence: float) -> torch.Tensor:
    """Score inputs: 0 if not accepted as the target class, 1 if at the confidence, and else their probability."""
    return probabilities.where(probabilities < confidence, 1.0) * accepted


class Codec(Protocol):
    """A VAE for one kind of input. Its decoded values are continuous, while inputs are what a user can be given."""

    @property
    def batch_size(self) -> int:
        """How many inputs may be decoded at once."""

    def features(self, inputs: torch.Tensor, /) -> torch.Tensor:
        """Encode inputs as (inputs, features). This is the paper's f."""

    def decoded(self, features: torch.Tensor, /) -> torch.Tensor:
        """Decode features with any leading dimensions. This is the paper's f'."""

    def as_inputs(self, decoded: torch.Tensor, /) -> torch.Tensor:
        """Round decoded values to valid inputs."""

    def as_decoded(self, inputs: torch.Tensor, /) -> torch.Tensor:
        """Convert inputs to the form of decoded values."""

    def distance(self, decoded: torch.Tensor, others: torch.Tensor, /) -> torch.Tensor:
        """Return the distance between each row of `decoded` and the same row of `others`."""

    def paths(self, decoded: torch.Tensor, queries: torch.Tensor, weights: torch.Tensor, /) -> torch.Tensor:
        """Convert (guides, steps, ...) decoded paths to inputs. What the VAE lost of the queries may be added back."""
