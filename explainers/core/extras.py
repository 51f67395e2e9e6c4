"""Libraries that only some users need."""

import importlib
from typing import Any

from datamodules.messages import UserError, first_line


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """`extra` is the package's extra that installs it. `purpose` is what needs it, such as "A LoRA adapter"."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{purpose} needs {module.partition('.')[0]} ({first_line(error)}). "
            f'Install it with: pip install "counterfoil[{extra}]"'
        ) from None


def is_a(source: object, class_name: str) -> bool:
    """`isinstance`, without the import of a library that is slow to load or may be missing."""
    return any(kind.__name__ == class_name for kind in type(source).__mro__)
