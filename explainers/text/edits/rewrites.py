"""Finds the rewrite in an editor's reply, and turns it into edits of the original.

Spacing and markup are not compared, so they stay as they were.
"""

from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice, product
from typing import NamedTuple

import regex

from datamodules.files.texts import has_lone_surrogate
from explainers.text.edits.words import Word, editable_words, protected
from explainers.text.records import Edit

_SENTENCE_ENDS = frozenset(".!?。！？")


def tokens_of(text: str) -> list[Word]:
    """The text's words and the punctuation marks and symbols between them, in order."""
    words, taken = editable_words(text), protected(text)
    for word in words:
        taken[word.start : word.end] = b"\1" * len(word.text)
    signs = [Word(place, place + 1, sign) for place, sign in enumerate(text) if not (taken[place] or sign.isspace())]
    return sorted(words + signs, key=lambda token: token.start)


def words_changed(edit: Edit) -> int:
    """The number of words that an edit removes or the number that it adds, whichever is larger."""
    before, after = (Counter(word.text.casefold() for word in editable_words(text)) for text in (edit.old, edit.new))
    return max((before - after).total(), (after - before).total())


class _Difference(NamedTuple):
    """The indices of a run of the original's tokens, and of the rewrite's tokens that replace it."""

    old: range
    new: range

    @property
    def is_a_swap(self) -> bool:
        return len(self.old) == len(self.new) == 1


def edits_of(original: str, rewrite: str, kept: bytearray) -> list[Edit]:
    """The edits that turn the original into the rewrite, without those that touch a character marked in `kept`."""
    old, new = tokens_of(original), tokens_of(rewrite)
    matcher = SequenceMatcher(None, [token.text for token in old], [token.text for token in new], autojunk=False)
    edits: list[Edit] = []
    last = None
    for tag, *places in matcher.get_opcodes():
        if tag == "equal":
            continue
        difference = _Difference(range(*places[:2]), range(*places[2:]))
        edit = _edit(original, _between(old, difference.old), rewrite, _between(new, difference.new))
        if _touches(edit, kept):
            continue
        if last and _one_phrase(last, difference, old) and not any(kept[edits[-1].end : edit.start]):
            edit = _joined(original, edits.pop(), edit)
        edits.append(edit)
        last = difference
    return edits


def _between(tokens: list[Word], places: range) -> tuple[int, int, int, int]:
    """The offsets around a run of tokens: the previous token's end, the run's start and end, and the next start."""
    before = tokens[places.start - 1].end if places.start else tokens[0].start if tokens else 0
    after = tokens[places.stop].start if places.stop < len(tokens) else tokens[-1].end if tokens else 0
    return (
        (before, tokens[places[0]].start, tokens[places[-1]].end, after) if places else (before, after, before, after)
    )


def _edit(original: str, old: tuple[int, int, int, int], rewrite: str, new: tuple[int, int, int, int]) -> Edit:
    """The edit that replaces one run of tokens by another, given the offsets that `_between` returns for each.

    The space at either end is left alone where both texts have one. An empty run has one space, which counts once.
    """
    (start, first, last, end), (new_start, new_first, new_last, new_end) = old, new
    if start < first and new_start < new_first:
        start, new_start = first, new_first
    if max(start, last) < end and max(new_start, new_last) < new_end:
        end, new_end = max(start, last), max(new_start, new_last)
    return Edit(start, end, original[start:end], rewrite[new_start:new_end])


def _touches(edit: Edit, kept: bytearray) -> bool:
    if edit.old:
        return any(kept[edit.start : edit.end])
    return 0 < edit.start < len(kept) and bool(kept[edit.start - 1] and kept[edit.start])


def _one_phrase(first: _Difference, second: _Difference, old: list[Word]) -> bool:
    """Whether two changes should be one edit, because only one token within a sentence lies between them.

    Such changes seldom read well alone, unless each swaps a word for a word.
    """
    near = second.old.start - first.old.stop == 1 and old[first.old.stop].text not in _SENTENCE_ENDS
    return near and not (first.is_a_swap and second.is_a_swap)


def _joined(original: str, first: Edit, second: Edit) -> Edit:
    new = first.new + original[first.end : second.start] + second.new
    return Edit(first.start, second.end, original[first.start : second.end], new)


