"""Settings dataclasses: presets, and checks of their values."""

from collections.abc import Mapping
from dataclasses import fields, replace
from numbers import Integral
from typing import Any, Literal, TypeVar, get_args, get_origin

from datamodules.messages import listed, require

Settings = TypeVar("Settings")


def check_choices(settings: Any) -> None:
    """Each `Literal` field holds one of its values."""
    for field in fields(settings):
        if get_origin(field.type) is Literal:
            value, choices = getattr(settings, field.name), get_args(field.type)
            require(value in choices, f"--{field.name} must be one of {listed(choices)}, not {value}.")


def check_counts(settings: Any, **most: int) -> None:
    """Each named field is a whole number from 1 to its limit."""
    for name, limit in most.items():
        value = getattr(settings, name)
        require(
            isinstance(value, Integral) and 1 <= int(value) <= limit,
            f"--{name} must be a whole number from 1 to {limit:,}, not {value}.",
        )


def from_preset(presets: Mapping[str, Settings], preset: str, overrides: Mapping[str, Any]) -> Settings:
    require(preset in presets, f'There is no preset "{preset}". Choose one of: {listed(presets)}.')
    base: Any = presets[preset]
    known = [field.name for field in fields(base)]
    unknown = [name for name in overrides if name not in known]
    require(not unknown, f"There is no setting {listed(unknown)}. The settings are: {listed(known, len(known))}.")
    return replace(base, **overrides)
