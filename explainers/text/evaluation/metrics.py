"""The paper's metrics of counterfactual texts, and our own: added surprisal, transfer and leftover."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from statistics import fmean
from typing import Any, Self

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from scipy.stats import bootstrap

from explainers.core.records import FORMAT
from explainers.core.runtime.batching import chunks
from explainers.text.classifiers.inputs import Input, paired
from explainers.text.classifiers.transformer import TextClassifier
from explainers.text.edits.words import editable_words, sentence_spans
from explainers.text.evaluation.fluency import LanguageModel
from explainers.text.evaluation.prompted import PromptedClassifier
from explainers.text.records import TextExplanation
from explainers.text.scoring.distance import Embedder

OF_AN_INPUT = ("success", "success_all", "diversity", "position_diversity")
OF_A_COUNTERFACTUAL = (
    "similarity",
    "sparsity",
    "perplexity_ratio",
    "added_surprisal",
    "added_surprisal_without_deletions",
    "transfer",
    "leftover",
)
RESAMPLES = 2000
SURE = 0.95
"""The judge's probability of the original class, from which a sentence is left over."""
SENTENCE_WORDS = 4
NO_ANSWER = "no answer"

Figures = dict[str, float]


@dataclass(frozen=True)
class Case:
    """An input and its counterfactuals, whichever tool made them. The classes are None where they are unknown."""

    text: str
    prediction: str | None
    counterfactuals: Sequence[tuple[str, str | None]]
    """Each one's text and class."""
    pair: str | None = None

    @classmethod
    def of(cls, explanation: TextExplanation) -> Self:
        found = [(one.text, explanation.class_of(one)) for one in explanation.counterfactuals]
        return cls(explanation.text, explanation.prediction, found, explanation.pair)

    @property
    def texts(self) -> list[str]:
        return [self.text, *(text for text, _ in self.counterfactuals)]


@dataclass(frozen=True)
class Opinion:
    """The judge's, of a text."""

    verdict: str
    has_leftover: bool


@dataclass(frozen=True)
class Judge:
    classifier: TextClassifier | PromptedClassifier
    names: Sequence[str]
    """What the results call each of its classes."""

    def opinions(self, cases: list[Case]) -> list[Opinion]:
        """Of each case's texts. An original's sentences are not read."""
        asked = [
            (case, paired(text, case.pair), [paired(one, case.pair) for one in _sentences(text)] if place else [])
            for case in cases
            for place, text in enumerate(case.texts)
        ]
        inputs = list(dict.fromkeys(one for _, whole, sentences in asked for one in (whole, *sentences)))
        answers = dict(zip(inputs, self.classifier.probabilities(inputs), strict=True))

        def is_left_over(sentence: Input, case: Case) -> bool:
            return dict(zip(self.names, answers[sentence], strict=True)).get(str(case.prediction), 0) >= SURE

        return [
            Opinion(self._verdict(answers[whole]), any(is_left_over(one, case) for one in sentences))
            for case, whole, sentences in asked
        ]

    def _verdict(self, answer: list[float]) -> str:
        return self.names[self.classifier.decision.top_two(answer)[0]] if any(answer) else NO_ANSWER


def _sentences(text: str) -> list[str]:
    every = (text[start:end].strip() for start, end in sentence_spans(text))
    return [one for one in every if len(editable_words(one)) >= SENTENCE_WORDS]


def diversity(embeddings: torch.Tensor) -> float:
    """det(K), for unit vectors."""
    distances = ((1 - embeddings.double() @ embeddings.double().T) / 2).fill_diagonal_(0)
    return max(0.0, torch.linalg.det(1 / (1 + distances)).item())


def position_diversity(original: str, texts: Sequence[str]) -> float:
    """The mean Jaccard distance between the sets of edited word positions."""
    edited = [{edit.src_pos for edit in Levenshtein.editops(original.split(), text.split())} for text in texts]
    return fmean(len(one ^ other) / max(1, len(one | other)) for one, other in combinations(edited, 2))


