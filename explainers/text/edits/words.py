"""Where a text's words, clauses and sentences are. Tokenizers disagree, so that is decided once, on the raw text."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from types import ModuleType

import regex

from datamodules.messages import UserError, WarnOnce
from explainers.core.plugins import import_extra

KEEP_SECONDS = 2
"""The time limit for matching one `keep` pattern against one text."""

# Scripts that put no spaces between words. ー lengthens a vowel in either kind of kana.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")
_CHINESE_AND_JAPANESE = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA")
# Marks stay with their letter, contractions and numbers such as 7.5 are whole, and a hyphen separates.
_WORD = regex.compile(
    r"[\p{L}\p{N}](?:[\p{L}\p{M}\p{N}]|(?:['’`´\u00ad\u200c\u200d]|(?<=\d)[.,](?=\d))(?=[\p{L}\p{N}]))*+"
)
_NOT_PROSE = regex.compile(
    r"""
    </?[a-z][^<>]{0,1000}>                          # a tag, or <mask>
  | &\#?\w{1,32};                                   # an entity
  | (?-i:\[[A-Z]{2,16}\])                           # [MASK], [SEP]
  | \b(?:[a-z]{2,16}://|www\.)[^\s<>]+              # a URL
  | (?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)+     # an address
  | (?<![\w.-])(?:[\w-]++\.){1,8}(?-i:com|org|edu|gov|net|io)\b(?:/[^\s<>]*)?   # a bare domain
  | [\d\#*]\ufe0f?\u20e3                            # a keycap emoji
    """,
    regex.VERBOSE | regex.IGNORECASE,
)
_SENTENCE_START = regex.compile(r"""(?r)(?:^|[.!?>\n。！？])[\s"'“‘(「]*\Z""")


@dataclass(frozen=True)
class Word:
    """A word with its start and end in the text, in code points."""

    start: int
    end: int
    text: str


def editable_words(text: str, keep: Sequence[str] = ()) -> list[Word]:
    """The words, without those in markup, URLs, addresses or a match of a `keep` pattern."""
    mask = protected(text, keep)
    words = [word for word in _words(text) if not any(mask[word.start : word.end])]
    if not words and _UNSPACED.search(text):
        _breakers()  # This raises if the segmenter is missing, which is then why there are no words.
    return words


def protected(text: str, keep: Sequence[str] = ()) -> bytearray:
    """A mask with 1 for each character in markup, a URL, an address or a match of a `keep` pattern."""
    spans = [match.span() for match in _NOT_PROSE.finditer(text)]
    for pattern in keep:
        try:
            spans += [match.span() for match in regex.finditer(pattern, text, regex.IGNORECASE, timeout=KEEP_SECONDS)]
        except TimeoutError:
            raise UserError(
                f"--keep {pattern} took more than {KEEP_SECONDS} seconds on this text. "
                "Simplify it, so that no two of its alternatives or repeats match the same characters."
            ) from None
    mask = bytearray(len(text))
    for start, end in spans:
        mask[start:end] = b"\1" * (end - start)
    return mask


def _words(text: str) -> Iterator[Word]:
    for match in _WORD.finditer(text):
        start = match.start()
        for piece in _segments(match.group()):
            if _WORD.fullmatch(piece):
                yield Word(start, start + len(piece), piece)
            start += len(piece)


def _segments(letters: str) -> Iterable[str]:
    """The words in a run of letters. It is one word, unless its script has no spaces and ICU divides it."""
    if len(letters) == 1 or _is_all_spaced(letters):
        return [letters]
    try:
        return _breakers().WordBreaker(letters, "und")
    except UserError as error:
        _warn_once(f"Some words are left as they are. {error}")
        return []


def _is_all_spaced(text: str) -> bool:
    return text.isascii() or not _UNSPACED.search(text)


def _breakers() -> ModuleType:
    return import_extra("icu4py.breakers", "segment", "Chinese, Japanese or Thai text")


_warn_once = WarnOnce()


def is_unspaced(text: str) -> bool:
    """Whether the text starts in a script that puts no spaces between words."""
    return _UNSPACED.match(text) is not None


def words_in(text: str) -> set[str]:
    """The text's distinct words, in lower case."""
    text = text.lower()
    return set(_WORD.findall(text)) if _is_all_spaced(text) else {word.text for word in _words(text)}


def is_word(text: str) -> bool:
    return _WORD.fullmatch(text) is not None


def script(word: str) -> str:
    """The script of the word's first character, such as LATIN, CYRILLIC or DIGIT. All three of Japanese are CJK."""
    name = unicodedata.name(unicodedata.normalize("NFKC", word[0])[0], "").partition(" ")[0]
    return "CJK" if name in _CHINESE_AND_JAPANESE else name


def starts_a_sentence(word: Word, text: str) -> bool:
    return _SENTENCE_START.search(text, endpos=word.start) is not None


def in_case_of(word: Word, filler: str, text: str) -> str:
    """The filler in the letter case that `word` has in `text`."""
    if filler == "i" or (len(word.text) > 1 and word.text.isupper()):
        return filler.upper()
    # "I" has its capital wherever it stands.
    pronoun = regex.fullmatch(r"I(?:['’]\w+)?", word.text)
    capital = starts_a_sentence(word, text) if pronoun else word.text[0].isupper()
    return filler[0].upper() + filler[1:] if capital else filler


_BREAK = regex.compile(
    r"""(?:[.!?]++["'”’)]*+(?:\s++|(?=\p{Lu}))|[。！？]++[”」』）]*+\s*+|\.{2,}+|<br\s*+/?>\s*+)++"""
)
_PAUSE = regex.compile(_BREAK.pattern + r"|[,;:)]\s++|[，；、]|\s(?=\(|(?:and|but)\s)")


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """The start and end of each sentence. They cover the text, as each includes the space that follows it."""
    return _spans(_BREAK, text)


def clause_spans(text: str) -> list[tuple[int, int]]:
    """The start and end of each clause: the sentences, cut again at commas and the like."""
    return _spans(_PAUSE, text)


def _spans(breaks: regex.Pattern[str], text: str) -> list[tuple[int, int]]:
    cuts = [0, *(match.end() for match in breaks.finditer(text)), len(text)]
    return [(start, end) for start, end in pairwise(cuts) if start < end]
