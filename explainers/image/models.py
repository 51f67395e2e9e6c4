"""What each image method needs beside the classifier, and the method made from it."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import cast

from datamodules.image_format import ImageFormat
from datamodules.messages import require
from datamodules.pictures import Shape
from explainers.core.digests import digest, weights_digest
from explainers.core.plugins import Plugin
from explainers.image.classifiers.classifier import ImageClassifier
from explainers.image.classifiers.model import Domain
from explainers.image.cvc import ClassToClass
from explainers.image.method import Method
from explainers.image.nearest import Nearest, Neighbours
from explainers.image.piece import Piece
from explainers.image.plugin import FORM, OwnMethod
from explainers.image.regions.features import FeatureModel
from explainers.image.regions.library import Library
from explainers.image.regions.method import Regions
from explainers.image.settings import ImageSettings
from explainers.image.sources import METHODS, ImageModels
from explainers.image.training_images import TrainingImages, TrainingRows
from lightning_modules.c2c_vae import C2CVAE
from lightning_modules.gan import GAN
from lightning_modules.vae import VAE

MethodMaker = Callable[[ImageSettings], Method]


class MethodModels:
    def __init__(self, sources: ImageModels, layout: ImageFormat) -> None:
        self.sources, self.layout = sources, layout
        self.name = method = sources.chosen_method()
        self.plugin = None if method in METHODS else Plugin.load(method, "--method", FORM)
        self.any_size = method == "regions" or self.plugin is not None
        """Whether the method takes images of any size."""
        self.generative: dict[str, C2CVAE | GAN] = {}
        """By the flag that names it. But for cvc, a C2C-VAE only gives a classifier its classes and its shape."""
        if method == "piece":
            self.generative["gan"] = GAN.load(str(sources.gan))
        elif sources.c2c_vae is not None:
            self.generative["c2c_vae"] = C2CVAE.load_over(VAE, sources.c2c_vae)
        self._stack: TrainingImages | None = None
        self._library: Library | None = None

    @cached_property
    def training_rows(self) -> TrainingRows:
        return TrainingRows(str(self.sources.train_data), self.sources.root, self.layout)

    def _training(self, shape: Shape | None) -> TrainingImages:
        self._stack = self._stack or TrainingImages.of(self.training_rows, shape)
        return self._stack

    def domain(self, shape: Shape | None) -> Domain:
        for flag, model in self.generative.items():
            return Domain(
                f"--{flag}", cast(VAE, model.base).shape if isinstance(model, C2CVAE) else model.shape, model.classes
            )
        if self.sources.train_data is not None:
            return self.training_rows.domain(shape) if self.any_size else self._training(shape).domain
        require(shape, "This classifier does not say which images it reads. Pass --size, or --train_data.")
        assert shape is not None
        return Domain("--method", shape._replace(channels=shape.channels or 3), ())

    def prepare(self, classifier: ImageClassifier) -> MethodMaker:
        """Does the slow work once. Making a method for other settings is then quick."""
        if plugin := self.plugin:
            return lambda settings: OwnMethod(classifier, plugin, settings.count)
        if self.name == "regions":
            features = FeatureModel(self.sources.feature_model, classifier.hardware)
            self._library = Library(self.training_rows, classifier, features)
            return partial(Regions, classifier, self._library)
        shape = classifier.own_shape or classifier.shape
        if self.name == "nearest":
            neighbours = Neighbours(classifier, self._training(shape).pixels)
            return lambda settings: Nearest(neighbours, settings.count)
        (model,) = self.generative.values()
        if isinstance(model, GAN):
            require(shape == model.shape, f"PIECE needs a --gan whose images are the classifier's: {shape}.")
            piece = Piece(classifier, model.generator, self._training(shape).pixels)
            return lambda _: piece
        return partial(ClassToClass, classifier, model.float().eval().to(classifier.hardware.device))

    def identity(self) -> dict[str, object]:
        known: dict[str, object] = {name: weights_digest(model) for name, model in self.generative.items()}
        known["train_data"] = self._stack and digest([self._stack.pixels.numpy().data])
        if self._library:
            known |= {"train_data": self.training_rows.digest, "feature_model": self._library.model.digest}
        return known | ({"method code": self.plugin.digest} if self.plugin else {})
