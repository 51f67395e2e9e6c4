"""The metrics of a run over images: which of them apply, and their means."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import torch

from datamodules.labels import name_key
from explainers.core.classes import classes_of_labels
from explainers.core.judges import ComparedModel, Judge
from explainers.core.metrics import Measurement, Metrics, MetricValues
from explainers.image.classifiers.classifier import LoadedImageClassifier, PenultimateFeatures
from explainers.image.inputs import probabilities_of
from explainers.image.measures import (
    ImagePair,
    Measure,
    MonteCarloDropout,
    NeighbourDistance,
    ReconstructionErrorRatio,
    as_bytes,
    proximity,
)
from explainers.image.records import ImageExplanation
from explainers.image.training_images import TrainingImages


class ImageMetrics(Metrics[ImageExplanation]):
    """The measures that apply to a run's images, and the reason for each one that does not."""

    names = ("ssim", "psnr", "area", "perceptual_distance", "mc_mean", "mc_std", "nn_distance", "im1", "transfer")

    def __init__(
        self,
        classes: Sequence[str],
        classifier: LoadedImageClassifier | str,
        judge: Judge[ImageExplanation] | None,
        training: TrainingImages | None,
        perceptual: Measure | str = "It needs --perceptual_model.",
    ) -> None:
        """Choose the measures. A string as `classifier` or `perceptual` is the reason why it is not available."""
        super().__init__(judge)
        self.classes = list(classes)
        self.measures: list[Measure] = [proximity]
        self.reasons["im1"] = "The training images have no labels for the classes."
        if isinstance(classifier, str):
            self.reasons |= dict.fromkeys(("mc_mean", "mc_std", "nn_distance"), classifier)
        else:
            self._add_network_measures(classifier, training)
        if training is None:
            self.reasons["im1"] = "It needs --train_data."
        elif by_name := classes_of_labels(training.domain.classes, training.domain.name, classes):
            labels = torch.tensor([by_name.get(name_key(label or ""), -1) for label in training.labels])
            self.measures.append(ReconstructionErrorRatio(training.pixels, labels))
        if isinstance(perceptual, str):
            self.reasons["perceptual_distance"] = perceptual
        else:
            self.measures.append(perceptual)

    def _add_network_measures(self, classifier: LoadedImageClassifier, training: TrainingImages | None) -> None:
        if MonteCarloDropout.layers(classifier):
            self.measures.append(MonteCarloDropout(classifier))
        else:
            self.reasons |= dict.fromkeys(("mc_mean", "mc_std"), "The classifier has no dropout layer.")
        features = PenultimateFeatures.of(classifier)
        if features is None:
            self.reasons["nn_distance"] = "The classifier does not end in a linear layer."
        elif training is None:
            self.reasons["nn_distance"] = "It needs --train_data."
        else:
            self.measures.append(NeighbourDistance(features, training.pixels))

    def size_in_words(self, summary: Mapping[str, Any]) -> str:
        area, ssim = summary["area"], summary["ssim"]
        return f"A counterfactual changes {area:.0%} of its picture on average, at an SSIM of {ssim:.2f}."

    def of_counterfactuals(self, explanations: Sequence[ImageExplanation]) -> list[list[MetricValues]]:
        pairs = [pair for explanation in explanations for pair in self._pairs(explanation)]
        by_pair = zip(*(measure(pairs) for measure in self.measures), strict=True)
        merged = ({name: value for figures in parts for name, value in figures.items()} for parts in by_pair)
        return [list(islice(merged, len(explanation.counterfactuals))) for explanation in explanations]

    def summary(self, measured: Sequence[Measurement], timing: Mapping[str, float]) -> dict[str, Any]:
        summary = super().summary(measured, timing)
        if timing.get("inputs") and "inversion_seconds" in timing:
            summary["seconds_without_inversion"] = (timing["seconds"] - timing["inversion_seconds"]) / timing["inputs"]
        return summary

    def _pairs(self, explanation: ImageExplanation) -> list[ImagePair]:
        source, target = (self.classes.index(str(name)) for name in (explanation.prediction, explanation.target))
        return [ImagePair(explanation.image, found.image, source, target) for found in explanation.counterfactuals]


def as_compared_model(classifier: LoadedImageClassifier) -> ComparedModel[ImageExplanation]:
    """Wrap a classifier so that it classifies the query and the counterfactuals of each explanation."""

    def classify(explanations: Sequence[ImageExplanation]) -> list[list[float]]:
        images = (
            image
            for explanation in explanations
            for image in (explanation.image, *(found.image for found in explanation.counterfactuals))
        )
        return probabilities_of(classifier, [as_bytes([image])[0] for image in images])

    return ComparedModel(classifier, classify)
