"""The classifier, for searches among regions that run together."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import torch

from explainers.core.choice import Verdict
from explainers.core.runtime.batching import chunks
from explainers.image.classifiers.classifier import ImageClassifier
from explainers.image.method import ImageQuery

Drawing = Callable[[], torch.Tensor]
"""Gives a picture's bytes. Pictures are drawn only as the classifier is ready for them."""


@dataclass(eq=False)
class Judge:
    classifier: ImageClassifier
    passes: int = 0
    seconds: float = 0

    def __call__(self, items: list[tuple[ImageQuery, Drawing]]) -> list[Verdict]:
        verdicts: list[Verdict] = []
        for shape, alike in groupby(items, key=lambda item: item[0].pixels.shape):
            for batch in chunks(alike, max(1, self.classifier.hardware.pixel_budget // shape[1:].numel())):
                pictures, started = torch.stack([draw() for _, draw in batch]), time.perf_counter()
                answers = self.classifier.probabilities(pictures).cpu()
                self.passes, self.seconds = self.passes + len(batch), self.seconds + time.perf_counter() - started
                sources, targets = torch.tensor([(query.source, query.target) for query, _ in batch]).T
                reached = answers.gather(1, targets[:, None])[:, 0]
                wins = (self.classifier.decision.wins(answers, classes).tolist() for classes in (targets, sources))
                verdicts += map(Verdict, reached.tolist(), *wins)
        return verdicts
