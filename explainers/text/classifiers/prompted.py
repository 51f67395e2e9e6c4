"""A language model that classifies a text by answering a question about it."""

import os

import regex
import torch

from datamodules.messages import ClassifierFailed, require
from explainers.core.classes import named_classes
from explainers.core.outputs import Readout
from explainers.core.runtime.hardware import Hardware
from explainers.text.chat.loading import load_chat
from explainers.text.chat.messages import class_descriptions, names_a_server
from explainers.text.classifiers.answers import CachedClassifier
from explainers.text.classifiers.inputs import Input, TextClassifierOptions


class PromptedClassifier(CachedClassifier):
    """A chat or sequence-to-sequence model, local or on a server, with the prompt that makes it a classifier."""

    is_costly = True

    def __init__(
        self, source: str | os.PathLike[str], hardware: Hardware, options: TextClassifierOptions, flag: str
    ) -> None:
        super().__init__(hardware)
        require(
            len(options.labels or ()) > 1, f"{flag}_prompt needs the classes to choose among. Name them with --labels."
        )
        require(
            (options.tokenizer, options.max_length, options.zero_shot) == (None, None, False),
            "A prompted model reads whole texts with its own tokenizer. Leave out --tokenizer, --max_length and "
            "--zero_shot.",
        )
        names = list(map(str, options.labels or ()))
        self.readout = Readout(len(names), names, options, "none")
        self.classes, self.decision = self.readout.classes, self.readout.decision
        self.options = named_classes(class_descriptions(names, options.descriptions), None)
        """The classes in the words with which the model is to answer."""
        self.question, self.is_remote = str(options.classifier_prompt), names_a_server(source)
        # A local model computes in float32, since its answers decide what is reported.
        exact = Hardware(hardware.accelerator, 32)
        self.chat = load_chat(source, options.classifier_model, flag, exact, options.server_options)

    def _ask(self, inputs: list[Input]) -> list[list[float] | ClassifierFailed]:
        with self.hardware.full_precision():
            answers = self.chat.choose(list(map(self._prompt, inputs)), self.options)
        return [
            self.readout(torch.tensor([answer]))[0].tolist() if isinstance(answer, list) else answer
            for answer in answers
        ]

    def _prompt(self, input: Input) -> str:
        fields = {"text": input, "pair": ""} if isinstance(input, str) else input._asdict()
        if "{text}" in self.question:
            return regex.sub(r"\{(text|pair)\}", lambda field: fields[field[1]], self.question)
        return "\n\n".join(filter(None, [fields["pair"], fields["text"], self.question]))
