"""The paper's study of the settings (sections 4.4 and 7.2), kept in an SQLite file, with its tables and plots."""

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
_WORST = {"success": 0.0, "similarity": -1.0, "diversity": 0.0, "sparsity": 1.0}


@dataclass(frozen=True)
class Outcome:
    """Of one trial."""

    settings: dict[str, Any]
    scores: dict[str, float | None]
    """None where too little was found to measure one."""

    def score(self, name: str) -> float:
        value = self.scores[name]
        return _WORST[name] if value is None else value


@dataclass(frozen=True)
class Space:
    """The choices that depend on the user's models. The ranges are the paper's."""

    importances: Sequence[str]
    distances: Sequence[str]
    mask_models: Sequence[str]

    def suggest(self, trial: optuna.Trial, importance: str | None) -> dict[str, Any]:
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
    """One process at a time may hold it."""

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
        return [Outcome(**trial.user_attrs) for trial in self.study.get_trials(states=[TrialState.COMPLETE])]

    def run(
        self, score: Callable[[Mapping[str, Any]], dict[str, float | None]], trials: int, shap_trials: int
    ) -> Iterator[Outcome]:
        """Go on until there are so many trials. SHAP is too slow to search over, so it gets trials of its own."""
        for importance, wanted in ((None, trials), ("shap", shap_trials)):
            done = sum((one.settings["importance"] == "shap") == bool(importance) for one in self.outcomes())
            for _ in range(done, wanted):
                # Seeded for each trial, so that a resumed study does not draw its first settings again.
                self.study.sampler = optuna.samplers.TPESampler(seed=(self.seed + len(self.outcomes())) % 2**32)
                trial = self.study.ask()
                settings = self.space.suggest(trial, importance)
                outcome = Outcome(settings, score(settings))
                for name, value in vars(outcome).items():
                    trial.set_user_attr(name, value)
                self.study.tell(trial, [outcome.score(name) for name in OBJECTIVES])
                yield outcome


def best(outcomes: Sequence[Outcome]) -> Outcome:
    """The most successful; of those the sparsest, and then the most similar."""
    return max(outcomes, key=lambda one: (one.score("success"), -one.score("sparsity"), one.score("similarity")))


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
