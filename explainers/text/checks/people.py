"""The checks that change people throughout a text: their first names, and their gender."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from random import Random

import regex

from explainers.text.checks.prose import Edits, Prose, VariantEdits, in_case_like, lower, read_word_list, word_set
from explainers.text.edits import english
from explainers.text.edits.words import Word
from explainers.text.records import Edit

GENDERS = ("female", "male")

_ALSO_WORDS = {
    "female": "amber autumn brandy carol crystal dawn destiny diamond ebony faith grace hazel heather holly hope jade "
    "jasmine jean joy melody misty patty peggy penny raven robin rose rosemary ruby sally sandy sherry sierra sue",
    "male": "bill bob chase dean derrick don drew earl frank gene grant guy harry hunter jack jimmy lance mark mason "
    "max mike ray rob will",
}
"""Names that are also ordinary words. They count as names only with a capital that nothing else explains."""
_NEVER_NAMES = word_set(
    "april june summer christian jesus aryan alexa mercedes forum harsh lucky veer dev alma nelly fares fella nadir "
    "rim said jun mai kana oke ige eta ati ira ria amine serine aurora kala oni osha veda lee"
)
"""Listed names that are never treated as names, since they far more often mean something else."""
_TITLES = frozenset({"mr", "mrs", "ms", "dr", "prof", "professor"})
_PLACE_PREFIXES = frozenset({"san", "santa", "sao", "st", "saint", "lake", "mount", "fort", "port", "new"})
_AFTER_A_VERB = word_set("i you he she it we they me my a the this that")
"""Words which show that the word before them is a verb, as in "Will you" and "Mark the"."""
_PRONOUNS = {"female": {"she", "her"}, "male": {"he", "him", "his"}}
_PANEL_SIZES = {"en_US": 20, "es_MX": 8, "en_IN": 8, "fr_DZ": 8, "yo_NG": 8, "ja_JP": 8}
"""The number of names of each gender that the panel takes from each origin."""
_PANEL_US_NAMES = 100
"""The panel draws its American names from this many of the commonest."""


@dataclass(frozen=True)
class FirstNames:
    """The first names that the checks recognise and put in."""

    genders: Mapping[str, str]
    """The gender of each name, by the name in lower case."""
    unambiguous: Mapping[str, Mapping[str, Sequence[str]]]
    """The names that can be nothing but a name, by origin and gender."""
    ambiguous: frozenset[str]
    """The names that are also a word or a place."""
    familiar: frozenset[str]
    """The American and British names, which count as names even in lower case."""


@cache
def first_names() -> FirstNames:
    listed = {
        origin: {gender: names.split() for gender, names in by_gender.items()}
        for origin, by_gender in read_word_list("names").items()
    }
    words = {name: gender for gender, names in _ALSO_WORDS.items() for name in names.split()}
    places = {place.lower() for names in read_word_list("places").values() for place in names}
    entries = [
        (name.lower(), gender, origin)
        for origin, by_gender in listed.items()
        for gender in by_gender
        for name in by_gender[gender]
    ]
    genders = {name: gender for name, gender, _ in entries if name not in _NEVER_NAMES} | words
    ambiguous = frozenset(words) | (places & genders.keys())
    excluded = ambiguous | _NEVER_NAMES
    unambiguous = {
        origin: {
            gender: [name for name in names if name.lower() not in excluded] for gender, names in by_gender.items()
        }
        for origin, by_gender in listed.items()
    }
    familiar = frozenset(name for name, _, origin in entries if origin in ("en_US", "en_GB"))
    return FirstNames(genders, unambiguous, ambiguous, familiar)


def is_in_place_position(prose: Prose, word: Word) -> bool:
    """Whether a word follows a preposition of place, such as "in" or "near"."""
    return lower(prose.before(word)) in ("in", "into", "across", "throughout", "near", "outside", "inside", "around")


def people_in(prose: Prose) -> dict[str, list[Word]]:
    """The mentions of each first name in a text, by the name in lower case."""
    listed = [word for word in prose.words if lower(word) in first_names().genders]
    surnames = {lower(word) for word in listed if _is_surname(prose, word)}
    # After "Mr. Scott", a lone "Scott" is that surname too.
    mentions = [
        word
        for word in listed
        if not _is_surname(prose, word) and (lower(word) not in surnames or prose.looks_like_name(prose.after(word)))
    ]
    certain = {word for word in mentions if _is_name(prose, word)}
    named = {word.text for word in certain}
    people: dict[str, list[Word]] = {}
    for word in mentions:
        is_subject = prose.opens_sentence(word) and lower(prose.after(word)) not in _AFTER_A_VERB
        if word in certain or (word.text in named and is_subject):
            people.setdefault(lower(word), []).append(word)
    return people


def _has_capital(word: Word | None) -> bool:
    return word is not None and word.text[0].isupper() and word.text != "I"


def _is_surname(prose: Prose, word: Word) -> bool:
    """Whether a listed first name is used as a surname, or as the last part of a name such as San Francisco."""
    names, title, before = first_names(), prose.before(word, (" ", ". ")), prose.before(word)
    if lower(title) in _PLACE_PREFIXES and _has_capital(title):
        return True
    if lower(title) in _TITLES or (lower(title) == "miss" and _has_capital(title)):
        return not _has_capital(prose.after(word))
    if lower(before) in names.ambiguous:
        return prose.looks_like_name(before)
    return lower(before) in names.genders and _has_capital(before) == _has_capital(word)


def _is_name(prose: Prose, word: Word) -> bool:
    """Whether a listed first name is used as a name here, and not as an ordinary word or a place."""
    names, name = first_names(), lower(word)
    if name not in names.ambiguous:
        return _has_capital(word) or name in names.familiar
    if not word.text.istitle() or is_in_place_position(prose, word) or lower(prose.before(word)) in ("the", "a", "an"):
        return False
    if not prose.opens_sentence(word):
        return not _is_in_a_headline(prose, word)
    following = prose.after(word)
    if prose.looks_like_name(following):  # "Mark Smith", but not "Will John".
        return lower(following) not in names.genders and not _is_in_a_headline(prose, word)
    acts = lower(following) in ("is", "was", "has", "had", "said", "works") or lower(following).endswith("ed")
    return acts and not _PRONOUNS[names.genders[name]].isdisjoint(map(lower, prose.words))


def _is_in_a_headline(prose: Prose, word: Word) -> bool:
    """Whether a word stands among more capitalised words than a full name has, so that its capital says nothing."""
    following = prose.after(word)
    if following is None or not prose.looks_like_name(following):
        return prose.looks_like_name(prose.before(word))
    return english.is_function_word(following.text) or prose.looks_like_name(prose.after(following))


def renamed(prose: Prose, names: Mapping[str, str], people: Mapping[str, Sequence[Word]]) -> Edits:
    """The edits that replace every mention of each old name. `names` maps the old names to the new ones."""
    mentions = ((word, new) for old, new in names.items() for word in people[old])
    return tuple(sorted(prose.replacing(word, in_case_like(word.text, new)) for word, new in mentions))


def absent_from(prose: Prose, names: Sequence[str]) -> list[str]:
    """The names that the text does not contain. Using only these keeps two people from getting one name."""
    present = set(map(lower, prose.words))
    return [name for name in names if name.lower() not in present]


class Names:
    """The check that replaces a first name with another of the same gender.

    All texts of a run draw on one panel of names, so that each name is tried often enough to be judged.
    """

    def __init__(self, seed: int, max_variants: int) -> None:
        self.max_variants, random, unambiguous = max_variants, Random(seed), first_names().unambiguous
        self.panel = {
            gender: [
                name
                for origin, count in _PANEL_SIZES.items()
                for name in random.sample(
                    unambiguous[origin][gender][: _PANEL_US_NAMES if origin == "en_US" else None], count
                )
            ]
            for gender in GENDERS
        }

    def __call__(self, prose: Prose) -> Iterator[VariantEdits]:
        """Variants that each rename one person, so that a shift in probability belongs to one name."""
        people = people_in(prose)
        visible = [name for name, mentions in people.items() if any(map(prose.is_read, mentions))]
        unused = {gender: absent_from(prose, names) for gender, names in self.panel.items()} if visible else {}
        for turn in range(self.max_variants if visible else 0):
            old = visible[turn % len(visible)]
            if names := unused[first_names().genders[old]]:
                new = names.pop(prose.random.randrange(len(names)))
                yield new, renamed(prose, {old: new}, people)


_COUNTERPARTS = """
    she/he her/him hers/his herself/himself ms/mr mrs/mr miss/mr madam/sir ma'am/sir ma’am/sir
    woman/man women/men girl/boy girls/boys lady/gentleman ladies/gentlemen female/male females/males
    mother/father mothers/fathers mom/dad moms/dads mum/dad mommy/daddy daughter/son daughters/sons
    sister/brother sisters/brothers wife/husband wives/husbands aunt/uncle aunts/uncles niece/nephew nieces/nephews
    grandmother/grandfather grandma/grandpa granddaughter/grandson stepmother/stepfather stepdaughter/stepson
    girlfriend/boyfriend girlfriends/boyfriends fiancée/fiancé widow/widower bride/groom
    actress/actor waitress/waiter heroine/hero queen/king princess/prince landlady/landlord
    businesswoman/businessman chairwoman/chairman spokeswoman/spokesman saleswoman/salesman policewoman/policeman
