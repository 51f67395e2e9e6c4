"""A source's splits: their names, and seeded draws that keep the classes' shares."""

import random
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence

from datamodules.messages import listed, log, require

WHOLE = "all"
"""The one split of a source that has none."""
STANDARD = ("train", "validation", "test")

_PLAIN = {"val": "validation", "valid": "validation", "dev": "validation"} | {name: name for name in STANDARD}
_WORDS = _PLAIN | {"training": "train", "testing": "test"}
_WORDS |= dict.fromkeys(("validate", "validating", "development", "eval", "evaluation"), "validation")
# Only these may stand beside a split's name, since "train_station" and "test tube" are classes.
_FILLER = r"(?:[\W_]|data|sets?|split|images?|imgs?|files|seg|20\d\d)*"
_SPLIT = re.compile(f"{_FILLER}({'|'.join(_WORDS)}){_FILLER}")


def split_name(spelling: str) -> str:
    """`train` for `Training`, `train_images` or `seg_train`. A name that is no standard split's is only lowered."""
    match = _SPLIT.fullmatch(spelling.lower())
    return _WORDS[match[1]] if match else spelling.lower()


def by_split(names: Collection[str]) -> dict[str, list[str]]:
    """The names that stand for each standard split. A plain one, such as `val`, rules out the others."""
    found = {split: [name for name in names if split_name(name) == split] for split in STANDARD}
    return {split: [name for name in own if name.lower() in _PLAIN] or own for split, own in found.items() if own}


def choose_split(splits: Collection[str], wanted: str | None, source: str) -> str:
    """The split to explain: the wanted one, else the one that training saw least of."""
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
    """`size` row numbers, ascending."""
    # Each class is spread evenly over [0, 1], so every prefix holds the classes in proportion.
    spread = [
        ((rank + 0.5) / len(members), members[0], index)
        for members in _shuffled_classes(labels, seed)
        for rank, index in enumerate(members)
    ]
    return sorted(index for *_, index in sorted(spread)[:size])


def stratified_split(labels: Sequence[Hashable], share: float, seed: int) -> tuple[list[int], list[int]]:
    """Row numbers to train on and to hold out. A class of two rows or more is on both sides."""
    kept, held = [], []
    for members in _shuffled_classes(labels, seed):
        size = min(max(1, round(share * len(members))), len(members) - 1)
        held += members[:size]
        kept += members[size:]
    return sorted(kept), sorted(held)


def fixed_part(labels: Sequence[Hashable], split: str) -> list[int]:
    """For a data set that comes in one piece: the same fifth is always its test split, and the rest is train."""
    return stratified_split(labels, 0.2, seed=0)[split == "test"]