SHORT_TEXT = 12
"""A text of up to this many words may have to change entirely, so its rewrite need not resemble it."""
LEAST_SHARED = 0.2
"""The least similarity, from 0 to 1, between the words of a longer text and those of its rewrite."""
_TRIED = 4
_WRAPPERS = [
    ('"', '"'),
    ("'", "'"),
    ("“", "”"),
    ("«", "»"),
    ("「", "」"),
    ("```text", "```"),
    ("```", "```"),
    ("**", "**"),
]
_ABOUT_THE_TASK = regex.compile(
    r"""\b(?: (?:sorry|apologi[sz]e|afraid),?\ (?:but\ )?I
            | I(?:\ can(?:not|['’]t)|\ won['’]t|\ will\ not|(?:\ am|['’]m)\ (?:not\ |un)able\ to|\ must\ decline)
              \ (?:help(?!\ but|\ \w+ing)|assist|comply|fulfil+|do\ (?:that|this)
                  |provide|create|generate|write|modify|alter|edit)
            | as\ an\ AI | language\ model | rewrit(?:e|ten|ing)
            | here(?:['’]s|\ is)\ (?:the|a|your)\ (?:\w+\ )?(?:text|version)
        )\b""",
    regex.VERBOSE | regex.IGNORECASE,
)
_ENDS_A_SENTENCE = regex.compile(r"""(?r)[\p{Sentence_Terminal}…]["'”’)\]\s]*\Z""")


def rewrite_in(reply: str | None, original: str) -> str | None:
    """The rewrite in an editor's reply, without a preamble, quotes or a remark after it.

    It is None if the reply is empty, a refusal, cut off or an unrelated text.
    """
    if not reply or len(reply) > 3 * len(original) + 500 or has_lone_surrogate(reply):
        return None
    words = _words(original)
    rewrite = max(_readings(reply.strip(), original), key=lambda reading: _similarity(words, _words(reading)))
    written = _words(rewrite)
    usable = (
        written
        and len(_ABOUT_THE_TASK.findall(rewrite)) <= len(_ABOUT_THE_TASK.findall(original))
        and not _is_cut_off(rewrite, original)
        and len(words) / 2 <= len(written) + 2
        and len(written) <= 2 * len(words) + SHORT_TEXT
        and (len(words) <= SHORT_TEXT or _similarity(words, written) >= LEAST_SHARED)
    )
    return rewrite if usable else None


def _readings(reply: str, original: str) -> Iterator[str]:
    """The parts of the reply that may be the rewrite, the shortest first.

    The reply is cut at colons and at line breaks, if it has more of them than the original.
    """

    def surplus(sign: str) -> list[int]:
        places = [match.end() for match in regex.finditer(sign, reply)]
        return places if len(places) > len(regex.findall(sign, original.strip())) else []

    breaks = surplus(r"\n\s*")
    starts, ends = sorted([0, *surplus(r":\**\s"), *breaks])[:_TRIED], [*islice(breaks, _TRIED), len(reply)]
    for start, end in product(starts[::-1], ends):
        if reading := _unwrapped(reply[start:end].strip(), original.strip()):
            yield reading
    yield reply


def _unwrapped(text: str, original: str) -> str:
    for opening, closing in _WRAPPERS:
        if (
            text.startswith(opening)
            and text.endswith(closing)
            and not (original.startswith(opening) and original.endswith(closing))
        ):
            return text[len(opening) : -len(closing)].strip()
    return text


def _is_cut_off(rewrite: str, original: str) -> bool:
    """Whether the rewrite stops within a sentence, either early or on a word that the original goes on from."""
    if _ENDS_A_SENTENCE.search(rewrite) or not _ENDS_A_SENTENCE.search(original):
        return rewrite.endswith(":") and not original.rstrip().endswith(":")
    words, written = _words(original), _words(rewrite)
    return written[-1] != words[-1] and (len(written) < len(words) or written[-1] in words)


def _words(text: str) -> list[str]:
    return [token.text.casefold() for token in tokens_of(text) if token.text[0].isalnum()]


def _similarity(first: list[str], second: list[str]) -> float:
    return SequenceMatcher(None, first, second, autojunk=False).ratio()
