"""The base of the classes that each kind of input has to complete."""

from abc import ABC
from inspect import getattr_static
from typing import Any


class Interface(ABC):  # noqa: B024
    """An abstract base class whose subclass fails at import, and not in a user's run, if it lacks a method.

    A subclass that leaves methods to its own subclasses is declared with `abstract=True`.
    """

    def __init_subclass__(cls, abstract: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        members = {name: getattr_static(cls, name, None) for name in dir(cls)}
        missing = [name for name, member in members.items() if getattr(member, "__isabstractmethod__", False)]
        if missing and not abstract:
            raise TypeError(f"{cls.__name__} must define {', '.join(missing)}.")
