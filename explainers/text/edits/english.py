"""The little English grammar that a mask model cannot be trusted with."""

import regex

from explainers.text.edits.words import words_in

ARTICLES = frozenset({"a", "an"})

_AUXILIARIES = "is are was were do does did has have had could would should"
_NEGATED = {verb: f"{verb}n't" for verb in _AUXILIARIES.split()} | {"can": "can't", "will": "won't"}
_OPPOSITES = _NEGATED | {negated: verb for verb, negated in _NEGATED.items()} | {"cannot": "can"}
NEGATIONS = frozenset({*_NEGATED.values(), "cannot", "not", "no", "never", "hardly"})

# A function word may be replaced only by another of the same kind.
_KINDS = [
    frozenset(kind.split())
    for kind in (
        "a an the this that these those some any no every each all both either neither another such",
        "i you he she it we they there this that",
        "me him her us them you it this that myself yourself himself herself itself ourselves themselves",
        "my your his her its our their the",
        "who whom whose which what that",
        "something anything nothing everything someone anyone everyone nobody somebody anybody everybody",
        "one none some all",
        "of in on at to for from by with without about as into onto over under than through between against",
        "and or but nor yet if because although though while when where why how unless until since",
        "am is are was were be been being",
        "do does did have has had can could will would should may might must shall",
    )
]
_DEGREES = frozenset(
    ["not", "never", "hardly", "very", "really", "quite", "truly", "so", "always", "definitely", "certainly", "well"]
)
_FUNCTION_WORDS = frozenset().union(*_KINDS, NEGATIONS)
_LINKS = "whenever wherever whatever whoever whichever whereas whether whilst upon within during despite towards toward"

# These are common in English, and are not words of other languages in the Latin script.
_ENGLISH_MARKERS = frozenset(
    {"the", "and", "this", "that", "with", "it", "you", "they", "have", "from", "very", "are", "not"}
)
_TOO_SHORT_TO_TELL = 12
# These are common in German, French, Spanish, Italian, Portuguese or Dutch.
_FOREIGN = "das der ein eine ich ist nicht sehr und ce est et je les très une el es muy una que che molto não het een"

_VOWEL_SOUND = regex.compile(
    r"(?!uni(?![dmn])|unanim|u[bkrstv][aeiou]|eu|ewe|one\b|once)[aeiou]"  # But not "unique", "usual" or "one".
    r"|hour|hon[eo][sru]|heir|8|1[18]\b"
)


def _plain(word: str) -> str:
    return word.lower().replace("’", "'")


def seems_english(text: str) -> bool:
    """Whether the text has a common word that only English has, or is short and all ASCII."""
    words = words_in(text)
    return not _ENGLISH_MARKERS.isdisjoint(words) or (len(words) < _TOO_SHORT_TO_TELL and "".join(words).isascii())


def seems_foreign(text: str) -> bool:
    """Whether the text shows signs of another language. A headline may seem neither English nor foreign."""
    words = words_in(text)
    other_letters = sum(not word.isascii() for word in words) > len(words) / 8
    return _ENGLISH_MARKERS.isdisjoint(words) and (other_letters or not words.isdisjoint(_FOREIGN.split()))


def is_function_word(word: str) -> bool:
    """Whether the word is a function word, such as "the", "of" or "it's"."""
    return _plain(word) in _FUNCTION_WORDS or _plain(word).partition("'")[0] in _FUNCTION_WORDS


def is_grammatical(word: str) -> bool:
    """Whether the word is a function word, or a rarer linking word such as "whenever", which belongs to no kind."""
    return is_function_word(word) or _plain(word) in _LINKS.split()


def may_stand_for(old: str, new: str) -> bool:
    """Whether `new` may replace `old`. Any word may replace a content word.

    A function word may be replaced only by one of its kind, "not" by a word of degree, and a contraction by none.
    """
    old, new = _plain(old), _plain(new)
    if old in _DEGREES & NEGATIONS:
        return new in _DEGREES
    return not is_function_word(old) or any(old in kind and new in kind for kind in _KINDS)


def is_demoted(old: str, new: str) -> bool:
    """Whether a function word takes a content word's place, as "no" that of "brilliant". "Very" may become "not"."""
    return is_grammatical(new) and not is_grammatical(old) and not {_plain(old), _plain(new)} <= _DEGREES


def opposite(word: str) -> str | None:
    """An auxiliary verb with its negation added or removed, such as "isn't" for "is". None for another word."""
    return _OPPOSITES.get(_plain(word))


def is_droppable(word: str) -> bool:
    """Whether the word may be deleted. A sentence needs all its function words but "not", "never" and "hardly"."""
    return not is_function_word(word) or _plain(word) in _DEGREES


def negates(text: str) -> bool:
    return not NEGATIONS.isdisjoint(_plain(text).split())


def article_for(word: str) -> str:
    return "an" if _VOWEL_SOUND.match(word.lower()) else "a"
