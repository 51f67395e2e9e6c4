"""The reason for a query without a counterfactual names its own cause."""

import errno

import numpy as np
import pytest
import torch

from explainers import UserError
from tests.image.scenes import CLASSES, scene, write_scenes

EVERYTHING = np.ones((48, 48), np.float32)
CORNER = np.pad(np.ones((2, 2), np.float32), (0, 46))


def never_spotted(images):
    return np.tile([0.9, 0.1], (len(images), 1))


@pytest.mark.parametrize("mask", [None, CORNER])
def test_a_target_class_without_training_images_is_named(load_regions, tmp_path, mask):
    explainer = load_regions(train_data=write_scenes(tmp_path, (3, 0)), labels=CLASSES)
    reason = explainer.explain(scene(0, False), keep_mask=mask).reason
    assert "No training image has the target class" in reason and "keep_mask" not in reason


@pytest.mark.parametrize("mask", [None, CORNER])
def test_a_mask_is_not_blamed_if_the_classifier_accepts_no_guide(load_regions, mask):
    reason = load_regions(never_spotted).explain(scene(0, False), keep_mask=mask).reason
    assert "none of the guides" in reason and "keep_mask" not in reason


def test_a_mask_is_blamed_only_for_the_queries_that_it_stops(load_regions):
    def add_a_spot(image, prediction, target):
        return [scene(0, True)]

    explainer = load_regions(method=add_a_spot, keep_mask=EVERYTHING)
    plain, spotted = explainer.explain_many([scene(0, False), scene(0, True)])
    assert "--keep_mask" in plain.reason and "--keep_mask" not in spotted.reason


def test_cvc_does_not_blame_its_settings_for_a_mask(load_cvc, digits):
    explainer = load_cvc()
    assert explainer.explain(digits[0], by_regions=True).status == "found"
    reason = explainer.explain(digits[0], keep_mask=np.ones((8, 8), np.float32)).reason
    assert "--keep_mask" in reason and "--samples" not in reason


def test_piece_says_that_no_training_image_is_given_the_target(load_cvc, digits):
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.AdaptiveAvgPool1d(2), torch.nn.Linear(2, 10))
    network[2].bias.data[3] = -100
    reason = load_cvc(network, method="piece").explain(digits[0], target="3").reason
    assert reason == "The classifier gives no training image the target class."


def test_features_on_a_read_only_disk_name_the_variable_that_moves_them(load_regions, monkeypatch):
    def read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system", "/cache")

    monkeypatch.setattr("pathlib.Path.mkdir", read_only)
    with pytest.raises(UserError, match=r"/cache \(Read-only file system\)\. Set HF_ASSETS_CACHE"):
        load_regions()
