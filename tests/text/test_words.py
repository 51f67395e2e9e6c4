import re
import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from explainers import Edit, UserError
from explainers.text.edits.drafts import Draft
from explainers.text.edits.words import editable_words, in_case_of, words_in

texts = st.text(st.sampled_from("ab É'e\u0301.,\n\t😍这-7") | st.characters(codec="utf-8"), max_size=40)
fillers = st.text("xyz", min_size=1, max_size=5)


def words(text, keep=()):
    return [word.text for word in editable_words(text, keep)]


@given(texts, st.data())
def test_splicing_changes_the_chosen_words_and_nothing_else(text, data):
    draft, pieces = Draft(text), list(text)
    order = data.draw(st.permutations(editable_words(text)))
    for word in order:
        start, end = draft.span(word)
        assert draft.text[start:end] == word.text
        filler = data.draw(fillers)
        draft = draft.adding(Edit(word.start, word.end, word.text, filler))
        pieces[word.start : word.end] = [filler] + [""] * (len(word.text) - 1)
        assert draft.text == "".join(pieces)
    assert [edit.start for edit in draft.edits] == sorted(word.start for word in order)
    for edit in draft.edits:
        draft = draft.undoing(edit)
    assert draft.text == text


@given(texts)
def test_words_do_not_overlap_or_part_a_letter_from_its_mark(text):
    position = 0
    for word in editable_words(text):
        assert position <= word.start < word.end
        assert text[word.start : word.end] == word.text
        assert not unicodedata.category((text + " ")[word.end]).startswith("M")
        position = word.end


def test_a_texts_words_are_the_same_beside_a_script_without_spaces():
    text, words = "Didn't the CAFÉ get 7.5, well-earned?", {"didn't", "the", "café", "get", "7.5", "well", "earned"}
    assert words_in(text) == words
    assert words_in(f"{text} 电影很好") == words | words_in("电影很好") > words | {"电影"}


def test_contractions_and_numbers_are_whole_and_markup_is_no_word():
    text = "I didn't<br />rate 7.5, see www.a.com/b or me@a.org &amp; [MASK] well-made"
    assert words(text) == ["I", "didn't", "rate", "7.5", "see", "or", "well", "made"]


def test_a_keep_pattern_protects_the_words_that_it_touches():
    assert words("New York is not new", keep=["new york", r"\bnot\b"]) == ["is", "new"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("so good", "bad"), ("so Good", "Bad"), ("so GOOD", "BAD"), ("so I", "bad"), ("So. I", "Bad")],
)
def test_a_filler_takes_the_letter_case_of_its_place(text, expected):
    assert in_case_of(editable_words(text)[-1], "bad", text) == expected


@pytest.mark.parametrize(
    ("text", "some"),
    [
        ("𠮷这部电影非常好看，我的iPhone手机坏了。", {"电影", "非常", "iPhone", "手机"}),
        ("この映画はとてもつまらないストーリーです", {"映画", "とても", "ストーリー"}),
        ("ภาพยนตร์เรื่องนี้ดีมาก", {"ภาพยนตร์", "ดี", "มาก"}),
    ],
)
def test_a_script_without_spaces_is_divided_into_words(text, some):
    words = editable_words(text)
    assert some <= {word.text for word in words}
    assert all(text[word.start : word.end] == word.text for word in words)


def test_a_missing_segmenter_is_named_for_the_texts_that_need_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "icu4py.breakers", None)
    assert words("schön und 电影 gut") == ["schön", "und", "gut"]
    with pytest.raises(UserError, match=r"counterfoil\[segment\]"):
        editable_words("这部电影")


def test_a_keep_pattern_that_backtracks_for_ever_is_named(monkeypatch):
    monkeypatch.setattr("explainers.text.edits.words.KEEP_SECONDS", 0.05)
    with pytest.raises(UserError, match=re.escape(r'--keep "(.|\s)*" took more')):
        editable_words('He said "' + "it is a good film " * 30, [r'"(.|\s)*"'])
