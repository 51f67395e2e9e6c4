import re
import unicodedata

import pytest

from tests import tiny
from tests.text.test_guarantees import applied

EXPLAINED = {
    "spacing": "A  wonderful,film -- I LOVED it!!\tReally.\nGo.",
    "repeated word": "Good cast, good script, good music",
    "literal mask": "The [MASK] was brilliant and <mask> is [SEP] great.",
    "emoji": "Amélie 😍👍🏽 is a charming film — “great”.",
    "combining marks": "The cafe\u0301 is nai\u0308ve and lovely.",
    "many pieces": "A supercalifragilistic delight.",
    "one word": "Wonderful",
    "contraction": "I didn't like it and I wouldn't.",
    "markup": "Great.<br />See http://a.io/good?a=1 or good@a.io",
    "looks missing": "None",
    "other scripts": "这部电影 is really great, очень good.",
}
PROTECTED = r"\[MASK\]|<mask>|\[SEP\]|<br />|http://a.io/good\?a=1|good@a.io|这部电影|очень|😍👍🏽|\s+"


@pytest.fixture(scope="module")
def wide(load):
    """It tries every word, and returns many results. Edits of other kinds are tested with their sites."""
    return load(beam_width=20, count=40, mask_div=2, early_stop=60, restructure=False, grammar=False)


@pytest.mark.parametrize("text", EXPLAINED.values(), ids=EXPLAINED)
def test_only_whole_words_of_prose_change(wide, text):
    explanation = wide.explain(text)
    assert explanation.status == "found"
    for found in explanation.counterfactuals:
        assert applied(text, found.edits) == found.text
        assert re.findall(PROTECTED, found.text) == re.findall(PROTECTED, text)
        for edit in found.edits:
            assert edit.new.lower() in tiny.PRAISE + tiny.BLAME + tiny.NEUTRAL
            assert edit.old == "I" or edit.new == "I" or edit.new[0].isupper() == edit.old[0].isupper()
            for neighbour in text[edit.start - 1 : edit.start] + text[edit.end : edit.end + 1]:
                assert neighbour != "'"
                assert unicodedata.category(neighbour)[0] not in "LM"


def test_a_later_occurrence_of_a_word_can_be_the_one_edited(wide):
    starts = {edit.start for found in wide.explain(EXPLAINED["repeated word"]).counterfactuals for edit in found.edits}
    assert {0, 11, 24} <= starts


def test_a_word_of_many_pieces_is_replaced_whole(load):
    explanation = load(keep=["delight", r"\bA\b"], importance="random", margin=0).explain("A supercalifragilistic")
    assert {edit.old for found in explanation.counterfactuals for edit in found.edits} == {"supercalifragilistic"}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("?!... ---", "no editable word"),
        ("   ", "empty"),
        ("good " * 20_001, "limit is 100,000"),
        ("good \ud83d", "half of a Unicode character"),
        ("очень хорошо", "script"),
        (None, "not a string"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_an_uneditable_text_is_skipped_and_the_next_is_explained(tigtec, text, reason):
    skipped, following = tigtec.explain_many([text, "good film"])
    assert (skipped.status, following.status) == ("skipped", "found")
    assert reason in skipped.reason


def test_a_text_beyond_the_window_is_explained_on_its_start_and_keeps_its_tail(tigtec):
    text = "A wonderful film. " + "The story moves along. " * 200
    explanation = tigtec.explain(text)
    assert (explanation.status, explanation.truncated) == ("found", True)
    assert all(found.text.endswith(text[250:]) for found in explanation.counterfactuals)
    assert not tigtec.explain(text[:100]).truncated
