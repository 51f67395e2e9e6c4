import base64
import json
import re
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains
from transformers import ResNetConfig, ResNetModel

from explainers import ImageCounterfactual, ImageExplanation, Semifactual
from explainers.image.changes import dimmed
from explainers.image.view import ImageView
from explainers.kinds import save_results
from explainers.reports.findings import Run
from tests.browsing import browser, examples_of_each_count, page, sticking_out  # noqa: F401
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
    findings = ImageView().findings(Run(ImageView(), lambda: explanations), [("scab", "healthy")])
    return [(group.name, group.where, group.repeated) for group in findings.clusters if group.stands_out]


def test_a_mark_at_one_place_stands_out_and_scattered_spots_or_one_guides_do_not():
    scattered = [result(number, (140 - 17 * number, 140 - 16 * number)) for number in range(8)]
    assert standing_out([result(number, (8, 138)) for number in range(10, 15)] + scattered) == [
        ("scab", "top right", 5)
    ]
    assert standing_out(scattered) == []
    lent = standing_out([result(number, (8, 8), guide="one.png") for number in range(8)])
    assert "healthy" not in [name for name, _, _ in lent]


@pytest.mark.parametrize("is_large", [False, True])
def test_what_stayed_is_dimmed_however_large_the_change(is_large):
    before = np.full((3, 160, 160), 0.6, np.float32)
    changed = np.pad(np.ones((20, 20), bool), 70) != is_large
    shown = dimmed(before, np.where(changed, 0.9, before))
    assert (shown[0, 80, 80], shown[0, 10, 10]) == pytest.approx((0.15, 0.9) if is_large else (0.9, 0.15))


def test_a_shortcut_leads_to_its_examples_and_shows_only_its_own_spots(tmp_path, browser, page):  # noqa: F811
    scattered = [result(number, (140 - 17 * number, 140 - 16 * number)) for number in range(8)]
    explanations = [result(number, (8, 138)) for number in range(10, 15)] + scattered
    cluster = ImageView().findings(Run(ImageView(), lambda: explanations), []).clusters[0]
    assert [spot.number for spot in cluster.spots] and all(spot.number < 5 for spot in cluster.spots)
    save_results(explanations, tmp_path / "out")
    assert "5 of the 13 results" in page(tmp_path / "out" / "report.html")("#summary")[0].text
    assert examples_of_each_count(browser)["5 images with these spots of “scab”"] == ["10", "11", "12", "13", "14"]


def test_the_page_says_what_was_looked_for_and_has_a_large_wipe(tmp_path, browser, page):  # noqa: F811
    def detailed(number):
        explanation = result(number, (140 - 17 * number, 140 - 16 * number))
        (found,) = explanation.counterfactuals
        path = {
            "path": np.tile(found.image, 4),
            "path_probabilities": (0.1, 0.2, 0.6, 0.9),
            "semifactual": Semifactual(found.image, 0.2),
        }
        areas = {"subject_area": 0.4, "background_area": 0.008 * (number == 0)}
        return replace(explanation, counterfactuals=(replace(found, other_guide_ids=("b", "c"), **areas, **path),))

    save_results(map(detailed, range(8)), tmp_path / "out")
    find = page(tmp_path / "out" / "report.html")
    assert "No shortcut was found" in (summary := find("#summary")[0].text)
    assert "The background has 10% of the change. It changed in 1 result." in summary
    assert "Not checked" in find("#unchecked")[0].text and find("#fragile .sources")[0].text.endswith(", b, c")
    assert find("#list .turn")[0].text == "The answer changes at step 2."
    picture = find("#list .wipe div")[0]
    browser.execute_script("arguments[0].scrollIntoView()", picture)
    assert picture.rect["width"] >= 400
    ActionChains(browser).move_to_element_with_offset(picture, -150, 50).click_and_hold().move_by_offset(
        150, 0
    ).release().perform()
    assert find("#list .wipe img + img")[0].value_of_css_property("clip-path") == "inset(0px 0px 0px 50%)"
    page(tmp_path / "out" / "report.html", 390)
    assert not sticking_out(browser, 390)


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
    html = (tmp_path / "out" / "report.html").read_text()
    sizes = {Image.open(BytesIO(base64.b64decode(one))).size for one in re.findall(r'image/jpeg;base64,([^"]+)', html)}
    assert sizes == {(448, 448), (200, 400), (160, 160), (80, 160)}
    assert "<b>1</b>" not in html
    assert "counterfactuals/where_changes_fall" in events(tmp_path / "out").Tags()["images"]
