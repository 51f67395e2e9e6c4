"""The `Kind` through which runs store, restore, evaluate and show images."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from datamodules.messages import UserError, require
from datamodules.vision.decoding import ImageFormat, PictureReader
from datamodules.vision.source import DEFAULT_ROOT, ImageSource
from explainers.core.judges import ComparedModel
from explainers.core.precedents import TrainingSet
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import setting
from explainers.image.changes import Picture
from explainers.image.drawing import as_image
from explainers.image.evaluation import ImageEvaluation, compared_model
from explainers.image.exporting import write_class_folder
from explainers.image.records import AuditedImage, ImageExplanation
from explainers.image.settings import DEFAULT_FEATURE_MODEL, ImageClassifierOptions
from explainers.image.view import ImageView
from explainers.reports.audit import AuditView
from explainers.reports.view import Records
from explainers.runs.kind import EpochOptions, Kind, Results, TrainingSource

if TYPE_CHECKING:
    from pytorch_lightning import LightningModule


@dataclass(frozen=True)
class ImageTrainingSource(TrainingSource):
    """For images.

    Args:
        root: The folder of a torchvision data set.
        feature_model: The DINOv2 model by which images are compared.
    """

    root: str = setting(DEFAULT_ROOT, path=True)
    feature_model: str = setting(DEFAULT_FEATURE_MODEL, path=True)
    layout = ImageFormat

    def read(self, results: Results[ImageExplanation], layout: ImageFormat, hardware: Hardware) -> TrainingSet[Any]:
        from explainers.image.precedents import TrainingPictures
        from explainers.image.regions.library import FeatureModel
        from explainers.image.training_images import TrainingRows

        training = TrainingRows(str(self.train_data), self.root, layout)
        require(any(row.label for row in training.rows), "--train_data has no labels. Give a folder for each class.")
        return TrainingPictures(results, training, FeatureModel(self.feature_model, hardware))


class ImageKind(Kind[ImageExplanation]):
    name = "image"
    record: type[ImageExplanation] = ImageExplanation
    view = ImageView()
    evaluation = ImageEvaluation
    training_source = ImageTrainingSource
    classifier_options = ImageClassifierOptions

    def files_of(self, source: str) -> Iterable[Path]:
        return ImageSource(source).files

    def save_files(self, folder: Path, explanation: ImageExplanation, number: int) -> ImageExplanation:
        """Save an explanation's pictures as PNGs, and return it with their paths in their place.

        The files are named by the record's number, because an id may be any text.
        """

        def save(picture: Picture, name: str) -> str:
            path = f"images/{number:06d}-{name}.png"
            as_image(picture).save(folder / path)
            return path

        (folder / "images").mkdir(exist_ok=True)
        return explanation.with_pictures(save)

    def load_files(self, folder: Path, explanation: ImageExplanation) -> ImageExplanation:
        def load(path: str, _name: str) -> Picture:
            try:
                picture = PictureReader().read(folder / path)
            except UserError as error:
                raise UserError(f"{folder / path} belongs to these results. {error} Explain them anew.") from None
            return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1) / np.float32(255)

        return explanation.with_pictures(load)

    def compared_model(
        self, source: str, options: ImageClassifierOptions, results: Results[ImageExplanation], hardware: Hardware
    ) -> ComparedModel[ImageExplanation]:
        return compared_model(source, "--classifier", results, hardware, options)

    def epoch_explainer(
        self, module: "LightningModule", options: EpochOptions
    ) -> Callable[[list[Any]], Iterable[ImageExplanation]] | None:
        from explainers.image.explainer import CVC
        from lightning_modules.image_classifier import ImageClassifier

        if not isinstance(module, ImageClassifier):
            return None
        settings: dict[str, Any] = {"accelerator": module.device.type, "count": 1}
        if options.c2c_vae is None:
            settings |= {"method": "nearest", "train_data": module.data.source, "root": module.data.root}
        else:
            CVC.load(module, options.c2c_vae, **settings)
        return lambda examples: CVC.load(module, options.c2c_vae, **settings).explain_many(
            example[0] for example in examples
        )


class ImageAuditView(AuditView, ImageView):
    """How the audit of an image classifier is shown."""

    def columns(self, first: ImageExplanation) -> dict[str, type]:  # type: ignore[override]
        return dict.fromkeys(("check", "value", "orig_image", "gen_image", "guide_id"), str)

    def export_for_training(self, run: Records[AuditedImage], path: Path) -> bool:
        write_class_folder(run, path)
        return True


class ImageAuditKind(ImageKind):
    record = AuditedImage
    view = ImageAuditView()
    keeps_unanswered = True


ImageKind.audit = ImageAuditKind()
