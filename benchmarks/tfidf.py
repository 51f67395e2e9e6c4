"""TF-IDF and logistic regression. `--judge benchmarks.tfidf:judge` trains it on the source named in TFIDF_SOURCE."""

import os
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextSource


def fitted(source: str, sureness: float = 1.0) -> Any:
    """`sureness` is scikit-learn's C."""
    rows = TextSource(source, TextFormat()).read("train", need_labels=True).rows
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression(C=sureness, max_iter=1000, class_weight="balanced"))
    return pipeline.fit([row.text for row in rows], [row.label for row in rows])


def __getattr__(name: str) -> Any:
    if name != "judge":
        raise AttributeError(name)
    return fitted(os.environ["TFIDF_SOURCE"])
