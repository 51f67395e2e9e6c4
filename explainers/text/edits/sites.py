"""The edits that can be made at a word. Each is grammatical on its own, so that any can be undone."""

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
    text: str
    word: Word
    is_english: bool = False
    """Whether the rules of English apply."""
    article: Word | None = None
    """The "a" or "an" before it."""
    may_mend: bool = False
    """Whether that article may be edited."""
    following: Word | None = None
    """The next word, if it may be edited and only a space comes between, or nothing in a script without spaces."""
    like_for_like: bool = False

    def within(self, excerpt: str, start: int) -> "EditSite":
        """The same site, in the part of the text that begins at `start`."""

        def moved(word: Word) -> Word:
            return Word(word.start - start, word.end - start, word.text)

        article, following = (word and moved(word) for word in (self.article, self.following))
        return replace(self, text=excerpt, word=moved(self.word), article=article, following=following)

    def replacement(self, filler: str) -> Edit | None:
        new = in_case_of(self._model_of_case, filler, self.text)
        if self.is_english and filler.lower() in english.ARTICLES:
            if self.following is None or english.article_for(self.following.text) != filler.lower():
                return None
            # It takes the next word in, which another edit could otherwise make disagree.
            return self._edit(self.following.end, f"{new} {self.following.text}", new)
        return self._edit(self.word.end, new, new)

    def insertion(self, filler: str) -> Edit | None:
        """Before the word, unless that starts its sentence: a capital there may be a name's."""
        if starts_a_sentence(self.word, self.text) or filler.lower() in english.ARTICLES:
            return None
        if is_unspaced(self.word.text):
            return Edit(self.word.start, self.word.start, "", filler)
        new = filler.upper() if filler == "i" or self._is_shouted else filler
        return self._edit(self.word.start, f"{new} ", new) if self.text.endswith(" ", 0, self.word.start) else None

    def deletion(self) -> Edit | None:
        """With its space. The next word inherits a sentence's capital."""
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
    def _is_shouted(self) -> bool:
        return len(self.word.text) > 1 and self._model_of_case.text.isupper()

    @property
    def _model_of_case(self) -> Word:
        """The word, or for an acronym an ordinary one in its place."""
        word = self.word
        if not (self.like_for_like and _is_acronym(word, self.text)):
            return word
        return replace(word, text=word.text.capitalize() if starts_a_sentence(word, self.text) else word.text.lower())

    def _edit(self, end: int, new: str, first_word: str) -> Edit | None:
        start, article = self.word.start, self.article
        if article and (mended := english.article_for(first_word)) != article.text.lower():
            if not self.may_mend:
                return None
            shouted = article.text.isupper() and first_word.isupper() and len(first_word) > 1
            mended = mended.upper() if shouted else in_case_of(article, mended, self.text)
            start, new = article.start, mended + self.text[article.end : start] + new
        return Edit(start, end, self.text[start:end], new)


def sites_of(
    text: str, editable: list[Word], every: list[Word], grammar: bool, like_for_like: bool = False
) -> list[EditSite]:
    """`every` word includes those that must be kept. An article has no site: it changes with its word."""
    is_english, allowed, sites = grammar and english.seems_english(text), {*editable}, []
    for before, word, after in zip([None, *every], every, [*every[1:], None], strict=False):
        if word not in allowed or (is_english and _is_article(word, after, text)):
            continue
        article = before if is_english and _is_article(before, word, text) else None
        following = after if after in allowed and after and _adjoin(word, after, text) else None
        sites.append(EditSite(text, word, is_english, article, article in allowed, following, like_for_like))
    return sites


def _is_acronym(word: Word, text: str) -> bool:
    """Such as DVD or NASA's: a short run of capitals among words that are not. A short word for emphasis passes too."""
    if _ACRONYM.fullmatch(word.text) is None:
        return False
    beside = [*text[max(0, word.start - 30) : word.start].split()[-1:], *text[word.end : word.end + 30].split()[:1]]
    return any(map(str.islower, text)) and not any(len(one) > 2 and one.isupper() for one in beside)


def _adjoin(word: Word, after: Word, text: str) -> bool:
    return text[word.end : after.start] == ("" if is_unspaced(word.text) else " ")


def _is_article(word: Word | None, after: Word | None, text: str) -> bool:
    """The "A" of "Plan A is" is none."""
    if word is None or after is None or word.text.lower() not in english.ARTICLES:
        return False
    between = text[word.end : after.start]
    return (between.isspace() or between in _BEFORE_A_WORD) and (
        word.text != "A" or starts_a_sentence(word, text) or after.text[0].isupper()
    )


def fits_beside(draft: Draft, part: Word | Edit) -> bool:
    """Edits never overlap. An insertion or deletion has been fitted to the word after it, which so stays."""
    for edit in draft.edits:
        first, second = (edit, part) if edit.start <= part.start else (part, edit)
        if first.end > second.start or edit.start == part.start:
            return False
        leans_on_it = isinstance(first, Edit) and not first.new[-1:].isalnum() and first.end == second.start
        if leans_on_it:
            return False
    return True
