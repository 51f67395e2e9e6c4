"""An image method and its models put together, which turn rows into explanations."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import torch

from datamodules.messages import UserError, counted, log, require
from datamodules.vision.decoding import ImageFormat
from datamodules.vision.source import ImageRow
from explainers.core.classes import Decision
from explainers.core.digests import content_seed, weights_digest
from explainers.core.engine import Query
from explainers.core.identity import black_box_identity
from explainers.core.label_check import LabelCheck
from explainers.core.runtime.batching import chunks
from explainers.core.runtime.hardware import Hardware
from explainers.image.classifiers.classifier import ImageClassifier
from explainers.image.classifiers.loading import load_image_classifier
from explainers.image.cvc import ClassToClass
from explainers.image.inputs import KeepMasks, Resizer, probabilities_of
from explainers.image.method import ImageQuery, Method, to_array
from explainers.image.models import MethodModels
from explainers.image.piece import Piece
from explainers.image.records import ImageExplanation
from explainers.image.regions.method import Regions
from explainers.image.settings import ImageClassifierOptions, ImageModels, ImageSettings
from lightning_modules.pretrained import without_progress_bars

_WEAK_VAE = 0.8


class ImageEngine:
    def __init__(self, classifier: ImageClassifier, models: MethodModels, settings: ImageSettings, name: str) -> None:
        """`name` is what the user called the classifier."""
        self.classifier, self.models, self.settings, self.name = classifier, models, settings, name
        self._masks = self._masks_of(settings)
        self._make_method = models.prepare(classifier)
        self.method = self._make_method(settings)
        self._width = classifier.hardware.batch_size or (4 if models.any_size else 32) * classifier.hardware.scale
        self._fit = Resizer.of(classifier, models.any_size)
        self._searched, self._seconds = 0, 0.0
        self._turn = threading.RLock()
        """Threads take turns: a user's function may not be safe for several, and PIECE hooks into the network."""
        self.label_check = LabelCheck(self.classes, self.decision)
        if models.sources.train_data is not None:
            self.label_check.on_sample(models.training_rows.rows, self.probabilities, "training images")

    @classmethod
    def load(
        cls,
        source: object,
        options: ImageClassifierOptions,
        sources: ImageModels,
        layout: ImageFormat,
        settings: ImageSettings,
        hardware: Hardware,
    ) -> Self:
        models = MethodModels(sources, layout)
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

    @property
    def classes(self) -> list[str]:
        return list(self.classifier.classes)

    @property
    def decision(self) -> Decision:
        return self.classifier.decision

    def probabilities(self, rows: Sequence[ImageRow]) -> list[list[float] | None]:
        answers: dict[int, list[float]] = {}
        for places in chunks(range(len(rows)), self._width):
            images = {place: one for place in places if not isinstance(one := self._read(rows[place]), str)}
            found = self.classifier.hardware.within_memory(probabilities_of, self.classifier, list(images.values()))
            answers.update(zip(images, found, strict=True))
        return [answers.get(place) for place in range(len(rows))]

    def identity(self, rows: Sequence[ImageRow]) -> dict[str, object]:
        network, noise = self.classifier.network, self.classifier.noise
        return self.models.identity() | {
            "keep_mask": self._masks and self._masks.digest,
            "labels": self.classes,
            "classifier": black_box_identity(self.name, noise, self.probabilities, rows)
            if network is None
            else weights_digest(network),
        }

    def key(self, row: ImageRow) -> str:
        return row.id

    def check(self, rows: Sequence[ImageRow]) -> None:
        self.label_check.on_sample(rows, self.probabilities, "images")

    def preview(self, rows: Sequence[ImageRow]) -> None:
        """Says how well the VAE reconstructs."""
        if isinstance(self.method, ClassToClass) and (
            images := [one for one in map(self._read, rows) if not isinstance(one, str)]
        ):
            kept = self.classifier.hardware.within_memory(self.method.kept_by_reconstruction, torch.stack(images))
            weak = kept < _WEAK_VAE * len(images)
            advice = " That is weak. If results are poor, train the VAE for longer." if weak else ""
            share = f"{kept} of {counted(len(images), 'image')} ({kept / len(images):.0%})"
            log.info("The VAE's reconstruction keeps the class of %s.%s", share, advice)

    def timing(self) -> dict[str, float]:
        """Of all searches so far, without reading and writing the inputs' and the results' files."""
        timing = {"inputs": self._searched, "seconds": self._seconds}
        if isinstance(self.method, Piece):
            timing["inversion_seconds"] = self.method.inversion_seconds
        if isinstance(self.method, Regions):
            timing |= {"passes": self.method.judge.passes, "classifier_seconds": self.method.judge.seconds}
        return timing

    def explain(self, queries: Iterable[Query[ImageRow]]) -> Iterator[ImageExplanation]:
        return self._explain_all(self.method, self._masks, self.settings.seed, queries)

    def explainer_with(
        self, settings: ImageSettings
    ) -> Callable[[Iterable[Query[ImageRow]]], Iterator[ImageExplanation]]:
        """`explain`, with other settings."""
        masks = self._masks if settings.keep_mask is self.settings.keep_mask else self._masks_of(settings)
        return partial(self._explain_all, self._make_method(settings), masks, settings.seed)

    def _explain_all(
        self, method: Method, masks: KeepMasks | None, seed: int, queries: Iterable[Query[ImageRow]]
    ) -> Iterator[ImageExplanation]:
        for batch in chunks(queries, self._width):
            with self._turn:
                explanations = self.classifier.hardware.within_memory(self._explain, method, masks, seed, batch)
            yield from explanations

    def _read(self, row: ImageRow) -> torch.Tensor | str:
        """The bytes that the classifier is given, or why there are none."""
        try:
            return torch.from_numpy(self._fit(row.open()))
        except UserError as error:
            return str(error)

    @torch.no_grad()
    def _explain(
        self, method: Method, masks: KeepMasks | None, seed: int, batch: list[Query[ImageRow]]
    ) -> list[ImageExplanation]:
        classes, device = self.classifier.classes, self.classifier.hardware.device
        read = [query.refusal or self._read(query.row) for query in batch]
        records = [
            ImageExplanation(
                id=query.row.id, label=query.row.label, status="skipped", reason=one if isinstance(one, str) else None
            )
            for query, one in zip(batch, read, strict=True)
        ]
        images = {place: one for place, one in enumerate(read) if isinstance(one, torch.Tensor)}
        started, searched = time.perf_counter(), {}
        answers = probabilities_of(self.classifier, list(images.values()))
        for (place, pixels), probabilities in zip(images.items(), answers, strict=True):
            source, runner_up = self.classifier.decision.top_two(probabilities)
            target = runner_up if (chosen := batch[place].target) is None else chosen
            records[place] = replace(
                records[place],
                image=to_array(pixels),
                prediction=classes[source],
                probabilities=dict(zip(classes, probabilities, strict=True)),
                **self.decision.as_fields(classes),
                target=classes[target],
            )
            try:
                require(target != source, "It is in the target class already.")
                kept = masks.of(batch[place].row, pixels.shape[1:]).to(device) if masks else None
            except UserError as refusal:
                records[place] = replace(records[place], reason=str(refusal))
            else:
                own_seed = content_seed(seed, pixels.numpy().tobytes())
                searched[place] = ImageQuery(pixels.to(device), source, target, probabilities[target], own_seed, kept)
        for place, found in zip(searched, method.search(list(searched.values())) if searched else (), strict=True):
            records[place] = replace(
                records[place],
                status="found" if found else "not_found",
                reason=None if found else _failure(method, searched[place]),
                counterfactuals=tuple(found),
            )
        self._searched += len(searched)
        self._seconds += time.perf_counter() - started
        return records


def _failure(method: Method, query: ImageQuery) -> str:
    """Why a query has no counterfactual. Its mask is the cause only if a search without the mask finds one."""
    if query.kept is not None and query.kept.any() and method.search([replace(query, kept=None)])[0]:
        return "The method finds a counterfactual only if it may change what --keep_mask protects. Protect less."
    return method.failure(query)
