"""PIECE's model of a class's features: a share of zeros, and a fitted distribution for the other values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

EXCEPTIONAL = 0.05


@dataclass(frozen=True)
class Hurdle:
    theta: float
    """The share of non-zero values."""
    distribution: Any
    """F, a frozen scipy distribution."""

    @classmethod
    def fit(cls, values: NDArray[np.floating]) -> "Hurdle":
        """F is the best of a normal, a gamma and an exponential fit, by the Kolmogorov-Smirnov statistic."""
        active = np.sort(values[values != 0]).astype(np.float64)
        if len(active) == 0:
            return cls(0.0, stats.norm(0, 1))
        fits = [stats.norm(active.mean(), max(active.std(), 1e-9))]
        if active[0] > 0 and active.std() > 1e-4 * active.mean():
            fits += [family(*family.fit(active, floc=0)) for family in (stats.gamma, stats.expon)]
        best = min(fits, key=lambda fit: stats.ks_1samp(active, fit.cdf, method="asymp").statistic)
        return cls(len(active) / len(values), best)

    @property
    def expected(self) -> float:
        return self.theta * float(self.distribution.mean())

    def probability(self, value: float) -> float:
        """Of a value as extreme as this one."""
        if value == 0:
            return 1 - self.theta
        below = float(self.distribution.cdf(value))
        return self.theta * min(below, 1 - below)


def exceptional_changes(
    features: NDArray[np.floating], hurdles: list[Hurdle], weights: NDArray[np.floating]
) -> list[tuple[int, float]]:
    """The features to change and their new values, least probable first. `weights` lead to the target's logit."""
    changes = []
    for place, (value, hurdle) in enumerate(zip(features.tolist(), hurdles, strict=True)):
        probability = hurdle.probability(value)
        # Raising a feature that counts against the target, or lowering one that counts for it, would hurt.
        if probability < EXCEPTIONAL and (hurdle.expected - value) * weights[place] > 0:
            changes.append((probability, place, hurdle.expected))
    return [(place, value) for _, place, value in sorted(changes)]
