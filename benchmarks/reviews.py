"""What the text benchmarks share: their flags, their texts, and the paper's 1d counterfactual."""

import argparse

from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextSource
from datamodules.splits import choose_split
from explainers import TextCounterfactual, TextExplanation
from explainers.text.scoring.distance import Embedder


def review_parser(description: str | None, limit: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--classifier", required=True)
    parser.add_argument("--input", required=True, help="A table of reviews.")
    parser.add_argument("--limit", type=int, default=limit)
    return parser


def read_texts(name: str) -> list[str]:
    source = TextSource(name, TextFormat())
    return [row.text for row in source.read(choose_split(source.splits, None, name)).rows]


def closest(explanation: TextExplanation, embedder: Embedder) -> TextCounterfactual:
    original, *others = embedder.embed([explanation.text, *(found.text for found in explanation.counterfactuals)])
    return max(zip(others, explanation.counterfactuals, strict=True), key=lambda pair: float(pair[0] @ original))[1]
