"""A classifier's classes, and the choice of a target among them."""

from collections.abc import Sequence

from datamodules.labels import class_index, name_key
from datamodules.messages import listed, log, require


def named_classes(own: Sequence[str], labels: Sequence[str] | None) -> list[str]:
    """The classifier's `own` class names, or the user's `labels` in their place."""
    require(not isinstance(labels, str), "labels must be a list of class names, not one string.")
    names = [str(name) for name in (own if labels is None else labels)]
    require(
        len(names) == len(own),
        f"--labels has {len(names)} names ({listed(names)}), but the classifier has {len(own)} classes "
        f"({listed(own)}). Give one name for each, in that order, separated by spaces.",
    )
    require(len(names) >= 2, "The classifier has one output only. Counterfactuals need two classes or more.")
    require(
        len({name_key(name) for name in names}) == len(names),
        f"Two classes have the same name ({listed(names)}). Give distinct ones with --labels.",
    )
    return names


def target_index(target: str | None, classes: Sequence[str]) -> int | None:
    way_out = "Choose one of them with --target, or rename them with --labels."
    return None if target is None else class_index(str(target), classes, way_out)


def top_two(probabilities: Sequence[float]) -> tuple[int, int]:
    """The predicted class and the runner-up."""
    first, second, *_ = sorted(range(len(probabilities)), key=lambda index: -probabilities[index])
    return first, second


def matching_classes(ours: Sequence[str], we: str, theirs: Sequence[str], they: str, by_order: bool) -> list[int]:
    """Each of our classes' numbers among theirs: by name, else by their order if that is allowed."""
    numbers = {name_key(name): number for number, name in enumerate(theirs)}
    shared = [numbers[key] for key in map(name_key, ours) if key in numbers]
    require(
        len(ours) == len(theirs) and (len(shared) == len(ours) or by_order),
        f"The classes disagree. {we} has: {listed(ours)}. But {they} has: {listed(theirs)}. Both need the same ones.",
    )
    if len(shared) == len(ours):
        return shared
    log.warning("Classes are matched by their order: %s.", listed(map(" = ".join, zip(ours, theirs, strict=True))))
    return list(range(len(ours)))
