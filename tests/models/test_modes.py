"""Switching a model between training and eval mode has no side effects."""

import pytest
import torch
import transformers
from torch import nn

from explainers import CVC
from explainers.core.runtime.hardware import Hardware
from explainers.image.measures import ImagePair, MonteCarloDropout
from explainers.text.classifiers.libraries import load_adapter
from explainers.text.scoring.distance import load_embedder
from tests.commands import fit
from tests.image.scenes import scene, write_scenes
from tests.models.image_kinds import floats, small
from tests.models.text_kinds import lora


class Yolo(nn.Module):
    """As in ultralytics, `train` starts a training run."""

    def __init__(self):
        super().__init__()
        self.model = small(2).insert(3, nn.Dropout(0.5)).train()

    def forward(self, images):
        return self.model(images)

    def train(self, trainer=None, **settings):
        raise AssertionError("A training run has started.")


class Doubling(nn.Module):
    """Its `train` is a mode switch that does more, as that of a LoRA layer which merges its weights."""

    factor = 1

    def forward(self, logits):
        return self.factor * logits

    def train(self, mode=True):
        self.factor = 1 if mode else 2
        return super().train(mode)


@pytest.mark.parametrize("nested", [False, True])
def test_a_yolo_object_is_put_in_eval_mode_without_training(tmp_path, nested):
    yolo = Yolo()
    source = nn.Sequential(yolo, Doubling()) if nested else yolo
    explainer = CVC.load(source, method="nearest", train_data=write_scenes(tmp_path), accelerator="cpu")
    record = explainer.explain(scene(0, True))
    assert yolo.model.training
    own = (yolo.model.eval()(floats(scene(0, True))) * (2 if nested else 1)).softmax(1)[0]
    assert list(record.probabilities.values()) == pytest.approx(own.tolist(), abs=1e-6)
    (figures,) = MonteCarloDropout(explainer._engine.classifier)([ImagePair(record.image, record.image, 0, 1)])
    assert figures["mc_std"] > 0


@pytest.fixture
def go_offline(monkeypatch):
    """From its call on, models seem to be on a GPU, for which the Hub has kernels, and the Hub cannot be reached."""
    kernels = pytest.importorskip("kernels")
    hub_kernels = transformers.integrations.hub_kernels
    if not hasattr(hub_kernels, "get_device_type"):
        pytest.skip("This version of transformers uses Hub kernels only when it is asked to.")

    def fetch(repository):
        pytest.fail(f"A kernel was fetched from {repository}.")

    def go_offline():
        monkeypatch.setattr(hub_kernels, "get_device_type", lambda device: "cuda")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (8, 0))
        monkeypatch.setattr(kernels.LayerRepository, "load", fetch)

    return go_offline


@pytest.mark.parametrize("kind", ["text_classifier", "mask_lm", "conditional_mask_lm"])
def test_fine_tuning_and_resuming_fetch_no_kernel(go_offline, kind, encoder, reviews, tmp_path):
    go_offline()
    for steps in (1, 2):
        flags = ["--trainer.max_epochs", steps, "--trainer.limit_train_batches", 1, "--trainer.limit_val_batches", 1]
        fit(kind, reviews, tmp_path, "--model.pretrained", encoder, *flags)
    assert torch.load(tmp_path / "checkpoints" / "last.ckpt")["global_step"] == 2


def test_an_adapter_and_an_embedder_load_without_a_kernel(go_offline, encoder, tmp_path):
    adapter = lora(tmp_path).source
    go_offline()
    assert load_adapter(adapter, "--classifier").config.num_labels == 3
    assert load_embedder(str(encoder), "cpu").embed(["good"], Hardware("cpu")).shape == (1, 32)


def test_a_users_model_in_training_mode_is_explained_without_a_kernel(go_offline, encoder, load):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(encoder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    own = model(**tokenizer("a good film", return_tensors="pt")).logits.softmax(1)[0]
    model.train()
    go_offline()
    record = load(model, early_stop=2).explain("a good film")
    assert list(record.probabilities.values()) == pytest.approx(own.tolist(), abs=1e-5)
    assert model.training and model.use_kernels
