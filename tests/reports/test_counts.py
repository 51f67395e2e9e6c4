"""The report's counts, its list and its layout, in a browser."""

import json
from dataclasses import replace

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from explainers import Edit, TextExplanation, save_results
from explainers.text.records import TraceNode
from tests.browsing import contents, examples_of_each_count, on_first_screen, sticking_out
from tests.commands import explain
from tests.reports.made_up import INTENTS, flipped, mistakes, reviews


def report_of(explanations, folder):
    save_results(explanations, folder)
    return folder / "report.html"


@pytest.fixture(scope="module")
def of_reviews(tmp_path_factory):
    return report_of(reviews(), tmp_path_factory.mktemp("reviews"))


@pytest.fixture(scope="module")
def of_mistakes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistakes")
    save_results(mistakes(), folder)
    (folder / "config.yaml").write_text(json.dumps({"only": "mistakes"}))
    explain("report", folder)
    return folder / "report.html"


def listed(find):
    return contents(find("#list article > .aside:first-child bdi"))


def numbers(*bounds):
    return [str(number) for number in range(*bounds)]


def test_each_count_lists_exactly_its_examples(page, browser, of_reviews):
    find = page(of_reviews)
    assert "alone flipped 4 of the 10 up texts that have it, and 5 more" in find("#summary")[0].text
    examples = examples_of_each_count(browser)
    assert examples["4 texts that left “up” once “worst” alone was replaced"] == numbers(4)
    assert examples["5 texts that left “up” with “worst” replaced among other edits"] == numbers(4, 9)
    assert examples["10 texts predicted “up” that have “worst”"] == numbers(10)
    assert examples["5 texts that took 2 edits"] == numbers(4, 9)
    assert examples["1 text that flipped from “down” to “up”"] == ["30"]
    assert examples["3 texts that the model gets wrong"] == ["0", "10", "20"]


def test_so_do_those_of_real_runs(page, browser, text_run, image_run):
    for run in (text_run, image_run):
        page(run / "report.html")
        assert len(examples_of_each_count(browser)) > 5


def test_the_keyboard_goes_to_a_counts_examples_and_back(page, browser, of_reviews):
    find = page(of_reviews)
    link = find("#leading-words a")[0]
    link.send_keys(Keys.ENTER)
    assert (listed(find), browser.switch_to.active_element.text) == (numbers(4), "Examples")
    browser.switch_to.active_element.send_keys(Keys.TAB)
    assert browser.switch_to.active_element.text == "Back to the findings"
    browser.switch_to.active_element.send_keys(Keys.ENTER)
    WebDriverWait(browser, 10, 0.02).until(lambda _: browser.switch_to.active_element == link)
    assert listed(find) == numbers(20)
    find("#more")[0].send_keys(Keys.ENTER)
    assert browser.switch_to.active_element == find("#list article")[20]


def test_after_back_the_filters_and_the_list_agree(page, browser, of_reviews, of_mistakes):
    find = page(of_reviews)
    find("#search")[0].send_keys("worst ")
    Select(find("#prediction")[0]).select_by_value("down")
    browser.get(of_mistakes.as_uri())
    browser.back()
    assert [find(f"#{name}")[0].get_property("value") for name in ("search", "prediction")] == ["worst ", "down"]
    assert listed(find) == ["30"]
    find("#leading-words a")[0].click()
    assert (find("#prediction")[0].get_property("value"), listed(find)) == ("", numbers(4))
    browser.refresh()
    assert listed(find) == numbers(4)


@pytest.mark.parametrize(("typed", "ids"), [("#1", ["1"]), ("DEPOSIT_21", ["5"]), ("cash deposit 39", ["23"])])
def test_the_search_finds_an_id_or_a_class(page, of_mistakes, typed, ids):
    find = page(of_mistakes)
    find("#search")[0].send_keys(typed)
    assert listed(find) == ids


def test_a_run_of_mistakes_first_says_what_is_confused_with_what(page, browser, of_mistakes):
    find = page(of_mistakes)
    summary = find("#summary")[0].text
    assert "Only the model's mistakes were chosen" in summary
    assert f"takes {INTENTS[-1]} for {INTENTS[0]} (5 texts)" in summary
    assert "disagrees" not in summary
    assert on_first_screen(find("#confusions tbody tr")[0])
    assert contents(find("#pairs th"))[:2] == ["Predicted", "Target"]
    find("[aria-controls=pairs]")[0].send_keys(Keys.ENTER)
    assert sum(row.is_displayed() for row in find("#pairs tbody tr")) == 20
    assert browser.switch_to.active_element in find("#pairs tbody + tbody a")
    assert examples_of_each_count(browser)[f"5 texts labelled “{INTENTS[-1]}” and predicted “{INTENTS[0]}”"] == numbers(
        5
    )


@pytest.mark.parametrize("width", [390, 1280])
def test_long_names_stay_in_their_cells_and_on_the_screen(page, browser, of_mistakes, width):
    page(of_mistakes, width)
    assert sticking_out(browser, width) == []


