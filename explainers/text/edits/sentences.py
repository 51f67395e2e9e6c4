"""Where a text's sentences and clauses are."""

from itertools import pairwise

import regex

_BREAK = regex.compile(
    r"""(?:[.!?]++["'”’)]*+(?:\s++|(?=\p{Lu}))|[。！？]++[”」』）]*+\s*+|\.{2,}+|<br\s*+/?>\s*+)++"""
)
_PAUSE = regex.compile(_BREAK.pattern + r"|[,;:)]\s++|[，；、]|\s(?=\(|(?:and|but)\s)")


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """They cover the text: each has the space that follows it."""
    return _spans(_BREAK, text)


def clause_spans(text: str) -> list[tuple[int, int]]:
    """Sentences, cut again at commas and the like."""
    return _spans(_PAUSE, text)


def _spans(breaks: regex.Pattern[str], text: str) -> list[tuple[int, int]]:
    cuts = [0, *(match.end() for match in breaks.finditer(text)), len(text)]
    return [(start, end) for start, end in pairwise(cuts) if start < end]
