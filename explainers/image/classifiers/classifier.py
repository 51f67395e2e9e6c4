"""The image classifier to explain, and the features that go into its last layer."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from datamodules.labels import name_key
from datamodules.messages import ClassifierFailed, UserError, listed, require
from datamodules.vision.decoding import to_bytes, to_picture
from explainers.core.black_box import BlackBox
from explainers.core.classes import matching_classes
from explainers.image.classifiers.model import Domain, ImageModel, LoadRequest, TorchScores


class LoadedImageClassifier:
    """An image classifier of any library, as a function from 8-bit images to class probabilities."""

    def __init__(self, model: ImageModel, request: LoadRequest) -> None:
        self.hardware, self.network = request.hardware, model.network
        self.shape = model.domain.shape
        self.own_shape = model.own_shape
        """The shape to which pictures are resized for it. If None, it gets them as they are."""
        self.any_size = model.processed_shape is not None
        """Whether it resizes pictures itself."""
        self._input_shape = model.processed_shape or model.own_shape
        probe = torch.full((2, *(self._input_shape or self.shape)), 128, dtype=torch.uint8)
        self._black_box = BlackBox(model.scores, probe, request.options, model.domain.classes)
        self.classes, self.decision, self.noise = (
            self._black_box.classes,
            self._black_box.decision,
            self._black_box.noise,
        )
        self.readout, self.class_count = self._black_box.readout, len(self.classes)
        self.domain_indices = self._indices_in(model.domain, request)
        """Each class's number in the domain that it was loaded for."""
        self.on_gpu = model.torch_scores is not None and self.hardware.device.type != "cpu"
        self._rough: BlackBox | None = None
        if model.torch_scores:
            self._speed_up(model.torch_scores)

    def _speed_up(self, scores: TorchScores) -> None:
        """Use the channels-last layout, and --precision for rough passes, where the model's answers allow each."""
        shape = self._input_shape or self.shape
        noise = torch.randint(256, shape, generator=torch.Generator().manual_seed(0))
        probe = torch.stack([noise, torch.linspace(255, 0, shape.height)[:, None].expand(shape)]).byte()

        def agrees(variant: TorchScores, rtol: float, atol: float) -> bool:
            try:
                answers = self._black_box.with_function(variant).probabilities(probe)
                return torch.allclose(answers, self._black_box.probabilities(probe), rtol, atol)
            except UserError:  # A model's `view` fails in another layout, and its `numpy` in bfloat16.
                return False

        if agrees(channels_last := replace(scores, channels_last=True), rtol=1e-3, atol=1e-30):
            scores, self._black_box = channels_last, self._black_box.with_function(channels_last)
        if self.hardware.network_precision != "32" and agrees(rough := replace(scores, rough=True), rtol=0, atol=0.2):
            self._rough = self._black_box.with_function(rough)

    def _indices_in(self, domain: Domain, request: LoadRequest) -> list[int]:
        if not (domain.classes and domain.binding):
            return list(range(self.class_count))
        require(
            len(domain.classes) == self.class_count,
            f"The classes disagree. {request.name} has {self.class_count} ({listed(self.classes)}), but {domain.name} "
            f"has {len(domain.classes)} ({listed(domain.classes)}). Both need the same ones.",
        )
        model_names = self._black_box.model_names if self.readout.column is None else ()
        names = model_names or self.classes
        # Labels that share no name with the domain rename its classes. Sharing only some is a mistake.
        shared = {*map(name_key, names)} & {*map(name_key, domain.classes)}
        if request.options.focus is not None and (numbers := _other_then_named(self.classes[1], domain.classes)):
            return numbers
        return matching_classes(
            names, request.name, domain.classes, domain.name, domain.lenient or not (model_names or shared)
        )

    @property
    def batch_size(self) -> int:
        return self._batch_size(self.shape)

    def _batch_size(self, shape: Sequence[int]) -> int:
        return max(1, self.hardware.pixel_budget // math.prod((self._input_shape or shape)[-2:]))

    def probabilities(self, pixels: torch.Tensor) -> torch.Tensor:
        """Return (..., classes) probabilities on the CPU for (..., C, H, W) bytes.

        The classifier sees only 8-bit images, so a counterfactual keeps its class when it is saved.
        """
        return self._ask(self._black_box, pixels)

    @property
    def has_rough_passes(self) -> bool:
        """Whether `rough_probabilities` computes in a lower precision than `probabilities`."""
        return self._rough is not None

    def rough_probabilities(self, pixels: torch.Tensor) -> torch.Tensor:
        """Return approximate probabilities, computed in --precision. They only choose what to try."""
        if self._rough:
            with suppress(ClassifierFailed):  # float16 may overflow on an image on which float32 does not.
                return self._ask(self._rough, pixels)
        return self.probabilities(pixels)

    def _ask(self, black_box: BlackBox, pixels: torch.Tensor) -> torch.Tensor:
        batches = pixels.reshape(-1, *pixels.shape[-3:]).split(self._batch_size(pixels.shape))
        answers = [black_box.probabilities(self._resized(batch)) for batch in batches if len(batch)]
        table = torch.cat(answers) if answers else torch.empty(0, self.class_count)
        return table.view(*pixels.shape[:-3], self.class_count)

    def _resized(self, pixels: torch.Tensor) -> torch.Tensor:
        shape = self.own_shape
        if shape is None or shape == pixels.shape[1:]:
            return pixels
        return torch.from_numpy(np.stack([to_bytes(to_picture(image), shape) for image in pixels.cpu().numpy()]))


def _other_then_named(name: str, classes: Sequence[str]) -> list[int]:
    """Return the numbers of the class that is not `name` and of the one that is, or nothing if neither is."""
    return [
        number
        for index, candidate in enumerate(classes)
        if name_key(candidate) == name_key(name)
        for number in (1 - index, index)
    ]


class PenultimateFeatures:
    """A function from images to the features that go into the classifier's last linear layer."""

    def __init__(self, classifier: LoadedImageClassifier, network: nn.Module, head: nn.Linear) -> None:
        self.classifier, self.network, self.head = classifier, network, head

    @classmethod
    def of(cls, classifier: LoadedImageClassifier) -> "PenultimateFeatures | None":
        """Find the last layer. Return None for a black box, or if the class is not a linear layer's top output."""
        if classifier.network is None or classifier.decision.threshold is not None:
            return None
        linear = [layer for layer in classifier.network.modules() if isinstance(layer, nn.Linear)]
        heads = [layer for layer in linear if layer.out_features == classifier.class_count]
        return cls(classifier, classifier.network, heads[-1]) if heads else None

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        """Return the (images, features) for images of floats in [0, 1]. Gradients flow through it."""
        captured: list[torch.Tensor] = []

        def capture(_layer: nn.Module, inputs: tuple[torch.Tensor, ...]) -> None:
            captured.append(inputs[0])

        if (shape := self.classifier.own_shape) and shape[1:] != images.shape[2:]:
            images = nn.functional.interpolate(images, shape[1:], mode="bilinear", antialias=True)
        with self.head.register_forward_pre_hook(capture), self.classifier.hardware.full_precision():
            self.network(images)
        return captured[-1].flatten(1)

    @torch.no_grad()
    def of_bytes(self, pixels: torch.Tensor) -> torch.Tensor:
        """Return the (images, features) for images of bytes, in batches and without gradients."""
        hardware = self.classifier.hardware

        def in_batches() -> torch.Tensor:
            return torch.cat(
                [self(batch.to(hardware.device) / 255) for batch in pixels.split(self.classifier.batch_size)]
            )

        return hardware.within_memory(in_batches)
