"""People's and Llama-2's rewrites from CEval, replayed as the editor, beside the writers alone and the word search."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.text_editors import EXACT, Table, explained, flan_judge
from datamodules.files.formats import TextFormat
from explainers import TIGTEC, TextExplanation
from explainers.text.classifiers.loading import load_text_classifier
from explainers.text.evaluation.other_tools import checked_explanations, read_pairs
from explainers.text.settings import DEFAULT_CLASSIFIER
from lightning_modules.pretrained import quiet_transformers

WRITERS = ["people", "llama2"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, required=True, help="A folder of people.csv, llama2.csv and mice.csv.")
    parser.add_argument("--output", type=Path, required=True, help="The same command goes on from there.")
    parser.add_argument("--limit", type=int, default=120)
    parser.add_argument("--skip", type=int, default=0, help="120 gives the reviews on which to choose settings.")
    flags = parser.parse_args()
    quiet_transformers()
    pairs = {name: read_pairs(flags.source / f"{name}.csv", TextFormat()) for name in [*WRITERS, "mice"]}
    keys = list(pairs["people"])[flags.skip :][: flags.limit]
    texts = [text for text, *_ in keys]
    classifier = load_text_classifier(DEFAULT_CLASSIFIER, EXACT)

    def explain(writer: str | None, rest: list[str]) -> Iterator[TextExplanation]:
        editor = (lambda text, *_: pairs[writer][text, None, ""]) if writer else None
        return TIGTEC.load(preset="convincing", count=1, editor=editor).explain_many(rest)

    runs = {
        f"convincing, {writer or 'no editor'}": explained(
            flags.output / f"{writer}.jsonl", texts, partial(explain, writer)
        )
        for writer in [*WRITERS, None]
    }
    table = Table(flags.output, partial(flan_judge, classifier.classes))
    for name, explanations in runs.items():
        table.row(name, explanations)
    for name, written in pairs.items():
        table.row(f"{name} alone", checked_explanations({key: written[key] for key in keys}, classifier))


if __name__ == "__main__":
    main()
