"""A text as the checks read it, and replacements that keep its letter case and its articles right."""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any

import regex
import yaml

from explainers.text.edits import english
from explainers.text.edits.words import Word, editable_words, starts_a_sentence
from explainers.text.records import Edit

Edits = tuple[Edit, ...]
VariantEdits = tuple[str, Edits]
"""The value that a check tries, such as a name, and the edits that put it in."""

_CLITIC = regex.compile(r"['’](?:s|d|ll|ve)$", regex.IGNORECASE)


def public_list(name: str) -> Any:
    return yaml.safe_load(Path(__file__).with_name(f"{name}.yaml").read_bytes())


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def in_case_like(old: str, new: str) -> str:
    if old.isupper() and len(old) > 1:
        return new.upper()
    return new.lower() if old.islower() else new[0].upper() + new[1:]


@dataclass(frozen=True)
class Prose:
    text: str
    reach: tuple[int, int]
    """The part that the classifier reads."""
    random: Random

    @cached_property
    def whole_words(self) -> list[Word]:
        """Without those in markup, URLs and addresses."""
        return editable_words(self.text)

    @cached_property
    def words(self) -> list[Word]:
        """Without the ending of "she's" or "Emily's" too."""
        stems = ((word.start, _CLITIC.sub("", word.text)) for word in self.whole_words)
        return [Word(start, start + len(stem), stem) for start, stem in stems]

    @cached_property
    def _starts(self) -> list[int]:
        return [word.start for word in self.words]

    def is_read(self, part: Word | Edit) -> bool:
        return self.reach[0] <= part.start and part.end <= self.reach[1]

    def has_prose_in(self, part: Word) -> bool:
        """Not so in markup, a URL or an address. A sign or an emoji has no word, and counts wherever it stands."""
        number = bisect_left(self._starts, part.end)
        return not any(map(str.isalnum, part.text)) or (number > 0 and self.words[number - 1].end > part.start)

    def touches_a_word(self, edit: Edit) -> bool:
        """Whether it is in one, or follows it with at most a closing mark between."""
        number = bisect_left(self._starts, edit.start)
        return number > 0 and self.whole_words[number - 1].end >= edit.start - 1

    def before(self, word: Word, between: tuple[str, ...] = (" ",)) -> Word | None:
        """The word before, if only a space parts the two."""
        number = bisect_left(self._starts, word.start)
        other = self.words[number - 1] if number else None
        return other if other and self.text[other.end : word.start] in between else None

    def after(self, word: Word, between: tuple[str, ...] = (" ",)) -> Word | None:
        number = bisect_left(self._starts, word.end)
        other = self.words[number] if number < len(self.words) else None
        return other if other and self.text[word.end : other.start] in between else None

    def opens_sentence(self, word: Word) -> bool:
        return starts_a_sentence(word, self.text)

    def stands_out(self, word: Word | None) -> bool:
        """Whether it has a capital that no start of a sentence explains."""
        return word is not None and word.text[0].isupper() and word.text[1:].islower() and not self.opens_sentence(word)

    def replacing(self, word: Word, new: str) -> Edit:
        """An "a" or "an" before the word goes with it."""
        article, start = self.before(word), word.start
        mended = english.article_for(new)
        if article and article.text.lower() in english.ARTICLES - {mended}:
            mended = (
                mended.upper() if article.text.isupper() and new.isupper() else in_case_like(article.text[0], mended)
            )
            start, new = article.start, f"{mended} {new}"
        return Edit(start, word.end, self.text[start : word.end], new)


def lower(word: Word | None) -> str:
    return word.text.lower() if word else ""