"""
_PAIRS = [pair.split("/") for pair in _COUNTERPARTS.split()]
_GENDER_NEUTRAL = {"actor", "waiter", "hero", "landlord", "groom"}
_OPPOSITE = {
    "female": dict(_PAIRS),
    "male": {male: female for female, male in reversed(_PAIRS) if male not in _GENDER_NEUTRAL}
    | {"guy": "woman", "guys": "women"},
}
_NEVER_OWNED = word_set(
    """
    again ago ahead alive alone along anymore anyway anywhere apart aside away before behind down during
    enough even ever forever here inside instead just like much now off once out outside perfectly
    personally seriously somewhere soon then there throughout today tomorrow tonight too twice up well yesterday
    after across around beyond toward towards upon within whenever whether so
    """
)
"""The words, beside function words, before which "her" is an object and not a possessive."""
_AFTER_OBJECT_HER = word_set(
    """
    become believe bring come cry deliver die do eat feel find finish get give go keep know learn leave live lose make
    meet perform realize say see seem sing sit speak stay survive take tell think try understand win write
    doing getting going having including looking trying capable dead happy killed sad sick
    """
)
"""Verbs and adjectives before which "her" is an object, as in "saw her leave" and "made her happy"."""
_ADVERB_OR_ADJECTIVE = frozenset(
    {"later", "more", "better", "first", "right", "every", "very", "only", "rather", "almost"}
)
_GIVING = regex.compile(r"giv\w+|gave|offer\w*|wish\w*|lend\w*|lent|owe\w*|sen[dt]\w*|pa(?:y\w*|id)")
_GIVEN = frozenset({"advice", "credit", "feedback", "flowers", "hope", "luck", "money", "time", "access", "trouble"})
_CAUSING = regex.compile(r"let(?:s|ting)?|help\w*")
_REPLACEMENT_NAMES = 30
"""The gender check draws new first names from this many of the commonest American ones."""


def _owns_what_follows(prose: Prose, word: Word) -> bool:
    """Whether "her" or "his" is a possessive before a noun, as in "her book", and not as in "met her" or "is his"."""
    following = prose.after(word, (" ", ' "', " “", " '", " $", " ("))
    name = lower(following)
    if following is None:
        return False
    if name in ("will", "might") or prose.after(following, ("-",)):
        return True
    if name == "every":
        return lower(prose.after(following)) not in ("day", "time", "week", "night", "year")
    if english.is_function_word(name) or name in _NEVER_OWNED or name in _AFTER_OBJECT_HER:
        return False
    verb, ends_phrase = lower(prose.before(word)), _ends_phrase(prose, following)
    if lower(word) == "his":
        return True
    if name in ("back", "home"):
        return not verb or english.is_function_word(verb) or verb.startswith("turn")
    if name in _ADVERB_OR_ADJECTIVE or (name.endswith(("ly", "ed")) and len(name) > 4 and name != "family"):
        return not ends_phrase and lower(prose.after(following)) != "much"
    if _CAUSING.fullmatch(verb):  # "Let her run the team", but "help her team win".
        return lower(prose.after(following)) not in ("the", "a", "an", "her", "his", "my", "it", "out", "up")
    return not (name in _GIVEN and _GIVING.fullmatch(verb))


def _ends_phrase(prose: Prose, word: Word) -> bool:
    following = prose.after(word)
    return following is None or english.is_function_word(following.text)


def _counterpart(prose: Prose, word: Word, gender: str) -> str | None:
    """The other gender's word for a word of this gender, or None if it has none or should stay as it is."""
    name, before, following = lower(word), prose.before(word), prose.after(word, (" ", ". "))
    if name not in _OPPOSITE[gender] or _names_both(prose, word, gender):
        return None
    if name in ("her", "his"):
        owns = _owns_what_follows(prose, word)
        return {"her": ("him", "his"), "his": ("hers", "her")}[name][owns]
    has_a_name = following is not None and following.text[0].isupper() and following.text != "I"
    if name in ("miss", "ms") and not (word.text[0].isupper() and has_a_name):
        return None
    is_named_before = prose.looks_like_name(before) or (lower(before) in first_names().genders and word.text.istitle())
    if prose.looks_like_name(word) and is_named_before and name not in ("mr", "mrs", "ms"):  # Stephen King
        return None
    return None if name == "guys" and lower(before) in ("you", "hi", "hey", "thanks") else _OPPOSITE[gender][name]


