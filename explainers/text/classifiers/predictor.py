"""A text classifier as the engines use it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from datamodules.files.texts import TextRow, has_lone_surrogate
from datamodules.messages import Skipped, Unreadable
from explainers.core.digests import digest, weights_digest
from explainers.core.identity import black_box_identity
from explainers.core.predictor import Predictor
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.answers import CachedClassifier
from explainers.text.classifiers.black_box import TextBlackBox
from explainers.text.classifiers.inputs import Input, paired, text_of
from explainers.text.classifiers.transformer import LoadedTextClassifier, TransformerClassifier
from explainers.text.records import text_key
from explainers.text.settings import MAX_CHARACTERS

_MAX_COMPARED = 500
"""The number of rows on which a black box's probabilities are compared with its own `predict`."""


class TextPredictor(Predictor[TextRow, Input]):
    """Reads rows of texts and classifies them, for the search and for the audit."""

    noun = "text"

    def __init__(self, classifier: LoadedTextClassifier, name: str, hardware: Hardware) -> None:
        """Wrap a loaded classifier. `name` is what the user called it."""
        super().__init__(classifier, hardware)
        self.classifier, self.name, self.lock = classifier, name, classifier.lock
        self.is_costly, self.is_remote = (getattr(classifier, trait, False) for trait in ("is_costly", "is_remote"))

    def keep_answers_in(self, folder: Path) -> None:
        if isinstance(self.classifier, CachedClassifier):
            self.classifier.cache.keep_in(folder)

    def read(self, row: TextRow) -> Input:
        for subject, text in (("It", row.text), ("Its pair", row.pair)):
            if text is not None and (fault := fault_of(text)):
                raise (Unreadable if row.text.strip() else Skipped)(f"{subject} {fault}")
        return paired(row.text, row.pair)

    def classify(self, inputs: Sequence[Input]) -> list[list[float]]:
        return self.classifier.probabilities(inputs)

    def key(self, row: TextRow) -> str:
        return text_key(row)

    def row_fields(self, row: TextRow) -> dict[str, object]:
        return {"text": row.text, "pair": row.pair}

    def input_fields(self, input: Input) -> dict[str, object]:
        start, end = self.classifier.visible_span(input)
        return {"truncated": end - start < len(text_of(input))}

    def check(self, rows: Sequence[TextRow]) -> None:
        """Compare a black box's probabilities with its own `predict`, and then the predictions with the labels."""
        if isinstance(self.classifier, TextBlackBox) and self.classifier.box.has_predict:
            inputs: list[Input] = []
            for row in rows:
                with suppress(Skipped):
                    inputs.append(self.read(row))
                if len(inputs) == _MAX_COMPARED:
                    break
            self.classifier.compare_with_predict(inputs)
        super().check(rows)

    def identity(self, rows: Sequence[TextRow]) -> dict[str, object]:
        classifier = self.classifier
        if chat := getattr(classifier, "chat", None):
            return {"labels": self.classes, "classifier": chat.identity}
        if not isinstance(classifier, TransformerClassifier):
            noise = getattr(classifier, "noise", 0.0)
            return {
                "labels": self.classes,
                "classifier": black_box_identity(self.name, noise, self.probabilities, rows),
            }
        return {
            "labels": self.classes,
            "classifier": weights_digest(classifier.model),
            "tokenizer": digest([ascii(sorted(classifier.tokenizer.get_vocab().items())).encode()]),
            "max_length": classifier.window,
        }


def fault_of(text: str) -> str | None:
    """Why a text cannot be given to the classifier, as the end of a sentence, or None if it can."""
    if len(text) > MAX_CHARACTERS:
        return f"has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}."
    if not text.strip():
        return "is empty."
    if has_lone_surrogate(text):
        return "holds half of a Unicode character (a lone surrogate)."
    return None
