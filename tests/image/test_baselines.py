import numpy as np
import pytest
import torch
from scipy import stats

from explainers import CVC, UserError
from explainers.core.classes import Decision
from explainers.image.piece import Hurdle, exceptional_changes
from explainers.image.training_images import TrainingImages


@pytest.mark.parametrize("family", [stats.norm(10, 1), stats.gamma(3)])
def test_a_hurdle_model_recovers_the_share_of_zeros_and_the_distribution(family):
    hurdle = Hurdle.fit(np.concatenate([np.zeros(1000), family.rvs(3000, random_state=0)]))
    assert (hurdle.theta, hurdle.probability(0)) == (0.75, 0.25)
    assert hurdle.expected == pytest.approx(0.75 * family.mean(), rel=0.03)
    assert hurdle.probability(family.ppf(0.9)) == pytest.approx(0.75 * 0.1, abs=0.01)


def test_dead_and_constant_features_can_be_fitted():
    assert (Hurdle.fit(np.zeros(5)).expected, Hurdle.fit(np.full(5, 2.0)).expected) == (0, 2)


def test_only_exceptional_features_whose_change_helps_are_changed_least_probable_first():
    features = np.array([0, 0, 7, 7, 14, 14, 10.5])
    weights = np.array([1, -1, 1, -1, -1, 1, -1])
    changes = exceptional_changes(features, [Hurdle(0.98, stats.norm(10, 1))] * 7, weights)
    assert changes == [(4, 9.8), (2, 9.8), (0, 9.8)]  # Their probabilities are 0.00003, 0.001 and 0.02.


def test_inversion_finds_an_image_that_the_gan_can_make(load_cvc):
    piece = load_cvc(method="piece")._engine.method
    wanted, start = torch.randn(2, 1, 100, generator=torch.Generator().manual_seed(0))
    image = piece.generator(wanted)
    error, at_start = (
        (piece.generator(latent) - image).square().mean() for latent in (piece.invert(image, start), start)
    )
    assert error < at_start / 100


def test_piece_refuses_a_black_box(load_cvc, predict):
    with pytest.raises(UserError, match="use `method` cvc or nearest"):
        load_cvc(predict, method="piece")


def test_nearest_is_the_closest_training_image_that_the_classifier_gives_the_target(load_cvc, digits, predict):
    training = (TrainingImages.read("digits", "", None).pixels / 255).numpy()
    for explanation in load_cvc(predict, method="nearest", c2c_vae=None).explain_many(digits[:8]):
        unlike = training[predict(training).argmax(axis=1) == int(explanation.target)]
        (found,) = explanation.counterfactuals
        assert np.array_equal(found.image, unlike[((unlike - explanation.image) ** 2).sum(axis=(1, 2, 3)).argmin()])
        assert (found.weight, found.guide, found.semifactual) == (None, None, None)


@pytest.mark.parametrize(("classes", "threshold"), [(2, None), (2, 0.2), (40, None)])
def test_training_images_are_sorted_into_classes_in_two_passes(monkeypatch, classes, threshold):
    def votes(images):
        """It has ties, which are in no class."""
        counts = 1 + np.rint(16 * images.reshape(len(images), -1)[:, 18 : 18 + classes])
        return counts / counts.sum(axis=1, keepdims=True)

    passes, wins = [], Decision.wins
    monkeypatch.setattr(Decision, "wins", lambda *arguments: passes.append(1) or wins(*arguments))
    neighbours = CVC.load(votes, method="nearest", train_data="digits", threshold=threshold)._engine.method.neighbours
    own = votes((neighbours.pixels / 255).numpy())
    best = own == own.max(axis=1, keepdims=True)
    won = best & (best.sum(axis=1, keepdims=True) == 1)
    if threshold:
        won = np.stack([own[:, 1] < threshold, own[:, 1] >= threshold], axis=1)
    assert [places.tolist() for places in neighbours.members] == [column.nonzero()[0].tolist() for column in won.T]
    assert len(passes) <= 2