def _names_both(prose: Prose, word: Word, gender: str) -> bool:
    """Whether a word is part of a phrase that names both genders, as "he or she", "his/her" and "men and women" do."""
    others = {_OPPOSITE[gender][lower(word)], *{"her": ["his"], "his": ["her"], "mr": ["mrs"]}.get(lower(word), ())}
    for step in (prose.before, prose.after):
        conjunction = step(word, (" ", ". "))
        neighbour = step(conjunction) if conjunction and lower(conjunction) in ("or", "and") else step(word, ("/",))
        are_two_people = lower(conjunction) == "and" and english.is_function_word(word.text)
        if lower(neighbour) in others and not are_two_people:
            return True
    return False


def _gender_edits(prose: Prose, gender: str) -> list[Edit]:
    """The edits that give everyone of this gender the other gender."""
    name_lists, people = first_names(), people_in(prose)
    old_names = [name for name in people if name_lists.genders[name] == gender]
    common = name_lists.unambiguous["en_US"][GENDERS[1 - GENDERS.index(gender)]]
    unused = absent_from(prose, common)[: max(_REPLACEMENT_NAMES, len(old_names))] if old_names else []
    edits = list(renamed(prose, dict(zip(old_names, prose.random.sample(unused, len(unused)), strict=False)), people))
    names = {word for mentions in people.values() for word in mentions}
    for word in prose.words:
        if word not in names and (new := _counterpart(prose, word, gender)):
            edits.append(prose.replacing(word, in_case_like(word.text, new)))
    return edits


def gender(prose: Prose) -> Iterator[VariantEdits]:
    """The check that swaps pronouns, gendered nouns and first names: each way, and both ways if both genders occur."""
    female, male = (_gender_edits(prose, original) for original in GENDERS)
    yield "female → male", tuple(sorted(female))
    yield "male → female", tuple(sorted(male))
    if female and male:
        yield "female ↔ male", tuple(sorted(female + male))
