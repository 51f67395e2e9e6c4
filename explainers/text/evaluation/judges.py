"""Loading a second text classifier, and telling it from the explained one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from datamodules.messages import UserError
from explainers.core.classes import matching_classes
from explainers.core.judges import COMPARED, warn_if_it_is_the_classifier
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.inputs import Input, TextClassifierOptions, paired
from explainers.text.classifiers.loading import load_text_classifier
from explainers.text.classifiers.transformer import TextClassifier
from explainers.text.evaluation.metrics import Case, Judge
from explainers.text.records import TextExplanation

Known = Iterable[tuple[Input, str, float]]
"""Inputs, each with a class and the explained classifier's probability of it."""


def load_judge(
    source: str, classes: Sequence[str], hardware: Hardware, run: Mapping[str, Any] | None = None, known: Known = ()
) -> Judge:
    """`run` is the identity of the run that is judged."""
    classifier = _load(source, classes, hardware, run or {})
    numbers = matching_classes(classifier.classes, f"--judge {source}", classes, "the classifier", by_order=True)
    names = [classes[number] for number in numbers]
    sample = list(islice(known, 2 * COMPARED))
    answers = classifier.probabilities([input for input, _, _ in sample])
    its = [answer[names.index(name)] for answer, (_, name, _) in zip(answers, sample, strict=True)]
    warn_if_it_is_the_classifier(its, [probability for _, _, probability in sample])
    return Judge(classifier, names)


def _load(source: str, classes: Sequence[str], hardware: Hardware, run: Mapping[str, Any]) -> TextClassifier:
    """A judge of a run on one label may be a model of that label alone, or of many."""
    options = TextClassifierOptions(pair_last=bool(run.get("pair_last")))
    try:
        judge = load_text_classifier(source, hardware, options, "--judge")
        if not run.get("focus") or len(judge.classes) == len(classes):
            return judge
    except UserError:
        if not run.get("focus"):
            raise
    return load_text_classifier(source, hardware, replace(options, focus=classes[1]), "--judge")


def known_from_records(explanations: Iterable[TextExplanation]) -> Known:
    for one in explanations:
        if one.probabilities and one.prediction is not None:
            yield paired(one.text, one.pair), one.prediction, one.probabilities[one.prediction]
        for found in one.counterfactuals[:1]:
            yield paired(found.text, one.pair), one.class_of(found), found.probability


def known_from_cases(cases: Iterable[Case], classifier: TextClassifier) -> Known:
    for case in cases:
        inputs = [paired(text, case.pair) for text in case.texts[:2]]
        for input, answer in zip(inputs, classifier.probabilities(inputs), strict=True):
            yield input, classifier.classes[0], answer[0]