def test_little_evidence_and_no_flips_are_said_so(page, tmp_path):
    find = page(report_of([flipped("the film", ("the", "no"))], tmp_path / "little"))
    assert "too little evidence" in find("#summary")[0].text
    assert not find("#leading-words")
    assert "predicted up probability 0.90" in find("#fragile")[0].text.replace("\u200e", "")
    find = page(report_of([flipped("the film")], tmp_path / "none"))
    assert "0 flipped, 1 did not" in find("#summary")[0].text
    assert (len(find("#list article")), find("#fragile")) == (1, [])


def test_an_unfinished_run_says_so_and_counts_what_it_has(page, browser, tmp_path):
    def interrupted():
        yield from reviews()[:6]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        save_results(interrupted(), tmp_path)
    explain("report", tmp_path)
    find = page(tmp_path / "report.html")
    assert on_first_screen(find(".notice")[0])
    assert examples_of_each_count(browser)["6 texts"] == numbers(6)


def test_a_huge_row_costs_no_other_its_place(page, tmp_path, monkeypatch):
    monkeypatch.setattr("explainers.reports.html.MOST_BYTES", 100_000)
    huge = TextExplanation(id="huge", text="word " * 50_000, status="skipped", reason="It is too long.")
    find = page(report_of([huge, replace(huge, id="x" * 200_000), *reviews()[:2]], tmp_path))
    assert listed(find) == ["huge", "0", "1"]
    assert "room for 3 of the 4" in find("#matches")[0].text


def test_the_tree_shows_its_root_the_accepted_path_and_what_was_pruned(page, browser, tmp_path):
    one = flipped("a great film", ("great", "dull"))
    needless, (needed,) = Edit(8, 12, "film", "movie"), one.counterfactuals[0].edits
    nodes = [(None, None, "expanded"), *[(0, Edit(0, 1, "a", f"x{n}"), "waiting") for n in range(80)]]
    nodes += [(0, needless, "expanded"), (81, needed, "accepted")]
    trace = tuple(TraceNode(parent, edit, 0.5, 0.1, True, outcome) for parent, edit, outcome in nodes)
    find = page(report_of([replace(one, trace=trace)], tmp_path), 390)
    find("#list summary")[0].click()
    WebDriverWait(browser, 10, 0.02).until(lambda _: find(".tree"))
    path = [shown.partition(" probability")[0] for shown in contents(find(".on-path"))]
    assert path == ["original", "filmmovie", "✓ greatdull"]
    assert find(".node")[:3] == find(".on-path")
    assert find(".node")[0].rect["y"] == pytest.approx(find(".tree")[0].rect["y"], abs=5)
    assert ["pruned from result 1" in shown for shown in contents(find(".on-path"))] == [False, True, False]


def test_each_accepted_path_names_its_result_although_another_result_needs_a_pruned_edit(page, browser, tmp_path):
    text = "a great long film"
    results = [
        flipped(text, *edits).counterfactuals[0]
        for edits in ([("great", "dull")], [("long", "slow"), ("film", "mess")])
    ]
    (dull,), (slow, mess) = (found.edits for found in results)
    nodes = [
        (None, None, "expanded"),
        (0, slow, "expanded"),
        (1, dull, "accepted"),
        (1, mess, "accepted"),
        (0, mess, "accepted"),
    ]
    trace = tuple(TraceNode(parent, edit, 0.5, 0.1, True, outcome) for parent, edit, outcome in nodes)
    find = page(
        report_of([replace(flipped(text, ("great", "dull")), counterfactuals=tuple(results), trace=trace)], tmp_path)
    )
    find("#list summary")[0].click()
    WebDriverWait(browser, 10, 0.02).until(lambda _: find(".tree"))
    endings = [shown.partition("cost 0.10")[2].strip() for shown in contents(find(".node"))]
    assert endings == ["", "pruned from result 1", "→ result 1", "→ result 2", "→ not among the results"]


def test_the_chosen_word_is_marked_in_its_cards(page, tmp_path):
    find = page(report_of(reviews(), tmp_path))
    find("#leading-words a")[2].click()
    assert len(find("#list article")) == 10 and {*contents(find("#list mark"))} == {"worst"}
    assert all(card.find_elements("css selector", "mark") for card in find("#list article"))


def test_a_word_that_never_flips_alone_is_not_said_to(page, tmp_path):
    summary = page(report_of([*reviews()[4:9], *reviews()[4:9]], tmp_path))("#summary")[0].text
    assert "replacing it along with others flipped 10 of the 10" in summary and "alone" not in summary


def test_back_returns_to_the_count_in_a_folded_row_and_after_two_counts(page, browser, tmp_path):
    find = page(report := report_of(mistakes(), tmp_path))
    first, second = find("#confusions a")[:2]
    first.click(), browser.execute_script("arguments[0].click()", second), find("#back")[0].click()
    assert browser.switch_to.active_element == second and not find("#chosen")[0].is_displayed()
    address = find("#confusions tbody[hidden] a")[-1].get_attribute("href")
    page(report), browser.get(address), browser.refresh(), find("#back")[0].click()
    assert browser.switch_to.active_element.get_attribute("href") == address


def test_the_first_press_of_tab_offers_to_skip_to_the_examples(page, browser, tmp_path):
    page(report_of(reviews(), tmp_path))
    ActionChains(browser).send_keys(Keys.TAB, Keys.ENTER).perform()
    assert browser.switch_to.active_element.text == "Examples"
