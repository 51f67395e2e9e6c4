"""The checks of how a text is typed: typos, letter case and punctuation."""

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
"""A slip in a shorter word, a number or a Chinese character is likely to say something else."""
_CASES: dict[str, Callable[[str], str]] = {
    "lower case": str.lower,
    "UPPER CASE": str.upper,
    "Title Case": str.capitalize,
}
_MARKS = [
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


def _slip(word: str, random: Random) -> str:
    """Two letters change places, or one is dropped, doubled or missed for the next key. The first stays."""
    place = random.randrange(1, len(word))
    head, letter, tail = word[:place], word[place], word[place + 1 :]
    beside = random.choice(_NEIGHBOURS.get(letter.lower(), letter))
    slips = [
        tail[:1] + letter + tail[1:],
        tail,
        2 * letter + tail,
        (beside.upper() if letter.isupper() else beside) + tail,
    ]
    return head + random.choice([slip for slip in slips if slip != letter + tail])


@dataclass(frozen=True)
class Typos:
    most: int

    def __call__(self, prose: Prose) -> Iterator[VariantEdits]:
        """One typo each, in as many different words as there are."""
        words = [word for word in prose.words if prose.is_read(word) and _MISSPELLABLE.fullmatch(word.text)]
        words = [word for word in words if lower(word) not in english.NEGATIONS]
        prose.random.shuffle(words)
        for turn in range(self.most if words else 0):
            word = words[turn % len(words)]
            yield lower(word), (Edit(word.start, word.end, word.text, _slip(word.text, prose.random)),)


def case(prose: Prose) -> Iterator[VariantEdits]:
    for name, convert in _CASES.items():
        changed = (Edit(word.start, word.end, word.text, convert(word.text)) for word in prose.whole_words)
        yield name, tuple(edit for edit in changed if edit.new != edit.old)


def punctuation(prose: Prose) -> Iterator[VariantEdits]:
    for name, pattern, new in _MARKS:
        edits = (Edit(*match.span(), match.group(), new) for match in pattern.finditer(prose.text))
        yield name, tuple(edit for edit in edits if prose.touches_a_word(edit))
