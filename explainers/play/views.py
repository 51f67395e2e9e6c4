"""The page's HTML. Users' text reaches the page through these templates, or as the value of a field."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from datamodules.labels import name_key
from datamodules.messages import printable, with_flags_replaced
from explainers.core.cards import Flip, Passage, png_data_url
from explainers.core.records import Explanation

_MAX_CLASSES = 5
_MAX_FLIPS_PER_CHECK = 3
_CONTROLS = {"keep": "the locks", "target": "the Target"}

_TEMPLATES = Environment(
    loader=PackageLoader("explainers.play", "page"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"printable": printable, "png": png_data_url}
_MACROS: Any = _TEMPLATES.get_template("macros.html").module


@dataclass(frozen=True)
class ResultSection:
    """A section of the result: all counterfactuals of an explanation, or those of one check of an audit."""

    check: str | None
    verdict: str
    flips: list[tuple[int, Flip]]
    """The counterfactuals, each with the number that its "Use as input" button sends."""
    tried: list[str]


def _with_controls(message: str) -> str:
    """A message that names the page's controls in place of flags. Any other setting was fixed when the page started."""
    return with_flags_replaced(message, lambda name: _CONTROLS.get(name, f"the start-up setting {name}"))


def notice(message: object) -> str:
    """The HTML of a status message or an error."""
    return str(_MACROS.notice(_with_controls(str(message))))


def warning(message: str) -> str:
    return str(_MACROS.notice(_with_controls(message), "notice warning"))


def place(number: int, count: int, id: str) -> str:
    """The HTML that names the current example."""
    return str(_MACROS.place(number, count, id))


def prediction(
    probabilities: Mapping[str, float],
    predicted: str,
    seen: Passage,
    note: str | None,
    target: str | None = None,
    label: str | None = None,
) -> str:
    """The HTML of the probability bars. Of many classes, only the likeliest, the target and the label are shown.

    A few classes keep their order, so that the bars do not change places while the user types.
    """
    labelled = next((name for name in probabilities if name_key(name) == name_key(label or "")), None)
    shown = list(probabilities.items())
    if len(shown) > _MAX_CLASSES:
        ranked = enumerate(sorted(shown, key=lambda entry: -entry[1]))
        shown = [entry for rank, entry in ranked if rank < _MAX_CLASSES or entry[0] in (target, labelled)]
    return str(_MACROS.prediction(shown, predicted, seen, note, label, labelled not in (None, predicted)))


def result(explanation: Explanation, offer: Callable[[object], int], running: bool) -> str:
    """The HTML of an explanation or an audit. `offer` gives each shown counterfactual the number for its button."""
    card = replace(explanation, counterfactuals=()).card()
    card = replace(card, caveat=explanation.card().caveat, remark=card.remark and _with_controls(card.remark))
    return str(_MACROS.result(card, explanation.target, list(_sections(explanation, offer)), running))


def _sections(explanation: Explanation, offer: Callable[[object], int]) -> Iterator[ResultSection]:
    def flips(counterfactuals: Sequence[object]) -> list[tuple[int, Flip]]:
        return [
            (offer(found), replace(explanation, counterfactuals=(found,)).card().flips[0]) for found in counterfactuals
        ]

    for check, remark, counterfactuals in explanation.sections():
        yield ResultSection(
            check,
            remark,
            flips(counterfactuals if check is None else counterfactuals[:_MAX_FLIPS_PER_CHECK]),
            explanation.tried(check),
        )
