import numpy as np
import pytest
import torch

from datamodules.image_source import ImageSource
from explainers import CVC
from lightning_modules.image_classifier import ImageClassifier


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
