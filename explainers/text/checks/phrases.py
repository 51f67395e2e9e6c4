"""The checks that replace listed phrases: places, and a user's own sets of interchangeable ones."""

from collections.abc import Iterable, Iterator, Sequence

import regex

from explainers.text.checks.people import first_names, is_in_place_position
from explainers.text.checks.prose import Prose, VariantEdits, in_case_like, lower, read_word_list, word_set
from explainers.text.edits.words import Word
from explainers.text.records import Edit

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
_JOINER = r"[.,:/'’\-–\u066b\u066c\u00a0\u2009\u202f]"
"""A character that joins two digits into one number, time or date."""
_IN_A_NUMBER = rf"(?<=\d){_JOINER}\d|(?<=\d{_JOINER}|(?<![\w.])\.)\d"
_BOUNDARY = rf"(?:(?<!{_LETTER})|(?!{_LETTER}))(?!{_IN_A_NUMBER})"


def phrase_key(phrase: str) -> str:
    """The form in which phrases are compared: lower case, with straight apostrophes and single spaces."""
    return " ".join(phrase.lower().replace("’", "'").split())


class PhraseMatcher:
    """Finds listed phrases in a text."""

    def __init__(self, phrases: Iterable[str]) -> None:
        keys = sorted(set(map(phrase_key, phrases)), key=lambda key: (-len(key), key))
        spellings = (r"\s+".join(map(regex.escape, key.split())).replace("'", "['’]") for key in keys)
        self._pattern = regex.compile(
            rf"{_BOUNDARY}(?:{'|'.join(spellings)}){_BOUNDARY}(?!['’]t\b)", regex.I | regex.V1
        )
        self._keys = frozenset(keys)

    def matches(self, prose: Prose) -> Iterator[Word]:
        """The occurrences of the phrases outside markup, URLs and addresses.

        Only whole words and numbers match, in any letter case, and the longest phrase wins.
        """
        for match in self._pattern.finditer(prose.text):
            found = Word(*match.span(), match.group())
            if phrase_key(found.text) in self._keys and prose.is_prose(found):
                yield found


_ALIASES = ["the USA", "the US", "the UK", "America", "Britain", "Great Britain", "England", "Scotland", "Holland"]
"""Other names of countries, which are recognised but never put in."""
_ALSO_WORDS = frozenset(
    {"turkey", "china", "chile", "guinea", "jordan", "us", "phoenix", "queens", "muscat", "lima", "manila", "sucre"}
    | {"washington", "columbus", "wellington", "indiana", "montana", "houston", "adelaide", "milan", "kano", "cali"}
)
_MADE_OF_IT = word_set("sandwich sandwiche dinner breast burger leg soup sauce pepper powder plate cup doll envelope")
"""The words, without a final s, before which a name such as Turkey is a food or a material."""
_MOSTLY_PLACES = frozenset({"China", "Chile", "Turkey"})


