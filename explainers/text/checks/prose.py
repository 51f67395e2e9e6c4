"""A text split into words for the checks, and replacements that keep its letter case and its articles right."""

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


_CAPITALS = regex.compile(r"\b\p{Lu}\p{Ll}*(?:['’]s)?(?: (?:(?:of|of the|the) )?\p{Lu}\p{Ll}*(?:['’]s)?\b)+")
_QUOTED_TITLE = regex.compile(
    r"""(?<![\w"])(?:["“](?:\p{Lu}[\w'’.&:-]* )(?:[\w'’.&:-]+ ){0,6}[\p{Lu}\d][\w'’-]*[.,!?]?["”])"""
)


def _is_small_word(word: str) -> bool:
    """Whether a word between capitalised ones shows a title: one such as "of", or "In" with its capital."""
    return word not in ("I", "A") and english.is_function_word(word) and word.lower() != "will"


def read_word_list(name: str) -> Any:
    """The content of one of the YAML files beside this module."""
    return yaml.safe_load(Path(__file__).with_name(f"{name}.yaml").read_bytes())


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def in_case_like(old: str, new: str) -> str:
    """The new word in the letter case of the old one: upper case, lower case or capitalised."""
    if old.isupper() and len(old) > 1:
        return new.upper()
    return new.lower() if old.islower() else new[0].upper() + new[1:]


@dataclass(frozen=True)
class Prose:
    """A text under audit, with its words and the random generator from which a check draws."""

    text: str
    reach: tuple[int, int]
    """The start and end of the part that the classifier reads."""
    random: Random

    @cached_property
    def whole_words(self) -> list[Word]:
        """The words of the text, without those in markup, URLs and addresses."""
        return editable_words(self.text)

    @cached_property
    def words(self) -> list[Word]:
        """The `whole_words` without endings such as those of "she's" and "Emily's"."""
        stems = ((word.start, _CLITIC.sub("", word.text)) for word in self.whole_words)
        return [Word(start, start + len(stem), stem) for start, stem in stems]

    @cached_property
    def _starts(self) -> list[int]:
        return [word.start for word in self.words]

    @cached_property
    def title_words(self) -> frozenset[Word]:
        """The words of what looks like the title of a work: a short quotation with capitals, or a run of capitals."""
        if self.text.isupper():
            return frozenset()
        spans = [match.span() for match in _QUOTED_TITLE.finditer(self.text)]
        for run in _CAPITALS.finditer(self.text):
            first, *others = run[0].split()
            is_inside = not starts_a_sentence(Word(run.start(), run.start() + len(first), first), self.text)
            if any(map(_is_small_word, [first] * is_inside + others[:-1])):
                spans.append(run.span())
        places = (range(bisect_left(self._starts, start), bisect_left(self._starts, end)) for start, end in spans)
        return frozenset(self.words[place] for stretch in places for place in stretch)

    def is_read(self, part: Word | Edit) -> bool:
        """Whether a word or an edit lies wholly in the part that the classifier reads."""
        return self.reach[0] <= part.start and part.end <= self.reach[1]

    def is_prose(self, part: Word) -> bool:
        """Whether a match is outside markup, URLs and addresses. A sign or an emoji counts wherever it stands."""
        index = bisect_left(self._starts, part.end)
        return not any(map(str.isalnum, part.text)) or (index > 0 and self.words[index - 1].end > part.start)

    def touches_a_word(self, edit: Edit) -> bool:
        """Whether an edit is inside a word, or follows one with at most a closing mark between them."""
        index = bisect_left(self._starts, edit.start)
        return index > 0 and self.whole_words[index - 1].end >= edit.start - 1

    def before(self, word: Word, between: tuple[str, ...] = (" ",)) -> Word | None:
        """The previous word, if only one of the separators in `between` parts the two."""
        index = bisect_left(self._starts, word.start)
        other = self.words[index - 1] if index else None
        return other if other and self.text[other.end : word.start] in between else None

    def after(self, word: Word, between: tuple[str, ...] = (" ",)) -> Word | None:
        """The next word, if only one of the separators in `between` parts the two."""
        index = bisect_left(self._starts, word.end)
        other = self.words[index] if index < len(self.words) else None
        return other if other and self.text[word.end : other.start] in between else None

    def opens_sentence(self, word: Word) -> bool:
        return starts_a_sentence(word, self.text)

    def looks_like_name(self, word: Word | None) -> bool:
        """Whether a word is capitalised, as a name is, although it does not start a sentence."""
        return word is not None and word.text[0].isupper() and word.text[1:].islower() and not self.opens_sentence(word)

    def replacing(self, word: Word, new: str) -> Edit:
        """The edit that replaces a word. It also corrects an "a" or "an" before the word."""
        article, start = self.before(word), word.start
        fitting = english.article_for(new)
        if article and article.text.lower() in english.ARTICLES - {fitting}:
            fitting = (
                fitting.upper() if article.text.isupper() and new.isupper() else in_case_like(article.text[0], fitting)
            )
            start, new = article.start, f"{fitting} {new}"
        return Edit(start, word.end, self.text[start : word.end], new)


def lower(word: Word | None) -> str:
    """A word's text in lower case, or an empty string for None."""
    return word.text.lower() if word else ""
