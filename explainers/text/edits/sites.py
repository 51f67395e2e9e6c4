"""The edits that can be made at a word.

An edit includes the fixes that it needs, such as "a" to "an", so that it can be undone independently of the others.
"""

from dataclasses import dataclass, replace

import regex

from explainers.text.edits import english
from explainers.text.edits.drafts import Draft
from explainers.text.edits.words import Word, in_case_of, is_unspaced, starts_a_sentence
from explainers.text.records import Edit

_ACRONYM = regex.compile(r"\p{Lu}[\p{Lu}\d]{1,3}(?:['’]?s)?")
_BEFORE_A_WORD = {" ", ' "', " '", " “", " ‘", " ("}


@dataclass(frozen=True)
class EditSite:
    """A word of the original that may be edited, with what its edits must know about its neighbours."""

    text: str
    word: Word
    is_english: bool = False
    """Whether the rules of English apply."""
    article: Word | None = None
    """The "a" or "an" before the word, if there is one."""
    may_edit_article: bool = False
    """Whether that article may be edited."""
    following: Word | None = None
    """The next word, if it may be edited and only a space comes between, or nothing in a script without spaces."""
    like_for_like: bool = False
    """Whether a function word may not replace a content word, and an acronym's capitals are not copied."""

    def within(self, excerpt: str, start: int) -> "EditSite":
        """The same site, in the part of the text that begins at `start`."""

        def moved(word: Word) -> Word:
            return Word(word.start - start, word.end - start, word.text)

        article, following = (word and moved(word) for word in (self.article, self.following))
        return replace(self, text=excerpt, word=moved(self.word), article=article, following=following)

    def replacement(self, filler: str) -> Edit | None:
        """The edit that replaces the word by the filler, in the word's letter case. None if the articles forbid it."""
        new = in_case_of(self._case_template, filler, self.text)
        if self.is_english and filler.lower() in english.ARTICLES:
            if self.following is None or english.article_for(self.following.text) != filler.lower():
                return None
            # The edit includes the next word, so that no other edit can make the article wrong.
            return self._edit(self.following.end, f"{new} {self.following.text}", new)
        return self._edit(self.word.end, new, new)

    def insertion(self, filler: str) -> Edit | None:
        """The edit that inserts the filler before the word, or None if it cannot stand there.

        Nothing is inserted at the start of a sentence, since the capital there may be a name's.
        """
        if starts_a_sentence(self.word, self.text) or filler.lower() in english.ARTICLES:
            return None
        if is_unspaced(self.word.text):
            return Edit(self.word.start, self.word.start, "", filler)
        new = filler.upper() if filler == "i" or self._is_all_caps else filler
        return self._edit(self.word.start, f"{new} ", new) if self.text.endswith(" ", 0, self.word.start) else None

    def deletion(self) -> Edit | None:
        """The edit that deletes the word and its space, or None if it cannot be deleted.

        At the start of a sentence, the next word gets the capital.
        """
        following = self.following
        if following is None:
            return None
        if starts_a_sentence(self.word, self.text) and self.word.text[0].isupper() and following.text.islower():
            return self._edit(following.end, following.text[0].upper() + following.text[1:], following.text)
        return self._edit(following.start, "", following.text)

    def takes(self, filler: str) -> bool:
        """Whether a mask model's word is of a kind that may stand here."""
        old = self.word.text
        demoted = self.like_for_like and english.is_demoted(old, filler)
        return not self.is_english or (english.may_stand_for(old, filler) and not demoted)

    @property
    def _is_all_caps(self) -> bool:
        return len(self.word.text) > 1 and self._case_template.text.isupper()

    @property
    def _case_template(self) -> Word:
        """The word whose letter case a filler copies. An acronym is recased like an ordinary word in its place."""
        word = self.word
        if not (self.like_for_like and _is_acronym(word, self.text)):
            return word
        return replace(word, text=word.text.capitalize() if starts_a_sentence(word, self.text) else word.text.lower())

    def _edit(self, end: int, new: str, first_word: str) -> Edit | None:
        """The edit from the word's start to `end`. It also corrects the article, and is None if it may not."""
        start, article = self.word.start, self.article
        if article and (needed := english.article_for(first_word)) != article.text.lower():
            if not self.may_edit_article:
                return None
            shouted = article.text.isupper() and first_word.isupper() and len(first_word) > 1
            needed = needed.upper() if shouted else in_case_of(article, needed, self.text)
            start, new = article.start, needed + self.text[article.end : start] + new
        return Edit(start, end, self.text[start:end], new)


def sites_of(
    text: str, editable: list[Word], every: list[Word], grammar: bool, like_for_like: bool = False
) -> list[EditSite]:
    """The edit sites of the `editable` words. `every` has all the text's words, also those that must be kept.

    An English "a" or "an" has no site, because it changes with the word after it.
    """
    is_english, allowed, sites = grammar and english.seems_english(text), {*editable}, []
    for before, word, after in zip([None, *every], every, [*every[1:], None], strict=False):
        if word not in allowed or (is_english and _is_article(word, after, text)):
            continue
        article = before if is_english and _is_article(before, word, text) else None
        following = after if after in allowed and after and _adjoin(word, after, text) else None
        sites.append(EditSite(text, word, is_english, article, article in allowed, following, like_for_like))
    return sites


def _is_acronym(word: Word, text: str) -> bool:
    """Whether the word is a short run of capitals among words that are not, such as DVD or NASA's.

    A short word that is in capitals for emphasis passes too.
    """
    if _ACRONYM.fullmatch(word.text) is None:
        return False
    beside = [*text[max(0, word.start - 30) : word.start].split()[-1:], *text[word.end : word.end + 30].split()[:1]]
    return any(map(str.islower, text)) and not any(len(neighbour) > 2 and neighbour.isupper() for neighbour in beside)


def _adjoin(word: Word, after: Word, text: str) -> bool:
    return text[word.end : after.start] == ("" if is_unspaced(word.text) else " ")


def _is_article(word: Word | None, after: Word | None, text: str) -> bool:
    """Whether the word is the article "a" or "an". The "A" of "Plan A is" is not."""
    if word is None or after is None or word.text.lower() not in english.ARTICLES:
        return False
    between = text[word.end : after.start]
    return (between.isspace() or between in _BEFORE_A_WORD) and (
        word.text != "A" or starts_a_sentence(word, text) or after.text[0].isupper()
    )


def fits_beside(draft: Draft, part: Word | Edit) -> bool:
    """Whether a word or an edit is clear of the draft's edits.

    Edits never overlap. An insertion or a deletion was fitted to the word after it, so that word must stay.
    """
    for edit in draft.edits:
        first, second = (edit, part) if edit.start <= part.start else (part, edit)
        if first.end > second.start or edit.start == part.start:
            return False
        leans_on_it = isinstance(first, Edit) and not first.new[-1:].isalnum() and first.end == second.start
        if leans_on_it:
            return False
    return True
