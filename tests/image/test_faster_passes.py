"""Low precision and the channels-last layout may choose what is tried, but float32 decides what is reported."""

import numpy as np
import pytest
import torch

from explainers.image.regions import search
from tests.image.scenes import redness, scene


class Redness(torch.nn.Module):
    """It notes how it is called. In low precision, its log-odds for a picture with red are wrong by `error`."""

    calls = None

    def __init__(self, error=0.0, flatten=torch.flatten):
        super().__init__()
        self.error, self.flatten = error, flatten

    def forward(self, images):
        rough = torch.is_autocast_enabled("cpu")
        Redness.calls += [(rough, images.is_contiguous(memory_format=torch.channels_last))] * len(images)
        images = self.flatten(images).reshape(images.shape)
        share = (images[:, 0] - images[:, 1] > 0.3).float().mean(dim=(1, 2))
        odds = 500 * (share - 0.01) + self.error * rough * (share > 0)
        return torch.stack([-odds, odds], dim=1).clamp(-12, 12) / 2


@pytest.fixture
def explain(load_regions):
    def explain(module, **settings):
        Redness.calls = []
        regions = load_regions(module, normalize="none", **settings)
        Redness.calls.clear()
        return regions.explain(scene(1, False)).counterfactuals[0]

    return explain


@pytest.mark.parametrize("error", [-3, 0, 3, 30])
def test_a_result_is_valid_and_minimal_in_float32_whatever_low_precision_says(explain, monkeypatch, error):
    finished, result = [], search._result
    monkeypatch.setattr(search, "_result", lambda *arguments: finished.append(arguments) or result(*arguments))
    found = explain(Redness(error), precision="bf16-mixed")
    assert (True, True) in Redness.calls
    steps = np.stack(np.split(found.path, len(found.path_probabilities), axis=2))
    assert redness(steps)[:, 1] == pytest.approx(found.path_probabilities, abs=1e-4)
    assert redness(found.image[None])[0, 1] == pytest.approx(found.probability, abs=1e-4) and found.probability >= 0.9
    ((regions, chosen, *_),) = finished
    undone = [regions.masks[[other for other in chosen.parts if other != part]].any(dim=0) for part in chosen.parts]
    assert (redness(regions.blend.pictures(torch.stack(undone)).numpy() / 255)[:, 1] < 0.9).all()


def test_most_passes_are_in_low_precision(explain):
    explain(Redness(), precision="bf16-mixed")
    assert np.mean([rough for rough, _ in Redness.calls]) > 0.7


def as_stored(images):
    return images.as_strided([images.numel()], [1])


@pytest.mark.parametrize(
    ("flatten", "channels_last"), [(torch.flatten, True), (lambda images: images.view(-1), False), (as_stored, False)]
)
def test_channels_last_is_used_only_where_it_gives_the_same_answers(explain, flatten, channels_last):
    found = explain(Redness(flatten=flatten))
    assert {*Redness.calls} == {(False, channels_last)} and redness(found.image[None])[0, 1] >= 0.9


def test_a_model_that_fails_in_low_precision_runs_in_float32(explain):
    def through_numpy(images):
        return torch.from_numpy((images @ torch.eye(images.shape[-1])).numpy())

    assert explain(Redness(flatten=through_numpy), precision="bf16-mixed").probability >= 0.9
    assert not any(rough for rough, _ in Redness.calls)


class Flattering(torch.nn.Module):
    """In low precision, it is too sure of itself."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, images):
        return self.network(images).float() * (3 if torch.is_autocast_enabled("cpu") else 1)


def test_cvc_reports_the_probabilities_of_float32(load_cvc, network, predict, digits, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch, "allclose", lambda *_: True)  # Otherwise so wrong a precision would not be used.
        cvc = load_cvc(Flattering(network), normalize="none", precision="bf16-mixed")
    assert cvc._engine.classifier.has_rough_passes
    for explanation in cvc.explain_many(digits[:8]):
        (found,), target = explanation.counterfactuals, int(explanation.target)
        steps = np.stack(np.split(found.path, len(found.path_probabilities), axis=2))
        assert predict(steps)[:, target] == pytest.approx(found.path_probabilities, abs=1e-4)
        (answer,) = predict(found.image[None])
        assert answer.argmax() == target and answer[target] == pytest.approx(found.probability, abs=1e-4)
