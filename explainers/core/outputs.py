"""A model's outputs: the forms in which they come, and the step from them to the probabilities of the classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import torch

from datamodules.labels import class_index, name_key, natural_order
from datamodules.messages import UserError, listed, require
from explainers.core.classes import ClassOptions, Decision, named_classes

_NAMES_OF_SCORES = ("logits", "logit", "probabilities", "probs")


def as_table(answer: Any, inputs: int) -> torch.Tensor:
    """A lone number for each input is one column."""
    answer = getattr(answer, "logits", answer)
    try:
        table = answer if isinstance(answer, torch.Tensor) else torch.from_numpy(np.array(answer, dtype=np.float32))
    except (TypeError, ValueError, RuntimeError):
        raise UserError(
            f"The classifier returned a {type(answer).__name__} that is not a table of numbers. "
            "Return (inputs, classes) probabilities, or a {class: probability} for each input."
        ) from None
    if table.ndim <= 1 and table.numel() == inputs:  # `squeeze()` leaves no dimension for a batch of one.
        table = table.reshape(inputs, 1)
    require(
        table.ndim == 2 and len(table) == inputs and table.shape[1],
        f"The classifier returned the shape {tuple(table.shape)} for a batch of {inputs}. "
        f"It must be ({inputs}, classes), or one probability for each input.",
    )
    return table.float()


def scores_among(answer: Any, classes: int | None) -> Any:
    """Of a network's tuple or dict, the part that scores the classes, of which there may be a known number."""
    answer = getattr(answer, "logits", answer)
    if not isinstance(answer, Mapping | tuple | list):
        return answer
    parts = dict(answer) if isinstance(answer, Mapping) else dict(enumerate(answer))
    tables = {key: part for key, part in parts.items() if isinstance(part, torch.Tensor) and part.is_floating_point()}
    named = [tables[name] for name in _NAMES_OF_SCORES if name in tables]
    if named or len(tables) == 1:
        return (named or [*tables.values()])[0]
    flat = [table for table in tables.values() if table.ndim == 2] or [one for one in tables.values() if one.ndim == 1]
    widths = [table[0].numel() for table in flat]
    # Of several that are alike the first counts, as auxiliary outputs come after it.
    for width in (classes, 1 if classes == 2 else None, widths[0] if len({*widths}) == 1 else None):
        if width in widths:
            return flat[widths.index(width)]
    shapes = listed(f"{key}: {tuple(table.shape)}" for key, table in tables.items())
    raise UserError(
        f"It is unclear which of the classifier's outputs ({shapes or 'no tensors'}) scores the classes. "
        "Name the classes with --labels, so that their number tells."
    )


@dataclass(frozen=True)
class ByName:
    """Answers that name their classes: `{class: probability}`, or a transformers pipeline's labels and scores."""

    names: list[str]

    @classmethod
    def of(cls, answer: Any, labels: Sequence[str] | None) -> Self | None:
        """None for other answers. `labels` that are the same names give their order."""
        rows = _named_rows(answer)
        if not rows:
            return None
        names = list(rows[0])
        order = [name_key(str(label)) for label in labels or ()]
        if sorted(order) == sorted(map(name_key, names)):
            return cls(sorted(names, key=lambda name: order.index(name_key(name))))
        # An order by score would differ from one input to the next.
        ranked = all(list(row.values()) == sorted(row.values(), reverse=True) for row in rows)
        return cls(sorted(names, key=natural_order) if ranked else names)

    def rows(self, answer: Any) -> list[list[float]]:
        rows = _named_rows(answer)
        for row in rows or [{}]:
            require(
                row.keys() == {*self.names},
                f"The classifier named the classes {listed(self.names)} at first, and {listed(row) or 'none'} later. "
                "Return every class for every input.",
            )
        return [[row[name] for name in self.names] for row in rows]


def _named_rows(answer: Any) -> list[dict[str, float]]:
    """Empty if the answer has another form."""
    if not isinstance(answer, list | tuple):
        return []
    try:
        return [{str(name): float(score) for name, score in _pairs(row)} for row in answer]
    except (TypeError, ValueError, LookupError):
        return []


def _pairs(row: Any) -> list[tuple[Any, Any]]:
    pairs = list(row.items()) if isinstance(row, Mapping) else [(one["label"], one["score"]) for one in row]
    if len(dict(pairs)) < len(pairs):
        raise LookupError("Scores under the same name would merge.")
    return pairs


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
