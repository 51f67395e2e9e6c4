"""Users' names as the labels of Gradio's controls."""

import re
from collections.abc import Iterable

from datamodules.messages import printable

_LIKE_A_KEY = re.compile(r"\w+\.[a-z][\w.]*", re.ASCII)


def label(name: str) -> str:
    """Gradio shows its own translation for a label such as `audio.play`, unless a zero-width space follows."""
    return f"{name}\u200b" if _LIKE_A_KEY.fullmatch(name) else printable(name)


def choices(names: Iterable[str]) -> list[tuple[str, str]]:
    return [(label(name), name) for name in names]
