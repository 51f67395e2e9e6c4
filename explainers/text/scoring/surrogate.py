"""A linear model of the classifier, which says what any word does to each class without a query.

It is a ridge regression from the embeddings of a text's words to the classifier's log-probabilities. It is fitted on
fixed, seeded probes and never on a user's texts, so that no explanation depends on another.
"""

import random
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from datamodules.messages import log
from explainers.core.runtime.batching import answers_despite_failures
from explainers.text.chat.messages import class_descriptions
from explainers.text.classifiers.transformer import LoadedTextClassifier
from explainers.text.edits import english
from explainers.text.proposers.mask_model import ENDINGS, Vocabulary
from explainers.text.scoring.shortlist import WordCache

PROBES = 296
_WORDS_OF_A_PROBE = 2
_COMMON_WORDS = 8000
"""Probes are drawn from this many words at the start of the mask model's vocabulary, which are the commoner ones."""
_RIDGE = 4.0
_LEAST_PROBABILITY = 1e-4
_LEAST_SPREAD = 1e-3


class Surrogate:
    """Scores words for each class. It is fitted on first use."""

    def __init__(
        self,
        classifier: LoadedTextClassifier,
        embeddings: WordCache,
        vocabulary: Vocabulary,
        descriptions: Mapping[str, str] | None = None,
    ) -> None:
        self.classifier, self.embeddings, self.vocabulary = classifier, embeddings, vocabulary
        self.names = class_descriptions(classifier.classes, descriptions)
        self._weights: np.ndarray | None = None
        """The (features, classes) weights of the regression."""

    @cached_property
    def _probes(self) -> list[list[str]]:
        scripts = (tokens for name, tokens in self.vocabulary.scripts.items() if name != ENDINGS)
        words = dict.fromkeys(word.lower() for word in self.vocabulary.words[max(scripts, key=len)] if word.isalpha())
        common = [word for word in words if not english.is_grammatical(word)][:_COMMON_WORDS] or list(words)
        draw = random.Random(0)
        return [draw.choices(common, k=_WORDS_OF_A_PROBE) for _ in range(PROBES)]

    @cached_property
    def _probe_vectors(self) -> np.ndarray:
        return self._vectors([word for probe in self._probes for word in probe])

    @cached_property
    def _centre(self) -> np.ndarray:
        return self._probe_vectors.mean(axis=0)

    def spread(self, direction: np.ndarray) -> float:
        """The standard deviation of common words' scores along a direction."""
        return float((self._probe_vectors @ direction).std()) or 1.0

    def fit(self) -> np.ndarray:
        """Ask the classifier about the probes unless that was done, and return the weights."""
        if self._weights is not None:
            return self._weights
        probes = self._probes
        answers = answers_despite_failures(self.classifier.rough_probabilities, list(map(" ".join, probes)))
        answered = np.array([answer is not None for answer in answers])
        features = (
            (self._probe_vectors - self._centre).reshape(len(probes), _WORDS_OF_A_PROBE, -1).sum(axis=1)[answered]
        )
        targets = np.log(np.array([*filter(None, answers)]).reshape(-1, len(self.names)) + _LEAST_PROBABILITY)
        names = (self._vectors(self.names) - self._centre).T
        names -= names.mean(axis=1, keepdims=True)
        if len(targets) < 2 or np.ptp(targets, axis=0).max() < _LEAST_SPREAD:
            log.info("The classifier tells none of the %d probes apart, so occlusion ranks the words.", len(probes))
            self._weights = np.zeros_like(names)
            return self._weights
        targets -= targets.mean(axis=1, keepdims=True)
        features, targets = features - features.mean(axis=0), targets - targets.mean(axis=0)
        # A class's name is a prior for its weights. The probes show how far such names can be trusted.
        by_name = features @ names
        prior = names * max(0.0, (by_name * targets).sum() / ((by_name**2).sum() + 1e-9))
        gram = features @ features.T + _RIDGE * np.eye(len(features))
        self._weights = prior + features.T @ np.linalg.solve(gram, targets - features @ prior)
        return self._weights

    def direction(self, source: int, target: int) -> np.ndarray | None:
        """The weights for the target's log-odds against the source. None if the probes showed nothing about them."""
        weights = self.fit()
        direction = weights[:, target] - weights[:, source]
        return direction if np.abs(direction).max() > 1e-9 else None

    def direction_of_names(self, source: int, target: int) -> np.ndarray:
        """A guess at those weights from the names of the two classes alone."""
        first, second = self._vectors([self.names[source], self.names[target]])
        return second - first

    def features(self, phrases: Sequence[set[str]]) -> np.ndarray:
        """For each set of words, the sum of their centred embeddings."""
        words = sorted(set[str]().union(*phrases))
        centre = self._centre
        centred = dict(zip(words, self._vectors(words) - centre, strict=True)) if words else {}
        return np.array([sum((centred[word] for word in sorted(phrase)), 0 * centre) for phrase in phrases])

    def _vectors(self, words: list[str]) -> np.ndarray:
        self.embeddings.load(words)
        return self.embeddings[words].astype(float)
