"""A second classifier of texts: any that can be explained, or a language model that answers a question."""

from collections.abc import Sequence

import regex

from explainers.core.classes import Decision
from explainers.core.judges import ComparedModel
from explainers.core.runtime.hardware import Hardware
from explainers.text.chat.messages import Chat
from explainers.text.classifiers.inputs import Input, TextClassifierOptions, paired
from explainers.text.classifiers.loading import load_text_classifier
from explainers.text.classifiers.transformer import LoadedTextClassifier
from explainers.text.records import TextExplanation, texts_of
from lightning_modules.pretrained import quiet_transformers


class PromptedClassifier:
    """A language model that classifies a text by answering a question about it. It is asked about each text once."""

    def __init__(self, chat: Chat, question: str, classes: Sequence[str]) -> None:
        """Wrap a language model. The `classes` must be worded as an answer would name them."""
        self.chat, self.question, self.classes, self.decision = chat, question, list(classes), Decision(len(classes))
        self._answers: dict[Input, list[float]] = {}

    def probabilities(self, inputs: Sequence[Input]) -> list[list[float]]:
        if new := [input for input in dict.fromkeys(inputs) if input not in self._answers]:
            self._answers.update(zip(new, self.chat.choose(list(map(self._prompt, new)), self.classes), strict=True))
        return [self._answers[input] for input in inputs]

    def _prompt(self, input: Input) -> str:
        fields = {"text": input, "pair": ""} if isinstance(input, str) else input._asdict()
        if "{text}" in self.question:
            return regex.sub(r"\{(text|pair)\}", lambda field: fields[field[1]], self.question)
        return "\n\n".join(filter(None, [fields["pair"], fields["text"], self.question]))


def as_compared_model(classifier: LoadedTextClassifier | PromptedClassifier) -> ComparedModel[TextExplanation]:
    """Wrap a classifier so that it classifies the original and the counterfactuals of each explanation."""

    def classify(explanations: Sequence[TextExplanation]) -> list[list[float]]:
        inputs = [paired(text, explanation.pair) for explanation in explanations for text in texts_of(explanation)]
        return classifier.probabilities(inputs)

    return ComparedModel(classifier, classify)


def load_compared_model(
    source: object, flag: str, hardware: Hardware, options: TextClassifierOptions
) -> ComparedModel[TextExplanation]:
    """Load the --judge of `evaluate`, or the --classifier of `compare`."""
    quiet_transformers()
    return as_compared_model(load_text_classifier(source, hardware, options, flag))
