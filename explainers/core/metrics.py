"""The metrics of a run. A kind of input measures its counterfactuals. Success, transfer and intervals are here."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Generic

import numpy as np

from datamodules.messages import counted
from explainers.core.interface import Interface
from explainers.core.judges import Judge
from explainers.core.records import FORMAT, Explained
from explainers.core.runtime.batching import chunks

RESAMPLES = 2000
NOTHING_FOUND = "No counterfactual was found."

MetricValues = dict[str, float]
"""The values of metrics, by name. A metric that does not apply is left out."""


@dataclass(frozen=True)
class Measurement:
    """What was measured for one input."""

    figures: MetricValues = field(default_factory=dict)
    judged: Sequence[str] = ()
    """The judge's class of the original and then of each counterfactual."""
    judge_agrees: bool = False
    """Whether the judge gives the original the classifier's class. Transfer counts only such inputs."""
    group: tuple[str, str, float | None] | None = None
    """The input's group of --by, its target, and its first counterfactual's cost."""


class Metrics(Interface, Generic[Explained], abstract=True):
    """Measures restored explanations, and summarises the measurements as metrics.json has them."""

    names: Sequence[str]
    """The names of the metrics other than success. One such as closest.similarity is nested in metrics.json."""

    def __init__(self, judge: Judge[Explained] | None) -> None:
        self.judge = judge
        self.reasons = {
            "success": "No input was searched.",
            "seconds": "The run was not timed.",
            "transfer": "The judge agreed with the classifier on no original." if judge else "It needs --judge.",
        }
        """The reason to show for each metric if it is null although counterfactuals were found."""

    @abstractmethod
    def of_counterfactuals(self, explanations: Sequence[Explained]) -> list[list[MetricValues]]:
        """The metrics of each counterfactual of each explanation. Every explanation has at least one."""

    def of_input(self, explanation: Explained, counterfactuals: Sequence[MetricValues]) -> MetricValues:
        """An input's metrics, from those of its counterfactuals. It may have no counterfactual."""
        return means(counterfactuals)

    def measure(self, explanations: Sequence[Explained]) -> list[Measurement]:
        """The measurement of each explanation, with the judge's classes if there is a judge."""
        found = [explanation for explanation in explanations if explanation.counterfactuals]
        judged = iter(self.judge.classes_of(found) if self.judge else ())
        measured = iter(self.of_counterfactuals(found) if found else ())
        return [
            self._measurement(explanation, next(measured), next(judged, []))
            if explanation.counterfactuals
            else self._measurement(explanation, [], [])
            for explanation in explanations
        ]

    def _measurement(
        self, explanation: Explained, per_counterfactual: list[MetricValues], judged: list[str]
    ) -> Measurement:
        if agrees := bool(judged) and judged[0] == explanation.prediction:
            for figures, found, name in zip(per_counterfactual, explanation.counterfactuals, judged[1:], strict=True):
                figures["transfer"] = float(name == explanation.class_of(found))
        return Measurement(
            {"success": float(bool(per_counterfactual)), **self.of_input(explanation, per_counterfactual)},
            judged,
            agrees,
        )

    def summary(self, measured: Sequence[Measurement], timing: Mapping[str, float]) -> dict[str, Any]:
        """Each metric's mean over the inputs to which it applies, and its 95% bootstrap interval."""

        def table(statistic: Callable[[list[float]], object]) -> dict[str, Any]:
            nested: dict[str, Any] = {}
            for name in ("success", *self.names):
                values = [measurement.figures[name] for measurement in measured if name in measurement.figures]
                group, _, key = name.rpartition(".")
                (nested.setdefault(group, {}) if group else nested)[key] = statistic(values) if values else None
            return nested

        return {
            "format": FORMAT,
            "inputs": len(measured),
            **table(fmean),
            "transfer_inputs": sum(measurement.judge_agrees for measurement in measured),
            "seconds": timing["seconds"] / timing["inputs"] if timing.get("inputs") else None,
            "intervals": table(_interval),
        }

    @abstractmethod
    def size_in_words(self, summary: Mapping[str, Any]) -> str:
        """A sentence on how small the changes are, for a summary with counterfactuals."""

    def in_words(self, summary: Mapping[str, Any], noun: str) -> str:
        """Three sentences: how many inputs flipped, how small the changes are, and how often the judge agrees."""
        scope = summary.get("closest", summary)
        flipped = (
            f"Of {counted(summary['inputs'], noun)}, {round((summary['success'] or 0) * summary['inputs']):,} flipped."
        )
        if not summary["success"]:
            return flipped
        if scope["transfer"] is not None:
            judged = counted(summary["transfer_inputs"], noun)
            judge = f"The judge flips too for {scope['transfer']:.0%} of the {judged} on which it agreed at first."
        else:
            judge = self.reasons["transfer"] if self.judge else "No second model was asked, which --judge does."
        return f"{flipped} {self.size_in_words(summary)} {judge}"

    def reasons_for(self, summary: Mapping[str, Any]) -> Mapping[str, str]:
        """The reason to show for each metric of this summary if it is null."""
        keys = (name.rpartition(".")[2] for name in self.names)
        return self.reasons if summary["success"] else self.reasons | dict.fromkeys(keys, NOTHING_FOUND)

    def of(self, explanations: Iterable[Explained], timing: Mapping[str, float] | None = None) -> dict[str, Any]:
        """The summary of explanations in memory. Skipped inputs do not count."""
        searched = (explanation for explanation in explanations if explanation.status != "skipped")
        return self.summary(
            [measurement for chunk in chunks(searched, 16) for measurement in self.measure(chunk)], timing or {}
        )


def means(all_figures: Sequence[MetricValues]) -> MetricValues:
    """Each metric's mean over the figures that have it."""
    names = {name for figures in all_figures for name in figures}
    return {name: fmean(figures[name] for figures in all_figures if name in figures) for name in names}


def _interval(values: list[float]) -> list[float] | None:
    """The 95% bootstrap interval of the mean, or None for fewer than two values."""
    from scipy.stats import bootstrap

    if len(values) < 2:
        return None
    if min(values) == max(values):
        return [values[0], values[0]]
    options = {"n_resamples": RESAMPLES, "batch": 100, "method": "percentile", "rng": np.random.default_rng(0)}
    return [float(end) for end in bootstrap([values], np.mean, **options).confidence_interval]
