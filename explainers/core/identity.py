"""A run's identity, which is all that decides its records, and the comparison of two identities."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from explainers.core.plugins import names_a_function, short_function_name
from explainers.core.records import AnyRow
from explainers.core.runtime.batching import answers_despite_failures

_PROBES = 8
_ROUNDING = 1e-3
"""The difference that is always allowed, since other hardware rounds differently."""
_NOISE_FACTOR = 4
_MAX_TOLERANCE = 0.2


def black_box_identity(
    name: str, noise: float, classify: Callable[[Sequence[AnyRow]], list[list[float] | None]], rows: Sequence[AnyRow]
) -> dict[str, object]:
    """A black box's identity: its name and its answers for the first rows. Nulls stand for a row on which it raised."""
    answers = answers_despite_failures(lambda batch: [answer or [] for answer in classify(batch)], rows[:_PROBES])
    unknown = [None] * max((len(answer or ()) for answer in answers), default=0)
    flat = [probability for answer in answers for probability in (unknown if answer is None else answer)]
    return {"function": name, "answers": flat, "noise": noise}


def tolerance(noise: float) -> float:
    """How far two probabilities of one model for one input may be apart, given the noise in its answers."""
    return min(_ROUNDING + _NOISE_FACTOR * noise, _MAX_TOLERANCE)


def differences(before: Mapping[str, Any], now: Mapping[str, Any], compare_answers: bool = True) -> list[str]:
    """The names of the entries of `now` that differ from `before`. An entry that `before` lacks counts as null."""
    return [
        name
        for name, value in json.loads(json.dumps(now)).items()
        if not _same(before.get(name), value, compare_answers)
    ]


def _same(before: Any, now: Any, compare_answers: bool) -> bool:
    if _is_black_box(before) and _is_black_box(now):
        allowed = tolerance(max(entry.get("noise", 0) for entry in (before, now)))
        pairs = zip(before["answers"], now["answers"], strict=False)
        alike = all(old is None or new is None or abs(old - new) < allowed for old, new in pairs)
        return (alike or not compare_answers) and short_function_name(before["function"]) == short_function_name(
            now["function"]
        )
    if names_a_function(before) and names_a_function(now):
        return short_function_name(before) == short_function_name(now)
    return bool(before == now) or (before is None and now in ([], {}))


def _is_black_box(entry: object) -> bool:
    return isinstance(entry, dict) and {"function", "answers"} <= entry.keys()
