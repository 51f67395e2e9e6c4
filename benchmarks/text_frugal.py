"""The `frugal` preset beside `default` on black boxes, with one result a text.

python -m benchmarks.text_frugal sst2 reviews.csv
python -m benchmarks.text_frugal tfidf banking77/

`sst2` is DistilBERT in --precision auto as a function of probabilities, and `labels` as one of class names. They get
a table's texts of up to 70 words. `tfidf` is trained on a folder's train split. The texts are shuffled with a seed.
"""

import argparse
import random
from collections.abc import Callable
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.measuring import print_header, print_row
from benchmarks.reviews import read_texts
from benchmarks.tfidf import fitted
from explainers import TIGTEC, TextExplanation
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.loading import load_text_classifier
from explainers.text.classifiers.transformer import TransformerClassifier
from explainers.text.evaluation.fluency import LanguageModel
from explainers.text.evaluation.metrics import TextMetrics
from explainers.text.scoring.distance import SentenceEmbedder
from explainers.text.scoring.surrogate import PROBES
from explainers.text.settings import DEFAULT_CLASSIFIER, DEFAULT_EMBEDDER, DEFAULT_LANGUAGE_MODEL
from lightning_modules.pretrained import quiet_transformers

MOST_WORDS = 70


def black_box(kind: str, source: str) -> tuple[Callable[[list[str]], Any], list[str]]:
    """The function to explain, and its classes."""
    if kind == "tfidf":
        model = fitted(source, sureness=10)
        return model.predict_proba, list(model.classes_)
    network = load_text_classifier(DEFAULT_CLASSIFIER, Hardware())
    assert isinstance(network, TransformerClassifier)
    network.shorten_last_layer()
    probabilities, classes = network.rough_probabilities, network.classes

    def names(texts: list[str]) -> list[str]:
        return [classes[number] for number in np.argmax(probabilities(texts), axis=1)]

    return (names if kind == "labels" else probabilities), classes


def shuffled_texts(source: str) -> list[str]:
    texts = [text for text in read_texts(source) if len(text.split()) <= MOST_WORDS]
    random.Random(0).shuffle(texts)
    return texts


def figures(explanations: list[TextExplanation], metrics: TextMetrics) -> list[str]:
    found = [explanation for explanation in explanations if explanation.counterfactuals]
    edits = fmean(len(explanation.counterfactuals[0].edits) for explanation in found)
    surprisal = fmean(best["added_surprisal"] for (best,) in metrics.of_counterfactuals(found))
    counted = fmean(explanation.queries or 0 for explanation in explanations)
    return [f"{len(found)} of {len(explanations)}", f"{edits:.2f}", f"{surprisal:.2f}", f"{counted:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["sst2", "labels", "tfidf"])
    parser.add_argument("source")
    parser.add_argument("--limit", type=int, default=100)
    parser.add_argument("--skip", type=int, default=100, help="The first texts, on which the settings were chosen.")
    parser.add_argument("--presets", nargs="+", default=["frugal", "default"])
    flags = parser.parse_args()
    quiet_transformers()
    (function, classes), hardware = black_box(flags.kind, flags.source), Hardware(precision=32)
    texts = shuffled_texts(flags.source)[flags.skip :][: flags.limit]
    metrics = TextMetrics(
        SentenceEmbedder(DEFAULT_EMBEDDER, hardware), 1, LanguageModel(DEFAULT_LANGUAGE_MODEL, hardware)
    )
    print_header(["Preset", "Flipped", "Edits", "Added surprisal", "`queries`", "Asked anew", "Probes"])
    for preset in flags.presets:
        tigtec = TIGTEC.load(function, labels=classes, preset=preset, count=1)
        explanations, probes = list(tigtec.explain_many(texts)), PROBES * (preset == "frugal")
        asked = ((tigtec.texts_asked or 0) - probes) / len(texts)
        print_row([f"`{preset}`", *figures(explanations, metrics), f"{asked:.1f}", probes])


if __name__ == "__main__":
    main()
