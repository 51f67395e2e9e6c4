"""A warning for a model whose predictions do not fit the labels, as when it is given its inputs in a wrong form."""

import random
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from datamodules.labels import name_key
from datamodules.messages import WarnOnce, listed
from explainers.core.classes import Decision
from explainers.core.records import AnyRow
from explainers.core.runtime.batching import answers_despite_failures

_LEAST_INPUTS = 20
_SMALL_SAMPLE, _FULL_SAMPLE, _MOST_DRAWN = 24, 200, 2000
_GOOD_KAPPA, _POOR_KAPPA = 0.6, 0.2
_SIGNIFICANT = 0.01
_LEAST_GAIN = 0.1
_GAIN_FOR_EACH_CLASS = 3
"""The inputs that a new order must gain for each class it moves. With fewer, some order would fit better by chance."""


class LabelCheck:
    """Compares a model's predictions with labels, and warns at most once. A label that names no class is ignored."""

    def __init__(self, classes: Sequence[str], decision: Decision, flag: str = "--classifier") -> None:
        self.classes, self.decision = classes, decision
        self.model = "The classifier" if flag == "--classifier" else flag
        self._numbers = {name_key(name): number for number, name in enumerate(classes)}
        self._warn_once = WarnOnce()

    def on_sample(
        self, rows: Sequence[AnyRow], classify: Callable[[Sequence[AnyRow]], list[list[float] | None]], plural_noun: str
    ) -> None:
        """Check a few labelled rows, and more unless those are clearly fine. The warning calls them `plural_noun`."""
        drawn = (rows[place] for place in random.Random(0).sample(range(len(rows)), min(len(rows), _MOST_DRAWN)))
        sample = list(islice((row for row in drawn if name_key(row.label or "") in self._numbers), _FULL_SAMPLE))
        if self._warn_once.topics or len(sample) < _LEAST_INPUTS or len({row.label for row in sample}) < 2:
            return
        pairs: list[tuple[str | None, int]] = []
        for batch in (sample[:_SMALL_SAMPLE], sample[_SMALL_SAMPLE:]):
            answers = zip(batch, answers_despite_failures(classify, batch) if batch else (), strict=True)
            pairs += [(row.label, self.decision.top_two(answer)[0]) for row, answer in answers if answer]
            if _kappa(self._confusion(pairs)[1]) >= _GOOD_KAPPA:
                return
        self.on_predictions(pairs, plural_noun)

    def on_predictions(self, pairs: Sequence[tuple[str | None, int]], plural_noun: str) -> None:
        """Warn if another order of the class names fits the labels far better, or if chance fits them as well."""
        seen, confusion = self._confusion(pairs)
        count, right = int(confusion.sum()), int(confusion.trace())
        if self._warn_once.topics or count < _LEAST_INPUTS or confusion.any(axis=1).sum() < 2:
            return
        from scipy.optimize import linear_sum_assignment
        from scipy.special import bdtrc

        # Among equally good orders, the one that moves the fewest names wins.
        places, best = linear_sum_assignment(confusion.T + np.eye(len(seen)) / (2 * len(seen)), maximize=True)
        gain, moved = confusion[best, places].sum() - right, (best != places).sum()
        if gain >= max((count - right) / 2, _LEAST_GAIN * count, _GAIN_FOR_EACH_CLASS * moved):
            renamed = dict(zip(seen.tolist(), seen[best].tolist(), strict=True))
            order = listed(self.classes[renamed.get(number, number)] for number in range(len(self.classes)))
            diagnosis = f"but {(right + gain) / count:.0%} with its classes in the order {order}. "
            diagnosis += "The class order is probably wrong. Give it with --labels."
        elif _kappa(confusion) < _POOR_KAPPA and bdtrc(right - 1, count, _chance(confusion)) > _SIGNIFICANT:
            diagnosis = f"which is no better than chance ({_chance(confusion):.0%}). "
            diagnosis += "Unless the model is poor, its preprocessing or its class order is wrong."
        else:
            return
        self._warn_once(f"{self.model} gets {right / count:.0%} of {count:,} labelled {plural_noun} right, {diagnosis}")

    def _confusion(self, pairs: Sequence[tuple[str | None, int]]) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the classes that occur, and their (labels, predictions) confusion matrix."""
        numbered = [(self._numbers.get(name_key(label or ""), -1), predicted) for label, predicted in pairs]
        seen, places = np.unique(np.array([pair for pair in numbered if pair[0] >= 0], int), return_inverse=True)
        confusion = np.zeros((len(seen), len(seen)))
        np.add.at(confusion, tuple(places.reshape(-1, 2).T), 1)
        return seen, confusion


def _chance(confusion: np.ndarray) -> float:
    """The accuracy of these predictions if they were shuffled."""
    return float(confusion.sum(axis=0) @ confusion.sum(axis=1) / max(1, confusion.sum()) ** 2)


def _kappa(confusion: np.ndarray) -> float:
    """Cohen's kappa: 0 by chance, and 1 if every prediction is right."""
    chance = _chance(confusion)
    return float((confusion.trace() / max(1, confusion.sum()) - chance) / max(1 - chance, 1e-9))
