import shutil

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

from explainers import load_results
from tests.browsing import contents
from tests.commands import explain, records
from tests.reports.conftest import CLASSES, FORMULA_TEXT, PAGE_TEXT, RIGHT_TO_LEFT


def test_the_search_and_the_filters_narrow_the_examples(page, text_run):
    find = page(text_run / "report.html")
    assert len(find("#list article")) == 5
    find("#search")[0].send_keys("BORING film")
    assert contents(find("#list article .row:first-of-type .text")) == [FORMULA_TEXT]
    find("#search")[0].send_keys(Keys.BACKSPACE * 11)
    Select(find("#status")[0]).select_by_value("skipped")
    assert ["no editable word" in shown for shown in contents(find("#list article"))] == [True]
    Select(find("#status")[0]).select_by_value("found")
    find("#mistakes")[0].click()
    assert contents(find("#list article .row:first-of-type .text")) == [FORMULA_TEXT]
    Select(find("#prediction")[0]).select_by_visible_text(CLASSES[1])
    assert find("#matches")[0].text == "0 of 5 match."


def test_users_text_stays_text_and_keeps_its_direction(page, text_run):
    find = page(text_run / "report.html")
    originals = find("#list article .row:first-of-type .text")
    assert contents(originals)[:3] == [PAGE_TEXT, FORMULA_TEXT, RIGHT_TO_LEFT]
    assert [one.value_of_css_property("direction") for one in originals[:3]] == ["ltr", "ltr", "rtl"]
    assert not find("i, u, a:not([data-count], #skip), img")
    assert all(name in contents(find("main"))[0] for name in [*CLASSES, "<u>1</u>", "<a>.csv"])


def test_the_marked_words_are_the_edits_also_after_an_emoji(page, text_run):
    find = page(text_run / "report.html")
    edits = [edit for one in records(text_run) for found in one["counterfactuals"] for edit in found["edits"]]
    assert contents(find("#list del")) == [edit["old"] for edit in edits if edit["old"]]
    assert contents(find("#list ins")) == [edit["new"] for edit in edits if edit["new"]]
    assert "lovely" in contents(find("#list [class^=weight-]"))


def test_the_search_tree_is_drawn_with_a_box_for_each_node(page, text_run):
    find = page(text_run / "report.html")
    find("#list summary")[0].click()
    find("#list article")[0].parent.execute_async_script("setTimeout(arguments[0], 50)")
    assert len(find(".tree .node")) == len(records(text_run)[0]["trace"])
    assert find(".tree .accepted")


def test_the_slider_walks_along_an_images_path(page, image_run):
    find = page(image_run / "report.html")
    along = records(image_run)[0]["counterfactuals"][0]["path_probabilities"]
    slider, output, strip = (find(f"#list .path {part}")[0] for part in ("input", "output", "img"))
    slider.send_keys(Keys.HOME)
    start = strip.location["x"]
    assert f"{along[0]:.2f}" in output.text
    slider.send_keys(Keys.END)
    assert f"{along[-1]:.2f}" in output.text
    assert start - strip.location["x"] == pytest.approx(96 * (len(along) - 1), abs=1)
    assert find(".means figure")


def test_the_examples_are_bounded_and_the_findings_are_not(page, text_run, tmp_path, monkeypatch):
    monkeypatch.setattr("explainers.text.view.TextView.most_examples", 2)
    explain("report", shutil.copytree(text_run, tmp_path / "out"))
    find = page(tmp_path / "out" / "report.html")
    assert len(find("#list article")) == 2
    assert "Of 5 texts, 4 flipped" in find("#summary")[0].text
    find("#summary a[title$='that flipped']")[0].click()
    assert find("#matches")[0].text == "2 of 2 match. This file has room for 2 of the 4; the findings cover all."


def test_a_notebook_shows_the_text_as_typed(page, text_run, image_run, tmp_path):
    fragments = [load_results(run)[0]._repr_html_() for run in (text_run, image_run)]
    (tmp_path / "cell.html").write_text('<meta charset="utf-8">' + "".join(fragments), encoding="utf-8")
    find = page(tmp_path / "cell.html")
    assert contents(find("[dir=auto]"))[0] == PAGE_TEXT
    assert [image.get_property("naturalWidth") for image in find("img")] == [8] * 4
