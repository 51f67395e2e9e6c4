from itertools import combinations

import numpy as np
import pytest
import torch
from PIL import Image
from skimage.metrics import structural_similarity

from explainers import UserError
from explainers.core.budget import QueryBudget
from explainers.cvc.queries import Queries
from explainers.image.method import quantized, structural_dissimilarity
from lightning_modules.c2c_vae import C2CVAE


def queries_of(digits, predict):
    sources = torch.from_numpy(predict(digits / np.float32(255)).argmax(axis=1))
    generators = [torch.Generator().manual_seed(number) for number in range(len(digits))]
    return Queries(torch.from_numpy(digits), sources, (sources + 3) % 10, generators, [QueryBudget() for _ in digits])


def share_reaching(method, digits, predict):
    """Of the guides drawn, before the classifier filters them."""
    queries = queries_of(digits, predict)
    features = method.codec.features(queries.inputs)
    guides = method.codec.decoded(features[:, None] - method.retrieval.draw(queries, features))
    return (method.classifier.probabilities(quantized(guides)).argmax(dim=2) == queries.targets[:, None]).float().mean()


@pytest.mark.parametrize(
    "settings",
    [{}, {"preset": "paper"}, {"method": "nearest"}, {"precision": "bf16-mixed"}, {"count": 3}, {"method": "piece"}],
)
def test_the_classifier_accepts_each_8_bit_result_and_a_semifactual_keeps_the_class(
    load_cvc, digits, predict, settings
):
    explanations = load_cvc(**settings).explain_many(digits[: 3 if "piece" in settings.values() else 20])
    pairs = [(explanation, found) for explanation in explanations for found in explanation.counterfactuals]
    assert pairs
    for explanation, found in pairs:
        for result, name in ((found, explanation.target), (found.semifactual, explanation.prediction)):
            if result is not None:
                (answer,) = predict(result.image[None])
                assert np.array_equal(np.rint(result.image * 255) / np.float32(255), result.image)
                assert str(answer.argmax()) == name
                assert result.probability == pytest.approx(answer[int(explanation.target)], abs=1e-4)


def test_the_default_explains_every_digit_toward_any_target_with_a_semifactual(load_cvc, digits):
    explanations = [one for one in load_cvc().explain_many(digits, target="4") if one.prediction != "4"]
    assert {one.status for one in explanations} == {"found"}
    results = [one.counterfactuals[0] for one in explanations]
    assert np.median([found.probability for found in results]) >= 0.9
    assert all(0 <= found.semifactual.weight < found.weight <= 1 for found in results)


def test_at_the_boundary_the_semifactual_is_one_step_before(load_cvc, digits):
    results = [one.counterfactuals[0] for one in load_cvc(confidence=0, steps=21).explain_many(digits)]
    assert np.median([found.weight - found.semifactual.weight for found in results]) == pytest.approx(0.05)


def test_a_confidence_out_of_reach_gives_the_best_accepted_point(load_cvc, digits, predict):
    (found,) = load_cvc(lambda images: 0.6 * predict(images) + 0.04).explain(digits[0]).counterfactuals
    assert 0.6 < found.probability <= 0.64 + 1e-6


def test_with_the_residual_the_path_starts_at_the_query(load_cvc, digits, predict):
    def only_the_query_is_a_zero(images):
        same = (np.rint(images * 255) == digits[0]).all(axis=(1, 2, 3))
        return np.eye(10)[1 - same]

    (found,) = load_cvc(only_the_query_is_a_zero).explain(digits[0]).counterfactuals
    assert found.semifactual.weight == 0
    assert np.array_equal(np.rint(found.semifactual.image * 255), digits[0])
    assert load_cvc(only_the_query_is_a_zero, residual=False).explain(digits[0]).counterfactuals[0].semifactual is None


@pytest.mark.parametrize("filtered", [False, True])
@torch.no_grad()
def test_vectorized_retrieval_equals_a_plain_loop(load_cvc, digit_models, digits, predict, filtered, monkeypatch):
    method = load_cvc(preset="paper", samples=30, filter_guides=filtered, precision=32)._engine.method
    model = C2CVAE.load(digit_models["c2c_vae"])
    monkeypatch.setattr(type(method.codec), "batch_size", 17)  # Chunks then end inside a query's samples.
    queries = queries_of(digits[:6], predict)
    guides = method.retrieval.retrieve(queries, method.codec.features(queries.inputs), 1)
    assert sorted(guides.query_indices.tolist()) == list(range(6))
    compared = 0
    for place, found in zip(guides.query_indices.tolist(), guides.deltas, strict=True):
        query, source, target = (
            part[place : place + 1] for part in (queries.inputs / 255, queries.sources, queries.targets)
        )
        options = []
        for draw in torch.randn(30, model.latent_size, generator=torch.Generator().manual_seed(place)):
            delta = model.network.deltas(draw[None], source, target)
            guide = model.vae.images(model.vae.features(query) - delta)
            if not filtered or predict((quantized(guide) / 255).numpy()).argmax() == target:
                options.append((((guide - query) ** 2).mean().item(), delta[0]))
        if options:  # Otherwise it drew again.
            torch.testing.assert_close(found, min(options, key=lambda option: option[0])[1], atol=1e-4, rtol=0)
            compared += 1
    assert compared >= 4


