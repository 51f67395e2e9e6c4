"""Settings dataclasses: presets, and checks of their values."""

from collections.abc import Mapping
from dataclasses import MISSING, field, fields, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args, get_origin

from datamodules.messages import listed, require

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Settings = TypeVar("Settings")
Value = TypeVar("Value")


def check_choices(settings: "DataclassInstance") -> None:
    """Require each `Literal` field of a dataclass to hold one of its values."""
    for declared in fields(settings):
        if get_origin(declared.type) is Literal:
            value, choices = getattr(settings, declared.name), get_args(declared.type)
            require(value in choices, f"--{declared.name} must be one of {listed(choices)}, not {value}.")


def check_counts(settings: object, **limits: int) -> None:
    """Require each named field to be a whole number from 1 to its limit."""
    for name, limit in limits.items():
        value = getattr(settings, name)
        require(
            isinstance(value, Integral) and 1 <= int(value) <= limit,
            f"--{name} must be a whole number from 1 to {limit:,}, not {value}.",
        )


def from_preset(presets: Mapping[str, Settings], preset: str, overrides: Mapping[str, object]) -> Settings:
    """The settings of the named preset, with the overrides applied."""
    require(preset in presets, f'There is no preset "{preset}". Choose one of: {listed(presets)}.')
    return overridden(presets[preset], overrides)


def overridden(settings: Settings, overrides: Mapping[str, object]) -> Settings:
    """A copy of the settings with the overrides applied. An unknown name is an error."""
    base: Any = settings
    names = [declared.name for declared in fields(base)]
    unknown = [name for name in overrides if name not in names]
    require(not unknown, f"There is no setting {listed(unknown)}. The settings are: {listed(names, len(names))}.")
    return replace(base, **overrides)


def taken_from(arguments: dict[str, Any], group: Any) -> dict[str, Any]:
    """Remove the arguments that are fields of the dataclass `group`, and return them."""
    return {declared.name: arguments.pop(declared.name) for declared in fields(group) if declared.name in arguments}


def setting(default: Value, *, before: object = MISSING, path: bool | Literal["code"] = False, **flag: object) -> Value:
    """Declare a field of a settings dataclass that needs more than a default.

    Args:
        default: The field's default.
        before: What runs did before the setting existed, if that was not the default.
        path: Whether it may name a file, a folder or `file.py:name`, which a stored config then finds from anywhere.
            With "code", it may name only `file.py:name`.
        flag: How its flag differs from the field: a narrower `type`, `nargs`, `required`, or `aliases`.
    """
    earlier = default if before is MISSING else before
    return field(default=default, metadata={"before": earlier, "path": path, "flag": flag})
