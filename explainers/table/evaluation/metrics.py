"""The metrics of a run over rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean
from typing import Any

import numpy as np

from datamodules.labels import class_names, name_key
from datamodules.tabular.columns import Cells
from datamodules.tabular.rows import FeatureRows
from explainers.core.classes import matching_classes
from explainers.core.judges import COMPARED, warn_if_it_is_the_classifier
from explainers.core.records import FORMAT
from explainers.table import stored
from explainers.table.classifiers.classifier import TableClassifier
from explainers.table.records import TableExplanation
from explainers.table.search.choosing import NEAREST
from explainers.table.search.neighbours import Neighbours, nearest

MEASURED = ("columns_changed", "probability", "distance", "nn_distance", "transfer")


@dataclass(frozen=True)
class Figures:
    """Of one input."""

    means: dict[str, float]
    """Over its counterfactuals."""
    judged: Sequence[str] = ()
    """The judge's classes for it and for them."""


class TableMetrics:
    def __init__(
        self,
        classes: Sequence[str],
        training: FeatureRows | None,
        labels: Sequence[str | None],
        judge: TableClassifier | None,
    ) -> None:
        """`labels` are those of the training rows."""
        self.training, self.judge = training, judge
        self.reasons = dict.fromkeys(MEASURED, "No counterfactual was found.") | {"seconds": "The run was not timed."}
        """Why a metric is null, if it is."""
        self.neighbours: dict[str, Neighbours] = {}
        names = class_names(filter(None, labels))
        if training is None:
            self.reasons |= dict.fromkeys(("distance", "nn_distance"), "It needs --train_data.")
        elif len(names) != len(classes):
            self.reasons["nn_distance"] = "It needs the --label_column that has the training rows' classes."
        else:
            keys = np.array([name_key(label or "") for label in labels])
            numbers = matching_classes(names, "--train_data", classes, "the results", by_order=True)
            for name, number in zip(names, numbers, strict=True):
                self.neighbours[classes[number]] = Neighbours(training.schema, training.cells[keys == name_key(name)])
        if judge is None:
            self.reasons["transfer"] = "It needs --judge."
        else:
            numbers = matching_classes(judge.classes, "--judge", classes, "the results", by_order=True)
            self.judges_classes = [classes[number] for number in numbers]
            self.reasons["transfer"] = "The judge agreed with the classifier on no explained row."

    def check_judge(self, explanations: Iterable[TableExplanation]) -> None:
        found = list(islice((one for one in explanations if one.counterfactuals), COMPARED))
        if self.judge and found:
            ours = [(one.probabilities or {})[name] for one in found for name in self.judges_classes]
            theirs = stored.answers([replace(one, counterfactuals=()) for one in found], self.judge)
            warn_if_it_is_the_classifier([probability for answer in theirs for probability in answer], ours)

    def measure(self, explanations: Sequence[TableExplanation]) -> list[Figures]:
        if not (found := [one for one in explanations if one.counterfactuals]):
            return [Figures({}) for _ in explanations]
        rows = self.training and stored.members(found, self.training.schema)
        cells: Iterator[Cells] = iter(rows.cells if rows else ())
        answers = stored.answers(found, self.judge) if self.judge else ()
        judged = (self.judges_classes[self.judge.decision.top_two(one)[0]] for one in answers if self.judge)

        def figures(one: TableExplanation) -> Figures:
            results, classes = one.counterfactuals, [one.class_of(result) for result in one.counterfactuals]
            each: dict[str, Sequence[float]] = {
                "columns_changed": [len(result.changes) for result in results],
                "probability": [result.probability for result in results],
            }
            if rows:
                original, *changed = islice(cells, 1 + len(results))
                each["distance"] = [rows.schema.gaps(original, row).sum() for row in changed]
                if self.neighbours:
                    distances = (
                        self.neighbours[name].distances(row) for name, row in zip(classes, changed, strict=True)
                    )
                    each["nn_distance"] = [own[nearest(own, NEAREST)].mean() for own in distances]
            if (verdicts := list(islice(judged, 1 + len(results)))) and verdicts[0] == one.prediction:
                each["transfer"] = [verdict == name for verdict, name in zip(verdicts[1:], classes, strict=True)]
            return Figures({name: fmean(values) for name, values in each.items()}, verdicts)

        return [figures(one) if one.counterfactuals else Figures({}) for one in explanations]


def summary(measured: Sequence[Figures], timing: Mapping[str, float]) -> dict[str, Any]:
    """Means over the inputs that have a counterfactual."""
    values = {name: [one.means[name] for one in measured if name in one.means] for name in MEASURED}
    return {
        "format": FORMAT,
        "inputs": len(measured),
        "success": len(values["probability"]) / len(measured) if measured else None,
        "seconds": timing["seconds"] / timing["inputs"] if timing.get("inputs") else None,
        **{name: fmean(own) if own else None for name, own in values.items()},
        "transfer_inputs": len(values["transfer"]),
    }
