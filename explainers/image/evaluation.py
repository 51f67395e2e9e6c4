"""`evaluate` on images. Models are imported only once they are needed."""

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
    """For images.

    Args:
        root: Where a torchvision data set is. Default: as in the run.
        architecture: Of a judge's state dict: a torchvision name, cnn or mlp.
        normalize: How it was trained: imagenet, none, or the means, then deviations.
        perceptual_model: The convolutional network of the perceptual distance; null for none.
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
        # Holding all training photographs in memory, and fitting IM1's autoencoders to them, must be asked for.
        photographs = max(domain.shape[1:]) > _LARGEST_SMALL_IMAGE
        source = self.train_data or (None if photographs else config.get("train_data"))
        rows = source and TrainingRows(
            source, self.root or config.get("root", DEFAULT_ROOT), _stored(ImageFormat, config)
        )
        training = TrainingImages.of(rows, domain.shape) if rows else None
        known = identity.get("train_data")
        if rows and training and known not in (None, rows.digest, digest([training.pixels.numpy().data])):
            warn_of_changed_training_data(str(source))
        classifier = _run_classifier(self.classifier or config.get("classifier"), config, identity, domain, hardware)
        perceptual = self._perceptual(hardware) if photographs else f"It is for sides above {_LARGEST_SMALL_IMAGE}."
        return ImageMetrics(domain.classes, classifier, judge, training, perceptual)

    def _perceptual(self, hardware: Hardware) -> "Measure | str":
        from explainers.image.measures import PerceptualDistance
        from lightning_modules.pretrained import quiet_transformers

        if self.perceptual_model is None:
            return "It needs --perceptual_model."
        quiet_transformers()  # It would report the classifier's head as unused.
        try:
            return PerceptualDistance(self.perceptual_model, hardware)
        except UserError as error:
            if self.perceptual_model != DEFAULT_PERCEPTUAL_MODEL:
                raise
            return str(error)


def compared_model(
    source: str, flag: str, results: Results[ImageExplanation], hardware: Hardware, options: ImageClassifierOptions
) -> ComparedModel[ImageExplanation]:
    """Load another classifier for these results' images. If it has no class names, it gets theirs."""
    from explainers.image.classifiers.loading import load_image_classifier
    from explainers.image.metrics import compared

    domain = replace(_domain_of(results), binding=False)
    return compared(load_image_classifier(source, hardware, lambda _: domain, options, flag))


def _domain_of(results: Results[ImageExplanation]) -> "Domain":
    from explainers.image.classifiers.model import Domain

    first = next((explanation for explanation in results.explanations() if explanation.probabilities), None)
    if first is None:
        raise UserError(f"{results.folder.path} has no classified image yet. Run the explanation first.")
    return Domain(
        str(results.folder.path), Shape(*results.restored(first).image.shape), list(first.probabilities or ())
    )


def _stored(settings: type[Settings], config: Mapping[str, Any]) -> Settings:
    return settings(**{one.name: config[one.name] for one in fields(settings) if one.name in config})  # type: ignore[arg-type]


def _run_classifier(
    source: str | None, config: Mapping[str, Any], identity: Mapping[str, Any], domain: "Domain", hardware: Hardware
) -> "LoadedImageClassifier | str":
    """The network that the run explained, or why it cannot be looked into."""
    from explainers.image.classifiers.loading import load_image_classifier

    known = identity.get("classifier")
    if isinstance(known, dict):
        return "The classifier is a black box."
    if source is None:
        return "It needs --classifier."
    unnamed = replace(domain, classes=())
    try:
        found = load_image_classifier(source, hardware, lambda _: unnamed, _stored(ImageClassifierOptions, config))
    except UserError as error:
        return f"The run's classifier did not load; --classifier says where it is now. {error}"
    if found.network is None or known not in (None, weights_digest(found.network)):
        return f"{source} is not the classifier that the run explained. Name that one with --classifier."
    return found
