"""A network's last linear layer, and the features that go into it."""

from typing import Any

import torch
from torch import nn

from explainers.image.classifiers.classifier import ImageClassifier


class Penultimate:
    def __init__(self, classifier: ImageClassifier, network: nn.Module, head: nn.Linear) -> None:
        self.classifier, self.network, self.head = classifier, network, head

    @classmethod
    def of(cls, classifier: ImageClassifier) -> "Penultimate | None":
        """None for a black box, and for a network whose class is not the highest output of a linear layer."""
        if classifier.network is None or classifier.decision.threshold is not None:
            return None
        linear = [layer for layer in classifier.network.modules() if isinstance(layer, nn.Linear)]
        heads = [layer for layer in linear if layer.out_features == classifier.class_count]
        return cls(classifier, classifier.network, heads[-1]) if heads else None

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        """(images, features), for floats in [0, 1]. Gradients flow through it."""
        seen: list[torch.Tensor] = []

        def keep(_layer: nn.Module, inputs: Any) -> None:
            seen.append(inputs[0])

        if (shape := self.classifier.own_shape) and shape[1:] != images.shape[2:]:
            images = nn.functional.interpolate(images, shape[1:], mode="bilinear", antialias=True)
        with self.head.register_forward_pre_hook(keep), self.classifier.hardware.exactly():
            self.network(images)
        return seen[-1].flatten(1)

    @torch.no_grad()
    def of_bytes(self, pixels: torch.Tensor) -> torch.Tensor:
        hardware = self.classifier.hardware

        def in_batches() -> torch.Tensor:
            return torch.cat([self(one.to(hardware.device) / 255) for one in pixels.split(self.classifier.batch_size)])

        return hardware.within_memory(in_batches)
