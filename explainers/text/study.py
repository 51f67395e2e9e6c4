"""The paper's hyperparameter study (sections 4.4 and 7.2), kept in an SQLite file, with its tables and plots."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, Literal

import optuna
from matplotlib.figure import Figure
from optuna.trial import TrialState
from scipy.stats import ttest_ind

OBJECTIVES: dict[str, Literal["minimize", "maximize"]] = {
    "success": "maximize",
    "similarity": "maximize",
    "diversity": "maximize",
    "sparsity": "minimize",
}
_WORST_SCORES = {"success": 0.0, "similarity": -1.0, "diversity": 0.0, "sparsity": 1.0}


@dataclass(frozen=True)
class Outcome:
    """The settings and the scores of one trial."""

    settings: dict[str, Any]
    scores: dict[str, float | None]
    """Each objective's value, or None if too little was found to measure it."""

    def score(self, name: str) -> float:
        """An objective's value, or its worst possible value if it could not be measured."""
        value = self.scores[name]
        return _WORST_SCORES[name] if value is None else value


@dataclass(frozen=True)
class Space:
    """The search space. Its fields are the choices that depend on the user's models, and the ranges are the paper's."""

    importances: Sequence[str]
    distances: Sequence[str]
    mask_models: Sequence[str]

    def suggest(self, trial: optuna.Trial, importance: str | None) -> dict[str, Any]:
        """Draw a trial's settings. The importance method is drawn too, unless one is given."""
        return {
            "importance": importance or trial.suggest_categorical("importance", self.importances),
            "mask_model": trial.suggest_categorical("mask_model", self.mask_models),
            "strategy": trial.suggest_categorical("strategy", ["static", "evolutive"]),
            "distance": trial.suggest_categorical("distance", self.distances),
            "alpha": trial.suggest_float("alpha", 0, 1),
            "margin": trial.suggest_float("margin", 0.05, 0.3),
            "topk": trial.suggest_int("topk", 10, 100),
            "beam_width": trial.suggest_int("beam_width", 2, 6),
            "mask_div": trial.suggest_int("mask_div", 1, 4),
        }


class Study:
    """An Optuna study that can be resumed from its file. Only one process at a time may hold it."""

    def __init__(self, path: Path, space: Space, seed: int) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.space, self.seed = space, seed
        storage = "sqlite:///" + str(path.absolute()).replace("%", "%25").replace("?", "%3F")
        self.study = optuna.create_study(
            storage=storage, study_name="tigtec", directions=list(OBJECTIVES.values()), load_if_exists=True
        )
        for killed in self.study.get_trials(states=[TrialState.RUNNING]):
            self.study.tell(killed.number, state=TrialState.FAIL)

    def outcomes(self) -> list[Outcome]:
        """The outcomes of the completed trials."""
        return [Outcome(**trial.user_attrs) for trial in self.study.get_trials(states=[TrialState.COMPLETE])]

    def run(
        self, score: Callable[[Mapping[str, Any]], dict[str, float | None]], trials: int, shap_trials: int
    ) -> Iterator[Outcome]:
        """Run trials until the study has the given numbers of them, and yield each new outcome.

        SHAP is too slow to search over, so it gets trials of its own.
        """
        for importance, total in ((None, trials), ("shap", shap_trials)):
            done = sum((outcome.settings["importance"] == "shap") == bool(importance) for outcome in self.outcomes())
            for _ in range(done, total):
                # Each trial has its own seed, so that a resumed study does not draw its first settings again.
                self.study.sampler = optuna.samplers.TPESampler(seed=(self.seed + len(self.outcomes())) % 2**32)
                trial = self.study.ask()
                settings = self.space.suggest(trial, importance)
                outcome = Outcome(settings, score(settings))
                for name, value in vars(outcome).items():
                    trial.set_user_attr(name, value)
                self.study.tell(trial, [outcome.score(name) for name in OBJECTIVES])
                yield outcome


def best(outcomes: Sequence[Outcome]) -> Outcome:
    """The outcome with the highest success. Ties go to the sparsest, and then to the most similar."""
    return max(
        outcomes,
        key=lambda outcome: (outcome.score("success"), -outcome.score("sparsity"), outcome.score("similarity")),
    )


REFERENCES = {"importance": "random", "strategy": "static", "mask_model": "pretrained", "beam_width": 2, "mask_div": 1}
TESTED_METRICS = ("success", "similarity", "sparsity")
CATEGORICAL = ("importance", "strategy", "mask_model", "distance")
NUMERIC = ("alpha", "margin", "topk", "beam_width", "mask_div")


def p_value(values: Sequence[float], reference: Sequence[float], metric: str) -> float | None:
    """The p-value of Welch's one-tailed t-test that the values beat the reference's, or None if it is undefined."""
    if min(len(values), len(reference)) < 2:
        return None
    better = "greater" if OBJECTIVES[metric] == "maximize" else "less"
    with warnings.catch_warnings(action="ignore"):  # Every trial may well have had the same success.
        p = float(ttest_ind(values, reference, equal_var=False, alternative=better).pvalue)
    return None if math.isnan(p) else p


def _scores(outcomes: Sequence[Outcome], setting: str, value: object, metric: str) -> list[float]:
    return [
        score
        for outcome in outcomes
        if outcome.settings[setting] == value and (score := outcome.scores[metric]) is not None
    ]


def _cell(values: list[float], p: float | None) -> str:
    if not values:
        return "none"
    spread = f" ± {100 * stdev(values):.1f}" if len(values) > 1 else ""
    test = "" if p is None else f" (p = {p:.3f}{' ' * (p < 0.1)}{'*' * sum(p < level for level in (0.1, 0.05, 0.01))})"
    return f"{100 * fmean(values):.1f}{spread}{test}"


def ablation_tables(outcomes: Sequence[Outcome]) -> str:
    """The paper's Tables 2 and 3 in Markdown, which compare each setting's values with its reference value."""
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
            reference, tried = REFERENCES[setting], [outcome.settings[setting] for outcome in outcomes]
            for value in sorted({*tried}, key=lambda value: (value != reference, value)):
                cells = [setting, f"{value}{' (reference)' * (value == reference)}", str(tried.count(value))]
                for metric in TESTED_METRICS:
                    scores, reference_scores = (
                        _scores(outcomes, setting, choice, metric) for choice in (value, reference)
                    )
                    cells.append(
                        _cell(scores, None if value == reference else p_value(scores, reference_scores, metric))
                    )
                lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def plot(outcomes: Sequence[Outcome], settings: Sequence[str], path: Path) -> None:
    """Save a grid of scatter plots: a column for each setting, a row for each metric and a point for each trial."""
    figure = Figure(figsize=(2.6 * len(settings), 2 * len(OBJECTIVES)), layout="constrained")
    grid = figure.subplots(len(OBJECTIVES), len(settings), sharex="col", sharey="row")
    for metric, row in zip(OBJECTIVES, grid, strict=True):
        measured = [outcome for outcome in outcomes if outcome.scores[metric] is not None]
        row[0].set_ylabel(metric)
        for setting, axes in zip(settings, row, strict=True):
            axes.scatter(
                [outcome.settings[setting] for outcome in measured],
                [outcome.score(metric) for outcome in measured],
                alpha=0.5,
            )
            axes.margins(x=0.3 if setting in CATEGORICAL else 0.08)
    for setting, axes in zip(settings, grid[-1], strict=True):
        axes.set_xlabel(setting)
    figure.savefig(path, dpi=100)
