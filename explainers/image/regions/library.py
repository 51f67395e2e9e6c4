"""The training images as guides, described by a pretrained vision transformer. Their features are kept on disk."""

import errno
import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import torch
from filelock import FileLock
from huggingface_hub import cached_assets_path
from rich.console import Console
from rich.progress import track
from torch.nn.functional import normalize
from transformers import AutoModel

from datamodules.labels import name_key
from datamodules.messages import UserError, counted, log, require
from explainers.core.digests import digest, weights_digest
from explainers.core.runtime.batching import chunks
from explainers.core.runtime.hardware import Hardware
from explainers.core.runtime.inference import for_inference
from explainers.image.classifiers.classifier import LoadedImageClassifier
from explainers.image.inputs import Resizer, probabilities_of
from explainers.image.regions.geometry import framed
from explainers.image.training_images import TrainingRows, members_by_class
from lightning_modules.pretrained import load_model, without_progress_bars
from lightning_modules.training.shared_files import write_whole

PATCHES = 14
"""Along a side."""
_DIMENSIONS = 24
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class FeatureModel:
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
        """(pictures, patches, features) of the frames of (C, H, W) bytes."""
        side = PATCHES * self.model.config.patch_size
        images = torch.stack([framed(one.to(self.hardware.device), side) for one in pictures])
        with self.hardware.approximately():
            return self.model(standardized(images)).last_hidden_state[:, -(PATCHES**2) :].float()


def standardized(images: torch.Tensor) -> torch.Tensor:
    """By ImageNet's colours."""
    mean, deviation = images.new_tensor([_MEAN, _DEVIATION])[..., None, None]
    return (images - mean) / deviation


def principal_axes(patches: torch.Tensor) -> torch.Tensor:
    """(features, dimensions): those along which the patches of one picture differ most."""
    centred = (patches - patches.mean(dim=1, keepdim=True)).flatten(0, 1).cpu()
    return torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -_DIMENSIONS:].contiguous()


