"""The page's HTML. Users' text reaches the page through these templates, or as the value of a field."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from datamodules.messages import printable
from explainers.core.cards import Flip, Passage, png_address
from explainers.core.records import Explanation

_MOST_CLASSES = 5
_MOST_OF_A_CHECK = 3

_TEMPLATES = Environment(
    loader=PackageLoader("explainers.play", "page"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"printable": printable, "png": png_address}
_MACROS: Any = _TEMPLATES.get_template("macros.html").module


@dataclass(frozen=True)
class ResultSection:
    """An explanation's counterfactuals, or one check's."""

    check: str | None
    verdict: str
    flips: list[tuple[int, Flip]]
    """Each with the number by which it can be taken as the input."""


def notice(message: object) -> str:
    return str(_MACROS.notice(str(message)))


def prediction(probabilities: Mapping[str, float], predicted: str, seen: Passage, note: str | None) -> str:
    """A few classes keep their order, so that the bars do not change places while one types."""
    shown = list(probabilities.items())
    if len(shown) > _MOST_CLASSES:
        shown = sorted(shown, key=lambda one: -one[1])[:_MOST_CLASSES]
    return str(_MACROS.prediction(shown, predicted, seen, note))


def result(explanation: Explanation, offer: Callable[[Any], int], running: bool) -> str:
    card = replace(explanation, counterfactuals=()).card()
    return str(_MACROS.result(card, explanation.target, list(_groups(explanation, offer)), running))


def _groups(one: Explanation, offer: Callable[[Any], int]) -> Iterator[ResultSection]:
    def flips(counterfactuals: Any) -> list[tuple[int, Flip]]:
        return [(offer(found), replace(one, counterfactuals=(found,)).card().flips[0]) for found in counterfactuals]

    for check, remark, counterfactuals in one.sections():
        yield ResultSection(
            check, remark, flips(counterfactuals if check is None else counterfactuals[:_MOST_OF_A_CHECK])
        )
