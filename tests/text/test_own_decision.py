"""A text model's own `predict` decides, and labels that it does not fit get a warning."""

import joblib
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline

from explainers import TextAudit, UserError
from tests import tiny
from tests.commands import explain, refusal

TEXTS, LABELS = zip(*tiny.reviews(200), strict=True)


class Secretive(LogisticRegression):
    def predict(self, counts):
        return self.classes_[(self.predict_proba(counts)[:, 1] >= self.secret).astype(int)]


def trained(classifier):
    return make_pipeline(CountVectorizer(), classifier).fit(TEXTS, LABELS)


def secretive(secret):
    model = trained(Secretive())
    model[-1].secret = secret
    return model


def assert_the_models_own(explanations, model):
    for explanation in explanations:
        texts = [explanation.text, *(found.text for found in explanation.counterfactuals)]
        assert list(model.predict(texts)) == [explanation.prediction] + [explanation.target] * (len(texts) - 1)
    assert any(explanation.counterfactuals for explanation in explanations)


def test_a_models_own_threshold_and_positive_class_decide(load):
    model = trained(FixedThresholdClassifier(LogisticRegression(), threshold=0.1, pos_label="negative"))
    moved = [text for text in TEXTS if 0.1 < model.predict_proba([text])[0, 0] < 0.5][:3]
    explanations = list(load(model).explain_many(moved))
    assert "predicted negative" in str(explanations[0]) and "threshold of 0.1 for negative" in str(explanations[0])
    assert_the_models_own(explanations, model)


def test_where_few_differ_predict_decides(load, caplog):
    model = secretive(None)
    probabilities = model.predict_proba(TEXTS)[:, 1]
    model[-1].secret = secret = min(probabilities[probabilities > 0.5]) + 1e-4
    differing = [text for text in TEXTS if 0.5 < model.predict_proba([text])[0, 1] < secret]
    assert 0 < len(differing) <= 10
    explanations = load(model, margin=0).explain_many([*differing[:2], *TEXTS])
    assert_the_models_own([next(explanations) for _ in range(3)], model)
    assert "predict gives each prediction" in caplog.text


def test_a_disagreement_on_the_first_inputs_is_refused(tmp_path, capsys):
    joblib.dump(model := secretive(0.95), tmp_path / "model.joblib")
    with pytest.raises(UserError, match="disagrees with its probabilities"):
        TextAudit.load(model).audit_many(TEXTS)
    texts = tiny.write_csv(tmp_path / "texts.csv", tiny.reviews(50))
    message = refusal(
        capsys, explain, "audit", "--classifier", tmp_path / "model.joblib", "--input", texts, "--limit", 1
    )
    assert "of 50 texts" in message and "--threshold" in message


def constant(texts):
    return [[0.9, 0.1]] * len(texts)


@pytest.mark.parametrize(
    ("model", "labels", "warning"),
    [
        ("checkpoint", ["negative", "positive"], None),
        ("checkpoint", ["positive", "negative"], "in the order negative, positive"),
        ("constant", ["negative", "positive"], "no better than chance"),
    ],
)
def test_labels_that_the_model_does_not_fit_get_one_warning(checkpoint, reviews, capsys, model, labels, warning):
    classifier = checkpoint if model == "checkpoint" else f"{__name__}:constant"
    explain(
        "audit", "--classifier", classifier, "--labels", *labels, "--input", reviews, "--checks", "case", "--limit", 30
    )
    notices = capsys.readouterr().err
    assert notices.count("class order is") == bool(warning) and (warning or "") in notices
