"""The names of a source's splits, and seeded samples that keep each class's share."""

import random
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence

from datamodules.messages import listed, log, require

WHOLE = "all"
"""The name of the only split of a source that is not divided into splits."""
STANDARD = ("train", "validation", "test")

_EXACT_NAMES = {"val": "validation", "valid": "validation", "dev": "validation"} | {name: name for name in STANDARD}
_SYNONYMS = _EXACT_NAMES | {"training": "train", "testing": "test"}
_SYNONYMS |= dict.fromkeys(("validate", "validating", "development", "eval", "evaluation"), "validation")
# Only these words may stand beside a split's name, since "train_station" and "test tube" are classes.
_FILLER = r"(?:[\W_]|data|sets?|split|images?|imgs?|files|seg|20\d\d)*"
_SPLIT = re.compile(f"{_FILLER}({'|'.join(_SYNONYMS)}){_FILLER}")


def split_name(spelling: str) -> str:
    """Return the standard name of a split, such as `train` for `Training`, `train_images` or `seg_train`.

    Any other name is returned in lower case.
    """
    match = _SPLIT.fullmatch(spelling.lower())
    return _SYNONYMS[match[1]] if match else spelling.lower()


def by_split(names: Collection[str]) -> dict[str, list[str]]:
    """Group names by the standard split that they stand for. An exact name, such as `val`, rules out the others."""
    found = {split: [name for name in names if split_name(name) == split] for split in STANDARD}
    return {
        split: [name for name in matches if name.lower() in _EXACT_NAMES] or matches
        for split, matches in found.items()
        if matches
    }


def choose_split(splits: Collection[str], wanted: str | None, source: str) -> str:
    """Return the split to explain: the wanted one, or by default the one that training saw least of."""
    if wanted is None:
        name = next((name for name in reversed(STANDARD) if name in splits), next(iter(splits)))
        if len(splits) > 1:
            log.info("Reading the %s split of %s; --split chooses another.", name, source)
        return name
    require(WHOLE not in splits, f"{source} has no splits. Leave out --split.")
    name = wanted.lower() if wanted.lower() in splits else split_name(wanted)
    require(name in splits, f'{source} has no split "{wanted}" (it has: {listed(splits)}). Choose one with --split.')
    return name


def _shuffled_classes(labels: Sequence[Hashable], seed: int) -> list[list[int]]:
    members: dict[Hashable, list[int]] = defaultdict(list)
    for index in random.Random(seed).sample(range(len(labels)), len(labels)):
        members[labels[index]].append(index)
    return list(members.values())


def stratified_sample(labels: Sequence[Hashable], size: int, seed: int) -> list[int]:
    """Return the ascending row numbers of a random sample that keeps each class's share."""
    # Each class is spread evenly over [0, 1], so every prefix holds the classes in proportion.
    spread = [
        ((rank + 0.5) / len(members), members[0], index)
        for members in _shuffled_classes(labels, seed)
        for rank, index in enumerate(members)
    ]
    return sorted(index for *_, index in sorted(spread)[:size])


def stratified_split(labels: Sequence[Hashable], share: float, seed: int) -> tuple[list[int], list[int]]:
    """Return the row numbers to train on and those to hold out. A class of two rows or more is in both."""
    kept, held_out = [], []
    for members in _shuffled_classes(labels, seed):
        size = min(max(1, round(share * len(members))), len(members) - 1)
        held_out += members[:size]
        kept += members[size:]
    return sorted(kept), sorted(held_out)


def fixed_split(labels: Sequence[Hashable], split: str) -> list[int]:
    """Return the row numbers of a split of an undivided data set. The same fifth is always test, and the rest train."""
    return stratified_split(labels, 0.2, seed=0)[split == "test"]
