"""The index of the training images that serve as guides. A vision transformer's features of them are kept on disk."""

import math
import os
from collections.abc import Iterator, Sequence
from functools import partial

import torch
from torch.nn.functional import normalize
from transformers import AutoModel

from datamodules.labels import name_key
from datamodules.messages import UserError, counted, log, require
from explainers.core.digests import weights_digest
from explainers.core.runtime.batching import chunks
from explainers.core.runtime.feature_cache import FeatureCache, Tensors, with_progress
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.inference import for_inference
from explainers.image.classifiers.classifier import LoadedImageClassifier
from explainers.image.inputs import Resizer, probabilities_of
from explainers.image.regions.geometry import constant, framed, framed_mask
from explainers.image.subject import subject_mask
from explainers.image.training_images import TrainingRows, members_by_class
from lightning_modules.pretrained import load_model, without_progress_bars

PATCHES = 14
"""The number of patches along each side of a picture's frame."""
_DIMENSIONS = 24
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class FeatureModel:
    """A pretrained DINOv2 model that embeds the patches of pictures."""

    def __init__(self, source: str | os.PathLike[str], hardware: Hardware) -> None:
        with without_progress_bars():
            model = load_model(AutoModel, source, "--feature_model")
        require(
            model.config.model_type.startswith("dinov"),
            f"--feature_model {source} is a {model.config.model_type} model. Give one of the DINOv2 family.",
        )
        self.digest = weights_digest(model)
        self.model, self.hardware = for_inference(model, hardware), hardware

    @torch.no_grad()
    def patches(self, pictures: list[torch.Tensor]) -> torch.Tensor:
        """Return the (pictures, patches, features) embeddings of the frames of (C, H, W) byte images."""
        side = PATCHES * self.model.config.patch_size
        images = torch.stack([framed(picture.to(self.hardware.device), side) for picture in pictures])
        with self.hardware.reduced_precision():
            return self.model(standardized(images)).last_hidden_state[:, -(PATCHES**2) :].float()


def standardized(images: torch.Tensor) -> torch.Tensor:
    """Normalize images by ImageNet's channel means and standard deviations."""
    mean, deviation = (constant(values, images.device)[:, None, None] for values in (_MEAN, _DEVIATION))
    return (images - mean) / deviation


def principal_axes(patches: torch.Tensor) -> torch.Tensor:
    """Return the (features, dimensions) axes along which the patches within a picture differ most."""
    centred = (patches - patches.mean(dim=1, keepdim=True)).flatten(0, 1).cpu()
    return torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -_DIMENSIONS:].contiguous()


