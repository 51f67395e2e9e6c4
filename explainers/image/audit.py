"""The audit of an image classifier."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self

import torch

from datamodules.messages import python_argument_names, require
from datamodules.vision.decoding import ImageFormat, Shape, picture_digest
from datamodules.vision.source import DEFAULT_ROOT, ImageRow
from explainers.audit.engine import AuditEngine, Variant
from explainers.core.digests import content_seed
from explainers.core.engine import ClassifiedQuery
from explainers.core.explainer import Explainer, with_ids_and_labels
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import overridden, taken_from
from explainers.image.backgrounds import Backgrounds
from explainers.image.checks import BACKGROUND, TRANSFORMS, ImageAuditSettings
from explainers.image.classifiers.loading import load_image_classifier
from explainers.image.classifiers.model import Domain
from explainers.image.explainer import image_queries, is_one_image, is_several_images
from explainers.image.fingerprint import fingerprint
from explainers.image.inputs import ImagePredictor
from explainers.image.method import to_array
from explainers.image.records import AuditedImage, ImageVariant
from explainers.image.regions.library import FeatureModel
from explainers.image.settings import DEFAULT_FEATURE_MODEL, AnyImage, ImageClassifierOptions, Source
from explainers.image.training_images import TrainingRows, domain_of
from lightning_modules.pretrained import without_progress_bars

_IMAGES_TOGETHER = 4
_USUAL_SHAPE = Shape(3, 224, 224)


class ImageAuditEngine(AuditEngine[ImageRow, torch.Tensor, ImageAuditSettings, AuditedImage]):
    record_type = AuditedImage
    predictor: ImagePredictor
    changed_since_revision_1 = False

    def __init__(self, predictor: ImagePredictor, settings: ImageAuditSettings, pool: Sequence[ImageRow]) -> None:
        """`pool` has the images whose backgrounds are tried."""
        most_rows = _IMAGES_TOGETHER * predictor.hardware.scale
        super().__init__(predictor, settings, settings.enabled, settings.checks or (), most_rows)
        self.is_known_by_weights = predictor.classifier.network is not None and predictor.name.endswith(".ckpt")
        self._feature_model = cache(lambda: FeatureModel(str(settings.feature_model), predictor.hardware))
        self.backgrounds = Backgrounds(predictor, pool, self._feature_model, settings.seed)

    @classmethod
    def load(
        cls,
        source: object,
        options: ImageClassifierOptions,
        settings: ImageAuditSettings,
        layout: ImageFormat,
        hardware: Hardware,
        inputs: Sequence[ImageRow] = (),
    ) -> Self:
        """Load the classifier. One without class names or a size gets those of --train_data, or else of the inputs."""
        training = None if settings.train_data is None else TrainingRows(settings.train_data, settings.root, layout)

        def domain(shape: Shape | None) -> Domain:
            if training or inputs:
                return training.domain(shape) if training else domain_of("--input", inputs, (), shape)
            return Domain("The audit", shape._replace(channels=shape.channels or 3) if shape else _USUAL_SHAPE, ())

        with without_progress_bars():
            classifier = load_image_classifier(source, hardware, domain, options)
        predictor = ImagePredictor(classifier, source if isinstance(source, str) else "", any_size=True)
        return cls(predictor, settings, training.rows if training else inputs)

    def identity(self, rows: Sequence[ImageRow]) -> dict[str, object]:
        identity = super().identity(rows)
        if BACKGROUND in self.check_names:
            pool = None if self.settings.train_data is None else fingerprint(self.backgrounds.rows)
            identity |= {"train_data": pool, "feature_model": Path(str(self.settings.feature_model)).name}
        return identity

    def with_backgrounds_of(self, rows: Sequence[ImageRow]) -> Self:
        engine = copy(self)
        engine.backgrounds = Backgrounds(self.predictor, rows, self._feature_model, self.settings.seed)
        return engine

    def variants(self, row: ImageRow) -> list[Variant[torch.Tensor]]:
        pixels = self.predictor.read(row)
        seed = content_seed(self.settings.seed, pixels.numpy().tobytes())
        variants = [
            Variant(image, ImageVariant(image, 0.0, check=name, value=value))
            for name in self.check_names
            if name in TRANSFORMS
            for value, image in TRANSFORMS[name](pixels, seed)
            if not torch.equal(image, pixels)
        ]
        for placed in self.backgrounds.of(row, pixels, seed) if BACKGROUND in self.check_names else ():
            found = ImageVariant(
                placed.pixels, 0.0, check=BACKGROUND, value=placed.class_name, guide_id=placed.source_id
            )
            variants.append(Variant(placed.pixels, found, f"that of {placed.source_id}", placed.is_control))
        return variants

    def checks_of_variants(self, row: ImageRow) -> list[str]:
        """Every check once, since choosing the backgrounds may need the classifier that has just failed."""
        return list(self.check_names)

    async def search(self, query: ClassifiedQuery[ImageRow, torch.Tensor, AuditedImage]) -> AuditedImage:
        record = await super().search(query)
        flips = tuple(replace(found, image=to_array(found.image)) for found in record.counterfactuals)
        return replace(record, counterfactuals=flips, digest=picture_digest(query.row.open()))


class ImageAudit(Explainer[ImageRow, AuditedImage]):
    """Finds where an image classifier flips although the picture shows the same. Make one with `load`."""

    _engine: ImageAuditEngine

    def __init__(self, engine: ImageAuditEngine, layout: ImageFormat) -> None:
        super().__init__(engine)
        self._layout = layout

    @classmethod
    @python_argument_names()
    def load(
        cls,
        classifier: object,
        *,
        checks: Sequence[str] | None = None,
        train_data: Source = None,
        feature_model: Source = DEFAULT_FEATURE_MODEL,
        root: str = DEFAULT_ROOT,
        seed: int = 0,
        accelerator: Literal["auto", "cpu", "gpu", "cuda", "mps"] = "auto",
        batch_size: int | None = None,
        **options: Any,
    ) -> Self:
        """Load the classifier, which may be any that `CVC.load` takes.

        The arguments are the flags of `explain.py audit image`. The `options` are the classifier's, such as `labels`.
        """
        settings, hardware = (
            ImageAuditSettings(checks, train_data, root, feature_model, seed),
            Hardware(accelerator, 32, batch_size),
        )
        layout = ImageFormat(**taken_from(options, ImageFormat))
        chosen = overridden(ImageClassifierOptions(), options)
        return cls(ImageAuditEngine.load(classifier, chosen, settings, layout, hardware), layout)

    @python_argument_names()
    def audit(self, image: AnyImage) -> AuditedImage:
        """The audit of one image. The check `background` applies only with `train_data`."""
        require(is_one_image(image), "audit takes one image. For several, use audit_many.")
        return self._explain(next(image_queries([image], self._layout)), None, {})

    @python_argument_names()
    def audit_many(
        self, images: Iterable[AnyImage], labels: Iterable[object] | None = None, *, ids: Iterable[object] | None = None
    ) -> Iterator[AuditedImage]:
        """A record for each image, computed lazily, in order and in batches.

        Without `train_data`, the check `background` takes its backgrounds from these images, which are listed first.
        """
        require(is_several_images(images), "audit_many takes several images. For one, use audit.")
        engine, queries = self._engine, image_queries(images, self._layout)
        if engine.settings.train_data is not None or BACKGROUND not in engine.check_names:
            return self._explain_many(images, queries, None, ids, labels, {})
        listed = list(with_ids_and_labels(queries, images, "images", ids, labels))
        audit = type(self)(engine.with_backgrounds_of([query.row for query in listed]), self._layout)
        return audit._explain_many(listed, listed, None, None, None, {})