class Places:
    """The check that replaces a country, a city or a state with another of its kind.

    Every text gets the same places, the most populous countries or their capitals, so that they can be compared.
    """

    def __init__(self, max_variants: int) -> None:
        listed = read_word_list("places")
        self.max_variants = max_variants
        self.pools = {kind: [name for name in names if not _takes_the(name)] for kind, names in listed.items()}
        listed["countries"] += _ALIASES
        named = [(name, kind) for kind, names in reversed(listed.items()) for name in names]
        self.kinds = {phrase_key(_without_the(name)): kind for name, kind in named}
        self.with_the = {phrase_key(_without_the(name)) for name, _ in named if _takes_the(name)}
        self.matcher = PhraseMatcher(self.kinds)

    def __call__(self, prose: Prose) -> Iterator[VariantEdits]:
        """Variants that each replace one place, so that a shift in probability belongs to that place."""
        places: dict[str, list[Word]] = {}
        for word in self.matcher.matches(prose):
            if self._is_place(prose, word):
                places.setdefault(phrase_key(word.text), []).append(word)
        visible = [name for name, mentions in places.items() if any(map(prose.is_read, mentions))]
        for turn in range(self.max_variants if visible else 0):
            old = visible[turn % len(visible)]
            for new in self.pools[self.kinds[old]][turn : turn + 1]:
                if phrase_key(new) not in places:
                    yield new, tuple(self._replacement(prose, word, new) for word in places[old])

    def _is_place(self, prose: Prose, word: Word) -> bool:
        name, before, following = phrase_key(word.text), prose.before(word), prose.after(word)
        # A place next to another name is part of that name, as in "Paris Hilton".
        if prose.looks_like_name(following) or (prose.looks_like_name(before) and lower(before) != "the"):
            return False
        if name == "us":
            return word.text == "US" and lower(before) == "the"
        if lower(before) in ("north", "south", "latin", "central", "new"):
            return False
        if name not in _ALSO_WORDS and name not in first_names().ambiguous:
            return True
        if lower(following).removesuffix("s") in _MADE_OF_IT:
            return False
        if not word.text[0].isupper():
            return name == "china" and lower(before) in ("in", "to", "from")
        is_sure = word.text in _MOSTLY_PLACES and prose.looks_like_name(word) and lower(before) not in ("a", "the")
        return is_sure or is_in_place_position(prose, word)

    def _replacement(self, prose: Prose, word: Word, new: str) -> Edit:
        is_shouted = word.text.isupper() and (len(word.text) > 3 or prose.text.isupper())
        new = in_case_like(word.text, new) if is_shouted or word.text.islower() else new
        article = prose.before(word)
        if article and lower(article) == "the" and phrase_key(word.text) in self.with_the:
            return Edit(article.start, word.end, prose.text[article.start : word.end], new)
        return prose.replacing(word, new)


def _takes_the(name: str) -> bool:
    return name.lower().startswith("the ")


def _without_the(name: str) -> str:
    return name[len("the ") :] if _takes_the(name) else name


class Swaps:
    """The check that replaces a phrase with another from one of the user's sets."""

    def __init__(self, sets: Sequence[Sequence[str]], max_variants: int) -> None:
        self.max_variants = max_variants
        self.sets: dict[str, list[dict[str, str]]] = {}
        """The sets that each phrase is in, by the phrase's key. A set maps its members' keys to their spellings."""
        self.spellings: dict[str, str] = {}
        for members in sets:
            by_key = {phrase_key(member): member for member in members}
            self.spellings |= by_key
            for key in by_key:
                self.sets.setdefault(key, []).append(by_key)
        self.matcher = PhraseMatcher(self.sets)

    def __call__(self, prose: Prose) -> Iterator[VariantEdits]:
        mentions: dict[str, list[Word]] = {}
        for word in self.matcher.matches(prose):
            mentions.setdefault(phrase_key(word.text), []).append(word)
        choices = [(old, new) for old in mentions for new in self._alternatives(old)]
        if len(choices) > self.max_variants:
            choices = prose.random.sample(choices, self.max_variants)
        for old, new in choices:
            yield new, tuple(prose.replacing(word, self._cased(prose, word, new)) for word in mentions[old])

    def _alternatives(self, key: str) -> Iterable[str]:
        """The phrases that may stand for the one with this key."""
        return {other: new for members in self.sets[key] for other, new in members.items() if other != key}.values()

    def _cased(self, prose: Prose, word: Word, new: str) -> str:
        """The new phrase as the user spelled it, unless the text's letter case differs from theirs for the old one.

        A phrase that opens a sentence keeps its capital.
        """
        spelled = self.spellings[phrase_key(word.text)]
        if word.text != spelled:
            return in_case_like(word.text, new)
        opens = word.text[0].isupper() and prose.opens_sentence(word) and new.islower()
        return new[0].upper() + new[1:] if opens else new
