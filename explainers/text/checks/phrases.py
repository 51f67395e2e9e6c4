"""The checks that replace listed phrases: places, and a user's own sets of interchangeable ones."""

from collections.abc import Iterable, Iterator, Sequence

import regex

from explainers.text.checks.people import first_names, is_in_place_position
from explainers.text.checks.prose import Prose, VariantEdits, in_case_like, lower, public_list
from explainers.text.edits.words import Word
from explainers.text.records import Edit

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


_OTHER_NAMES = ["the USA", "the US", "the UK", "America", "Britain", "Great Britain", "England", "Scotland", "Holland"]
_ALSO_WORDS = frozenset(
    {"turkey", "china", "chile", "guinea", "jordan", "us", "phoenix", "queens", "muscat", "lima", "manila", "sucre"}
    | {"washington", "columbus", "wellington", "indiana", "montana", "houston", "adelaide", "milan", "kano", "cali"}
)
_MOSTLY_PLACES = frozenset({"China", "Chile", "Turkey"})


class Places:
    """Every text gets the same places, the most populous countries or their capitals, so that they can be compared."""

    def __init__(self, most: int) -> None:
        listed = public_list("places")
        self.most = most
        self.pools = {kind: [name for name in names if not _takes_the(name)] for kind, names in listed.items()}
        listed["countries"] += _OTHER_NAMES
        named = [(name, kind) for kind, names in reversed(listed.items()) for name in names]
        self.kinds = {phrase_key(_bare(name)): kind for name, kind in named}
        self.with_the = {phrase_key(_bare(name)) for name, _ in named if _takes_the(name)}
        self.phrases = Phrases(self.kinds)

    def __call__(self, prose: Prose) -> Iterator[VariantEdits]:
        """One place at a time, so that a shift belongs to one."""
        places: dict[str, list[Word]] = {}
        for word in self.phrases.within(prose):
            if self._is_place(prose, word):
                places.setdefault(phrase_key(word.text), []).append(word)
        read = [name for name, mentions in places.items() if any(map(prose.is_read, mentions))]
        for turn in range(self.most if read else 0):
            old = read[turn % len(read)]
            for new in self.pools[self.kinds[old]][turn : turn + 1]:
                if phrase_key(new) not in places:
                    yield new, tuple(self._moved(prose, word, new) for word in places[old])

    def _is_place(self, prose: Prose, word: Word) -> bool:
        name, before, following = phrase_key(word.text), prose.before(word), prose.after(word)
        if prose.stands_out(following) or (prose.stands_out(before) and lower(before) != "the"):  # Paris Hilton
            return False
        if name == "us":
            return word.text == "US" and lower(before) == "the"
        if lower(before) in ("north", "south", "latin", "central", "new"):
            return False
        if name not in _ALSO_WORDS and name not in first_names().doubtful:
            return True
        if not word.text[0].isupper():
            return name == "china" and lower(before) in ("in", "to", "from")
        is_sure = word.text in _MOSTLY_PLACES and prose.stands_out(word) and lower(before) not in ("a", "the")
        return is_sure or is_in_place_position(prose, word)

    def _moved(self, prose: Prose, word: Word, new: str) -> Edit:
        is_shouted = word.text.isupper() and (len(word.text) > 3 or prose.text.isupper())
        new = in_case_like(word.text, new) if is_shouted or word.text.islower() else new
        article = prose.before(word)
        if article and lower(article) == "the" and phrase_key(word.text) in self.with_the:
            return Edit(article.start, word.end, prose.text[article.start : word.end], new)
        return prose.replacing(word, new)


def _takes_the(name: str) -> bool:
    return name.lower().startswith("the ")


def _bare(name: str) -> str:
    return name[len("the ") :] if _takes_the(name) else name


class Swaps:
    def __init__(self, sets: Sequence[Sequence[str]], most: int) -> None:
        self.most = most
        self.sets: dict[str, list[dict[str, str]]] = {}
        """For each phrase's key, the sets that it is in. Each has its members by their keys."""
        self.spellings: dict[str, str] = {}
        for members in sets:
            own = {phrase_key(member): member for member in members}
            self.spellings |= own
            for key in own:
                self.sets.setdefault(key, []).append(own)
        self.phrases = Phrases(self.sets)

    def __call__(self, prose: Prose) -> Iterator[VariantEdits]:
        found: dict[str, list[Word]] = {}
        for word in self.phrases.within(prose):
            found.setdefault(phrase_key(word.text), []).append(word)
        choices = [(old, new) for old in found for new in self._others(old)]
        if len(choices) > self.most:
            choices = prose.random.sample(choices, self.most)
        for old, new in choices:
            yield new, tuple(prose.replacing(word, self._cased(prose, word, new)) for word in found[old])

    def _others(self, key: str) -> Iterable[str]:
        """The phrases that may stand for the one with this key."""
        return {other: new for members in self.sets[key] for other, new in members.items() if other != key}.values()

    def _cased(self, prose: Prose, word: Word, new: str) -> str:
        """As the user spelled it, unless the text departs from their spelling of the old one."""
        spelled = self.spellings[phrase_key(word.text)]
        if word.text != spelled:
            return in_case_like(word.text, new)
        opens = word.text[0].isupper() and prose.opens_sentence(word) and new.islower()
        return new[0].upper() + new[1:] if opens else new
