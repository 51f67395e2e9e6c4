"""Reading a language model's reply: the part after its reasoning, and the class that it names."""

from collections.abc import Sequence

import regex

from datamodules.files.folders import shortened
from datamodules.messages import ClassifierFailed, listed
from explainers.text.edits.english import is_function_word

THINK, END_OF_THINKING = "<think>", "</think>"
_NEGATED = r"(?<!(?:\b(?:not|no|never|neither|nor|non)|n['’]t)[\s-]+(?:(?:an?|the|very|really)\s+)?\W{0,2})"
_LEAST_PREFIX = 3


def after_reasoning(reply: str) -> str:
    """The reply without the reasoning before it. It is empty if the reasoning never ends."""
    answer = reply.rpartition(END_OF_THINKING)[2]
    return "" if answer.lstrip().startswith(THINK) else answer


def named_option(answer: str, options: Sequence[str]) -> tuple[int, int] | None:
    """The number of the option that an answer chooses, and where it names it. None if it chooses none.

    A negated option is not chosen. Of several others, the one that opens the answer is, unless "or" follows it. So
    "I cannot tell if it is safe or unsafe" chooses none.
    """
    longest_first = sorted(range(len(options)), key=lambda number: -len(options[number]))
    spellings = (r"[\s_-]+".join(map(regex.escape, _words(options[number]))) for number in longest_first)
    pattern = rf"(?<!\w)(?:{'|'.join(f'({spelling})' for spelling in spellings)})(?!\w)"
    mentions = [
        (longest_first[(match.lastindex or 1) - 1], match)
        for match in regex.finditer(pattern, answer, regex.IGNORECASE)
        if regex.match(_NEGATED, answer, regex.IGNORECASE, pos=match.start())
    ]
    if not mentions:
        return None
    number, first = mentions[0]
    opens = not regex.search(r"\w", answer[: first.start()]) and not regex.match(r"\s*(or\b|/)", answer[first.end() :])
    return (number, first.start()) if opens or all(other == number for other, _ in mentions) else None


def option_begun_by(token: str, options: Sequence[str]) -> int | None:
    """The number of the one option that a token begins. "I" and "The" begin no "insult" or "theft", but a sentence."""
    start = token.strip().lower()
    is_telling = len(start) >= _LEAST_PREFIX and not is_function_word(start)
    begun = [number for number, option in enumerate(options) if start and option.lower().startswith(start)]
    if len(begun) != 1 or not (is_telling or start == options[begun[0]].lower()):
        return None
    return begun[0]


def read_choice(answer: str, options: Sequence[str]) -> list[float] | ClassifierFailed:
    """A probability of 1 for the option that the answer chooses, or the failure if it chooses none."""
    if (named := named_option(answer, options)) is None:
        said = f'answered "{shortened(" ".join(answer.split()))}"' if answer.strip() else "gave an empty answer"
        return ClassifierFailed(f"The language model {said}, which names no single class of: {listed(options)}.")
    return [float(number == named[0]) for number in range(len(options))]


def _words(option: str) -> list[str]:
    return regex.split(r"[\s_-]+", option)
