import sys

import numpy as np
import pytest
import torch
import transformers
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from explainers import UserError
from explainers.core.plugins import import_name
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.inputs import TextClassifierOptions
from explainers.text.classifiers.loading import load_text_classifier
from explainers.text.edits.words import editable_words
from explainers.text.importance import ImportanceFactory, ImportanceQuery
from explainers.text.settings import TextSettings
from lightning_modules.text_classifier import TextClassifier
from tests import tiny
from tests.commands import explain, records, refusal
from tests.text.test_search_by_hand import Counting

counting = Counting().probabilities


def failing_on_one(texts):
    if "the last one" in texts:
        raise KeyError("last")
    return counting(texts)


def exiting(texts):
    return sys.exit(0) if "the last one" in texts else counting(texts)


def hand_built(tokenizer):
    """[CLS] attends to "good" alone, and passes on what it finds as the logit of the second class."""
    model = transformers.DistilBertForSequenceClassification(
        tiny.config("distilbert", tokenizer, dim=4, n_layers=1, n_heads=1)
    )
    for name, weights in model.requires_grad_(False).named_parameters():
        weights.fill_("norm.weight" in name.lower())
    words, attention = model.get_input_embeddings().weight, model.distilbert.transformer.layer[0].attention
    words[:], words[tokenizer.vocab["good"]] = torch.tensor([1, -1, 0, 0]), torch.tensor([0, 0, 1, -1])
    attention.q_lin.bias[0], attention.k_lin.weight[0, 2] = 2, 3
    for layer in (attention.v_lin, attention.out_lin, model.pre_classifier):
        layer.weight[:] = torch.eye(4)
    model.classifier.weight[1, 2], model.classifier.bias[0] = 3, 1
    return model


@pytest.mark.parametrize("method", ["attention", "integrated_gradients", "shap", "lime", "occlusion"])
def test_every_importance_method_ranks_the_deciding_word_first(method):
    tokenizer = tiny.wordpiece_tokenizer()
    classifier = load_text_classifier(
        hand_built(tokenizer), Hardware("cpu", 32), TextClassifierOptions(tokenizer=tokenizer)
    )
    importance = ImportanceFactory(classifier).chosen(TextSettings(importance=method))
    texts = ["the xyz film, is good really with music", "good film", "good"]
    passages = [
        ImportanceQuery(text, [(word.start, word.end) for word in editable_words(text)], target=0) for text in texts
    ]
    weights = importance.weigh(passages)
    assert [np.argmax(row) for row in weights] == [4, 0, 0]
    assert importance.weigh(passages[:1])[0] == pytest.approx(weights[0], abs=1e-5)


def test_a_function_is_asked_in_batches_and_never_twice_about_a_text(load):
    batches = []

    def function(texts):
        batches.append(texts)
        return np.array(counting(texts))

    tigtec = load(function)
    explanations = list(tigtec.explain_many(["a good good film", "a bad film", "a good good film"]))
    probe, again, *later = batches
    assert probe == again
    asked = [probe[0], *(text for batch in later for text in batch)]
    assert [(one.status, one.target) for one in explanations] == [("found", "0"), ("found", "1"), ("found", "0")]
    assert len(asked) == len(set(asked)) == tigtec.texts_asked > 5 * len(batches)
    assert all(counting([found.text])[0][0] >= 0.65 for found in explanations[0].counterfactuals)


def test_a_scikit_learn_pipeline_gives_its_own_class_names(load):
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(*zip(*tiny.reviews(300), strict=True))
    for source in (pipeline, pipeline.predict_proba):
        explanation = load(source).explain("a good film")
        assert explanation.target == pipeline.predict([explanation.counterfactuals[0].text])[0] == "negative"


def test_a_transformers_pipeline_answers_like_its_model(load, checkpoint, tigtec):
    trained = TextClassifier.load(checkpoint)
    pipeline = transformers.pipeline("text-classification", trained.network, tokenizer=trained.tokenizer, device="cpu")
    explanation = load(pipeline).explain("a dull film")
    assert explanation.status == "found"
    assert explanation.probabilities == pytest.approx(tigtec.explain("a dull film").probabilities, abs=1e-5)


def test_agnostic_explains_a_black_box(load):
    (found,) = load(counting, preset="agnostic", count=1).explain("the film is good").counterfactuals
    assert found.text == "the film is bad"


@pytest.mark.parametrize(
    ("settings", "instead"),
    [
        ({"preset": "specific"}, "occlusion, shap, lime or random"),
        ({"importance": "integrated_gradients"}, "occlusion, shap, lime or random"),
        ({"distance": "cls"}, "distance.*sentence"),
    ],
)
def test_a_method_that_needs_the_insides_is_refused_with_those_that_work(load, settings, instead):
    with pytest.raises(UserError, match=instead):
        load(counting, **settings)


@pytest.mark.parametrize(
    ("row", "cause"), [([2.0, -1.0], "logits"), ([np.nan, 1], "NaN"), ([[0.5]], "shape"), ("good", "class names")]
)
def test_a_wrong_answer_is_named(load, row, cause):
    with pytest.raises(UserError, match=cause):
        load(lambda texts: [row] * len(texts))


@pytest.fixture
def run_on_three(text, tmp_path):
    table = tiny.write_csv(tmp_path / "texts.csv", [["a good film"], ["the last one"], ["a bad film"]], header=["text"])
    flags = ["--input", table, "--output", tmp_path / "out", "--batch_size", 1]
    return lambda name, *more: explain(*text, "--classifier", f"{__name__}:{name}", *flags, *more)


def test_a_row_on_which_the_function_raises_is_skipped_with_the_reason(run_on_three, tmp_path, capsys):
    run_on_three("failing_on_one")
    assert [record["status"] for record in records(tmp_path / "out")] == ["found", "skipped", "found"]
    assert records(tmp_path / "out")[1]["reason"] == "The classifier raised KeyError ('last')."
    run_on_three("failing_on_one", "--limit", 1)
    assert "was asked about" in capsys.readouterr().err


def test_a_function_that_exits_does_not_look_like_success(run_on_three, capsys):
    assert "sys.exit(0)" in refusal(capsys, run_on_three, "exiting")


def test_a_service_that_goes_down_stops_the_search_and_blames_no_text(load):
    asked = []

    def service(texts):
        asked.extend(texts)
        if "the last one" in asked:
            raise ConnectionError("It went away.")
        return counting(texts)

    explanations = load(service, batch_size=1).explain_many(["a good film", "the last one"])
    assert next(explanations).status == "found"
    with pytest.raises(UserError, match=r"ConnectionError \(It went away.*answered before"):
        next(explanations)


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_random_function_gets_a_warning(load, caplog, noise):
    draw = np.random.default_rng(0)
    load(lambda texts: 0.5 + noise * draw.random(len(texts)))
    assert ("The classifier is random" in caplog.text) == bool(noise)


def test_keep_protects_words_from_the_search(load):
    explanation = load(counting, keep=["good"], margin=0.15).explain("a good film indeed")
    assert explanation.status == "found"
    assert all(" good " in found.text for found in explanation.counterfactuals)


@pytest.mark.parametrize("home", ["made_on_demand", "made_on_demand.py"])
def test_a_name_that_its_module_makes_on_demand_is_found(home, tmp_path, monkeypatch):
    (tmp_path / "made_on_demand.py").write_text("def __getattr__(name):\n    return name.upper()\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert import_name(f"{home}:judge", "--judge") == "JUDGE"
