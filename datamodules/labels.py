"""Functions that decide which spellings name the same class, and in which order classes come."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from datamodules.messages import UserError, listed, log


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Return the key by which names are compared. It ignores letter case, spacing and a whole number's `.0`."""
    key = "".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", key) if key.endswith("0") else key


def natural_order(name: str) -> list[tuple[int, str]]:
    """Return a sort key that puts `2` before `10`."""
    return [(int(digits or 0), rest) for digits, rest in re.findall(r"(\d{1,18})|(\D+)", name.casefold())]


def class_names(labels: Iterable[str], declared: Sequence[str] = ()) -> list[str]:
    """Return the classes among the labels, each in its commonest spelling.

    They come in the `declared` order if there is one, and otherwise in natural order.
    """
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in Counter(labels).items():
        spellings[name_key(label)][label] = count
    names = []
    for variants in spellings.values():
        names.append(variants.most_common(1)[0][0])
        if len(variants) > 1:
            log.warning('The labels %s are one class, "%s".', listed(f'"{name}"' for name in variants), names[-1])
    return [name for name in declared if name in names] or sorted(names, key=natural_order)


def class_index(name: str, classes: Sequence[str], way_out: str) -> int:
    """Return the index of a class, in any spelling. The error for an unknown class ends with `way_out`."""
    if name in classes:
        return classes.index(name)
    for index, class_name in enumerate(classes):
        if name_key(class_name) == name_key(name):
            return index
    raise UserError(f'There is no class "{name}" (the classes are: {listed(classes)}). {way_out}')
