"""The paper's study of the settings (sections 4.4 and 7.2), kept in an SQLite file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import optuna
from optuna.trial import TrialState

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
