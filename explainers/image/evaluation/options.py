"""`evaluate` on images. Models are imported only once they are needed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from datamodules.messages import UserError
from datamodules.vision.decoding import ImageFormat, Shape
from datamodules.vision.source import DEFAULT_ROOT
from explainers.core.digests import digest, weights_digest
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import Settings, setting
from explainers.image.records import ImageExplanation
from explainers.image.settings import ImageClassifierOptions
from explainers.runs.judging import store_answers
from explainers.runs.kind import Evaluation, Measured, Results, warn_of_changed_training_data
from explainers.runs.processes import ProcessGroup

if TYPE_CHECKING:
    from explainers.image.classifiers.classifier import ImageClassifier
    from explainers.image.classifiers.model import Domain
    from explainers.image.measures import Measure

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

    def of(self, results: Results[ImageExplanation], team: ProcessGroup) -> Measured | None:
        from explainers.image.classifiers.loading import load_image_classifier
        from explainers.image.classifiers.model import Domain
        from explainers.image.evaluation.metrics import MEASURED, ImageMetrics
        from explainers.image.training_images import TrainingImages, TrainingRows

        def searched() -> Iterator[ImageExplanation]:
            return (one for one in results.explanations() if one.status != "skipped")

        folder, hardware, nothing = results.folder, team.hardware, "No counterfactual was found."
        identity, config = folder.read_run(), folder.read_config()
        first = next((one for one in searched() if one.counterfactuals), None)
        if first is None:
            metrics = ImageMetrics([], nothing, None, None).of(searched(), folder.read_timing())
            reasons = dict.fromkeys(MEASURED, nothing) | dict.fromkeys(("success", "seconds"), "No image was searched.")
            return Measured(metrics, reasons) if team.leads else None

        domain = Domain(str(folder.path), Shape(*results.restored(first).image.shape), identity["labels"], lenient=True)
        judged_as = ImageClassifierOptions(architecture=self.architecture, normalize=self.normalize)
        judge = self.judge and load_image_classifier(self.judge, hardware, lambda _: domain, judged_as, "--judge")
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
        evaluation = ImageMetrics(domain.classes, classifier, judge or None, training, perceptual)
        evaluation.check_judge(results.restored(one) for one in searched() if one.counterfactuals)
        measured = team.map(lambda chunk: evaluation.measure(list(map(results.restored, chunk))), searched())
        if measured is None:
            return None
        if self.judge:
            store_answers(results, self.judge, (one.answers for one in measured))
        return Measured(evaluation.summary(measured, folder.read_timing()), evaluation.reasons)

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


def _stored(settings: type[Settings], config: Mapping[str, Any]) -> Settings:
    return settings(**{one.name: config[one.name] for one in fields(settings) if one.name in config})  # type: ignore[arg-type]


def _run_classifier(
    source: str | None, config: Mapping[str, Any], identity: Mapping[str, Any], domain: "Domain", hardware: Hardware
) -> "ImageClassifier | str":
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
