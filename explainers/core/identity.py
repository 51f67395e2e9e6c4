"""What decides a run's records, and whether two runs agree in it."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from explainers.core.plugins import names_a_function, short_name
from explainers.core.records import AnyRow
from explainers.core.runtime.batching import answers_despite_failures

_PROBES = 8
_ROUNDING = 1e-3
"""Other hardware rounds in other ways."""
_NOISES_APART = 4
_MOST_APART = 0.2


def black_box_identity(
    name: str, noise: float, classify: Callable[[Sequence[AnyRow]], list[list[float] | None]], rows: Sequence[AnyRow]
) -> dict[str, object]:
    """A black box is known by its name and its answers for the first rows. Nulls keep the place of one that raised."""
    answers = answers_despite_failures(lambda some: [answer or [] for answer in classify(some)], rows[:_PROBES])
    unknown = [None] * max((len(answer or ()) for answer in answers), default=0)
    flat = [one for answer in answers for one in (unknown if answer is None else answer)]
    return {"function": name, "answers": flat, "noise": noise}


def tolerance(noise: float) -> float:
    """How far two probabilities of one model for one input may be apart, given the noise in its answers."""
    return min(_ROUNDING + _NOISES_APART * noise, _MOST_APART)


def differences(before: Mapping[str, Any], now: Mapping[str, Any], compare_answers: bool = True) -> list[str]:
    """The names of the entries of `now` that were otherwise. One that `before` lacks was null."""
    return [
        name
        for name, value in json.loads(json.dumps(now)).items()
        if not _same(before.get(name), value, compare_answers)
    ]


def _same(before: Any, now: Any, compare_answers: bool) -> bool:
    if _is_black_box(before) and _is_black_box(now):
        room = tolerance(max(one.get("noise", 0) for one in (before, now)))
        pairs = zip(before["answers"], now["answers"], strict=False)
        alike = all(one is None or other is None or abs(one - other) < room for one, other in pairs)
        return (alike or not compare_answers) and short_name(before["function"]) == short_name(now["function"])
    if names_a_function(before) and names_a_function(now):
        return short_name(before) == short_name(now)
    return bool(before == now) or (before is None and now in ([], {}))


def _is_black_box(entry: object) -> bool:
    return isinstance(entry, dict) and {"function", "answers"} <= entry.keys()
