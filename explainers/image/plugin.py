"""A user's own image method. What it returns is verified like our own candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from datamodules.messages import UserError
from datamodules.pictures import Shape, to_bytes
from explainers.core.plugins import Plugin
from explainers.image.classifiers.classifier import ImageClassifier
from explainers.image.diversity import visibly_different
from explainers.image.inputs import as_picture
from explainers.image.method import ImageQuery, to_array
from explainers.image.records import ImageCounterfactual

FORM = (
    "def change(image: np.ndarray, prediction: str, target: str) -> list[np.ndarray], "
    "where each image is (C, H, W) in [0, 1] and has the query's size"
)


@dataclass(frozen=True)
class OwnMethod:
    classifier: ImageClassifier
    plugin: Plugin
    count: int

    def failure(self, query: ImageQuery) -> str:
        return "The classifier gives the target class to none of the images that the method returned."

    def search(self, queries: Sequence[ImageQuery]) -> list[list[ImageCounterfactual]]:
        return [self._search(query) for query in queries]

    def _search(self, query: ImageQuery) -> list[ImageCounterfactual]:
        names = (self.classifier.classes[number] for number in (query.source, query.target))
        with torch.inference_mode(False), torch.enable_grad():  # It may well descend a gradient.
            returned = self.plugin(to_array(query.pixels), *names)
        if not isinstance(returned, list | tuple) and getattr(returned, "ndim", 0) != 4:
            raise self.plugin.misbehaved(f"returned a {type(returned).__name__}, not a list of images")
        if not len(returned):
            return []
        images = torch.stack([self._as_bytes(image, query) for image in returned])
        answers = self.classifier.probabilities(images)
        accepted = self.classifier.decision.wins(answers, answers.new_full((len(answers),), query.target).long())
        images, reached = images[accepted], answers[accepted, query.target].tolist()
        return [
            ImageCounterfactual(to_array(images[one]), reached[one]) for one in visibly_different(images, self.count)
        ]

    def _as_bytes(self, image: object, query: ImageQuery) -> torch.Tensor:
        shape = Shape(*query.pixels.shape)
        try:
            picture = as_picture(image)
        except UserError as error:
            raise self.plugin.misbehaved(f"returned something unusable ({str(error).removesuffix('.')})") from None
        if (picture.height, picture.width) != shape[1:]:
            raise self.plugin.misbehaved(
                f"returned an image {picture.width} wide and {picture.height} high for one that is {shape}"
            )
        pixels = torch.from_numpy(to_bytes(picture, shape)).to(query.pixels.device)
        return pixels if query.kept is None else query.pixels.where(query.kept, pixels)
