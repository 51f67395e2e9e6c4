"""Grey images and a colour network, and the other way round."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

from explainers import CVC, UserError
from explainers.core.digests import weights_digest
from lightning_modules.image_classifier import ImageClassifier
from lightning_modules.networks.classifiers import NormalizedNetwork
from tests.commands import explain, fit, records
from tests.models.image_kinds import IMAGENET, floats

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
CLASSES = ["dark", "light"]


def write_pictures(folder, blue):
    """In RGB files, which are grey if `blue` is 1."""
    draw = np.random.default_rng(0)
    for number, name in enumerate(CLASSES):
        (folder / name).mkdir()
        for count in range(10):
            grey = draw.integers(40, size=(16, 16, 1)) + 200 * number
            Image.fromarray((grey * [1, 1, blue]).astype(np.uint8)).save(folder / name / f"{count}.png")
    return folder


@pytest.fixture(scope="module")
def grey(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("grey"), blue=1)


@pytest.fixture(scope="module")
def colour(tmp_path_factory):
    return write_pictures(tmp_path_factory.mktemp("colour"), blue=0.5)


def brightness(channels):
    layer = nn.Conv2d(channels, 2, 1)
    weights = torch.linspace(1, 2, channels)
    layer.weight.data = torch.stack([-weights, weights])[..., None, None] / weights.sum()
    layer.bias.data = torch.tensor([0.4, -0.4])
    return nn.Sequential(layer, nn.AdaptiveAvgPool2d(1), nn.Flatten()).requires_grad_(False).eval()


def given_as(form, network, folder):
    if form == "TorchScript":
        torch.jit.freeze(torch.jit.script(network)).save(folder / "model.pt")
        return folder / "model.pt"
    return network if form == "module" else lambda images: network(torch.from_numpy(images)).softmax(1).numpy()


def load(classifier, pictures, **options):
    return CVC.load(classifier, method="nearest", train_data=pictures, accelerator="cpu", **options)


@pytest.mark.parametrize(
    ("form", "normalize"), [("function", None), *product(["module", "TorchScript"], [None, "imagenet"])]
)
def test_a_colour_network_gets_grey_images_in_three_channels(grey, tmp_path, form, normalize):
    network, path = brightness(3), grey / "dark" / "0.png"
    record = load(given_as(form, network, tmp_path), grey, normalize=normalize).explain(path)
    images = floats(Image.open(path))
    own = network(IMAGENET(images) if normalize else images).softmax(1)[0]
    assert list(record.probabilities.values()) == pytest.approx(own.tolist(), abs=1e-6)
    assert (record.status, len(record.image)) == ("found", 1)


@pytest.mark.parametrize("form", ["module", "TorchScript", "function"])
def test_a_grey_network_is_refused_for_colour_images(colour, tmp_path, form):
    with pytest.raises(UserError, match=r"reads grey images, but those of .* are colour\. Save the images in grey"):
        load(given_as(form, brightness(1), tmp_path), colour)


def test_a_colour_network_that_needs_another_size_is_not_blamed_for_its_channels(grey):
    with pytest.raises(UserError, match="shapes cannot be multiplied"):
        load(nn.Sequential(nn.Conv2d(3, 1, 1), nn.Flatten(), nn.Linear(10, 2)), grey)


def test_a_network_that_reads_both_keeps_its_one_channel_and_its_digest(grey):
    network = nn.Sequential(nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(1, 2))
    loaded = load(network, grey)._engine.classifier.network
    assert (loaded.channels, weights_digest(loaded)) == (1, weights_digest(NormalizedNetwork(network, 1)))


GREY_NETWORK = brightness(1)


@pytest.mark.parametrize("form", ["TorchScript", "checkpoint"])
def test_a_colour_judge_answers_for_grey_results(grey, colour, tmp_path, form):
    if form == "checkpoint":
        judge = fit("image_classifier", colour, tmp_path / "run", "--trainer.max_epochs", 1)
        network, flags = ImageClassifier.load(judge).network, []
    else:
        judge, flags = given_as(form, brightness(3), tmp_path), ["--normalize", "imagenet"]
        network = nn.Sequential(IMAGENET, brightness(3))
    models = ["--classifier", f"{__name__}:GREY_NETWORK", "--method", "nearest", "--train_data", grey]
    explain("image", *models, "--input", grey, "--limit", 1, "--output", tmp_path / "out")
    explain("evaluate", tmp_path / "out", "--judge", judge, *flags)
    explain("export", tmp_path / "out", "--to", tmp_path / "out.csv")
    ((record,), row) = records(tmp_path / "out"), pd.read_csv(tmp_path / "out.csv").iloc[0]
    paths = (tmp_path / "out" / found["image"] for found in (record, record["counterfactuals"][0]))
    own = [CLASSES[network(floats(Image.open(path).convert("RGB"))).argmax()] for path in paths]
    assert [row.judge_before, row.judge] == own