class TextMetrics:
    def __init__(
        self, embedder: Embedder, count: int, language_model: LanguageModel | None = None, judge: Judge | None = None
    ) -> None:
        self.embedder, self.count, self.language_model, self.judge = embedder, count, language_model, judge

    def of(self, cases: Iterable[Case]) -> dict[str, Any]:
        return self.summary([figures for chunk in chunks(cases, 32) for figures, _ in self.measure(chunk)])

    def summary(self, inputs: Sequence[Figures]) -> dict[str, Any]:
        """Means over an input's counterfactuals and then over the inputs, each with a 95% bootstrap interval."""

        def table(statistic: Any) -> dict[str, Any]:
            def summary(key: str) -> Any:
                values = [figures[key] for figures in inputs if key in figures]
                return statistic(values) if values else None

            nested = {
                kind: {name: summary(f"{kind}.{name}") for name in OF_A_COUNTERFACTUAL} for kind in ("closest", "all")
            }
            return {name: summary(name) for name in OF_AN_INPUT} | nested

        return {"format": FORMAT, "inputs": len(inputs), **table(fmean), "intervals": table(_interval)}

    def measure(self, cases: list[Case]) -> list[tuple[Figures, list[str]]]:
        """Each case's figures, and the judge's class for each of its texts."""
        solved = [case for case in cases if case.counterfactuals]
        texts = [text for case in solved for text in case.texts]
        nothing = [None] * len(texts)
        measured = zip(
            self.embedder.embed(texts) if texts else (),
            self.language_model.surprisals(texts) if self.language_model and texts else nothing,
            self.judge.opinions(solved) if self.judge else nothing,
            strict=True,
        )
        inputs = []
        for case in cases:
            found = len(case.counterfactuals)
            figures = {"success": float(found > 0), "success_all": float(found >= self.count)}
            own = list(islice(measured, found and found + 1))
            verdicts = [opinion.verdict for *_, opinion in own if opinion]
            inputs.append((figures | (self._quality(case, own) if found else {}), verdicts))
        return inputs

    def _quality(self, case: Case, measured: list[Any]) -> Figures:
        (origin, before, opinion), *others = measured
        words, each = case.text.split(), []
        for (text, target), (embedding, after, new_opinion) in zip(case.counterfactuals, others, strict=True):
            steps = [step.tag for step in Levenshtein.editops(words, text.split())]
            edits = len(steps)
            one = {"similarity": float(origin @ embedding), "sparsity": edits / len(words)}
            if before is not None:
                one["perplexity_ratio"] = after.perplexity / before.perplexity
                one["added_surprisal"] = (after.nats - before.nats) / max(1, edits)
                if "delete" not in steps:  # Deleting a rare word lowers the surprisal for free.
                    one["added_surprisal_without_deletions"] = one["added_surprisal"]
            if opinion is not None:
                one["leftover"] = float(new_opinion.has_leftover)
                if opinion.verdict == case.prediction:
                    one["transfer"] = float(new_opinion.verdict == target)
            each.append(one)
        closest = max(each, key=lambda one: one["similarity"])
        figures = {f"closest.{name}": value for name, value in closest.items()}
        for name in set[str]().union(*each):
            figures[f"all.{name}"] = fmean(one[name] for one in each if name in one)
        if len(each) >= self.count > 1:
            figures["diversity"] = diversity(torch.stack([embedding for embedding, *_ in others]))
            figures["position_diversity"] = position_diversity(case.text, case.texts[1:])
        return figures


def _interval(values: list[float]) -> list[float] | None:
    if len(values) < 2:
        return None
    options = {"n_resamples": RESAMPLES, "batch": 100, "method": "percentile", "rng": np.random.default_rng(0)}
    return [float(end) for end in bootstrap([values], np.mean, **options).confidence_interval]