@torch.no_grad()
def test_with_shuffled_class_conditions_the_guides_stop_reaching_their_targets(load_cvc, digits, predict):
    method = load_cvc(preset="paper")._engine.method

    assert share_reaching(method, digits, predict) > 0.5
    method.retrieval.differences.classes = torch.tensor([7, 0, 9, 1, 8, 2, 4, 3, 5, 6])
    assert share_reaching(method, digits, predict) < 0.2


def test_the_searchs_ssim_is_scikit_images_but_for_the_sample_correction():
    one, other = torch.rand(2, 1, 3, 12, 20, generator=torch.Generator().manual_seed(0))
    other = (one + other) / 2
    expected = structural_similarity(
        one[0].numpy(), other[0].numpy(), data_range=1, channel_axis=0, use_sample_covariance=False
    )
    assert 1 - 2 * structural_dissimilarity(one, other).item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("method", "count"), [("cvc", 12), ("nearest", 12), ("piece", 2)])
def test_results_do_not_depend_on_neighbours_or_the_batch_size(load_cvc, digits, method, count):
    together = list(load_cvc(method=method).explain_many(digits[:count]))
    alone = list(load_cvc(method=method, batch_size=1).explain_many(digits[:count][::-1]))[::-1]
    assert any(one.counterfactuals for one in together)
    for one, other in zip(together, alone, strict=True):
        for found, again in zip(one.counterfactuals, other.counterfactuals, strict=True):
            assert np.abs(found.image - again.image).max() <= 1.01 / 255


def test_the_seed_changes_the_guides(load_cvc, digits):
    one, other = (load_cvc(seed=seed).explain(digits[0]).counterfactuals[0].guide for seed in (0, 1))
    assert not np.array_equal(one, other)


def test_several_results_differ_visibly(load_cvc, digits):
    explanations = list(load_cvc(count=3).explain_many(digits[:5]))
    assert {len(one.counterfactuals) for one in explanations} == {3}
    for explanation in explanations:
        for one, other in combinations(explanation.counterfactuals, 2):
            assert (np.abs(one.image - other.image) >= 0.125).sum() >= 2


def test_a_classifier_that_never_gives_the_target_is_not_found_and_a_tie_is_no_win(load_cvc, digits):
    explanation = load_cvc(lambda images: [[0.5, 0.5] + [0] * 8] * len(images), samples=5).explain(digits[0])
    assert (explanation.status, explanation.counterfactuals) == ("not_found", ())
    assert "--samples" in explanation.reason


def test_every_form_of_an_image_gives_the_same_result(load_cvc, digits, tmp_path):
    picture = Image.fromarray(digits[0, 0])
    picture.save(tmp_path / "digit.png")
    forms = [digits[0], digits[0, 0] / 255, torch.from_numpy(digits[0]) / 255, np.asarray(picture.convert("RGB"))]
    *good, bad = load_cvc(batch_size=1).explain_many([*forms, picture, tmp_path / "digit.png", digits[0] * 1.0])
    assert all(np.array_equal(one.counterfactuals[0].image, good[0].counterfactuals[0].image) for one in good)
    assert bad.status == "skipped"
    assert "Give floats in [0, 1], or uint8." in bad.reason


def test_a_function_and_a_module_explain_like_the_checkpoint(load_cvc, digits, network, predict):
    def checking(images):
        assert (type(images), images.dtype, images.shape[1:]) == (np.ndarray, np.float32, (1, 8, 8))
        return predict(images).tolist()

    results = [
        load_cvc(*classifier).explain(digits[1]).counterfactuals[0].image for classifier in ([], [checking], [network])
    ]
    assert np.array_equal(results[0], results[1])
    assert np.array_equal(results[0], results[2])


def test_labels_in_another_order_are_matched_to_the_c2c_vae_by_name(load_cvc, digits, predict):
    backward = load_cvc(lambda images: predict(images)[:, ::-1], labels=[*"9876543210"]).explain(digits[1], "4")
    assert np.array_equal(
        backward.counterfactuals[0].image, load_cvc().explain(digits[1], "4").counterfactuals[0].image
    )


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda count: np.full((count, 10), 3.0), "If they are logits"),
        (lambda count: np.ones(count), "has 2 .*`c2c_vae` has 10"),
        (lambda count: np.full((count, 10), np.nan), "NaN"),
        (lambda count: np.full((count, 4), 0.25), "has 4 .*`c2c_vae` has 10"),
        (lambda count: "cat", "not a table of numbers"),
        (lambda count: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_a_function_that_breaks_the_contract_is_told_how(load_cvc, answer, cause):
    with pytest.raises(UserError, match=cause):
        load_cvc(lambda images: answer(len(images)))


@torch.no_grad()
def test_the_typical_guides_reach_their_targets_more_often(load_cvc, digits, predict):
    assert share_reaching(
        load_cvc(preset="paper", typical_share=0.2)._engine.method, digits, predict
    ) > 0.1 + share_reaching(load_cvc(preset="paper")._engine.method, digits, predict)


def test_results_have_the_classifiers_size_and_start_at_the_query_whatever_the_vaes(load_cvc, digits, predict):
    large = digits[0].repeat(2, axis=1).repeat(2, axis=2)
    (found,) = load_cvc(lambda images: predict(images[..., ::2, ::2].copy()), size=16).explain(large).counterfactuals
    assert found.image.shape == (1, 16, 16)
    assert np.array_equal(np.rint(found.path[..., :16] * 255), large)
