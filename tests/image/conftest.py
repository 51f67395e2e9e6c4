import numpy as np
import pytest
import torch
from transformers import Dinov2Config, Dinov2Model

from datamodules.vision.source import ImageSource
from explainers import CVC
from lightning_modules.image_classifier import ImageClassifier
from tests.image.scenes import redness, write_scenes


@pytest.fixture(scope="session")
def digits():
    """Test digits as (images, 1, 8, 8) bytes."""
    return np.stack([np.asarray(row.open())[None] for row in ImageSource("digits").read("test").rows[:40]])


@pytest.fixture(scope="session")
def network(digit_models):
    return ImageClassifier.load(digit_models["cnn"]).network.requires_grad_(False)


@pytest.fixture(scope="session")
def predict(network):
    """The CNN as a black box."""
    return lambda images: network(torch.from_numpy(images)).softmax(dim=1).numpy()


@pytest.fixture(scope="session")
def load_cvc(digit_models):
    def load_cvc(classifier=digit_models["cnn"], **settings):
        sources = {"c2c_vae": digit_models["c2c_vae"], "gan": digit_models["gan"], "train_data": "digits"}
        return CVC.load(classifier, **sources | {"accelerator": "cpu"} | settings)

    return load_cvc


@pytest.fixture(scope="session")
def image(digit_models):
    """The start of an `explain.py image` command."""
    return ["image", "--classifier", digit_models["cnn"], "--c2c_vae", digit_models["c2c_vae"], "--input", "digits"]


@pytest.fixture(autouse=True)
def brief_descents(monkeypatch):
    monkeypatch.setattr("explainers.image.piece.MOST_INVERSION_STEPS", 150)
    monkeypatch.setattr("explainers.image.piece.RENDERING_STEPS", 100)


@pytest.fixture(scope="session")
def feature_model(tmp_path_factory):
    """A tiny DINOv2 with random weights."""
    folder = tmp_path_factory.mktemp("dinov2")
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, patch_size=2, image_size=28)
    Dinov2Model(config).save_pretrained(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("explainers.image.regions.alignment._STEPS", 3)
        yield folder


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("scenes"))


@pytest.fixture(scope="session")
def load_regions(feature_model, scenes):
    def load_regions(classifier=redness, **settings):
        usual = {"train_data": scenes, "feature_model": feature_model, "accelerator": "cpu", "precision": 32}
        return CVC.load(classifier, **usual | settings)

    return load_regions


@pytest.fixture(scope="session")
def regions(load_regions):
    return load_regions()


@pytest.fixture(scope="session")
def photos(feature_model, scenes):
    """The start of an `explain.py image` command that uses regions."""
    models = ["--classifier", "tests.image.scenes:redness", "--feature_model", feature_model, "--precision", 32]
    return ["image", *models, "--train_data", scenes, "--input", scenes]
