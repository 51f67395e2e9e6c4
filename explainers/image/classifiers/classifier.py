"""The image classifier to explain, and the features that go into its last layer."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from datamodules.labels import name_key
from datamodules.messages import listed, require
from datamodules.vision.decoding import to_bytes, to_picture
from explainers.core.black_box import BlackBox
from explainers.core.classes import matching_classes
from explainers.image.classifiers.model import Domain, ImageModel, LoadRequest


class LoadedImageClassifier:
    def __init__(self, model: ImageModel, request: LoadRequest) -> None:
        self.hardware, self.network = request.hardware, model.network
        self.shape = model.domain.shape
        self.own_shape = model.own_shape
        """To which pictures are stretched for it. If None, it gets them as they are."""
        self.any_size = model.processed_shape is not None
        """Whether it resizes pictures itself."""
        self._seen = model.processed_shape or model.own_shape
        probe = torch.full((2, *(self._seen or self.shape)), 128, dtype=torch.uint8)
        self._box = BlackBox(model.scores, probe, request.options, model.domain.classes)
        self.classes, self.decision, self.noise = self._box.classes, self._box.decision, self._box.noise
        self.readout, self.class_count = self._box.readout, len(self.classes)
        self.in_domain = self._numbers_in(model.domain, request)
        """Each class's number in the domain that it was loaded for."""

    def _numbers_in(self, domain: Domain, request: LoadRequest) -> list[int]:
        if not (domain.classes and domain.binding):
            return list(range(self.class_count))
        require(
            len(domain.classes) == self.class_count,
            f"The classes disagree. {request.name} has {self.class_count} ({listed(self.classes)}), but {domain.name} "
            f"has {len(domain.classes)} ({listed(domain.classes)}). Both need the same ones.",
        )
        own = self._box.own_names if self.readout.column is None else ()
        ours = own or self.classes
        # Labels that share no name with the domain rename its classes. Labels that share some are a slip.
        shared = {*map(name_key, ours)} & {*map(name_key, domain.classes)}
        if request.options.focus is not None and (numbers := _with_the_other(self.classes[1], domain.classes)):
            return numbers
        return matching_classes(ours, request.name, domain.classes, domain.name, domain.lenient or not (own or shared))

    @property
    def batch_size(self) -> int:
        return self._batch_size(self.shape)

    def _batch_size(self, shape: Sequence[int]) -> int:
        return max(1, self.hardware.pixel_budget // math.prod((self._seen or shape)[-2:]))

    def probabilities(self, pixels: torch.Tensor) -> torch.Tensor:
        """(..., classes) for (..., C, H, W) bytes. It sees 8-bit images alone, so what it accepts can be saved."""
        batches = pixels.reshape(-1, *pixels.shape[-3:]).split(self._batch_size(pixels.shape))
        answers = [self._box.probabilities(self._stretched(batch)) for batch in batches if len(batch)]
        table = torch.cat(answers) if answers else torch.empty(0, self.class_count)
        return table.to(self.hardware.device).view(*pixels.shape[:-3], self.class_count)

    def _stretched(self, pixels: torch.Tensor) -> torch.Tensor:
        shape = self.own_shape
        if shape is None or shape == pixels.shape[1:]:
            return pixels
        return torch.from_numpy(np.stack([to_bytes(to_picture(one), shape) for one in pixels.cpu().numpy()]))


def _with_the_other(name: str, two: Sequence[str]) -> list[int]:
    """Of two classes, the numbers of the one that is not `name` and of the one that is. Empty if neither is."""
    return [number for place, one in enumerate(two) if name_key(one) == name_key(name) for number in (1 - place, place)]


class Penultimate:
    def __init__(self, classifier: LoadedImageClassifier, network: nn.Module, head: nn.Linear) -> None:
        self.classifier, self.network, self.head = classifier, network, head

    @classmethod
    def of(cls, classifier: LoadedImageClassifier) -> "Penultimate | None":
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
