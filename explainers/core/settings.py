"""Settings dataclasses: presets, and checks of their values."""

from collections.abc import Mapping
from dataclasses import MISSING, field, fields, replace
from numbers import Integral
from typing import Any, Literal, TypeVar, get_args, get_origin

from datamodules.messages import listed, require

Settings = TypeVar("Settings")
Value = TypeVar("Value")


def check_choices(settings: Any) -> None:
    """Each `Literal` field holds one of its values."""
    for one in fields(settings):
        if get_origin(one.type) is Literal:
            value, choices = getattr(settings, one.name), get_args(one.type)
            require(value in choices, f"--{one.name} must be one of {listed(choices)}, not {value}.")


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
    return overridden(presets[preset], overrides)


def overridden(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    base: Any = settings
    known = [one.name for one in fields(base)]
    unknown = [name for name in overrides if name not in known]
    require(not unknown, f"There is no setting {listed(unknown)}. The settings are: {listed(known, len(known))}.")
    return replace(base, **overrides)


def setting(default: Value, *, before: object = MISSING, path: bool | Literal["code"] = False, **flag: Any) -> Value:
    """A field that has more to declare than its default.

    Args:
        default: As for any field.
        before: What runs did before the setting existed, if that was not the default.
        path: Whether it may name a file, a folder or `file.py:name`, which a stored config then finds from anywhere.
            With "code", only the last.
        flag: How its flag differs from the field: a narrower `type`, `nargs`, `required`, or `aliases`.
    """
    earlier = default if before is MISSING else before
    return field(default=default, metadata={"before": earlier, "path": path, "flag": flag})
