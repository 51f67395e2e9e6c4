"""The paper's metrics of counterfactual texts, and our own: added surprisal, transfer and leftover."""

from collections.abc import Mapping, Sequence
from itertools import chain, combinations, islice
from operator import itemgetter
from statistics import fmean
from typing import Any, cast

import torch
from rapidfuzz.distance import Levenshtein

from datamodules.messages import counted, log
from explainers.core.judges import Judge
from explainers.core.metrics import Measurement, Metrics, MetricValues, means
from explainers.text.classifiers.inputs import Input, paired
from explainers.text.classifiers.prompted import PromptedClassifier
from explainers.text.classifiers.transformer import LoadedTextClassifier
from explainers.text.edits.words import editable_words, sentence_spans
from explainers.text.evaluation.fluency import LanguageModel, Surprisal
from explainers.text.evaluation.judges import probabilities_or_zeros
from explainers.text.records import TextExplanation, texts_of
from explainers.text.scoring.distance import Embedder

INPUT_METRICS = ("success_all", "diversity", "position_diversity")
COUNTERFACTUAL_METRICS = (
    "similarity",
    "sparsity",
    "perplexity_ratio",
    "added_surprisal",
    "added_surprisal_without_deletions",
    "transfer",
    "leftover",
)
LEFTOVER_PROBABILITY = 0.95
"""A sentence is left over if the judge gives it the original class with at least this probability."""
MIN_SENTENCE_WORDS = 4


def _sentences(text: str) -> list[str]:
    sentences = (text[start:end].strip() for start, end in sentence_spans(text))
    return [sentence for sentence in sentences if len(editable_words(sentence)) >= MIN_SENTENCE_WORDS]


def diversity(embeddings: torch.Tensor) -> float:
    """The diversity of unit embeddings: det(K), where K is 1 / (1 + d) and d is half their cosine distance."""
    distances = ((1 - embeddings.double() @ embeddings.double().T) / 2).fill_diagonal_(0)
    return max(0.0, torch.linalg.det(1 / (1 + distances)).item())


def position_diversity(original: str, texts: Sequence[str]) -> float:
    """The mean Jaccard distance between the sets of edited word positions."""
    edited = [{edit.src_pos for edit in Levenshtein.editops(original.split(), text.split())} for text in texts]
    return fmean(len(first ^ second) / max(1, len(first | second)) for first, second in combinations(edited, 2))


class TextMetrics(Metrics[TextExplanation]):
    """The metrics of text explanations.

    Each metric of a counterfactual is given for an input's closest one, and as the mean over all of them.
    """

    names = (*INPUT_METRICS, *(f"{scope}.{name}" for scope in ("closest", "all") for name in COUNTERFACTUAL_METRICS))

    def __init__(
        self,
        embedder: Embedder,
        count: int,
        language_model: LanguageModel | None = None,
        judge: Judge[TextExplanation] | None = None,
    ) -> None:
        """Set up the metrics. `count` is the number of counterfactuals that were asked for."""
        super().__init__(judge)
        self.embedder, self.count, self.language_model = embedder, count, language_model
        wanted = f"inputs with all {count} counterfactuals" if count > 1 else "several counterfactuals for each input"
        self.reasons |= dict.fromkeys(INPUT_METRICS, f"It needs {wanted}.")
        self.reasons["added_surprisal_without_deletions"] = "Every counterfactual deletes a word."
        self.reasons["leftover"] = "It needs --judge."

    def size_in_words(self, summary: Mapping[str, Any]) -> str:
        return (
            f"The closest counterfactual changes {summary['closest']['sparsity']:.1%} of its text's words on average."
        )

    def of_counterfactuals(self, explanations: Sequence[TextExplanation]) -> list[list[MetricValues]]:
        texts = [text for explanation in explanations for text in texts_of(explanation)]
        surprisals = self.language_model.surprisals(texts) if self.language_model else [None] * len(texts)
        measured = zip(texts, self.embedder.embed(texts), surprisals, strict=True)
        per_input = [
            self._quality(list(islice(measured, 1 + len(explanation.counterfactuals)))) for explanation in explanations
        ]
        if self.judge:
            for figures, has_leftover in zip(chain(*per_input), _leftovers(self.judge, explanations), strict=True):
                figures["leftover"] = float(has_leftover)
        return per_input

    def _quality(self, measured: list[tuple[str, torch.Tensor, Surprisal | None]]) -> list[MetricValues]:
        """The figures of one input's counterfactuals. Each also has their diversity, if there are enough of them."""
        (original, original_embedding, before), *others = measured
        words, shared, per_counterfactual = original.split(), {}, []
        if len(others) >= self.count > 1:
            shared["diversity"] = diversity(torch.stack([embedding for _, embedding, _ in others]))
            shared["position_diversity"] = position_diversity(original, [text for text, _, _ in others])
        for text, embedding, after in others:
            steps = [step.tag for step in Levenshtein.editops(words, text.split())]
            figures = {
                "similarity": float(original_embedding @ embedding),
                "sparsity": len(steps) / len(words),
                **shared,
            }
            if before and after:
                figures["perplexity_ratio"] = after.perplexity / before.perplexity
                figures["added_surprisal"] = (after.nats - before.nats) / max(1, len(steps))
                if "delete" not in steps:  # Deleting a rare word lowers the surprisal for free.
                    figures["added_surprisal_without_deletions"] = figures["added_surprisal"]
            per_counterfactual.append(figures)
        return per_counterfactual

    def of_input(self, explanation: TextExplanation, counterfactuals: Sequence[MetricValues]) -> MetricValues:
        closest = max(counterfactuals, key=itemgetter("similarity"), default={})
        figures = {name: closest[name] for name in INPUT_METRICS if name in closest}
        for scope, values in (("closest", closest), ("all", means(counterfactuals))):
            figures |= {f"{scope}.{name}": value for name, value in values.items()}
        return figures | {"success_all": float(len(counterfactuals) >= self.count)}

    def summary(self, measured: Sequence[Measurement], timing: Mapping[str, float]) -> dict[str, Any]:
        if self.judge and isinstance(prompted := self.judge.model.classifier, PromptedClassifier):
            log.info("The judge got %s.", counted(prompted.chat.requests, "request"))
        return super().summary(measured, timing)


def _leftovers(judge: Judge[TextExplanation], explanations: Sequence[TextExplanation]) -> list[bool]:
    """Whether each counterfactual has a sentence that the judge confidently gives the original's class."""
    sentences_by_counterfactual = [
        (explanation.prediction, [paired(sentence, explanation.pair) for sentence in _sentences(found.text)])
        for explanation in explanations
        for found in explanation.counterfactuals
    ]
    inputs = list(dict.fromkeys(sentence for _, sentences in sentences_by_counterfactual for sentence in sentences))
    classifier = cast(LoadedTextClassifier, judge.model.classifier)
    answers = dict(zip(inputs, probabilities_or_zeros(classifier, inputs), strict=True))

    def is_left_over(sentence: Input, original_class: str | None) -> bool:
        return (
            dict(zip(judge.names, answers[sentence], strict=True)).get(str(original_class), 0) >= LEFTOVER_PROBABILITY
        )

    return [
        any(is_left_over(sentence, name) for sentence in sentences) for name, sentences in sentences_by_counterfactual
    ]
