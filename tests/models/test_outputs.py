"""Where a model's outputs are ambiguous, the error names the flag that settles it."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from sklearn.svm import SVC
from torch import nn

from datamodules.vision.decoding import Shape
from explainers import UserError
from explainers.core.black_box import BlackBox
from explainers.core.classes import ClassOptions, Decision
from explainers.core.runtime.hardware import Hardware
from explainers.image.classifiers.loading import load_image_classifier
from explainers.image.classifiers.model import Domain
from explainers.image.settings import ImageClassifierOptions
from explainers.text.classifiers.inputs import Paired, TextClassifierOptions
from explainers.text.classifiers.loading import load_text_classifier
from tests import tiny
from tests.models.image_kinds import Packing, vit
from tests.models.text_kinds import NLI, bert, by_softmax, pipeline, saved

CPU = Hardware("cpu")


def always(row, **options):
    return BlackBox(lambda batch: [row] * len(batch), [0, 0], ClassOptions(**options))


def for_texts(source, **options):
    return load_text_classifier(source, CPU, TextClassifierOptions(**options))


def for_images(source, **options):
    domain = Domain("the test", Shape(3, 4, 4), [])
    return load_image_classifier(source, CPU, lambda _: domain, ImageClassifierOptions(**options))


@pytest.mark.parametrize(
    ("row", "given", "way_out", "settled", "expected"),
    [
        ([0.9, 0.8, 0.1], {}, "--focus", {"focus": "1"}, [0.2, 0.8]),
        ([2.0, 0.0], {}, "--activation softmax", {"activation": "softmax"}, [0.8808, 0.1192]),
        (2.0, {}, "--activation sigmoid", {"activation": "sigmoid"}, [0.1192, 0.8808]),
        ([2.0, 0.0], {"activation": "sigmoid"}, "--focus", {"focus": "0"}, [0.1192, 0.8808]),
        ([0.5, 0.3, 0.2], {"threshold": 0.1}, "--focus", {"focus": "2"}, [0.8, 0.2]),
    ],
)
def test_the_flag_that_an_error_names_settles_it(row, given, way_out, settled, expected):
    with pytest.raises(UserError, match=way_out):
        always(row, **given)
    assert always(row, **given, **settled).probabilities([0])[0].tolist() == pytest.approx(expected, abs=1e-4)


def test_labels_that_are_an_answers_own_names_order_them_and_do_not_rename():
    box = always({"ham": 0.1, "spam": 0.9}, labels=["spam", "ham"])
    assert dict(zip(box.classes, box.probabilities([0])[0].tolist(), strict=True))["spam"] == pytest.approx(0.9)


def test_a_cut_decides_the_prediction_and_scales_the_margin():
    decision = Decision(2, threshold=0.2)
    assert (decision.top_two([0.7, 0.3]), decision.top_two([0.9, 0.1])) == ((1, 0), (0, 1))
    assert decision.wins(torch.tensor([[0.7, 0.3]] * 2), torch.tensor([0, 1])).tolist() == [False, True]
    assert (decision.min_probability(1, 0.25), decision.min_probability(0, 0.25)) == pytest.approx((0.6, 0.9))


def test_a_counterfactual_crosses_the_cut_without_being_the_likelier_class(load):
    def classify(texts):
        return [0.45 if "bad" in text else 0.05 for text in texts]

    record = load(classify, threshold=0.2, count=1).explain("the film is good")
    assert (record.prediction, record.counterfactuals[0].probability) == ("0", pytest.approx(0.45))


def test_a_network_whose_outputs_could_be_either_asks_for_the_activation():
    network = nn.Sequential(nn.Flatten(), nn.Linear(48, 1), nn.Hardtanh(0.2, 0.8))
    with pytest.raises(UserError, match="--activation none for probabilities, or --activation sigmoid"):
        for_images(network)
    assert for_images(network, activation="none").classes == ["0", "1"]


def test_the_number_of_labels_tells_a_networks_scores_from_its_features():
    network = Packing(lambda features, logits: (features, logits))
    with pytest.raises(UserError, match="--labels"):
        for_images(network)
    assert for_images(network, labels=list("abc")).classes == list("abc")


def test_a_folder_without_its_image_processor_asks_for_the_normalization(tmp_path):
    folder = saved(tmp_path, vit().model)
    with pytest.raises(UserError, match="--normalize"):
        for_images(folder)
    assert for_images(folder, normalize="imagenet").own_shape == (3, 16, 16)


def test_scores_of_pairs_of_classes_are_not_taken_for_the_classes():
    model = SVC(decision_function_shape="ovo").fit(np.eye(3), list("abc"))
    with pytest.raises(UserError, match="ovr"):
        BlackBox(model, np.eye(3), ClassOptions())


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("load_it", [for_texts, for_images])
@pytest.mark.parametrize("name", ["model.pkl", "model.ckpt", "model.pt", "model.skops", "model"])
def test_a_pickle_is_not_run_unless_its_name_says_joblib(tmp_path, name, load_it):
    (tmp_path / name).write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    with pytest.raises(UserError):
        load_it(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("module", "file", "extra"),
    [
        ("onnxruntime", "model.onnx", "onnx"),
        ("skops.io", "model.skops", "skops"),
        ("peft", "adapter_config.json", "lora"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, module, file, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / file).write_text("{}")
    with pytest.raises(UserError, match=rf"counterfoil\[{extra}\]"):
        for_texts(tmp_path if file.endswith("json") else tmp_path / file)


def test_an_adapter_saved_without_its_head_is_refused(tmp_path):
    import peft

    model, tokenizer = bert()
    encoder = transformers.AutoModel.from_pretrained(saved(tmp_path / "base", model.bert, tokenizer))
    with pytest.raises(UserError, match=r"classifier\.bias"):
        for_texts(saved(tmp_path / "adapter", peft.get_peft_model(encoder, peft.LoraConfig(r=2))))


@pytest.mark.parametrize("task", ["text-classification", "zero-shot-classification"])
def test_a_pipeline_without_a_stated_window_cuts_a_long_text_and_says_so(load, task):
    model, tokenizer = bert(3, id2label=NLI, label2id={name: number for number, name in NLI.items()})
    tokenizer.model_max_length = 10**30
    tigtec = load(pipeline(task, model, tokenizer), labels=list("abc"), early_stop=1)
    assert [one.truncated for one in tigtec.explain_many(["a good film", "a good film " * 30])] == [False, True]


@pytest.mark.parametrize("pair", [None, "a film", "a dull film " * 30])
@pytest.mark.parametrize("slow", [False, True])
def test_reach_is_the_part_of_the_text_that_matters(slow, pair):
    tokenizer = transformers.ByT5Tokenizer(model_max_length=tiny.WINDOW) if slow else bert()[1]
    classifier = for_texts(tiny.random_classifier("bert", tokenizer), tokenizer=tokenizer)
    text = "the cast is good " * 30

    def answer(changed_from):
        changed = text[:changed_from] + " bad" * 150
        return classifier.probabilities([changed if pair is None else Paired(changed, pair)])

    _, end = classifier.visible_span(text if pair is None else Paired(text, pair))
    assert answer(end - 8) != answer(end + 8) == answer(len(text))


def test_threads_that_share_a_classifier_get_its_own_answers():
    model, tokenizer = bert()
    classifier = for_texts(model, tokenizer=tokenizer)
    classifier.shorten_last_layer()
    texts = [text for text, _ in tiny.reviews(40)]

    def ask(text):
        with classifier.attending_with("eager"):
            classifier.visible_span(text * 20)
        return classifier.probabilities([text, text * 20])[0]

    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(ask, texts))
    assert np.allclose(answers, [[*by_softmax(model, tokenizer)(text).values()] for text in texts], atol=1e-5)
    assert classifier.model.config._attn_implementation == model.config._attn_implementation
