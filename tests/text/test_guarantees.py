"""The four guarantees, checked against the trained network itself."""

import numpy as np
import pytest
import torch

from explainers.text.settings import PRESETS
from lightning_modules.text_classifier import TextClassifier
from tests import tiny

TEXTS = [text.capitalize() for text, _ in tiny.reviews(10, seed=5)]


def applied(text, edits):
    for edit in reversed(edits):
        assert text[edit.start : edit.end] == edit.old != edit.new
        text = text[: edit.start] + edit.new + text[edit.end :]
    return text


@pytest.fixture(scope="module")
def probability(checkpoint):
    module = TextClassifier.load(checkpoint)

    @torch.no_grad()
    def probability(text, name):
        tokens = module.tokenizer(text, truncation=True, return_tensors="pt")
        return module(tokens).softmax(dim=1)[0, module.classes.index(name)].item()

    return probability


@pytest.fixture(scope="module")
def explanations(tigtec):
    return list(tigtec.explain_many(TEXTS))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"preset": "specific"},
        {"strategy": "static", "distance": "cls"},
        {"precision": "bf16-mixed"},
        {"precision": "auto"},
        {"preset": "specific", "precision": "bf16-mixed"},
        {"preset": "convincing", "pieces": True},
        {"importance": "random"},
    ],
)
def test_results_are_valid_faithful_and_distinct(load, probability, settings):
    for explanation in load(**settings).explain_many(TEXTS[:5]):
        assert explanation.status == "found"
        assert len({found.text for found in explanation.counterfactuals}) == len(explanation.counterfactuals) <= 3
        for found in explanation.counterfactuals:
            assert found.probability == pytest.approx(probability(found.text, explanation.target), abs=1e-5)
            assert found.probability >= 0.65
            assert applied(explanation.text, found.edits) == found.text


def test_removing_any_edit_loses_the_acceptance(explanations, probability):
    pairs = [(explanation, found) for explanation in explanations for found in explanation.counterfactuals]
    assert any(len(found.edits) > 1 for _, found in pairs)
    for explanation, found in pairs:
        for edit in found.edits:
            rest = [other for other in found.edits if other != edit]
            assert probability(applied(explanation.text, rest), explanation.target) < 0.5 + PRESETS["default"].margin


def test_results_do_not_depend_on_neighbours_or_the_batch_size(load, explanations):
    alone = list(load(batch_size=1).explain_many(np.array(TEXTS[::-1])))[::-1]
    for one, other in zip(explanations, alone, strict=True):
        assert [found.edits for found in one.counterfactuals] == [found.edits for found in other.counterfactuals]
        assert one.probabilities == pytest.approx(other.probabilities, abs=1e-4)


def test_random_choices_come_from_the_seed_and_the_text(load):
    def edits(seed, texts):
        explainer = load(importance="random", beam_width=1, seed=seed)
        return {one.text: [found.edits for found in one.counterfactuals] for one in explainer.explain_many(texts)}

    assert edits(0, TEXTS[:4]) == edits(0, TEXTS[3::-1]) != edits(1, TEXTS[:4])
