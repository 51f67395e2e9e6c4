"""Finding listed words and phrases in a text."""

from collections.abc import Iterable, Iterator

import regex

from explainers.text.checks.prose import Prose
from explainers.text.edits.words import Word

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
_JOINER = r"[.,:/'’\-–\u066b\u066c\u00a0\u2009\u202f]"
"""Between two digits, it makes one number, time or date of them."""
_IN_A_NUMBER = rf"(?<=\d){_JOINER}\d|(?<=\d{_JOINER}|(?<![\w.])\.)\d"
_EDGE = rf"(?:(?<!{_LETTER})|(?!{_LETTER}))(?!{_IN_A_NUMBER})"


def phrase_key(phrase: str) -> str:
    return " ".join(phrase.lower().replace("’", "'").split())


class Phrases:
    def __init__(self, phrases: Iterable[str]) -> None:
        keys = sorted(set(map(phrase_key, phrases)), key=lambda key: (-len(key), key))
        spellings = (r"\s+".join(map(regex.escape, key.split())).replace("'", "['’]") for key in keys)
        self._pattern = regex.compile(rf"{_EDGE}(?:{'|'.join(spellings)}){_EDGE}(?!['’]t\b)", regex.I | regex.V1)
        self._keys = frozenset(keys)

    def within(self, prose: Prose) -> Iterator[Word]:
        """Whole words and numbers in any letter case, the longest phrase first, outside markup, URLs and addresses."""
        for match in self._pattern.finditer(prose.text):
            found = Word(*match.span(), match.group())
            if phrase_key(found.text) in self._keys and prose.has_prose_in(found):
                yield found
