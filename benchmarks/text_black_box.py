"""The text default on a black box: TF-IDF and logistic regression, trained on a folder's train split."""

import argparse

from benchmarks.tfidf import fitted
from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextSource
from explainers import TIGTEC
from lightning_modules.pretrained import quiet_transformers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", required=True, help="A folder of train.* and test.* tables, or a Hub id.")
    parser.add_argument("--limit", type=int, default=100)
    flags = parser.parse_args()
    quiet_transformers()
    pipeline, test = fitted(flags.source), TextSource(flags.source, TextFormat()).read("test", need_labels=True).rows
    print(f"Test accuracy: {pipeline.score([row.text for row in test], [row.label for row in test]):.1%}")

    tigtec = TIGTEC.load(pipeline)
    explanations = list(tigtec.explain_many(row.text for row in test[: flags.limit]))
    edits = [len(one.counterfactuals[0].edits) for one in explanations if one.counterfactuals]
    print(
        f"Explained {len(edits)} of {len(explanations)}, with {sum(edits) / max(1, len(edits)):.1f} edits on average."
    )
    print(f"The pipeline was asked about {tigtec.texts_asked:,} texts.")


if __name__ == "__main__":
    main()
