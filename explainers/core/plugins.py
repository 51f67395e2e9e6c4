"""Importing code that is not ours: a user's `module:name` or `file.py:name`, or an optional library."""

import importlib
import inspect
import os
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from datamodules.files.folders import existing_path
from datamodules.messages import UserError, first_line, require
from explainers.core.digests import digest
from explainers.core.runtime.hardware import is_out_of_memory


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional library, or raise an error that names the `extra` which installs it.

    `purpose` is what needs the library, such as "A LoRA adapter".
    """
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{purpose} needs {module.partition('.')[0]} ({first_line(error)}). "
            f'Install it with: pip install "counterfoil[{extra}]"'
        ) from None


def is_a(source: object, class_name: str) -> bool:
    """Whether the object's class or a base has this name. It spares importing a library that is slow or missing."""
    return any(kind.__name__ == class_name for kind in type(source).__mro__)


def names_a_function(source: object) -> bool:
    """Whether the source has the form `module:name` or `file.py:name`, and is not an existing path."""
    return (
        isinstance(source, str)
        and ":" in source
        and source.rpartition(":")[2].replace(".", "_").isidentifier()
        and existing_path(source) is None
    )


def absolute_source(source: str) -> str:
    """Make a path, or the file in a function's name, absolute. Anything else stays as it is."""
    if not names_a_function(source):
        return str(path.absolute()) if (path := existing_path(source)) else source
    module_or_file, _, attributes = source.rpartition(":")
    path = existing_path(module_or_file if module_or_file.endswith(".py") else f"{module_or_file}.py")
    return f"{path.absolute()}:{attributes}" if path else source


def short_function_name(source: str) -> str:
    """A name for a function that is the same for `model:predict`, `model.py:predict` and that file's full path."""
    module_or_file, _, attributes = source.rpartition(":")
    return f"{os.path.basename(module_or_file).removesuffix('.py')}:{attributes}"


def import_name(name: str, flag: str) -> Any:
    """The object that `module:name` or `file.py:name` names. Modules are looked for in the working directory too."""
    module_or_file, _, attributes = name.rpartition(":")
    is_file = module_or_file.endswith(".py")
    folder = str(Path(module_or_file).expanduser().resolve().parent if is_file else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        if is_file:
            module = ModuleType(module_or_file)
            vars(module).update(runpy.run_path(str(Path(module_or_file).expanduser())))
        else:
            module = importlib.import_module(module_or_file)
        first, *rest = attributes.split(".")
        found = getattr(module, first, None)
        require(found is not None, f'{flag} {name}: {module_or_file} defines no "{first}". Check the name.')
        for attribute in rest:
            found = getattr(found, attribute)
    except UserError:
        raise
    except (Exception, SystemExit) as error:  # It is the user's code.
        raise UserError(f"{flag} {name} did not load ({type(error).__name__}: {first_line(error)}).") from error
    return found


@dataclass(frozen=True)
class Plugin:
    """A part of a search that the user wrote."""

    function: Callable[..., object]
    flag: str
    form: str
    """The signature that the function must have, which every error shows."""

    @classmethod
    def load(cls, source: object, flag: str, form: str) -> Self:
        """Wrap a function, or import the one that `source` names."""
        function = import_name(str(source), flag) if names_a_function(source) else source
        require(
            callable(function) and not inspect.iscoroutinefunction(function),
            f"{flag} must be a plain function, or name one as module:name or file.py:name. Its form is: {form}",
        )
        assert callable(function)
        return cls(function, flag, form)

    def __call__(self, *arguments: object) -> Any:
        try:
            return self.function(*arguments)
        except (Exception, SystemExit) as error:  # It is the user's code.
            if is_out_of_memory(error):
                raise
            raise self.misbehaved(f"raised {type(error).__name__} ({first_line(error)})") from error

    def misbehaved(self, how: str) -> UserError:
        """The error for a function that misbehaved. `how` is a phrase such as "returned 3 weights for 5 words"."""
        return UserError(f"The {self.flag} function {how}. Its form is: {self.form}")

    @property
    def digest(self) -> str:
        """A hash of the function's code, so that a run is not resumed with an edited function."""
        definition = self.function if inspect.isroutine(self.function) else type(self.function)
        try:
            return digest([inspect.getsource(definition).encode()])
        except (OSError, TypeError):  # It is built in, or was typed at a prompt.
            return definition.__qualname__
