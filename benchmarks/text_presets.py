"""The text presets side by side, in one process: speed, success, sparsity and peak memory."""

import argparse
from functools import partial
from statistics import fmean
from typing import Any

from rapidfuzz.distance import Levenshtein
from sentence_transformers import SentenceTransformer

from benchmarks.measuring import Measured, measured, print_header, print_row
from datamodules.splits import choose_split
from datamodules.table_format import TableFormat
from datamodules.text_source import TextSource
from explainers import TIGTEC, TextExplanation
from explainers.text.settings import DEFAULT_EMBEDDER
from lightning_modules.pretrained import quiet_transformers

SHORT_WORDS = 30


def read_texts(name: str) -> list[str]:
    source = TextSource(name, TableFormat())
    return [row.text for row in source.read(choose_split(source.splits, None, name)).rows]


def run(classifier: str, embedder: Any, texts: list[str], **settings: Any) -> Measured[list[TextExplanation]]:
    tigtec = TIGTEC.load(classifier, embedder=embedder, **settings)
    return measured(partial(list, tigtec.explain_many(texts)))


def closest_sparsity(explanation: TextExplanation, embedder: Any) -> float:
    """Of the counterfactual most similar to the original, which is the paper's 1d."""
    texts = [found.text for found in explanation.counterfactuals]
    original, *others = embedder.encode([explanation.text, *texts], normalize_embeddings=True)
    closest = max(zip(others, texts, strict=True), key=lambda pair: pair[0] @ original)[1]
    words = explanation.text.split()
    return Levenshtein.distance(words, closest.split()) / len(words)


def compare(classifier: str, embedder: Any, texts: list[str], presets: list[str]) -> None:
    print_header(["Preset", "Seconds a text", "Success", "Sparsity", "Peak memory"])
    seconds = {}
    for preset in presets:
        done = run(classifier, embedder, texts, preset=preset)
        sparsities = [closest_sparsity(one, embedder) for one in done.result if one.counterfactuals]
        seconds[preset] = done.seconds / len(texts)
        success, sparsity = f"{len(sparsities)} of {len(texts)}", f"{fmean(sparsities):.2%}" if sparsities else "none"
        print_row([preset, f"{seconds[preset]:.2f}", success, sparsity, f"{done.gigabytes:.2f} GB"])
    if len(seconds) == 2:
        print(f"\ndefault is {seconds['specific'] / seconds['default']:.1f} times as fast as specific.")


def growth(classifier: str, embedder: Any, texts: list[str]) -> None:
    """One expansion is the same work on both lengths. A whole search also needs more edits on a longer text."""
    short, long = (
        [text for text in texts if 0.9 * words <= len(text.split()) <= 1.1 * words]
        for words in (SHORT_WORDS, 10 * SHORT_WORDS)
    )
    cases: list[tuple[str, int, dict[str, Any]]] = [
        ("default, one expansion", 1, {"early_stop": 1}),
        ("default, whole search", 4, {}),
        ("specific, one expansion", 1, {"preset": "specific", "early_stop": 1}),
    ]
    print_header(["Work", "Texts", "Seconds a text, short", "Long", "Ratio", "Peak memory, short", "Long"])
    for name, count, settings in cases:
        both = [run(classifier, embedder, some[:count], **settings) for some in (short, long)]
        seconds = [f"{done.seconds / len(done.result):.1f}" for done in both]
        ratio = f"{both[1].seconds / both[0].seconds:.1f}"
        print_row([name, count, *seconds, ratio, *(f"{done.gigabytes:.2f} GB" for done in both)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classifier", required=True)
    parser.add_argument("--input", required=True, help="A table of reviews.")
    parser.add_argument("--limit", type=int, default=20)
    parser.add_argument("--presets", nargs="+", default=["default", "specific"])
    parser.add_argument("--growth_input", help="A table with texts of about 30 and of about 300 words.")
    flags = parser.parse_args()
    quiet_transformers()
    embedder = SentenceTransformer(DEFAULT_EMBEDDER)
    compare(flags.classifier, embedder, read_texts(flags.input)[: flags.limit], flags.presets)
    if flags.growth_input:
        growth(flags.classifier, embedder, read_texts(flags.growth_input))


if __name__ == "__main__":
    main()
