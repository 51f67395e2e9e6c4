"""A text classifier as a run meets it: its answers for rows, and what tells it from another."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice

from datamodules.files.texts import TextRow, has_lone_surrogate
from explainers.core.digests import digest, weights_digest
from explainers.core.identity import black_box_identity
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.black_box import TextBlackBox
from explainers.text.classifiers.inputs import paired
from explainers.text.classifiers.transformer import TextClassifier, TransformerClassifier
from explainers.text.settings import MAX_CHARACTERS

_COMPARED = 500


def unreadable(text: str) -> str | None:
    """Why a text is not given to the classifier at all."""
    if len(text) > MAX_CHARACTERS:
        return f"It has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}."
    if not text.strip():
        return "It is empty."
    if has_lone_surrogate(text):
        return "It holds half of a Unicode character (a lone surrogate)."
    return None


def unreadable_pair(pair: str | None) -> str | None:
    reason = None if pair is None else unreadable(pair)
    return reason and reason.replace("It", "Its pair", 1)


def row_probabilities(
    classifier: TextClassifier, hardware: Hardware, rows: Sequence[TextRow]
) -> list[list[float] | None]:
    inputs = [paired(row.text, row.pair) for row in rows if not (unreadable(row.text) or unreadable_pair(row.pair))]
    answers = dict(zip(inputs, hardware.within_memory(classifier.probabilities, inputs), strict=True))
    return [answers.get(paired(row.text, row.pair)) for row in rows]


def compare_with_predict(classifier: TextClassifier, rows: Iterable[TextRow]) -> None:
    """Check a black box's probabilities against its own `predict`, on the first rows."""
    if isinstance(classifier, TextBlackBox) and classifier.box.has_predict:
        readable = (row for row in rows if not (unreadable(row.text) or unreadable_pair(row.pair)))
        classifier.compare_with_predict([paired(row.text, row.pair) for row in islice(readable, _COMPARED)])


def classifier_identity(
    classifier: TextClassifier, name: str, hardware: Hardware, rows: Sequence[TextRow]
) -> dict[str, object]:
    if not isinstance(classifier, TransformerClassifier):
        classify, noise = partial(row_probabilities, classifier, hardware), getattr(classifier, "noise", 0.0)
        return {"labels": classifier.classes, "classifier": black_box_identity(name, noise, classify, rows)}
    return {
        "labels": classifier.classes,
        "classifier": weights_digest(classifier.model),
        "tokenizer": digest([ascii(sorted(classifier.tokenizer.get_vocab().items())).encode()]),
        "max_length": classifier.window,
    }
