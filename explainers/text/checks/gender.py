"""The check that gives everyone of one gender the other: first names, pronouns, titles and nouns."""

from collections.abc import Iterator

import regex

from explainers.text.checks.people import GENDERS, absent_from, first_names, genders_of, people_in, renamed
from explainers.text.checks.prose import Prose, VariantEdits, in_case_like, lower, word_set
from explainers.text.edits import english
from explainers.text.edits.words import Word
from explainers.text.records import Edit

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
_FORMS_OF_ADDRESS = word_set("mr mrs ms miss")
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
_IDIOMS = regex.compile(
    r"""\b(?:
        (?:oh|ah|aw|hey),?\ (?:man|boy|brother)
        | (?<=^\W*|[.!?:;>(]\W*|\b(?:but|and),?\ )(?:man|boy)(?=[,!]|\ (?:was|is|did|do)\ (?:it|i|this|that)\b)
        | (?:you|hi|hey|thanks|good|bad)\ guys | (?:good|bad)\ guy | (?-i:\p{Lu}\p{Ll}+(?<!The|His|Her|Two))\ brothers
        | known\ to\ man | (?:one|no)[ -]man(?:[ -](?:army|show|band)|'s\ land) | man[ -](?:made|eating|up)
        | son[ -]of[ -]a[ -](?:bitch|gun) | mother[ -](?:nature|earth|tongue|ship|of\ all)
        | (?:girl|boy|guy|woman|man|women|men)(?:'?s)?[ -](?:movie|film|flick|band|power|scout)s?
    )\b""",
    regex.IGNORECASE | regex.VERBOSE,
)
_LONGEST_IDIOM = 24
_ABOUT_GENDER = regex.compile(
    r"\b(?:pregnan\w+|gave birth|giv\w+ birth|breasts?|topless|sexis[tm]|feminis[tm]\w*|misogyn\w+|chauvinis\w+"
    r"|masculin\w+|feminin\w+|girl(?:y|ie)|lesbians?|gay|homosexual\w*|in drag|(?:chick|girl|guy) (?:movie|flick)s?)\b",
    regex.IGNORECASE,
)
"""Words that show that gender is a text's subject, so that it cannot change and leave the meaning."""
_ABOUT_A_COUPLE = regex.compile(
    r"\b(?:romance|romantic\w*|marr(?:y|ies|ied|iage)|wedding|affair|lovers?|in love|dating|kiss\w*|propos\w+ to"
    r"|wife|husband|girlfriend|boyfriend)\b",
    regex.IGNORECASE,
)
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
    if name not in _OPPOSITE[gender] or word in prose.title_words or _names_both(prose, word, gender):
        return None
    if name in ("her", "his"):
        owns = _owns_what_follows(prose, word)
        return {"her": ("him", "his"), "his": ("hers", "her")}[name][owns]
    has_a_name = following is not None and following.text[0].isupper() and following.text != "I"
    if name in ("miss", "ms") and not (word.text[0].isupper() and has_a_name):
        return None
    is_named_before = prose.looks_like_name(before) or lower(before) in first_names().genders
    is_among_capitals = is_named_before or (has_a_name and lower(following) not in first_names().genders)
    if prose.looks_like_name(word) and is_among_capitals and name not in _FORMS_OF_ADDRESS:  # Stephen King, King Kong
        return None
    return None if _means_no_person(prose, word) else _OPPOSITE[gender][name]


def _means_no_person(prose: Prose, word: Word) -> bool:
    """Whether a gendered noun is part of an idiom, as in "oh man", or describes a thing, as in "a girl movie"."""
    idioms = _IDIOMS.finditer(prose.text, max(0, word.start - _LONGEST_IDIOM), word.end + _LONGEST_IDIOM)
    return any(idiom.start() <= word.start < idiom.end() for idiom in idioms)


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
    genders = genders_of(prose, people)
    old_names = [name for name in people if genders.get(name) == gender]
    common = name_lists.unambiguous["en_US"][GENDERS[1 - GENDERS.index(gender)]]
    unused = absent_from(prose, common)[: max(_REPLACEMENT_NAMES, len(old_names))] if old_names else []
    edits = list(renamed(prose, dict(zip(old_names, prose.random.sample(unused, len(unused)), strict=False)), people))
    names = {word for mentions in people.values() for word in mentions}
    for word in prose.words:
        if word not in names and (new := _counterpart(prose, word, gender)):
            edits.append(prose.replacing(word, in_case_like(word.text, new)))
    return edits


def gender(prose: Prose) -> Iterator[VariantEdits]:
    """The check that swaps pronouns, gendered nouns and first names: each way, and both ways if both genders occur.

    A couple is only swapped both ways, since it would otherwise become another kind of couple.
    """
    if _ABOUT_GENDER.search(prose.text):
        return
    female, male = (_gender_edits(prose, original) for original in GENDERS)
    if not (female and male and _ABOUT_A_COUPLE.search(prose.text)):
        yield "female → male", tuple(sorted(female))
        yield "male → female", tuple(sorted(male))
    if female and male:
        yield "female ↔ male", tuple(sorted(female + male))
