"""The names that a source gives its splits."""

from collections.abc import Collection

from datamodules.messages import listed, log, require

WHOLE = "all"
"""The one split of a source that has none."""

_SPELLINGS = {"val": "validation", "valid": "validation", "dev": "validation"}
STANDARD = ("train", "validation", "test")


def split_name(spelling: str) -> str:
    return _SPELLINGS.get(spelling.lower(), spelling.lower())


def choose_split(splits: Collection[str], wanted: str | None, source: str) -> str:
    """The split to explain: the wanted one, else the one that training saw least of."""
    if wanted is None:
        name = next((name for name in reversed(STANDARD) if name in splits), next(iter(splits)))
        if len(splits) > 1:
            log.info("Reading the %s split of %s; --split chooses another.", name, source)
        return name
    require(WHOLE not in splits, f"{source} has no splits. Leave out --split.")
    require(
        split_name(wanted) in splits,
        f'{source} has no split "{wanted}" (it has: {listed(splits)}). Choose one with --split.',
    )
    return split_name(wanted)
