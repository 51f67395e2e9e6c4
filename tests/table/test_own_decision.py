"""A model's own `predict` decides, whatever its probabilities say."""

import joblib
import numpy as np
import pytest
from catboost import CatBoostClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from xgboost import XGBClassifier

from explainers import TableCVC, UserError
from tests.commands import explain, records
from tests.table.applicants import GRANTED, NUMBERS, QUIET_CATBOOST, RARELY, assert_the_models_own, logistic

ROWS = NUMBERS[RARELY == 1][:20]


def scaled(model):
    return make_pipeline(StandardScaler(), model)


THRESHOLDS = {
    "fixed": FixedThresholdClassifier(logistic(), threshold=0.1),
    "tuned": TunedThresholdClassifierCV(logistic()),
    "for the first class": FixedThresholdClassifier(logistic(), threshold=0.9, pos_label=0),
    "on a decision function": FixedThresholdClassifier(scaled(LinearSVC()), threshold=-0.6),
    "beside probabilities": FixedThresholdClassifier(logistic(), threshold=-2, response_method="decision_function"),
    "at a tie": FixedThresholdClassifier(RandomForestClassifier(10, random_state=0), threshold=0.7),
    "in a search": GridSearchCV(scaled(FixedThresholdClassifier(LogisticRegression(), threshold=0.1)), {}, cv=2),
    "that a calibrator undoes": CalibratedClassifierCV(FixedThresholdClassifier(logistic(), threshold=0.1), cv=2),
}


@pytest.mark.parametrize("name", THRESHOLDS)
def test_a_models_own_threshold_decides(name, caplog):
    model = THRESHOLDS[name].fit(NUMBERS, RARELY)
    assert_the_models_own(TableCVC.load(model, NUMBERS).explain_many(ROWS), ROWS, model.predict)
    assert "disagrees" not in caplog.text


def test_catboosts_threshold_decides_inside_a_frozen_estimator():
    model = CatBoostClassifier(**QUIET_CATBOOST).fit(NUMBERS, RARELY)
    model.set_probability_threshold(0.2)
    explanations = list(TableCVC.load(FrozenEstimator(model), NUMBERS).explain_many(ROWS))
    assert explanations[0].threshold == pytest.approx(0.2)
    assert_the_models_own(explanations, ROWS, model.predict)


def test_the_threshold_stands_beside_the_prediction(tmp_path, capsys):
    names = np.array(["granted", "refused"])
    model = FixedThresholdClassifier(logistic(), threshold=0.1, pos_label="granted").fit(NUMBERS, names[1 - RARELY])
    joblib.dump(model, tmp_path / "model.joblib")
    NUMBERS.to_csv(rows := tmp_path / "rows.csv", index=False)
    command = ["table", "--classifier", tmp_path / "model.joblib", "--train_data", rows, "--input", rows, "--limit", 1]
    explain(*command, "--output", out := tmp_path / "out")
    assert (records(out)[0]["threshold"], records(out)[0]["positive_class"]) == (0.1, "granted")
    for shown in (capsys.readouterr().out, (out / "report.html").read_text()):
        assert "with a threshold of 0.1 for granted" in shown


def test_focus_keeps_the_models_own_threshold():
    model = THRESHOLDS["fixed"].fit(NUMBERS, RARELY)
    explanations = TableCVC.load(model, NUMBERS, focus="0").explain_many(ROWS)
    assert_the_models_own(explanations, ROWS, lambda rows: np.array(["0", "not 0"])[model.predict(rows)])


class Secretive(LogisticRegression):
    def predict(self, rows):
        return (self.predict_proba(rows)[:, 1] >= self.secret).astype(int)


def secretive(secret):
    model = Secretive(max_iter=1000).fit(NUMBERS, RARELY)
    model.secret = secret
    return model


def test_a_disagreement_without_an_explanation_is_refused_with_an_example_and_both_ways_out_work():
    model = secretive(0.1)
    with pytest.raises(UserError, match=r"disagrees .* of 400 training rows.*income = \d+.*`threshold`.*predict_proba"):
        TableCVC.load(model, NUMBERS)
    assert_the_models_own(TableCVC.load(model, NUMBERS, threshold=0.1).explain_many(ROWS), ROWS, model.predict)
    likeliest = TableCVC.load(model.predict_proba, NUMBERS).explain_many(ROWS)
    assert_the_models_own(likeliest, ROWS, lambda rows: model.predict_proba(rows).argmax(axis=1))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", ["svc", "secretive"])
def test_where_few_differ_predict_gives_each_prediction_and_confirms_each_result(name, caplog):
    model = scaled(SVC(probability=True, random_state=0)).fit(NUMBERS, GRANTED) if name == "svc" else secretive(0.45)
    differs = model.predict(NUMBERS) != model.predict_proba(NUMBERS).argmax(axis=1)
    assert 0 < differs.mean() <= 0.05
    rows = NUMBERS[differs | (NUMBERS.index < 10)]
    assert_the_models_own(TableCVC.load(model, NUMBERS, confidence=0.5).explain_many(rows), rows, model.predict)
    assert "of 400 training rows" in caplog.text and "confirms each result" in caplog.text


def test_a_predict_that_gives_no_classes_is_named_and_not_taken_for_agreement(caplog):
    model = secretive(0.5)
    model.predict = model.predict_proba
    assert TableCVC.load(model, NUMBERS).explain(ROWS[:1]).status == "found"
    assert "predict cannot be compared" in caplog.text


def test_a_saved_xgboost_model_stops_at_its_best_iteration(tmp_path):
    model = XGBClassifier(n_estimators=100, learning_rate=0.9, early_stopping_rounds=30, n_jobs=1)
    model.fit(NUMBERS[:300], GRANTED[:300], eval_set=[(NUMBERS[300:], GRANTED[300:])], verbose=False)
    model.save_model(tmp_path / "model.json")
    explanations = list(TableCVC.load(tmp_path / "model.json", NUMBERS).explain_many(ROWS))
    assert [each.probabilities["1"] for each in explanations] == pytest.approx(model.predict_proba(ROWS)[:, 1])
    assert_the_models_own(explanations, ROWS, model.predict)


@pytest.mark.parametrize(
    ("order", "rows", "warning"),
    [
        (["no", "yes"], NUMBERS, None),
        (["yes", "no"], NUMBERS, "in the order no, yes"),
        (["no", "yes"], NUMBERS[::-1].reset_index(drop=True), "no better than chance"),
    ],
)
def test_labels_that_the_model_does_not_fit_get_a_warning(order, rows, warning, caplog):
    training = rows.assign(label=np.array(["no", "yes"])[GRANTED])
    TableCVC.load(logistic().fit(NUMBERS, GRANTED), training, labels=order)
    assert warning in caplog.text if warning else "probably wrong" not in caplog.text
