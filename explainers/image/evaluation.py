"""The `evaluate` command for images. Models are imported only when they are needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from datamodules.messages import UserError
from datamodules.vision.decoding import ImageFormat, Shape
from datamodules.vision.source import DEFAULT_ROOT
from explainers.core.digests import digest, weights_digest
from explainers.core.judges import ComparedModel
from explainers.core.metrics import NOTHING_FOUND
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import Settings, setting
from explainers.image.records import ImageExplanation
from explainers.image.settings import ImageClassifierOptions
from explainers.runs.kind import Evaluation, Results, warn_of_changed_training_data

if TYPE_CHECKING:
    from explainers.image.classifiers.classifier import LoadedImageClassifier
    from explainers.image.classifiers.model import Domain
    from explainers.image.measures import Measure
    from explainers.image.metrics import ImageMetrics

DEFAULT_PERCEPTUAL_MODEL = "microsoft/resnet-50"
_LARGEST_SMALL_IMAGE = 128


@dataclass(frozen=True)
class ImageEvaluation(Evaluation):
    """Options for images.

    Args:
        root: The folder of a torchvision data set. Default: as in the run.
        architecture: The architecture of a judge's state dict: a torchvision name, cnn or mlp.
        normalize: The judge's input normalization: imagenet, none, or the means and then the standard deviations.
        perceptual_model: The convolutional network that measures the perceptual distance, or null to skip it.
    """

    root: str | None = setting(None, aliases=["--data.root"])
    architecture: str | None = None
    normalize: Sequence[str] | None = setting(None, type=str, nargs="*")
    perceptual_model: str | None = DEFAULT_PERCEPTUAL_MODEL

    def metrics(self, results: Results[ImageExplanation], hardware: Hardware) -> "ImageMetrics":
        from explainers.image.metrics import ImageMetrics
        from explainers.image.training_images import TrainingImages, TrainingRows

        identity, config = results.folder.read_run(), results.folder.read_config()
        if not any(explanation.counterfactuals for explanation in results.explanations()):
            return ImageMetrics([], NOTHING_FOUND, None, None)
        domain = _domain_of(results)
        options = ImageClassifierOptions(architecture=self.architecture, normalize=self.normalize)
        judge = self.load_judge(
            partial(compared_model, self.judge_name, "--judge", results, hardware), options, results
        )
        # Loading all training photographs and fitting IM1's autoencoders is costly, so it needs --train_data here.
        photographs = max(domain.shape[1:]) > _LARGEST_SMALL_IMAGE
        source = self.train_data or (None if photographs else config.get("train_data"))
        rows = source and TrainingRows(
            source, self.root or config.get("root", DEFAULT_ROOT), _stored(ImageFormat, config)
        )
        training = TrainingImages.of(rows, domain.shape) if rows else None
        stored_digest = identity.get("train_data")
        if rows and training and stored_digest not in (None, rows.digest, digest([training.pixels.numpy().data])):
            warn_of_changed_training_data(str(source))
        classifier = _run_classifier(self.classifier or config.get("classifier"), config, identity, domain, hardware)
        perceptual = self._perceptual(hardware) if photographs else f"It is for sides above {_LARGEST_SMALL_IMAGE}."
        return ImageMetrics(domain.classes, classifier, judge, training, perceptual)

    def _perceptual(self, hardware: Hardware) -> "Measure | str":
        """Return the perceptual distance, or the reason why it is not available."""
        from explainers.image.measures import PerceptualDistance
        from lightning_modules.pretrained import quiet_transformers

        if self.perceptual_model is None:
            return "It needs --perceptual_model."
        quiet_transformers()  # transformers would report the classifier's head as unused.
        try:
            return PerceptualDistance(self.perceptual_model, hardware)
        except UserError as error:
            if self.perceptual_model != DEFAULT_PERCEPTUAL_MODEL:
                raise
            return str(error)


def compared_model(
    source: str, flag: str, results: Results[ImageExplanation], hardware: Hardware, options: ImageClassifierOptions
) -> ComparedModel[ImageExplanation]:
    """Load another classifier for the images of a run. If it has no class names, it gets the run's."""
    from explainers.image.classifiers.loading import load_image_classifier
    from explainers.image.metrics import as_compared_model

    domain = replace(_domain_of(results), binding=False)
    return as_compared_model(load_image_classifier(source, hardware, lambda _: domain, options, flag))


def _domain_of(results: Results[ImageExplanation]) -> "Domain":
    """Return the image shape and the class names of a run's first classified image."""
    from explainers.image.classifiers.model import Domain

    first = next((explanation for explanation in results.explanations() if explanation.probabilities), None)
    if first is None:
        raise UserError(f"{results.folder.path} has no classified image yet. Run the explanation first.")
    return Domain(
        str(results.folder.path), Shape(*results.load_files(first).image.shape), list(first.probabilities or ())
    )


def _stored(settings: type[Settings], config: Mapping[str, Any]) -> Settings:
    """Rebuild a settings dataclass from a run's stored config."""
    return settings(**{field.name: config[field.name] for field in fields(settings) if field.name in config})  # type: ignore[arg-type]


def _run_classifier(
    source: str | None, config: Mapping[str, Any], identity: Mapping[str, object], domain: "Domain", hardware: Hardware
) -> "LoadedImageClassifier | str":
    """Load the network that the run explained, or return the reason why its layers are not available."""
    from explainers.image.classifiers.loading import load_image_classifier

    stored_digest = identity.get("classifier")
    if isinstance(stored_digest, dict):
        return "The classifier is a black box."
    if source is None:
        return "It needs --classifier."
    unnamed = replace(domain, classes=())
    try:
        classifier = load_image_classifier(source, hardware, lambda _: unnamed, _stored(ImageClassifierOptions, config))
    except UserError as error:
        return f"The run's classifier did not load; --classifier says where it is now. {error}"
    if classifier.network is None or stored_digest not in (None, weights_digest(classifier.network)):
        return f"{source} is not the classifier that the run explained. Name that one with --classifier."
    return classifier
