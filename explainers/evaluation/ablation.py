"""What a study's trials say about each setting: the paper's Tables 2 and 3, and its Figures 3 and 4."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from matplotlib.figure import Figure
from scipy.stats import ttest_ind

from explainers.evaluation.study import OBJECTIVES, Outcome

REFERENCES = {"importance": "random", "strategy": "static", "mask_model": "pretrained", "beam_width": 2, "mask_div": 1}
TESTED = ("success", "similarity", "sparsity")
CATEGORICAL = ("importance", "strategy", "mask_model", "distance")
NUMERIC = ("alpha", "margin", "topk", "beam_width", "mask_div")


def p_value(values: Sequence[float], reference: Sequence[float], metric: str) -> float | None:
    """Welch's one-tailed t-test that the values are better than the reference's. None if it cannot be made."""
    if min(len(values), len(reference)) < 2:
        return None
    better = "greater" if OBJECTIVES[metric] == "maximize" else "less"
    with warnings.catch_warnings(action="ignore"):  # Every trial may well have had the same success.
        p = float(ttest_ind(values, reference, equal_var=False, alternative=better).pvalue)
    return None if math.isnan(p) else p


def _scores(outcomes: Sequence[Outcome], setting: str, value: Any, metric: str) -> list[float]:
    return [score for one in outcomes if one.settings[setting] == value and (score := one.scores[metric]) is not None]


def _cell(values: list[float], p: float | None) -> str:
    if not values:
        return "none"
    spread = f" ± {100 * stdev(values):.1f}" if len(values) > 1 else ""
    test = "" if p is None else f" (p = {p:.3f}{' ' * (p < 0.1)}{'*' * sum(p < level for level in (0.1, 0.05, 0.01))})"
    return f"{100 * fmean(values):.1f}{spread}{test}"


def ablation_tables(outcomes: Sequence[Outcome]) -> str:
    """In Markdown."""
    lines = [
        "# Ablation",
        "",
        "The mean and standard deviation over the trials, in percent. p is from Welch's one-tailed t-test that a value",
        "does better than the reference. One, two and three stars mark p below 10%, 5% and 1%.",
    ]
    tables = {"Targeting and generating (Table 2)": list(REFERENCES)[:3], "The search (Table 3)": list(REFERENCES)[3:]}
    for title, settings in tables.items():
        lines += [
            "",
            f"## {title}",
            "",
            "| Setting | Value | Trials | Success | Similarity | Sparsity |",
            "|---" * 6 + "|",
        ]
        for setting in settings:
            reference, tried = REFERENCES[setting], [one.settings[setting] for one in outcomes]
            for value in sorted({*tried}, key=lambda value: (value != reference, value)):
                cells = [setting, f"{value}{' (reference)' * (value == reference)}", str(tried.count(value))]
                for metric in TESTED:
                    own, base = (_scores(outcomes, setting, one, metric) for one in (value, reference))
                    cells.append(_cell(own, None if value == reference else p_value(own, base, metric)))
                lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def plot(outcomes: Sequence[Outcome], settings: Sequence[str], path: Path) -> None:
    """A column for each setting, a row for each metric, and a point for each trial."""
    figure = Figure(figsize=(2.6 * len(settings), 2 * len(OBJECTIVES)), layout="constrained")
    grid = figure.subplots(len(OBJECTIVES), len(settings), sharex="col", sharey="row")
    for metric, row in zip(OBJECTIVES, grid, strict=True):
        measured = [one for one in outcomes if one.scores[metric] is not None]
        row[0].set_ylabel(metric)
        for setting, axes in zip(settings, row, strict=True):
            axes.scatter(
                [one.settings[setting] for one in measured], [one.score(metric) for one in measured], alpha=0.5
            )
            axes.margins(x=0.3 if setting in CATEGORICAL else 0.08)
    for setting, axes in zip(settings, grid[-1], strict=True):
        axes.set_xlabel(setting)
    figure.savefig(path, dpi=100)
