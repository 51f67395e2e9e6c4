"""A model's outputs: the forms in which they come, and the step from them to the probabilities of the classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import torch

from datamodules.files.folders import shortened
from datamodules.labels import class_index, name_key, natural_order
from datamodules.messages import ClassifierFailed, UserError, listed, require
from explainers.core.classes import ClassOptions, Decision, named_classes

_SCORE_KEYS = ("logits", "logit", "probabilities", "probs")


def as_table(answer: object, inputs: int) -> torch.Tensor:
    """A classifier's answer as an (inputs, outputs) float tensor. A single number for each input is one column."""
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


def class_scores(answer: object, classes: int | None) -> Any:
    """The part of a network's tuple or dict that scores the classes. `classes` is their number, if it is known."""
    answer = getattr(answer, "logits", answer)
    if not isinstance(answer, Mapping | tuple | list):
        return answer
    parts = dict(answer) if isinstance(answer, Mapping) else dict(enumerate(answer))
    tables = {key: part for key, part in parts.items() if isinstance(part, torch.Tensor) and part.is_floating_point()}
    named = [tables[name] for name in _SCORE_KEYS if name in tables]
    if named or len(tables) == 1:
        return (named or [*tables.values()])[0]
    flat = [table for table in tables.values() if table.ndim == 2] or [
        table for table in tables.values() if table.ndim == 1
    ]
    widths = [table[0].numel() for table in flat]
    # Among outputs of the same width the first is taken, since auxiliary outputs come after it.
    for width in (classes, 1 if classes == 2 else None, widths[0] if len({*widths}) == 1 else None):
        if width in widths:
            return flat[widths.index(width)]
    shapes = listed(f"{key}: {tuple(table.shape)}" for key, table in tables.items())
    raise UserError(
        f"It is unclear which of the classifier's outputs ({shapes or 'no tensors'}) scores the classes. "
        "Name the classes with --labels, so that their number tells."
    )


@dataclass(frozen=True)
class NamedScores:
    """Reads answers that name their classes: `{class: probability}`, or a transformers pipeline's labels and scores."""

    names: list[str]

    @classmethod
    def of(cls, answer: object, labels: Sequence[str] | None) -> Self | None:
        """The reader for this answer, or None if it names no classes. `labels` with the same names give their order."""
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

    def rows(self, answer: object) -> list[list[float]]:
        """Each input's scores, in the order of `names`."""
        rows = _named_rows(answer)
        for row in rows or [{}]:
            require(
                row.keys() == {*self.names},
                f"The classifier named the classes {listed(self.names)} at first, and {listed(row) or 'none'} later. "
                "Return every class for every input.",
            )
        return [[row[name] for name in self.names] for row in rows]


@dataclass(frozen=True)
class ClassNames:
    """Reads the answers of a label-only classifier, which returns a class's name for each input."""

    names: list[str]

    @classmethod
    def of(cls, answer: object, labels: Sequence[str] | None) -> Self | None:
        """The reader for this answer, or None if it is no list of names. Two classes' 0 and 1 are probabilities."""
        values = _flat_values(answer)
        are_words = any(isinstance(value, str) and not _is_number(value) for value in values)
        are_listed = bool(labels) and {*map(_key_of, values)} <= {*map(_key_of, labels or ())}
        are_strings = all(isinstance(value, str) for value in values)
        are_codes = len(labels or ()) > 2 and all(type(value) is int for value in values)
        if not values or not (are_words or (are_listed and (are_strings or are_codes))):
            return None
        require(
            labels,
            f'The classifier returns class names, such as "{shortened(str(values[0]))}". Name all with --labels.',
        )
        return cls(list(map(str, labels or ())))

    def rows(self, answer: object) -> list[list[float]]:
        """For each input, a probability of 1 for the class that was named and of 0 for the others."""
        keys, values = list(map(_key_of, self.names)), _flat_values(answer)
        if unknown := [value for value in values if _key_of(value) not in keys]:
            raise ClassifierFailed(
                f'The classifier answered "{shortened(str(unknown[0]))}", but --labels are {listed(self.names)}.'
            )
        return [[float(key == _key_of(value)) for key in keys] for value in values]


def _flat_values(answer: Any) -> list[object]:
    """The items of a list, an array or a Series with one value for each input. It is empty for any other answer."""
    values = answer.tolist() if getattr(answer, "ndim", None) == 1 else answer
    if not isinstance(values, list | tuple):
        return []
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    return values if all(value is None or isinstance(value, str | int | float) for value in values) else []


def _key_of(value: object) -> str:
    return name_key(str(value).strip())


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _named_rows(answer: object) -> list[dict[str, float]]:
    """Each input's scores by class name, or an empty list if the answer has another form."""
    if not isinstance(answer, list | tuple):
        return []
    try:
        return [{str(name): float(score) for name, score in _pairs(row)} for row in answer]
    except (TypeError, ValueError, LookupError):
        return []


def _pairs(row: Any) -> list[tuple[Any, Any]]:
    pairs = list(row.items()) if isinstance(row, Mapping) else [(entry["label"], entry["score"]) for entry in row]
    if len(dict(pairs)) < len(pairs):
        raise LookupError("Scores under the same name would merge.")
    return pairs


Activation = Literal["softmax", "sigmoid", "none"]

