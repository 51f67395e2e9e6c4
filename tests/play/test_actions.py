"""The page's actions, without a browser."""

import pytest

from explainers import UserError, load_results, save_results
from explainers.play import views
from explainers.play.actions import RUNNER_UP, Actions
from explainers.play.tabs import Tab
from explainers.text.play import TextPlayer
from tests.text.counting import Counting

TEXT = "a good plot, a good cast and a good end"


@pytest.fixture
def model():
    return Counting(fillers=("bad", "poor", "awful"), nice=1, poor=-1, awful=-1)


@pytest.fixture
def actions(model, tmp_path):
    engine = model.explainer(count=3, beam_width=1)._engine
    return Actions(TextPlayer(engine, None, None), [], tmp_path / "saved", save_results)


def search(actions, tab, text=TEXT, locked=()):
    return filter(None, actions.search(tab, RUNNER_UP, locked, [text]))


def until_the_first_result(pages):
    return next(page for page in pages if "Use as input" in page)


def test_a_counterfactual_is_shown_while_the_search_goes_on_to_the_usual_results(actions, model):
    pages = search(actions, tab := Tab())
    first, asked = until_the_first_result(pages), len(model.asked)
    *_, last = pages
    assert (first.count("Use as input"), last.count("Use as input")) == (1, 3)
    assert ("Searching" in first, "Searching" in last, len(model.asked) > asked) == (True, False, True)
    assert tab.shown.counterfactuals == model.explainer(count=3, beam_width=1).explain(TEXT).counterfactuals


def test_stopping_ends_the_search_and_keeps_what_it_found(actions):
    until_the_first_result(pages := search(actions, tab := Tab()))
    assert "Use as input" in actions.stop(tab)
    assert list(pages) == []
    assert [len(one.counterfactuals) for one in tab.unsaved.values()] == [1]


def test_a_new_search_replaces_its_own_tabs_alone(actions):
    tab, other = Tab(), Tab()
    replaced, undisturbed = search(actions, tab), search(actions, other)
    until_the_first_result(replaced), until_the_first_result(undisturbed)
    list(search(actions, tab, "good"))
    assert list(replaced) == []
    assert list(undisturbed)[-1].count("Use as input") == 3
    assert (tab.shown.text, other.shown.text) == ("good", TEXT)


def test_a_lock_is_a_whole_word_and_no_pattern(actions):
    list(search(actions, tab := Tab(), "Nice good", locked=["nice", "go", "(.*"]))
    assert {edit.old for found in tab.shown.counterfactuals for edit in found.edits} == {"good"}


def test_an_oversized_text_never_reaches_the_classifier(actions, model):
    text = "a" * 100_001
    for page in (actions.predict(Tab(), RUNNER_UP, [text]), list(search(actions, Tab(), text))[-1]):
        assert "It has 100,001 characters, and the limit is 100,000." in page
    assert model.asked == []


def test_a_failed_save_loses_nothing_and_each_save_has_its_own_folder(actions):
    list(search(actions, tab := Tab()))
    actions.output.touch()
    with pytest.raises(UserError, match="Cannot write in"):
        actions.save(tab)
    actions.output.unlink()
    actions.save(tab)
    list(search(actions, tab, "good"))
    actions.save(tab)
    saved = {folder.name: [one.text for one in load_results(folder)] for folder in actions.output.iterdir()}
    assert saved == {"explanations-1": [TEXT], "explanations-2": ["good"]}


def test_an_input_that_is_explained_again_is_saved_once(actions):
    tab = Tab()
    for text in (TEXT, TEXT, "good", TEXT):
        list(search(actions, tab, text))
    assert [record.text for record in tab.unsaved.values()] == ["good", TEXT]


def test_a_message_names_the_pages_controls():
    page = views.notice("Nothing was found within --keep and --max_queries 5.")
    assert "within the locks and the start-up setting max_queries 5." in page