def picture_features(patches: torch.Tensor, axes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each picture's mean feature, and its (dimensions, side, side) map of parts.

    The mean holds what all patches share, such as the class. Without it a leaf's rim meets a rim, sick or healthy.
    """
    means = patches.mean(dim=1)
    parts = normalize((patches - means[:, None]) @ axes.to(patches.device), dim=-1)
    return normalize(means, dim=-1), parts.mT.unflatten(-1, (math.isqrt(parts.shape[1]), -1))


_FORMAT = 1
_ROWS_OF_A_FILE = 64
_SAMPLE = 48
"""Of images, for the principal axes."""

Tensors = dict[str, torch.Tensor]


@contextmanager
def _writing_the_cache() -> Iterator[None]:
    """No flag names this folder, so the message must say what moves it."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.EROFS, errno.EACCES):
            raise
        raise UserError(
            f"The training images' features cannot be kept in {error.filename} ({error.strerror}). "
            "Set HF_ASSETS_CACHE to a folder that you can write to."
        ) from None


class Library:
    def __init__(self, training: TrainingRows, classifier: LoadedImageClassifier, model: FeatureModel) -> None:
        self.rows, self.model, self._fit = training.rows, model, Resizer.of(classifier, any_size=True, quiet=True)
        key = (
            _FORMAT,
            model.digest,
            model.hardware.transformer_precision,
            self._fit.channels,
            self._fit.size,
            training.digest,
        )
        with _writing_the_cache():
            self.folder = Path(cached_assets_path("counterfoil", "features", digest([repr(key).encode()])))
        if not (self.folder / "axes.pt").exists():
            log.info(
                "Describing %s, once. The features go to %s.", counted(len(self.rows), "training image"), self.folder
            )
        self.axes = self._stored("axes", lambda: self._axes(training.name))["axes"]
        starts, console = range(0, len(self.rows), _ROWS_OF_A_FILE), Console(stderr=True)
        shown = track(starts, "Training images", console=console, transient=True, disable=not console.is_terminal)
        self.files = [self._stored(str(start), lambda start=start: self._describe(start)) for start in shown]  # type: ignore[misc]
        self.means = torch.cat([file["means"] for file in self.files]).float()
        readable = torch.cat([file["readable"] for file in self.files])
        classes = self._classes(classifier).where(readable, -1)
        self.members = members_by_class(classes, classifier.class_count)
        self._centres = torch.stack([self.means[one].sum(dim=0) / max(1, len(one)) for one in self.members])
        scatter = self.means[readable].T.cov(correction=0)
        self._precision = (scatter + (scatter.diagonal().mean() + 1e-8) * torch.eye(len(scatter))).inverse()

    def pixels(self, place: int) -> torch.Tensor:
        try:
            return torch.from_numpy(self._fit(self.rows[place].open()))
        except UserError as error:
            raise UserError(f"{self.rows[place].path or self.rows[place].id} of --train_data: {error}") from None

    def nearest(self, mean: torch.Tensor, target: int, count: int) -> tuple[list[int], torch.Tensor]:
        """The places of a class's images whose mean features are nearest, and their maps of parts."""
        members = self.members[target]
        order = (self.means @ mean.cpu())[members].argsort(descending=True, stable=True)
        places = members[order[:count]].tolist()
        maps = [self.files[place // _ROWS_OF_A_FILE]["parts"][place % _ROWS_OF_A_FILE] for place in places]
        return places, torch.stack(maps).to(mean)

    def evidence(self, source: int, target: int) -> torch.Tensor:
        """The direction among mean features that tells two classes apart: a regularized linear discriminant."""
        return self._precision @ (self._centres[target] - self._centres[source])

    def _stored(self, name: str, compute: Callable[[], Tensors]) -> Tensors:
        """Several processes may ask at once, and a run may be killed half way."""
        path = self.folder / f"{name}.pt"
        if not path.exists():
            with _writing_the_cache(), FileLock(self.folder / "lock"):
                if not path.exists():
                    torch.save(self.model.hardware.within_memory(compute), file := BytesIO())
                    write_whole(path, file.getvalue())
        return torch.load(path, mmap=True, weights_only=True)

    def _readable(self, places: Sequence[int], say: bool = False) -> Iterator[tuple[int, torch.Tensor]]:
        for place in places:
            try:
                yield place, self.pixels(place)
            except UserError as error:
                if say:
                    log.warning("Skipped %s", error)

    def _patches(self, places: Sequence[int], say: bool = False) -> Iterator[tuple[list[int], torch.Tensor]]:
        hardware = self.model.hardware
        for batch in chunks(self._readable(places, say), hardware.share_of(4 * hardware.scale)):
            yield [place for place, _ in batch], self.model.patches([pixels for _, pixels in batch])

    def _axes(self, name: str) -> Tensors:
        sample = [patches for _, patches in self._patches(range(0, len(self.rows), -(-len(self.rows) // _SAMPLE)))]
        require(sample, f"{name} has no image that can be read.")
        return {"axes": principal_axes(torch.cat(sample))}

    def _describe(self, start: int) -> Tensors:
        places = range(start, min(start + _ROWS_OF_A_FILE, len(self.rows)))
        file = {
            "readable": torch.zeros(len(places), dtype=torch.bool),
            "means": torch.zeros(len(places), len(self.axes), dtype=torch.half),
            "parts": torch.zeros(len(places), self.axes.shape[1], PATCHES, PATCHES, dtype=torch.half),
        }
        for batch, patches in self._patches(places, say=True):
            rows = torch.tensor(batch) - start
            file["readable"][rows] = True
            file["means"][rows], file["parts"][rows] = (
                one.cpu().half() for one in picture_features(patches, self.axes)
            )
        return file

    def _classes(self, classifier: LoadedImageClassifier) -> torch.Tensor:
        """By the labels where they name the classifier's classes, and else by its predictions."""
        numbers = {name_key(name): number for number, name in enumerate(classifier.classes)}
        labels = [name_key(row.label or "") for row in self.rows]
        if numbers.keys() <= {*labels}:
            return torch.tensor([numbers.get(label, -1) for label in labels])
        log.info("The training images' labels do not name all the classes, so the classifier sorts them.")
        classes = torch.full((len(self.rows),), -1)
        for batch in chunks(self._readable(range(len(self.rows))), classifier.batch_size):
            answers = probabilities_of(classifier, [pixels for _, pixels in batch])
            classes[[place for place, _ in batch]] = torch.tensor(
                [classifier.decision.top_two(one)[0] for one in answers]
            )
        return classes