_SUM_TOLERANCE = 0.02
"""How far from 1 the sum of probabilities may be, since they may be rounded or computed in half precision."""
_ROUNDING = 2e-3


def are_probabilities(outputs: torch.Tensor) -> bool:
    return bool(outputs.min() >= 0 and outputs.max() <= 1 + 1e-5)


def sum_to_one(outputs: torch.Tensor, tolerance: float = _SUM_TOLERANCE) -> bool:
    return bool(outputs.min() >= 0 and (outputs.sum(dim=-1) - 1).abs().max() <= tolerance)


def activation_for_logits(width: int, options: ClassOptions) -> Activation:
    """The activation for logits when no config names one. --focus implies that the model is multi-label."""
    return "sigmoid" if width == 1 or options.focus is not None else "softmax"


def activation_of(outputs: torch.Tensor, options: ClassOptions, configured: Activation | None = None) -> Activation:
    """The activation that a network needs, judged by its outputs for varied inputs and by what is `configured`."""
    if options.activation != "auto":
        return options.activation
    if outputs.shape[1] > 1 and sum_to_one(outputs, _ROUNDING):
        return "none"
    fallback = activation_for_logits(outputs.shape[1], options)
    if configured or not are_probabilities(outputs):
        return configured or fallback
    # Extreme inputs drive a sigmoid to 0 or 1, and a logit beyond.
    require(
        outputs.min() < _ROUNDING or outputs.max() > 1 - _ROUNDING,
        "The classifier's outputs lie between 0 and 1, so they may be probabilities or logits. "
        f"Pass --activation none for probabilities, or --activation {fallback} for logits.",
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
        model_decision: Decision | None = None,
    ) -> None:
        """The model has `width` outputs, and may have `names` for them and a decision rule. The options override it."""
        require(
            options.threshold is None or 0 < options.threshold < 1,
            f"--threshold must be between 0 and 1, not {options.threshold}.",
        )
        self.width = width
        self.activation = activation if options.activation == "auto" else options.activation
        self.column: int | None = None
        """The one output that is explained against all others, or None if every output is a class."""
        if width == 1:
            require(self.activation != "softmax", "The softmax of one output is always 1. Use --activation sigmoid.")
            self.column, self.classes = 0, _classes_of_single_output(names, options)
        else:
            self.classes = named_classes(names or [str(number) for number in range(width)], options.labels)
            if options.focus is not None:
                self.column = class_index(str(options.focus), self.classes, "Choose one of them with --focus.")
                self.classes = _one_vs_rest(self.classes[self.column])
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
        if model_decision and options.threshold is None:
            self.decision = replace(model_decision, positive=model_decision.positive ^ self.swaps_classes)
        else:
            self.decision = Decision(len(self.classes), options.threshold or (None if self.column is None else 0.5))

    def __call__(self, outputs: torch.Tensor) -> torch.Tensor:
        """Turn (inputs, width) outputs into (inputs, classes) probabilities."""
        require(
            outputs.shape[1] == self.width,
            f"The classifier returned {self.width} classes at first, and {outputs.shape[1]} later.",
        )
        if self.activation != "none":
            return self.logits(outputs).softmax(dim=1)
        self._check(outputs)
        return self._explained_columns(outputs.float())

    def logits(self, outputs: torch.Tensor) -> torch.Tensor:
        """The scores whose softmax is the probabilities. Gradients flow through them."""
        outputs = outputs.float()
        if self.activation == "none":
            return self._explained_columns(outputs).clamp(min=1e-30).log()
        if self.column is None:
            return outputs
        focused = outputs[:, self.column]
        if self.activation == "sigmoid":
            return torch.stack([torch.zeros_like(focused), focused], dim=1)
        others = torch.cat([outputs[:, : self.column], outputs[:, self.column + 1 :]], dim=1)
        return torch.stack([others.logsumexp(dim=1), focused], dim=1)

    def _explained_columns(self, probabilities: torch.Tensor) -> torch.Tensor:
        if self.column is None:
            return probabilities
        focused = probabilities[:, self.column].clamp(max=1)
        return torch.stack([1 - focused, focused], dim=1)

    def _check(self, outputs: torch.Tensor) -> None:
        if self.column is None and sum_to_one(outputs):
            return
        suggested = "softmax" if self.column is None else "sigmoid"
        require(
            are_probabilities(outputs),
            f"The classifier returned values from {outputs.min():.3g} to {outputs.max():.3g}, which are no "
            f"probabilities. If they are logits, pass --activation {suggested}."
            + " For a regressor of a table's rows, pass --threshold."
            * (self.width == 1),
        )
        require(
            self.column is not None,
            "The classifier's probabilities do not sum to 1. If it is multi-label, choose the label to explain with "
            f"--focus: {listed(self.classes)}. If they are logits, pass --activation softmax.",
        )


def _one_vs_rest(name: str) -> list[str]:
    return [f"not {name}", name]


def _classes_of_single_output(names: Sequence[str], options: ClassOptions) -> list[str]:
    """The two classes of a model with one output.

    A binary decision function names both. The name of the output itself, such as LABEL_0, names neither.
    """
    both = named_classes(names if len(names) == 2 else ["0", "1"], options.labels)
    if options.focus is None:
        return both
    if options.labels or len(names) == 2:
        advice = "The classifier has one output, which is for that class. Leave out --focus."
        class_index(str(options.focus), both[1:], advice)
    return _one_vs_rest(str(options.focus))