def picture_features(patches: torch.Tensor, axes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each picture's mean feature, and its map of parts: (dimensions, side, side) centred patch features.

    The mean holds what all patches share, such as the class. Once it is subtracted, a leaf's rim matches another rim,
    whether the leaf is sick or healthy.
    """
    means = patches.mean(dim=1)
    parts = normalize((patches - means[:, None]) @ axes.to(patches.device), dim=-1)
    return normalize(means, dim=-1), parts.mT.unflatten(-1, (math.isqrt(parts.shape[1]), -1))


_FORMAT = 2
_MASK_SIDE = 56
_ROWS_OF_A_FILE = 64
_SAMPLE = 48
"""The number of images from which the principal axes are computed."""


class TrainingFeatures:
    """The training images with their features, which are computed once and kept on disk."""

    def __init__(self, training: TrainingRows, resize: Resizer, model: FeatureModel) -> None:
        self.rows, self.model, self._resize, hardware = training.rows, model, resize, model.hardware
        key = (_FORMAT, model.digest, hardware.transformer_precision, resize.channels, resize.size, training.digest)
        cache = FeatureCache(key, hardware)
        self.folder = cache.folder
        if not (self.folder / "axes.pt").exists():
            log.info(
                "Describing %s, once. The features go to %s.", counted(len(self.rows), "training image"), self.folder
            )
        self.axes = cache.get("axes", lambda: self._axes(training.name))["axes"].to(hardware.device)
        starts = with_progress(range(0, len(self.rows), _ROWS_OF_A_FILE), "Training images")
        self.files = [cache.get(str(start), partial(self._embed, start)) for start in starts]
        self.means = torch.cat([file["means"] for file in self.files]).float()
        self.readable = torch.cat([file["readable"] for file in self.files])

    def pixels(self, index: int) -> torch.Tensor:
        try:
            return torch.from_numpy(self._resize(self.rows[index].open()))
        except UserError as error:
            raise UserError(f"{self.rows[index].path or self.rows[index].id} of --train_data: {error}") from None

    def _readable(self, indices: Sequence[int], warn: bool = False) -> Iterator[tuple[int, torch.Tensor]]:
        for index in indices:
            try:
                yield index, self.pixels(index)
            except UserError as error:
                if warn:
                    log.warning("Skipped %s", error)

    def _patches(
        self, indices: Sequence[int], warn: bool = False
    ) -> Iterator[tuple[list[int], list[torch.Tensor], torch.Tensor]]:
        hardware = self.model.hardware
        for batch in chunks(self._readable(indices, warn), hardware.reduced_budget(4 * hardware.scale)):
            pictures = [pixels for _, pixels in batch]
            yield [index for index, _ in batch], pictures, self.model.patches(pictures)

    def _axes(self, name: str) -> Tensors:
        sample = [patches for *_, patches in self._patches(range(0, len(self.rows), -(-len(self.rows) // _SAMPLE)))]
        require(sample, f"{name} has no image that can be read.")
        return {"axes": principal_axes(torch.cat(sample))}

    def _embed(self, start: int) -> Tensors:
        """Compute the features of the images that go into the cache file that begins at `start`."""
        indices = range(start, min(start + _ROWS_OF_A_FILE, len(self.rows)))
        file = {
            "readable": torch.zeros(len(indices), dtype=torch.bool),
            "means": torch.zeros(len(indices), len(self.axes), dtype=torch.half),
            "parts": torch.zeros(len(indices), self.axes.shape[1], PATCHES, PATCHES, dtype=torch.half),
            "subjects": torch.ones(len(indices), 1, _MASK_SIDE, _MASK_SIDE, dtype=torch.bool),
        }
        for batch, pictures, patches in self._patches(indices, warn=True):
            rows = torch.tensor(batch) - start
            for row, pixels, features in zip(rows, pictures, patches, strict=True):
                if (mask := subject_mask(pixels.to(features.device), features)) is not None:
                    file["subjects"][row] = framed_mask(mask, _MASK_SIDE).cpu() > 0.5
            file["readable"][rows] = True
            file["means"][rows], file["parts"][rows] = (
                features.cpu().half() for features in picture_features(patches, self.axes)
            )
        return file


class GuideIndex(TrainingFeatures):
    """The training images, searchable by class and similarity."""

    def __init__(self, training: TrainingRows, classifier: LoadedImageClassifier, model: FeatureModel) -> None:
        super().__init__(training, Resizer.of(classifier, any_size=True, quiet=True), model)
        classes = self._classes(classifier).where(self.readable, -1)
        self.members = members_by_class(classes, classifier.class_count)
        self._centres = torch.stack([self.means[indices].sum(dim=0) / max(1, len(indices)) for indices in self.members])
        scatter = self.means[self.readable].T.cov(correction=0)
        self._precision = (scatter + (scatter.diagonal().mean() + 1e-8) * torch.eye(len(scatter))).inverse()

    def nearest(self, mean: torch.Tensor, target: int, count: int) -> tuple[list[int], torch.Tensor]:
        """Return the indices of a class's images whose mean features are nearest, and their maps of parts."""
        members = self.members[target]
        order = (self.means @ mean.cpu())[members].argsort(descending=True, stable=True)
        indices = members[order[:count]].tolist()
        return indices, self._stored("parts", indices).to(mean)

    def subjects(self, indices: Sequence[int]) -> torch.Tensor:
        """Return the (images, 1, side, side) masks of the subjects in their frames. One without a subject is all 1."""
        return self._stored("subjects", indices).to(self.model.hardware.device).float()

    def _stored(self, name: str, indices: Sequence[int]) -> torch.Tensor:
        return torch.stack([self.files[index // _ROWS_OF_A_FILE][name][index % _ROWS_OF_A_FILE] for index in indices])

    def discriminant(self, source: int, target: int) -> torch.Tensor:
        """Return the direction among mean features that tells two classes apart: a regularized linear discriminant."""
        return self._precision @ (self._centres[target] - self._centres[source])

    def _classes(self, classifier: LoadedImageClassifier) -> torch.Tensor:
        """Return each image's class: its label if the labels name all the classes, and else the prediction."""
        numbers = {name_key(name): number for number, name in enumerate(classifier.classes)}
        labels = [name_key(row.label or "") for row in self.rows]
        if numbers.keys() <= {*labels}:
            return torch.tensor([numbers.get(label, -1) for label in labels])
        log.info("The training images' labels do not name all the classes, so the classifier sorts them.")
        classes = torch.full((len(self.rows),), -1)
        for batch in chunks(self._readable(range(len(self.rows))), classifier.batch_size):
            probabilities = probabilities_of(classifier, [pixels for _, pixels in batch])
            classes[[index for index, _ in batch]] = torch.tensor(
                [classifier.decision.top_two(scores)[0] for scores in probabilities]
            )
        return classes
