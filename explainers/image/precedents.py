"""Training images as precedents, which are compared by their mean DINOv2 features."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from datamodules.vision.decoding import to_levels
from explainers.core.precedents import TrainingSet
from explainers.core.runtime.batching import chunks
from explainers.core.runtime.feature_cache import unit_vectors
from explainers.image.drawing import as_image, shrunk, stretched
from explainers.image.inputs import Resizer
from explainers.image.method import to_array
from explainers.image.records import ImageExplanation
from explainers.image.regions.library import FeatureModel, TrainingFeatures, picture_features
from explainers.image.training_images import TrainingRows
from explainers.runs.kind import Results

_SAMPLE, _THUMBNAIL = 20, 112
_COMPARED_SIDE, _MOST_DIFFERENCE = 32, 0.04
"""Two pictures are copies if, at this size, no pixel differs by more than this. Resizing and JPEG change less."""


class TrainingPictures(TrainingSet[ImageExplanation]):
    def __init__(self, results: Results[ImageExplanation], training: TrainingRows, model: FeatureModel) -> None:
        # If the inputs all have one size, the classifier imposed it, and saw its training images in that size too.
        sample = islice((record for record in results.explanations() if record.prediction), _SAMPLE)
        shapes = {results.load_files(record).image.shape for record in sample}
        channels, *size = max(shapes)
        resize = Resizer(channels, (size[0], size[1]) if len(shapes) == 1 else None, quiet=True)
        self.index = TrainingFeatures(training, resize, model)
        self.ids, self.features = [row.id for row in training.rows], unit_vectors(self.index.means).numpy()
        readable = self.index.readable.tolist()
        self.labels = [row.label if is_read else None for row, is_read in zip(training.rows, readable, strict=True)]

    def distances(self, explanations: Sequence[ImageExplanation]) -> NDArray[np.floating]:
        model = self.index.model

        def embedded() -> torch.Tensor:
            pictures = (torch.from_numpy(to_levels(record.image)) for record in explanations)
            batches = chunks(pictures, model.hardware.reduced_budget(4 * model.hardware.scale))
            return torch.cat([picture_features(model.patches(batch), self.index.axes)[0].cpu() for batch in batches])

        return np.asarray(1 - model.hardware.within_memory(embedded).numpy() @ self.features.T)

    def is_copy(self, explanation: ImageExplanation, index: int) -> bool:
        if not self.index.readable[index]:
            return False
        pictures = (explanation.image, to_array(self.index.pixels(index)))
        first, second = (stretched(picture, _COMPARED_SIDE, _COMPARED_SIDE) for picture in pictures)
        return bool(np.abs(first - second).max() <= _MOST_DIFFERENCE)

    def cells(self, index: int) -> Mapping[str, object]:
        row = self.index.rows[index]
        return {"image": str(row.path or row.id)}

    def shown(self, index: int, folder: Path, beside: ImageExplanation | None = None) -> Mapping[str, str]:
        if not (path := folder / f"{index:06d}.jpg").exists():
            folder.mkdir(exist_ok=True)
            as_image(shrunk(to_array(self.index.pixels(index)), _THUMBNAIL)).save(path, quality=70)
        return {"image": f"{folder.name}/{path.name}"}
