"""The engine that runs an image method and its models on rows, and returns explanations."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

import torch

from datamodules.messages import Skipped, UserError, counted, log, require
from datamodules.vision.decoding import ImageFormat
from datamodules.vision.source import ImageRow
from explainers.core.digests import content_seed
from explainers.core.engine import ClassifiedQuery, Engine
from explainers.core.runtime.batching import batched
from explainers.core.runtime.hardware import Hardware
from explainers.image.classifiers.classifier import LoadedImageClassifier
from explainers.image.classifiers.loading import load_image_classifier
from explainers.image.cvc import ClassToClass
from explainers.image.inputs import ImagePredictor, KeepMasks
from explainers.image.method import ImageQuery, Method
from explainers.image.models import MethodModels
from explainers.image.piece import Piece
from explainers.image.records import ImageCounterfactual, ImageExplanation
from explainers.image.regions.method import RegionMethod
from explainers.image.settings import ImageClassifierOptions, ImageModels, ImageSettings
from lightning_modules.pretrained import without_progress_bars

_WEAK_VAE = 0.8
"""A VAE is called weak if its reconstructions keep the class of less than this share of the images."""


class ImageEngine(Engine[ImageRow, torch.Tensor, ImageSettings, ImageExplanation]):
    record_type = ImageExplanation
    predictor: ImagePredictor

    def __init__(
        self, classifier: LoadedImageClassifier, models: MethodModels, settings: ImageSettings, name: str
    ) -> None:
        """Prepare the method for a classifier. `name` is what the user called the classifier."""
        self.classifier, self.models = classifier, models
        self._masks = self._masks_of(settings)  # This reports a bad mask before the slow work.
        self._make_method = models.prepare(classifier)
        predictor = ImagePredictor(classifier, name, models.any_size)
        super().__init__(predictor, settings, (4 if models.any_size else 32) * classifier.hardware.scale)
        if models.sources.train_data is not None:
            predictor.label_check.on_sample(models.training_rows.rows, predictor.probabilities, "training images")

    @classmethod
    def load(
        cls,
        source: object,
        options: ImageClassifierOptions,
        sources: ImageModels,
        image_format: ImageFormat,
        settings: ImageSettings,
        hardware: Hardware,
    ) -> Self:
        models = MethodModels(sources, image_format)
        with without_progress_bars():
            classifier = load_image_classifier(source, hardware, models.domain, options)
        return cls(classifier, models, settings, source if isinstance(source, str) else "")

    def _masks_of(self, settings: ImageSettings) -> KeepMasks | None:
        if settings.keep_mask is None:
            return None
        require(
            self.models.name not in ("piece", "nearest"),
            f"--method {self.models.name} replaces the whole image, so it cannot obey --keep_mask. Use regions or cvc.",
        )
        return KeepMasks(settings.keep_mask)

    def prepare(self) -> None:
        if self.settings.keep_mask is not (self._masks and self._masks.source):
            self._masks = self._masks_of(self.settings)
        self.method = self._make_method(self.settings)

    def identity(self, rows: Sequence[ImageRow]) -> dict[str, object]:
        return self.models.identity() | {"keep_mask": self._masks and self._masks.digest} | super().identity(rows)

    def preview(self, rows: Sequence[ImageRow]) -> None:
        """Log how many of these images keep their class when the VAE reconstructs them."""
        if not isinstance(self.method, ClassToClass):
            return
        images = []
        for row in rows:
            with suppress(Skipped):
                images.append(self.predictor.read(row))
        if images:
            kept = self.hardware.within_memory(self.method.count_class_preserved, torch.stack(images))
            weak = kept < _WEAK_VAE * len(images)
            advice = " That is weak. If results are poor, train the VAE for longer." if weak else ""
            share = f"{kept} of {counted(len(images), 'image')} ({kept / len(images):.0%})"
            log.info("The VAE's reconstruction keeps the class of %s.%s", share, advice)

    def timing(self) -> dict[str, float]:
        timing = dict(super().timing())
        if isinstance(self.method, Piece):
            timing["inversion_seconds"] = self.method.inversion_seconds
        if isinstance(self.method, RegionMethod):
            timing |= {"passes": self.method.scorer.passes, "classifier_seconds": self.method.scorer.seconds}
        return timing

    async def search(self, query: ClassifiedQuery[ImageRow, torch.Tensor, ImageExplanation]) -> ImageExplanation:
        pixels, target, device = query.input, query.target, self.hardware.device
        try:
            kept = self._masks.of(query.row, pixels.shape[1:]).to(device) if self._masks else None
        except UserError as error:
            raise Skipped(str(error)) from None
        seed = content_seed(self.settings.seed, pixels.numpy().tobytes())
        probability = query.probabilities[target]
        image = ImageQuery(pixels.to(device), query.source, target, probability, seed, kept, query.budget)
        ((found, reason),) = await batched(self._search_together, [image])
        return replace(query.record, status="found" if found else "not_found", reason=reason, counterfactuals=found)

    @torch.no_grad()
    def _search_together(self, queries: list[ImageQuery]) -> list[tuple[tuple[ImageCounterfactual, ...], str | None]]:
        """Return each query's counterfactuals, and the reason if it has none."""
        results = zip(queries, self.method.search(queries), strict=True)
        return [(tuple(found), None if found else _failure(self.method, query)) for query, found in results]


def _failure(method: Method, query: ImageQuery) -> str:
    """Return why a query has no counterfactual. Its mask is the cause only if a search without it finds one."""
    is_masked = query.kept is not None and query.kept.any()
    if is_masked and query.budget.limit is None and method.search([replace(query, kept=None)])[0]:
        return "The method finds a counterfactual only if it may change what --keep_mask protects. Protect less."
    return method.failure(query)
