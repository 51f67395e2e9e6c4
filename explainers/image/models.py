"""Loading what each image method needs beside the classifier, and building the method, which may be a user's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import cast

import torch

from datamodules.messages import UserError, require
from datamodules.vision.decoding import ImageFormat, Shape, to_bytes
from explainers.core.digests import digest, weights_digest
from explainers.core.plugins import Plugin
from explainers.image.classifiers.classifier import LoadedImageClassifier
from explainers.image.classifiers.model import Domain
from explainers.image.cvc import ClassToClass
from explainers.image.inputs import as_picture
from explainers.image.method import ImageQuery, Method, to_array, visibly_different
from explainers.image.piece import Piece
from explainers.image.records import ImageCounterfactual
from explainers.image.regions.library import FeatureModel, GuideIndex
from explainers.image.regions.method import RegionMethod
from explainers.image.settings import METHODS, ImageModels, ImageSettings
from explainers.image.training_images import ImageNeighbours, NearestUnlikeNeighbour, TrainingImages, TrainingRows
from lightning_modules.c2c_vae import C2CVAE
from lightning_modules.gan import GAN
from lightning_modules.vae import VAE

_SIGNATURE = (
    "def change(image: np.ndarray, prediction: str, target: str) -> list[np.ndarray], "
    "where each image is (C, H, W) in [0, 1] and has the query's size"
)


@dataclass(frozen=True)
class PluginMethod:
    """A user's function as a method. Only the images that the classifier gives the target class are kept."""

    classifier: LoadedImageClassifier
    plugin: Plugin
    count: int

    def failure(self, query: ImageQuery) -> str:
        return "The classifier gives the target class to none of the images that the method returned."

    def search(self, queries: Sequence[ImageQuery]) -> list[list[ImageCounterfactual]]:
        return [self._search(query) for query in queries]

    def _search(self, query: ImageQuery) -> list[ImageCounterfactual]:
        names = (self.classifier.classes[number] for number in (query.source, query.target))
        with torch.inference_mode(False), torch.enable_grad():  # The user's function may need gradients.
            returned = self.plugin(to_array(query.pixels), *names)
        if not isinstance(returned, list | tuple) and getattr(returned, "ndim", 0) != 4:
            raise self.plugin.misbehaved(f"returned a {type(returned).__name__}, not a list of images")
        if not (returned := [image for image in returned if query.budget.take(1)]):
            return []
        images = torch.stack([self._as_bytes(image, query) for image in returned])
        probabilities = self.classifier.probabilities(images)
        accepted = self.classifier.decision.wins(
            probabilities, probabilities.new_full((len(probabilities),), query.target).long()
        )
        images, target_probabilities = images.cpu()[accepted], probabilities[accepted, query.target].tolist()
        return [
            ImageCounterfactual(to_array(images[index]), target_probabilities[index])
            for index in visibly_different(images, self.count)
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


MethodMaker = Callable[[ImageSettings], Method]


class MethodModels:
    """The checkpoints and the training data of the chosen method."""

    def __init__(self, sources: ImageModels, image_format: ImageFormat) -> None:
        self.sources, self.image_format = sources, image_format
        self.name = method = sources.chosen_method()
        self.plugin = None if method in METHODS else Plugin.load(method, "--method", _SIGNATURE)
        self.any_size = method == "regions" or self.plugin is not None
        """Whether the method takes images of any size."""
        self.generative: dict[str, C2CVAE | GAN] = {}
        """The generative model, by its flag. Outside cvc, a C2C-VAE only gives the classifier classes and a shape."""
        if method == "piece":
            self.generative["gan"] = GAN.load(str(sources.gan))
        elif sources.c2c_vae is not None:
            self.generative["c2c_vae"] = C2CVAE.load_over(VAE, sources.c2c_vae)
        self._training_images: TrainingImages | None = None
        self._guide_index: GuideIndex | None = None

    @cached_property
    def training_rows(self) -> TrainingRows:
        return TrainingRows(str(self.sources.train_data), self.sources.root, self.image_format)

    def _training(self, shape: Shape | None) -> TrainingImages:
        self._training_images = self._training_images or TrainingImages.of(self.training_rows, shape)
        return self._training_images

    def domain(self, shape: Shape | None) -> Domain:
        """Return the domain that a classifier of this input shape must match: a checkpoint's or the data's."""
        for flag, model in self.generative.items():
            return Domain(
                f"--{flag}", cast(VAE, model.base).shape if isinstance(model, C2CVAE) else model.shape, model.classes
            )
        if self.sources.train_data is not None:
            return self.training_rows.domain(shape) if self.any_size else self._training(shape).domain
        require(shape, "This classifier does not say which images it reads. Pass --size, or --train_data.")
        assert shape is not None
        return Domain("--method", shape._replace(channels=shape.channels or 3), ())

    def prepare(self, classifier: LoadedImageClassifier) -> MethodMaker:
        """Do the slow work once, and return a function that quickly makes the method for any settings."""
        if plugin := self.plugin:
            return lambda settings: PluginMethod(classifier, plugin, settings.count)
        if self.name == "regions":
            features = FeatureModel(self.sources.feature_model, classifier.hardware)
            self._guide_index = GuideIndex(self.training_rows, classifier, features)
            return partial(RegionMethod, classifier, self._guide_index)
        shape = classifier.own_shape or classifier.shape
        if self.name == "nearest":
            neighbours = ImageNeighbours(classifier, self._training(shape).pixels)
            return lambda settings: NearestUnlikeNeighbour(neighbours, settings.count)
        (model,) = self.generative.values()
        if isinstance(model, GAN):
            require(shape == model.shape, f"PIECE needs a --gan whose images are the classifier's: {shape}.")
            piece = Piece(classifier, model.generator, self._training(shape).pixels)
            return lambda _: piece
        return partial(ClassToClass, classifier, model.float().eval().to(classifier.hardware.device))

    def identity(self) -> dict[str, object]:
        """Return the digests of the method's models, data and code, by which a resumed run notices a change."""
        digests: dict[str, object] = {name: weights_digest(model) for name, model in self.generative.items()}
        digests["train_data"] = self._training_images and digest([self._training_images.pixels.numpy().data])
        if self._guide_index:
            digests |= {"train_data": self.training_rows.digest, "feature_model": self._guide_index.model.digest}
        return digests | ({"method code": self.plugin.digest} if self.plugin else {})
