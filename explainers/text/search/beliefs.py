"""What the frugal search expects of each edit of one text: the surrogate's guess, corrected by that text's answers.

The correction is a Gaussian process. Edits at the same word, and edits that put in similar words, inform one another.
"""

from dataclasses import dataclass

import numpy as np

from explainers.text.records import Edit

# The prior standard deviations of a gain's parts, in units of the spread of the surrogate's gains.
_OF_SLOPE, _OF_SITE, _OF_SITE_SLOPE, _OF_MEANING, _OF_EDIT, _OF_NOISE = 0.4, 1.0, 0.4, 1.0, 0.5, 0.4


@dataclass(eq=False)
class PossibleEdit:
    """An edit that the frugal search may try."""

    edit: Edit
    site: int
    """The rank of the word that it edits."""
    penalty: float
    guess: float
    """The surrogate's estimate of what it adds to the target's log-odds."""
    meaning: np.ndarray
    """The unit embedding of what it puts in, or zeros."""
    fit_is_measured: bool = False
    """Whether `penalty` includes how badly it fits the words beside it."""


class Beliefs:
    """The expected gains of a growing list of edits."""

    def __init__(self) -> None:
        self.edits: list[PossibleEdit] = []
        self._observed: dict[object, dict[PossibleEdit, float]] = {}
        """The gains that were seen, by the draft to which the edits were added."""

    def observe(self, base: object, edit: PossibleEdit, gain: float) -> None:
        self._observed.setdefault(base, {})[edit] = gain

    def gains_at(self, base: object) -> dict[PossibleEdit, float]:
        return self._observed.get(base, {})

    def largest_gains(self) -> dict[PossibleEdit, float]:
        """The most that each edit was seen to gain, for those that gained anything."""
        seen = (entry for observed in self._observed.values() for entry in observed.items())
        return {edit: gain for edit, gain in sorted(seen, key=lambda entry: entry[1]) if gain > 0}

    def expected(self, edits: list[PossibleEdit]) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of each edit's gain, in units that only compare edits."""
        unit = float(np.std([edit.guess for edit in self.edits])) or 1.0
        wanted, seen, gains = _Features(edits, unit), list[PossibleEdit](), list[float]()
        for observed in self._observed.values():
            # A classifier moves more near its boundary, so the gains at each draft are scaled on their own.
            if size := np.linalg.norm([*observed.values()]):
                usual = np.linalg.norm([max(abs(edit.guess) / unit, 1) for edit in observed])
                seen += observed
                gains += [float(gain * usual / size) for gain in observed.values()]
        variances = (_OF_SLOPE**2 + _OF_SITE_SLOPE**2) * wanted.guesses**2 + _OF_SITE**2 + _OF_MEANING**2 + _OF_EDIT**2
        if not seen:
            return wanted.guesses, np.sqrt(variances)
        known = _Features(seen, unit)
        between = wanted.covariances(known)
        weights = np.linalg.solve(known.covariances(known) + _OF_NOISE**2 * np.eye(len(seen)), between.T).T
        explained = (weights * between).sum(axis=1)
        return wanted.guesses + weights @ (gains - known.guesses), np.sqrt((variances - explained).clip(0))


class _Features:
    """Some edits as arrays."""

    def __init__(self, edits: list[PossibleEdit], unit: float) -> None:
        self.guesses = np.array([edit.guess for edit in edits]) / unit
        self.sites, self.ids = np.array([edit.site for edit in edits]), np.array(list(map(id, edits)))
        self.meanings = np.array([edit.meaning for edit in edits])

    def covariances(self, other: "_Features") -> np.ndarray:
        slopes, same_site = np.outer(self.guesses, other.guesses), self.sites[:, None] == other.sites
        return (
            _OF_SLOPE**2 * slopes
            + same_site * (_OF_SITE**2 + _OF_SITE_SLOPE**2 * slopes)
            + _OF_MEANING**2 * self.meanings @ other.meanings.T
            + _OF_EDIT**2 * (self.ids[:, None] == other.ids)
        )
