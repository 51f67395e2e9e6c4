"""A classifier's classes, how it decides between them, and the choice of a target among them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol

from datamodules.labels import class_index, name_key
from datamodules.messages import listed, log, require
from explainers.core.settings import check_choices

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True, kw_only=True)
class ClassOptions:
    """The classifier's classes.

    Args:
        labels: The class names in order, in place of the classifier's own.
        focus: The label of a multi-label model to explain. The classes are then "not NAME" and "NAME".
        threshold: The probability from which the second of two classes is predicted. Default: the model's own, or
            else 0.5. A table's --confidence and a text's --margin are rescaled to the range beyond it: with 0.1, a
            --confidence of 0.8 aims at 0.64 for the second class and at 0.96 for the first. For a table's regressor, it
            is the value from which a prediction is "above".
        activation: What turns the classifier's outputs into probabilities. Use none if they already are.
    """

    labels: Sequence[str] | None = None
    focus: str | None = None
    threshold: float | None = None
    activation: Literal["auto", "softmax", "sigmoid", "none"] = "auto"

    def __post_init__(self) -> None:
        check_choices(self)
        require(not isinstance(self.labels, str), "labels must be a list of class names, not one string.")
        require(
            self.threshold is None or math.isfinite(self.threshold),
            f"--threshold must be finite, not {self.threshold}.",
        )

    def identity(self) -> dict[str, object]:
        """The options that affect a run's records and that no digest of the classifier covers."""
        return {"focus": self.focus, "threshold": self.threshold, "activation": self.activation}


class Prediction(list[float]):
    """An input's probabilities, with the class that the model's own `predict` gave it. That class is the decision."""

    def __init__(self, probabilities: Iterable[float], predicted: int) -> None:
        super().__init__(probabilities)
        self.predicted = predicted


class Regressed(list[float]):
    """A regressor's value for an input, with a probability of 1 for the side of the threshold on which it lies."""

    def __init__(self, value: float, threshold: float) -> None:
        super().__init__([float(value < threshold), float(value >= threshold)])
        self.value, self.threshold = value, threshold


@dataclass(frozen=True)
class Decision:
    """The rule from probabilities to a class: the likeliest wins, or the `positive` one of two from a threshold on."""

    classes: int
    threshold: float | None = None
    positive: int = 1

    def top_two(self, probabilities: Sequence[float]) -> tuple[int, int]:
        """The predicted class and the runner-up."""
        if self.threshold is None:
            first, second = top_two(probabilities)
        else:
            first = self.positive if probabilities[self.positive] >= self.threshold else 1 - self.positive
            second = 1 - first
        if isinstance(probabilities, Prediction) and probabilities.predicted != first:
            return probabilities.predicted, first
        return first, second

    def min_probability(self, target: int, margin: float) -> float:
        """The lowest probability of `target` that is `margin` past the decision boundary.

        With a threshold, the margin is scaled to cover the same share of the range beyond it as it would beyond 0.5.
        """
        if self.threshold is None:
            return 1 / self.classes + margin
        boundary = self.threshold if target == self.positive else 1 - self.threshold
        return boundary + margin * (1 - boundary) / 0.5

    def wins(self, probabilities: "torch.Tensor", classes: "torch.Tensor") -> "torch.Tensor":
        """Whether each input's given class is the predicted one. Without a threshold, a tie, as votes give, is no win.

        `probabilities` is (inputs, ..., classes), and `classes` has one class number for each input.
        """
        classes = classes.view(-1, *[1] * (probabilities.ndim - 2))
        if self.threshold is not None:
            # Double precision gives the same result as `top_two`, and as a reader who checks the record.
            return (probabilities[..., self.positive].double() >= self.threshold) == (classes == self.positive)
        of_class = probabilities.gather(-1, classes.expand(probabilities.shape[:-1])[..., None])
        return (probabilities >= of_class).sum(dim=-1) == 1

    def as_fields(self, classes: Sequence[str]) -> dict[str, Any]:
        """The fields that store this rule in a record. There are none if the likelier class wins anyway."""
        if self.threshold in (None, 0.5):
            return {}
        return {"threshold": self.threshold, "positive_class": classes[self.positive]}


class LoadedClassifier(Protocol):
    """A loaded classifier of any kind of input, with its classes and its decision rule."""

    @property
    def classes(self) -> list[str]: ...

    @property
    def decision(self) -> Decision: ...


def named_classes(model_names: Sequence[str], labels: Sequence[str] | None) -> list[str]:
    """The class names: the user's `labels` if there are any, or else the model's own."""
    names = [str(name) for name in (model_names if labels is None else labels)]
    require(
        len(names) == len(model_names),
        f"--labels has {len(names)} names ({listed(names)}), but the classifier has {len(model_names)} classes "
        f"({listed(model_names)}). Give one name for each, in that order, separated by spaces.",
    )
    require(
        len({name_key(name) for name in names}) == len(names),
        f"Two classes have the same name ({listed(names)}). Give distinct ones with --labels.",
    )
    return names


def target_index(target: str | None, classes: Sequence[str]) -> int | None:
    """The number of the class that --target names, or None without a target."""
    advice = "Choose one of them with --target, or rename them with --labels."
    return None if target is None else class_index(str(target), classes, advice)


def top_two(probabilities: Sequence[float]) -> tuple[int, int]:
    """The predicted class and the runner-up."""
    first, second, *_ = sorted(range(len(probabilities)), key=lambda index: -probabilities[index])
    return first, second


def matching_classes(
    ours: Sequence[str], our_owner: str, theirs: Sequence[str], their_owner: str, by_order: bool
) -> list[int]:
    """The number of each of our classes among theirs, matched by name, or else by order if that is allowed.

    An error calls the two sides `our_owner` and `their_owner`.
    """
    numbers = {name_key(name): number for number, name in enumerate(theirs)}
    shared = [numbers[key] for key in map(name_key, ours) if key in numbers]
    require(
        len(ours) == len(theirs) and (len(shared) == len(ours) or by_order),
        f"The classes disagree. {our_owner} has: {listed(ours)}. "
        f"But {their_owner} has: {listed(theirs)}. Both need the same ones.",
    )
    if len(shared) == len(ours):
        return shared
    log.warning("Classes are matched by their order: %s.", listed(map(" = ".join, zip(ours, theirs, strict=True))))
    return list(range(len(ours)))


def are_of_a_focus(classes: Sequence[str]) -> bool:
    """Whether the classes are "not NAME" and "NAME", as --focus makes them."""
    return len(classes) == 2 and classes[0] == f"not {classes[1]}"


def classes_of_labels(labels: Sequence[str], source: str, classes: Sequence[str]) -> dict[str, int]:
    """The class number of each distinct training label, by its `name_key`. It is empty if they cannot be matched.

    After --focus, the classes are "not NAME" and "NAME", and every other label belongs to the first.
    """
    keys = list(map(name_key, labels))
    if are_of_a_focus(classes) and name_key(classes[1]) in keys:
        return {key: int(key == name_key(classes[1])) for key in keys}
    if len(labels) != len(classes):
        return {}
    return dict(zip(keys, matching_classes(labels, source, classes, "the results", by_order=True), strict=True))
