"""The text default on a black box: TF-IDF and logistic regression, trained on a folder's train split."""

import argparse

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from datamodules.table_format import TableFormat
from datamodules.text_source import TextSource
from explainers import TIGTEC
from lightning_modules.pretrained import quiet_transformers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", required=True, help="A folder of train.* and test.* tables, or a Hub id.")
    parser.add_argument("--limit", type=int, default=100)
    flags = parser.parse_args()
    quiet_transformers()
    source = TextSource(flags.source, TableFormat())
    train, test = (source.read(split, need_labels=True).rows for split in ("train", "test"))
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(max_iter=1000))
    pipeline.fit([row.text for row in train], [row.label for row in train])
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
