"""Applicants for a loan, and a comparison of explanations with a model's own `predict`."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

JOBS = {"clerk": 0, "nurse": 0.8, "pilot": 2, "none": -2.5}
CODES = {"clerk": 10, "nurse": 20, "pilot": 30, "none": 40}
QUIET_CATBOOST = {"iterations": 20, "depth": 3, "verbose": 0, "thread_count": 1, "allow_writing_files": False}

_random = np.random.default_rng(0)
APPLICANTS = pd.DataFrame(
    {
        "income": _random.integers(15, 120, 400),
        "debt": _random.uniform(0, 1, 400).round(2),
        "job": _random.choice(list(JOBS), 400),
    }
)
NUMBERS = APPLICANTS[["income", "debt"]]
_score = (APPLICANTS.income - 60) / 20 - 3 * (APPLICANTS.debt - 0.5) + APPLICANTS.job.map(JOBS)
GRANTED = (_score + _random.normal(0, 0.5, 400) > 0).astype(int)
RARELY = (_score + _random.normal(0, 1.5, 400) > 3.5).astype(int)


def logistic():
    return make_pipeline(StandardScaler(), LogisticRegression())


def encoding(estimator=None):
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["job"]), remainder=StandardScaler())
    return make_pipeline(encoder, LogisticRegression() if estimator is None else estimator)


def assert_the_models_own(explanations, rows, predict):
    """Each prediction, counterfactual and semi-factual has the class that `predict` gives it. Returns the results."""

    def classes(frame):
        return [str(name) for name in np.ravel(predict(frame))] if len(frame) else []

    def of_results(results):
        return classes(
            pd.DataFrame([result.row for result in results], columns=rows.columns).fillna(np.nan).infer_objects()
        )

    explanations = list(explanations)
    assert [explanation.prediction for explanation in explanations] == classes(rows)
    pairs = [(explanation, found) for explanation in explanations for found in explanation.counterfactuals]
    assert len(pairs) >= len(rows) / 2
    assert of_results([found for _, found in pairs]) == [explanation.target for explanation, _ in pairs]
    halfway = [(explanation, found.semifactual) for explanation, found in pairs if found.semifactual]
    assert of_results([found for _, found in halfway]) == [explanation.prediction for explanation, _ in halfway]
    return [found for _, found in pairs]
