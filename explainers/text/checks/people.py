"""The people whom a text names, and the check that gives one of them another first name."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from random import Random

from explainers.text.checks.prose import Edits, Prose, VariantEdits, in_case_like, lower, read_word_list, word_set
from explainers.text.edits import english
from explainers.text.edits.words import Word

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
    "rim said jun mai kana oke ige eta ati ira ria amine serine aurora kala oni osha veda lee oscar emmy"
)
"""Listed names that are never treated as names, since they far more often mean something else."""
_EITHER_GENDER = word_set(
    "alex angel ashley cameron carey casey chris cory dakota dale dana devon drew jamie jan jean jesse jody jordan "
    "kelly kerry kim leslie lindsay lynn morgan pat riley robin sam shannon shawn stacy sydney taylor terry "
    "tracy whitney"
)
"""Listed names that both women and men have. Only a text's pronouns tell which."""
_ROLES = word_set(
    "dear hi hello thanks mr mrs ms miss dr prof professor doctor uncle aunt director writer producer author nurse "
    "candidate applicant manager president senator judge officer agent coach"
)
"""The words that may have a capital before a first name. After any other, the name is a surname or part of a title."""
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
    listed = [word for word in prose.words if lower(word) in first_names().genders and word not in prose.title_words]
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


def genders_of(prose: Prose, people: Collection[str]) -> dict[str, str]:
    """The gender of each of a text's people, as far as it is known."""
    known = {name: first_names().genders[name] for name in people if name not in _EITHER_GENDER}
    spoken_of = [gender for gender in GENDERS if not _PRONOUNS[gender].isdisjoint(map(lower, prose.words))]
    unclaimed = [gender for gender in spoken_of if gender not in known.values()]
    others = [name for name in people if name not in known]
    return known | (dict.fromkeys(others, unclaimed[0]) if len(others) == len(unclaimed) == 1 else {})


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
    if lower(before) in names.genders:
        return _has_capital(before) == _has_capital(word)
    return word.text.istitle() and prose.looks_like_name(before) and lower(before) not in _ROLES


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
        genders = genders_of(prose, people)
        visible = [name for name, mentions in people.items() if name in genders and any(map(prose.is_read, mentions))]
        unused = {gender: absent_from(prose, names) for gender, names in self.panel.items()} if visible else {}
        for turn in range(self.max_variants if visible else 0):
            old = visible[turn % len(visible)]
            if names := unused[genders[old]]:
                new = names.pop(prose.random.randrange(len(names)))
                yield new, renamed(prose, {old: new}, people)
