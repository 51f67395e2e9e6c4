import base64
import json
import re
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from transformers import ResNetConfig, ResNetModel

from explainers import ImageCounterfactual, ImageExplanation
from explainers.image.drawing import outlined
from explainers.image.view import ImageView
from explainers.kinds import save_results
from tests.commands import events, explain
from tests.image.scenes import scene


def result(number, place, size=(160, 160), guide=None):
    """A query with a magenta mark at a place, which its counterfactual lacks."""
    clean = np.array(scene(number, False, size)).transpose(2, 0, 1) / np.float32(255)
    marked = clean.copy()
    marked[:, place[0] : place[0] + 12, place[1] : place[1] + 12] = np.array([1, 0, 0.8])[:, None, None]
    before, after = (clean, marked) if guide else (marked, clean)
    found = ImageCounterfactual(after, 0.9, guide=after, area=0.01, guide_id=guide or f"<b>{number}</b>.png")
    probabilities = {"scab": 0.9, "healthy": 0.1}
    known = {"prediction": "scab", "target": "healthy", "probabilities": probabilities}
    return ImageExplanation(id=str(number), image=before, status="found", counterfactuals=(found,), **known)


def standing_out(explanations):
    findings = ImageView().findings(lambda: explanations, lambda one: one, [("scab", "healthy")])
    return [(group.name, group.where, group.repeated) for group in findings.clusters if group.stands_out]


def test_a_mark_at_one_place_stands_out_and_scattered_spots_or_one_guides_do_not():
    scattered = [result(number, (140 - 17 * number, 140 - 16 * number)) for number in range(8)]
    assert standing_out([result(number, (8, 138)) for number in range(10, 15)] + scattered) == [
        ("scab", "top right", 5)
    ]
    assert standing_out(scattered) == []
    lent = standing_out([result(number, (8, 8), guide="one.png") for number in range(8)])
    assert "healthy" not in [name for name, _, _ in lent]


def test_the_outline_surrounds_the_change_alone():
    one = result(0, (40, 80))
    after = one.counterfactuals[0].image
    down, across = np.nonzero((outlined(one.image, after) != after).any(axis=0))
    assert (down.min(), down.max(), across.min(), across.max()) == pytest.approx((38, 53, 78, 93), abs=1)


def test_photographs_of_several_sizes_are_reported_compactly_and_evaluated(tmp_path):
    save_results(
        [result(number, (8, 8), (600, 600) if number else (200, 400)) for number in range(3)], tmp_path / "out"
    )
    config = ResNetConfig(embedding_size=4, hidden_sizes=[4, 4], depths=[1, 1])
    ResNetModel(config).save_pretrained(tmp_path / "net")
    explain(
        "evaluate", tmp_path / "out", "--perceptual_model", tmp_path / "net", "--judge", "tests.image.scenes:redness"
    )
    metrics = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert metrics["area"] == pytest.approx(144 * (2 / 600**2 + 1 / 80_000) / 3)
    assert 0 < metrics["perceptual_distance"] < 0.1
    page = (tmp_path / "out" / "report.html").read_text()
    sizes = {Image.open(BytesIO(base64.b64decode(one))).size for one in re.findall(r'image/jpeg;base64,([^"]+)', page)}
    assert sizes == {(256, 256), (128, 256)}
    assert "<b>1</b>" not in page
    assert "counterfactuals/where_changes_fall" in events(tmp_path / "out").Tags()["images"]
