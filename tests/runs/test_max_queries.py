"""No search of any kind asks about more than --max_queries distinct inputs, and what it returns is still valid."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from explainers import CVC, TIGTEC
from lightning_modules.image_classifier import ImageClassifier
from tests import tiny
from tests.image.conftest import feature_model as feature_model
from tests.image.conftest import scenes as scenes
from tests.image.scenes import redness, scene
from tests.table import conftest as tables
from tests.text.test_frugal import counting


class Watched:
    """A classifier that notes the distinct inputs that it is asked about."""

    def __init__(self, function):
        self.function, self.asked = function, set()

    def __call__(self, batch):
        rows = batch.itertuples(index=False) if isinstance(batch, pd.DataFrame) else batch
        self.asked.update(row.tobytes() if isinstance(row, np.ndarray) else row for row in rows)
        return self.function(batch)


def texts(**options):
    def search(given):
        model, encoder = Watched(counting().probabilities), given("encoder")
        tigtec = TIGTEC.load(model, mask_model=encoder, embedder=encoder, precision=32, early_stop=30, **options)
        return model, tigtec, [f"{text} . it is good ." for text, _ in tiny.reviews(3, seed=4)]

    return search


def digits(**options):
    def search(given):
        network = ImageClassifier.load(given("digit_models")["cnn"]).network.requires_grad_(False)
        model = Watched(lambda images: network(torch.from_numpy(images)).softmax(dim=1).numpy())
        images = np.random.default_rng(0).integers(0, 255, (3, 1, 8, 8), dtype=np.uint8)
        return model, CVC.load(model, given("digit_models")["c2c_vae"], **options), list(images)

    return search


def photographs(given):
    model = Watched(redness)
    regions = CVC.load(model, train_data=given("scenes"), feature_model=given("feature_model"), count=2)
    return model, regions, [scene(number, number % 2) for number in range(3)]


def rows(given):
    model = Watched(tables.lender)
    cvc = tables.load(model, labels=tables.CLASSES, count=2)
    return model, cvc, tables.loans(3, seed=1).drop(columns="outcome").to_dict("records")


SEARCHES = {
    "default": texts(topk=6),
    "frugal": texts(preset="frugal", count=2),
    "convincing": texts(preset="convincing", topk=6),
    "agnostic": texts(preset="agnostic", topk=6),
    "editor": texts(editor=lambda text, *_: [text.replace("good", "awful bad").replace("it is", "we see")], topk=6),
    "cvc": digits(),
    "cvc by regions": digits(by_regions=True),
    "own method": digits(method=lambda image, *_: [np.roll(image, shift) for shift in range(40)]),
    "regions": photographs,
    "table": rows,
}


@pytest.mark.parametrize("search", SEARCHES)
def test_the_limit_is_never_exceeded(search, request):
    model, explainer, inputs = SEARCHES[search](request.getfixturevalue)
    explainer.explain(inputs[0])  # A surrogate's probes do not count.
    outcomes = set()

    @settings(max_examples=15)
    @given(st.sampled_from(inputs), st.integers(1, 30) | st.integers(30, 400))
    def check(input, limit):
        if cache := getattr(explainer._engine.predictor.classifier, "cache", None):
            cache._table.execute("delete from answers")
        model.asked.clear()
        explanation = explainer.explain(input, max_queries=limit)
        assert len(model.asked) <= explanation.queries <= limit
        outcomes.add(explanation.status)
        for found in explanation.counterfactuals:
            batch = {"text": list, "image": np.stack, "row": pd.DataFrame}[explanation.noun]
            (answer,) = model.function(batch([getattr(found, explanation.noun)]))
            assert explainer.classes[np.argmax(answer)] == explanation.target
            assert max(answer) == pytest.approx(found.probability, abs=1e-4)

    check()
    assert outcomes == {"found", "not_found"}


def test_a_record_says_that_it_was_cut_short_and_an_ample_limit_changes_nothing(request):
    _, cvc, _ = rows(request.getfixturevalue)
    free, ample, tight, none = (cvc.explain(tables.ROW, max_queries=limit) for limit in (None, 10_000, 12, 1))
    assert (ample.counterfactuals, ample.cut_short) == (
        free.counterfactuals,
        False,
    ) and "cut_short" not in free.to_json()
    assert tight.counterfactuals and '"cut_short": true' in tight.to_json() and "cut short" in str(tight)
    assert (none.status, none.queries) == ("not_found", 1) and "max_queries 1" in none.reason
