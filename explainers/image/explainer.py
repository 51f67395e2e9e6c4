"""The image explainer, as Python programs use it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, Self

from PIL import Image
from torch import nn

from datamodules.messages import python_argument_names, require
from datamodules.vision.decoding import ImageFormat, PictureReader
from datamodules.vision.source import DEFAULT_ROOT, ImageRow
from explainers.core.engine import Query
from explainers.core.explainer import Explainer
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import from_preset
from explainers.image.engine import ImageEngine
from explainers.image.inputs import as_picture
from explainers.image.records import ImageExplanation
from explainers.image.settings import (
    DEFAULT_FEATURE_MODEL,
    PRESETS,
    AnyImage,
    ImageClassifierOptions,
    ImageModels,
    OwnImageMethod,
    Source,
)


class CVC(Explainer[ImageRow, ImageExplanation]):
    """Finds a small change to an image that makes a classifier answer differently. Make one with `load`.

    Several threads may share an instance. They take turns at its models.
    """

    _engine: ImageEngine

    @classmethod
    @python_argument_names()
    def load(
        cls,
        classifier: Source | nn.Module | Mapping[str, object] | tuple[object, object] | Callable[..., object],
        c2c_vae: Source = None,
        *,
        method: str | OwnImageMethod | None = None,
        train_data: Source = None,
        gan: Source = None,
        feature_model: str | os.PathLike[str] = DEFAULT_FEATURE_MODEL,
        root: str = DEFAULT_ROOT,
        labels: Sequence[str] | None = None,
        focus: str | None = None,
        threshold: float | None = None,
        activation: Literal["auto", "softmax", "sigmoid", "none"] = "auto",
        architecture: str | None = None,
        normalize: str | Sequence[str | float] | Sequence[Sequence[float]] | None = None,
        size: int | Sequence[int] | None = None,
        bits: int = ImageFormat.bits,
        background: str = ImageFormat.background,
        preset: str = "default",
        accelerator: Literal["auto", "cpu", "gpu", "cuda", "mps"] = "auto",
        precision: Literal["auto", 32, "32", "32-true", "bf16-mixed", "16-mixed", "int8"] = "auto",
        batch_size: int | None = None,
        **settings: object,
    ) -> Self:
        """Load the models. The arguments are the flags of `explain.py image`, and each setting overrides the preset.

        In memory, `classifier` may be a state dict, an `nn.Module` from tensors to logits, or a function from a
        float32 array (N, C, H, W) in [0, 1] to probabilities. `method` may be a function, and `keep_mask` an image.
        """
        search_settings = from_preset(PRESETS, preset, settings)
        options = ImageClassifierOptions(
            labels=labels,
            focus=focus,
            threshold=threshold,
            activation=activation,
            architecture=architecture,
            normalize=normalize,  # type: ignore[arg-type]
            size=size,  # type: ignore[arg-type]
        )
        sources = ImageModels(c2c_vae, gan, train_data, root, method, feature_model)
        image_format, hardware = (
            ImageFormat(bits=bits, background=background),
            Hardware(accelerator, precision, batch_size),
        )
        return cls(ImageEngine.load(classifier, options, sources, image_format, search_settings, hardware))

    @python_argument_names()
    def explain(self, image: AnyImage, target: str | None = None, **settings: object) -> ImageExplanation:
        """Find counterfactuals of one image, toward the class `target` or else the second likeliest class.

        `image` is a path, a PIL image, or an array or tensor (C, H, W) of bytes or of floats in [0, 1]. The `settings`
        apply to this call only.
        """
        require(is_one_image(image), "explain takes one image. For several, use explain_many.")
        return self._explain(next(image_queries([image], self._engine.models.image_format)), target, settings)

    @python_argument_names()
    def explain_many(
        self,
        images: Iterable[AnyImage],
        target: str | None = None,
        *,
        ids: Iterable[object] | None = None,
        labels: Iterable[object] | None = None,
        **settings: object,
    ) -> Iterator[ImageExplanation]:
        """Yield an explanation for each image, lazily and in order. The work is batched across images.

        `ids` and `labels` give each image's id and true label, which are stored in its record.
        """
        require(is_several_images(images), "explain_many takes several images. For one, use explain.")
        queries = image_queries(images, self._engine.models.image_format)
        return self._explain_many(images, queries, target, ids, labels, settings)


def is_one_image(given: object) -> bool:
    return not isinstance(given, list | tuple) and getattr(given, "ndim", 0) < 4


def is_several_images(given: object) -> bool:
    return not isinstance(given, str | os.PathLike | Image.Image)


def image_queries(images: Iterable[AnyImage], layout: ImageFormat) -> Iterator[Query[ImageRow]]:
    reader = PictureReader(layout)
    for number, image in enumerate(images):
        path = Path(image) if isinstance(image, str | os.PathLike) else None
        yield Query(ImageRow(str(number), None, partial(as_picture, image, reader), path))
