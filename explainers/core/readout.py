"""The one step from any model's outputs to the probabilities of the classes that are explained."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import torch

from datamodules.labels import class_index
from datamodules.messages import listed, require
from explainers.core.classes import ClassOptions, Decision, named_classes

Activation = Literal["softmax", "sigmoid", "none"]

_SUM_TOLERANCE = 0.02
"""Leaves room for probabilities that were rounded, or computed in half precision."""
_ROUNDING = 2e-3


def are_probabilities(outputs: torch.Tensor) -> bool:
    return bool(outputs.min() >= 0 and outputs.max() <= 1 + 1e-5)


def sum_to_one(outputs: torch.Tensor, tolerance: float = _SUM_TOLERANCE) -> bool:
    return bool(outputs.min() >= 0 and (outputs.sum(dim=-1) - 1).abs().max() <= tolerance)


def for_logits(width: int, options: ClassOptions) -> Activation:
    """Where no config says. --focus says that the model is multi-label."""
    return "sigmoid" if width == 1 or options.focus is not None else "softmax"


def activation_of(outputs: torch.Tensor, options: ClassOptions, usual: Activation | None = None) -> Activation:
    """What a network still needs, by its outputs for unlike inputs. `usual` is what its config says."""
    if options.activation != "auto":
        return options.activation
    if outputs.shape[1] > 1 and sum_to_one(outputs, _ROUNDING):
        return "none"
    otherwise = for_logits(outputs.shape[1], options)
    if usual or not are_probabilities(outputs):
        return usual or otherwise
    # Extreme inputs drive a sigmoid to 0 or 1, and a logit beyond.
    require(
        outputs.min() < _ROUNDING or outputs.max() > 1 - _ROUNDING,
        "The classifier's outputs lie between 0 and 1, so they may be probabilities or logits. "
        f"Pass --activation none for probabilities, or --activation {otherwise} for logits.",
    )
    return "none"


class Readout:
    """Turns a model's outputs into the probabilities of the explained classes, and has the rule that decides."""

    def __init__(
        self,
        width: int,
        names: Sequence[str],
        options: ClassOptions,
        activation: Activation,
        own: Decision | None = None,
    ) -> None:
        """The model has `width` outputs, and may have `names` for them and its `own` rule. The options overrule it."""
        self.width = width
        self.activation = activation if options.activation == "auto" else options.activation
        self.column: int | None = None
        """The output that is explained against its absence."""
        if width == 1:
            require(self.activation != "softmax", "The softmax of one output is always 1. Use --activation sigmoid.")
            self.column, self.classes = 0, _classes_of_one(names, options)
        else:
            self.classes = named_classes(names or [str(number) for number in range(width)], options.labels)
            if options.focus is not None:
                self.column = class_index(str(options.focus), self.classes, "Choose one of them with --focus.")
                self.classes = _with_its_absence(self.classes[self.column])
        require(
            self.column is not None or self.activation != "sigmoid",
            f"The classifier is multi-label. Choose the label to explain with --focus: {listed(self.classes)}.",
        )
        require(
            options.threshold is None or len(self.classes) == 2,
            f"--threshold cuts between two classes, and the classifier has {len(self.classes)}. "
            "Choose one to set against the others with --focus.",
        )
        self.swaps_classes = width == 2 and self.column == 0
        """Whether --focus has made the first of the model's two classes the second."""
        if own and options.threshold is None:
            self.decision = replace(own, positive=own.positive ^ self.swaps_classes)
        else:
            self.decision = Decision(len(self.classes), options.threshold or (None if self.column is None else 0.5))

    def __call__(self, outputs: torch.Tensor) -> torch.Tensor:
        """(inputs, classes) probabilities, for (inputs, width) outputs."""
        require(
            outputs.shape[1] == self.width,
            f"The classifier returned {self.width} classes at first, and {outputs.shape[1]} later.",
        )
        if self.activation != "none":
            return self.logits(outputs).softmax(dim=1)
        self._check(outputs)
        return self._chosen(outputs.float())

    def logits(self, outputs: torch.Tensor) -> torch.Tensor:
        """Scores whose softmax is the probabilities. Gradients flow through them."""
        outputs = outputs.float()
        if self.activation == "none":
            return self._chosen(outputs).clamp(min=1e-30).log()
        if self.column is None:
            return outputs
        own = outputs[:, self.column]
        if self.activation == "sigmoid":
            return torch.stack([torch.zeros_like(own), own], dim=1)
        others = torch.cat([outputs[:, : self.column], outputs[:, self.column + 1 :]], dim=1)
        return torch.stack([others.logsumexp(dim=1), own], dim=1)

    def _chosen(self, probabilities: torch.Tensor) -> torch.Tensor:
        if self.column is None:
            return probabilities
        own = probabilities[:, self.column].clamp(max=1)
        return torch.stack([1 - own, own], dim=1)

    def _check(self, outputs: torch.Tensor) -> None:
        if self.column is None and sum_to_one(outputs):
            return
        usual = "softmax" if self.column is None else "sigmoid"
        require(
            are_probabilities(outputs),
            f"The classifier returned values from {outputs.min():.3g} to {outputs.max():.3g}, which are no "
            f"probabilities. If they are logits, pass --activation {usual}.",
        )
        require(
            self.column is not None,
            "The classifier's probabilities do not sum to 1. If it is multi-label, choose the label to explain with "
            f"--focus: {listed(self.classes)}. If they are logits, pass --activation softmax.",
        )


def _with_its_absence(name: str) -> list[str]:
    return [f"not {name}", name]


def _classes_of_one(names: Sequence[str], options: ClassOptions) -> list[str]:
    """A binary decision function names both classes. The name of a lone output, such as LABEL_0, names neither."""
    both = named_classes(names if len(names) == 2 else ["0", "1"], options.labels)
    if options.focus is None:
        return both
    if options.labels or len(names) == 2:
        way_out = "The classifier has one output, which is for that class. Leave out --focus."
        class_index(str(options.focus), both[1:], way_out)
    return _with_its_absence(str(options.focus))
