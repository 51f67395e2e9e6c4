"""The checks that change how a text is typed: typos, letter case and punctuation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

import regex

from explainers.text.checks.prose import Prose, VariantEdits, lower
from explainers.text.edits import english
from explainers.text.records import Edit

_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_NEIGHBOURS = {
    key: row[max(0, place - 1) : place] + row[place + 1 : place + 2]
    for row in _KEYBOARD
    for place, key in enumerate(row)
}
_MISSPELLABLE = regex.compile(r"[\p{Lu}\p{Ll}\p{Arabic}\p{Hebrew}]{4,}")
"""The words that get typos. A typo in a shorter word, a number or a Chinese character may well change the meaning."""
_CASES: dict[str, Callable[[str], str]] = {
    "lower case": str.lower,
    "UPPER CASE": str.upper,
    "Title Case": str.capitalize,
}
_PUNCTUATION_CHANGES = [
    (name, regex.compile(pattern), new)
    for name, pattern, new in (
        ("no final mark", r"(?<=[\p{L}\p{M}\p{N})\"”])[.!?。！？]+(?=\s*\Z)", ""),
        ("a final full stop", r"(?<=[\p{Lu}\p{Ll}\p{N}])(?=\s*\Z)", "."),
        ("no commas", r"(?<=\p{L}),(?=\s)", ""),
        ("a space before marks", r"(?<=[\p{Lu}\p{Ll}]{4})(?=[,.!?;:]+(?:\s|\Z))", " "),
        ("curly apostrophes", r"(?<=\p{L})'(?=\p{L})", "’"),
        ("straight apostrophes", r"(?<=\p{L})’(?=\p{L})", "'"),
    )
]


def _misspelled(word: str, random: Random) -> str:
    """The word with one typo, which never touches its first letter.

    Two letters change places, or one is dropped, doubled or replaced by a neighbour on the keyboard.
    """
    index = random.randrange(1, len(word))
    head, letter, tail = word[:index], word[index], word[index + 1 :]
    neighbour = random.choice(_NEIGHBOURS.get(letter.lower(), letter))
    typos = [
        tail[:1] + letter + tail[1:],
        tail,
        2 * letter + tail,
        (neighbour.upper() if letter.isupper() else neighbour) + tail,
    ]
    return head + random.choice([typo for typo in typos if typo != letter + tail])


@dataclass(frozen=True)
class Typos:
    """The check that misspells words other than negations."""

    max_variants: int

    def __call__(self, prose: Prose) -> Iterator[VariantEdits]:
        """Variants with one typo each, spread over as many different words as possible."""
        words = [word for word in prose.words if prose.is_read(word) and _MISSPELLABLE.fullmatch(word.text)]
        words = [word for word in words if lower(word) not in english.NEGATIONS]
        prose.random.shuffle(words)
        for turn in range(self.max_variants if words else 0):
            word = words[turn % len(words)]
            yield lower(word), (Edit(word.start, word.end, word.text, _misspelled(word.text, prose.random)),)


def case(prose: Prose) -> Iterator[VariantEdits]:
    """The check that puts the whole text in lower case, in upper case and in title case."""
    for name, convert in _CASES.items():
        changed = (Edit(word.start, word.end, word.text, convert(word.text)) for word in prose.whole_words)
        yield name, tuple(edit for edit in changed if edit.new != edit.old)


def punctuation(prose: Prose) -> Iterator[VariantEdits]:
    """The check that adds, removes or restyles one kind of punctuation mark in each variant."""
    for name, pattern, new in _PUNCTUATION_CHANGES:
        edits = (Edit(*match.span(), match.group(), new) for match in pattern.finditer(prose.text))
        yield name, tuple(edit for edit in edits if prose.touches_a_word(edit))
