"""A second classifier of texts: any that can be explained, or a language model that answers a question."""

from collections.abc import Sequence

from explainers.core.judges import ComparedModel
from explainers.core.runtime.batching import answers_despite_failures
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.inputs import Input, TextClassifierOptions, paired
from explainers.text.classifiers.loading import load_text_classifier
from explainers.text.classifiers.prompted import PromptedClassifier
from explainers.text.classifiers.transformer import LoadedTextClassifier
from explainers.text.records import TextExplanation, texts_of
from lightning_modules.pretrained import quiet_transformers


def probabilities_or_zeros(classifier: LoadedTextClassifier, inputs: Sequence[Input]) -> list[list[float]]:
    """Each input's probabilities. They are all 0 where a language model names no class."""
    if not isinstance(classifier, PromptedClassifier):
        return classifier.probabilities(inputs)
    answers = answers_despite_failures(classifier.probabilities, inputs)
    return [answer or [0.0] * len(classifier.classes) for answer in answers]


def as_compared_model(classifier: LoadedTextClassifier) -> ComparedModel[TextExplanation]:
    """Wrap a classifier so that it classifies the original and the counterfactuals of each explanation."""

    def classify(explanations: Sequence[TextExplanation]) -> list[list[float]]:
        inputs = [paired(text, explanation.pair) for explanation in explanations for text in texts_of(explanation)]
        return probabilities_or_zeros(classifier, inputs)

    return ComparedModel(classifier, classify)


def load_compared_model(
    source: object, flag: str, hardware: Hardware, options: TextClassifierOptions
) -> ComparedModel[TextExplanation]:
    """Load the --judge of `evaluate`, or the --classifier of `compare`."""
    quiet_transformers()
    return as_compared_model(load_text_classifier(source, hardware, options, flag))
