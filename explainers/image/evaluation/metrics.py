"""The metrics of a run over images: which of them apply, and their means."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from statistics import fmean
from typing import Any, NamedTuple

import torch

from datamodules.labels import name_key
from explainers.core.classes import matching_classes
from explainers.core.judges import COMPARED, warn_if_it_is_the_classifier
from explainers.core.records import FORMAT
from explainers.core.runtime.batching import chunks
from explainers.image.classifiers.classifier import ImageClassifier, Penultimate
from explainers.image.measures import (
    ClassLikeness,
    DropoutCertainty,
    Measure,
    NeighbourDistance,
    Pair,
    as_bytes,
    proximity,
)
from explainers.image.records import ImageExplanation
from explainers.image.training_images import TrainingImages

MEASURED = ("ssim", "psnr", "area", "perceptual_distance", "mc_mean", "mc_std", "nn_distance", "im1", "transfer")


class Measurement(NamedTuple):
    """Of one input."""

    figures: dict[str, float]
    """The means over its counterfactuals."""
    answers: list[str]
    """The judge's, for the query and then for each counterfactual."""


class ImageMetrics:
    def __init__(
        self,
        classes: Sequence[str],
        classifier: ImageClassifier | str,
        judge: ImageClassifier | None,
        training: TrainingImages | None,
        perceptual: Measure | str = "It needs --perceptual_model.",
    ) -> None:
        """In place of the classifier or the perceptual measure there may be the reason why there is none."""
        self.classes, self.judge = list(classes), judge
        self.measures: list[Measure] = [proximity]
        self.reasons = {
            "im1": "The training images have no labels for the classes.",
            "transfer": "The judge agreed with the classifier on no explained image.",
        }
        """Why a metric is null, if it is."""
        if isinstance(classifier, str):
            self.reasons |= dict.fromkeys(("mc_mean", "mc_std", "nn_distance"), classifier)
        else:
            self._look_into(classifier, training)
        if training is None:
            self.reasons["im1"] = "It needs --train_data."
        elif theirs := training.domain.classes:
            numbers = matching_classes(theirs, training.domain.name, classes, "the results", by_order=True)
            by_name = dict(zip(map(name_key, theirs), numbers, strict=True))
            labels = torch.tensor([by_name.get(name_key(label or ""), -1) for label in training.labels])
            self.measures.append(ClassLikeness(training.pixels, labels))
        if judge is None:
            self.reasons["transfer"] = "It needs --judge."
        if isinstance(perceptual, str):
            self.reasons["perceptual_distance"] = perceptual
        else:
            self.measures.append(perceptual)

    def _look_into(self, classifier: ImageClassifier, training: TrainingImages | None) -> None:
        if DropoutCertainty.layers(classifier):
            self.measures.append(DropoutCertainty(classifier))
        else:
            self.reasons |= dict.fromkeys(("mc_mean", "mc_std"), "The classifier has no dropout layer.")
        features = Penultimate.of(classifier)
        if features is None:
            self.reasons["nn_distance"] = "The classifier does not end in a linear layer."
        elif training is None:
            self.reasons["nn_distance"] = "It needs --train_data."
        else:
            self.measures.append(NeighbourDistance(features, training.pixels))

    def of(self, explanations: Iterable[ImageExplanation], timing: Mapping[str, float]) -> dict[str, Any]:
        searched = (one for one in explanations if one.status != "skipped")
        return self.summary([figures for chunk in chunks(searched, 16) for figures in self.measure(chunk)], timing)

    def measure(self, explanations: Sequence[ImageExplanation]) -> list[Measurement]:
        found = list(map(self._pairs, explanations))
        inputs: list[dict[str, float]] = [{} for _ in found]
        for measure in self.measures if any(found) else ():
            figures = iter(measure([pair for pairs in found for pair in pairs]))
            for means, pairs in zip(inputs, found, strict=True):
                if own := list(islice(figures, len(pairs))):
                    means |= {name: fmean(one[name] for one in own) for name in own[0]}
        answers = list(map(self._judged, explanations))
        for means, one, said in zip(inputs, explanations, answers, strict=True):
            if said and said[0] == one.prediction:
                means["transfer"] = fmean(name == one.target for name in said[1:])
        return list(map(Measurement, inputs, answers))

    def check_judge(self, explanations: Iterable[ImageExplanation]) -> None:
        """Warns if it is the classifier itself. The explanations have counterfactuals, in memory."""
        if judge := self.judge:
            best = [
                (one.counterfactuals[0], self.classes.index(str(one.target))) for one in islice(explanations, COMPARED)
            ]
            said = [
                judge.probabilities(as_bytes([one.image]))[0, judge.in_domain.index(target)] for one, target in best
            ]
            warn_if_it_is_the_classifier([one.item() for one in said], [one.probability for one, _ in best])

    def _judged(self, explanation: ImageExplanation) -> list[str]:
        if self.judge is None or not explanation.counterfactuals:
            return []
        pixels = as_bytes([explanation.image, *(found.image for found in explanation.counterfactuals)])
        numbers = (self.judge.decision.top_two(answer)[0] for answer in self.judge.probabilities(pixels).tolist())
        return [self.classes[self.judge.in_domain[number]] for number in numbers]

    def summary(self, measured: Sequence[Measurement], timing: Mapping[str, float]) -> dict[str, Any]:
        """Means over the inputs that have a counterfactual."""
        inputs = len(measured)
        means = {name: [figures[name] for figures, _ in measured if name in figures] for name in MEASURED}
        metrics = {"format": FORMAT, "inputs": inputs, "success": len(means["ssim"]) / inputs if inputs else None}
        timed = timing.get("inputs")
        metrics["seconds"] = timing["seconds"] / timed if timed else None
        if timed and "inversion_seconds" in timing:
            metrics["seconds_without_inversion"] = (timing["seconds"] - timing["inversion_seconds"]) / timed
        metrics |= {name: fmean(means[name]) if means[name] else None for name in MEASURED}
        return metrics | {"transfer_inputs": len(means["transfer"])}

    def _pairs(self, explanation: ImageExplanation) -> list[Pair]:
        source, target = (self.classes.index(str(name)) for name in (explanation.prediction, explanation.target))
        return [Pair(explanation.image, found.image, source, target) for found in explanation.counterfactuals]
