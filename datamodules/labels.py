"""Class names: which spellings mean the same class, and the order of classes."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from datamodules.messages import UserError, listed, log


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What is left of a name without letter case, spacing and a whole number's `.0`."""
    key = "".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", key) if key.endswith("0") else key


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts `2` before `10`."""
    return [(int(digits or 0), rest) for digits, rest in re.findall(r"(\d{1,18})|(\D+)", name.casefold())]


def class_names(labels: Iterable[str], declared: Sequence[str] = ()) -> list[str]:
    """The classes among `labels`, each in its commonest spelling: in the `declared` order, else the natural one."""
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
    if name in classes:
        return classes.index(name)
    for index, known in enumerate(classes):
        if name_key(known) == name_key(name):
            return index
    raise UserError(f'There is no class "{name}" (the classes are: {listed(classes)}). {way_out}')
