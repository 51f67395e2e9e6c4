"""From an editor's reply to edits of the original."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from explainers.text.edits.drafts import Draft
from explainers.text.edits.rewrites import edits_of, rewrite_in, tokens_of
from explainers.text.edits.words import protected

ORIGINAL = "The acting is good, and I loved the ending. We saw it twice in the same week."
REWRITE = "The acting is bad, and I hated the ending. We saw it twice in the same week."


def changes(original, rewrite, keep=()):
    return [(edit.old, edit.new) for edit in edits_of(original, rewrite, protected(original, keep))]


@pytest.mark.parametrize(
    ("original", "rewrite", "expected"),
    [
        ("A  good\tfilm.<br />I\nloved it ", "A bad film. I hated it", [("good", "bad"), ("loved", "hated")]),
        ("It is good", "It is not good", [("", "not ")]),
        ("It is not good", "It is good", [("not ", "")]),
        ("It is good.", "It is good, sadly.", [("", ", sadly")]),
        ("Good film", "Not a good film", [("Good", "Not a good")]),
        ("an awful film", "a great film", [("an awful", "a great")]),
        ("good and great", "bad and dull", [("good", "bad"), ("great", "dull")]),
        ("I will see it again", "I would never see that again", [("will see it", "would never see that")]),
        ("fine, but long", "fine and long", [(", but", " and")]),
        ("这部电影非常好看。", "这部电影非常难看。", [("好看", "难看")]),
    ],
)
def test_a_rewrite_is_split_into_the_edits_that_a_reader_sees(original, rewrite, expected):
    assert changes(original, rewrite) == expected


def test_edits_that_touch_what_is_kept_are_dropped():
    original, keep = "Good old Tom Hanks is good, at $5.", ["tom hanks", r"\$"]
    assert changes(original, "Bad old Tom J Hanks is bad, at €5.", keep) == [("Good", "Bad"), ("good", "bad")]
    assert changes(original, "Good old Tim Hanks is good, at $5.", keep) == []


TEXTS = st.lists(st.sampled_from(["a", "good", "bad", " ", " ", "  ", ",", ".", "\n", "é"]), max_size=14).map("".join)


@given(TEXTS.filter(str.strip), TEXTS.filter(str.strip))
def test_all_edits_together_give_the_rewrites_words(original, rewrite):
    edits = edits_of(original, rewrite, bytearray(len(original)))
    assert all(original[edit.start : edit.end] == edit.old != edit.new for edit in edits)
    made = Draft(original, tuple(edits)).text
    assert [one.text for one in tokens_of(made)] == [one.text for one in tokens_of(rewrite)]


@pytest.mark.parametrize(
    "reply",
    [
        REWRITE,
        f'"{REWRITE}"',
        f"Sure! Here is the rewritten text:\n\n“{REWRITE}”",
        f"**Edited:** {REWRITE}",
        f"```\n{REWRITE}\n```",
        f"Of course.\n{REWRITE}\n\nI changed two words. Let me know what you think!",
    ],
)
def test_what_stands_around_a_rewrite_is_left_out(reply):
    assert rewrite_in(reply, ORIGINAL) == REWRITE


@pytest.mark.parametrize(
    ("reply", "original"),
    [
        ("", ORIGINAL),
        (" \n", ORIGINAL),
        ('""', "I love it"),
        ("I'm sorry, but I can't help with that.", "I love this movie."),
        ("I cannot assist with this request.", "I love this movie."),
        ("Es tut mir leid, dabei kann ich Ihnen nicht helfen, da es gegen die Regeln ist.", ORIGINAL),
        ("The acting is bad, and I hated the ending. We saw it twice in the", ORIGINAL),
        ("The acting is bad.", ORIGINAL),
        ("Here is the new text:", "I love it"),
        (f"Sure, here is the rewritten text. {REWRITE}", ORIGINAL),
        (REWRITE * 3, ORIGINAL),
        ("I hate \ud83d it", "I love it"),
    ],
)
def test_a_refusal_a_cut_off_end_or_nothing_is_dropped(reply, original):
    assert rewrite_in(reply, original) is None


@pytest.mark.parametrize(
    ("original", "rewrite"),
    [
        ('"Verdict: good"', '"Verdict: bad"'),
        ("Good start.\n\nLoved all of it.", "Good start.\n\nThen came tedium."),
        ("I love it.", "I hate it"),
        ("I can recommend it.", "I can't recommend it."),
        ("I love it.", "I can't help but hate it."),
        ("Sorry, but I love it.", "Sorry, but I hate it."),
    ],
)
def test_a_text_that_only_looks_like_a_wrapping_is_kept(original, rewrite):
    assert rewrite_in(rewrite, original) == rewrite
