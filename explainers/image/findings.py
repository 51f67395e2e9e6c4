"""What a run over images shows as a whole: its mean changes, and the changed spots that look alike."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import ImageFilter

from explainers.image.drawing import LARGEST_SMALL, as_image, change_map, heat_map, shrunk, stretched
from explainers.image.records import ImageExplanation, Picture
from explainers.reports.view import Direction

SIDE = 112
"""Pictures are compared as squares of this many pixels."""
_CROP = 20
_SPOTS_PER_RESULT, _LEAST_CHANGE = 2, 10
_ALIKE, _NEAR = 0.85, 0.05
"""A correlation, and a share of the side."""
_LEAST_PICTURES, _LEAST_SHARE = 4, 0.2
_MOST_SHOWN = 8


@dataclass(frozen=True)
class Spot:
    """A small square of a result, as it looks in one of the two classes."""

    id: str
    origin: str
    """The picture that it comes from. One guide may lend the same spot to many queries."""
    place: tuple[float, float]
    """Down and across, from 0 to 1."""
    look: Picture
    otherwise: Picture
    """The same square in the other class."""


@dataclass(frozen=True)
class Alike:
    """The spots of one class that are most like each other."""

    name: str
    spots: list[Spot]
    results: int
    """Those that leave or reach the class."""
    repeated: int
    """Of them, those that change what looks the same, at the same place, in many pictures."""

    @property
    def stands_out(self) -> bool:
        return self.repeated >= _LEAST_SHARE * self.results

    @property
    def where(self) -> str:
        down, across = (min(2, int(3 * share)) for share in self.spots[0].place)
        return " ".join(filter(None, (("top", "", "bottom")[down], ("left", "", "right")[across]))) or "centre"


def spots_of(one: ImageExplanation) -> tuple[list[Spot], list[Spot]]:
    """As they look in the predicted class, and in the target."""
    found = one.counterfactuals[0]
    before, after = (stretched(picture, SIDE, SIDE) for picture in (one.image, found.image))
    change = as_image(abs(after - before).max(axis=0, keepdims=True))
    strength = np.array(change.filter(ImageFilter.GaussianBlur(_CROP / 6)))
    left: list[Spot] = []
    taken: list[Spot] = []
    while len(left) < _SPOTS_PER_RESULT and strength.max() >= _LEAST_CHANGE:
        down, across = map(int, np.unravel_index(strength.argmax(), strength.shape))
        top, side = (min(max(0, centre - _CROP // 2), SIDE - _CROP) for centre in (down, across))
        old, new = (picture[:, top : top + _CROP, side : side + _CROP].copy() for picture in (before, after))
        left.append(Spot(one.id, one.id, (down / SIDE, across / SIDE), old, new))
        taken.append(Spot(one.id, found.guide_id or one.id, (down / SIDE, across / SIDE), new, old))
        strength[max(0, down - _CROP) : down + _CROP, max(0, across - _CROP) : across + _CROP] = 0
    return left, taken


def most_alike(name: str, spots: Sequence[Spot], results: int) -> Alike:
    looks = np.stack([stretched(spot.look, _CROP // 2, _CROP // 2) for spot in spots])
    looks = (looks - looks.mean(axis=(2, 3), keepdims=True)).reshape(len(spots), -1)
    looks /= np.linalg.norm(looks, axis=1, keepdims=True) + 0.02  # Blank squares are like nothing.
    likeness, places = looks @ looks.T, np.array([spot.place for spot in spots])
    repeats = (likeness >= _ALIKE) & (abs(places[:, None] - places).max(axis=2) <= _NEAR)

    def origins(row: int) -> int:
        return len({spots[other].origin for other in np.flatnonzero(repeats[row]).tolist()})

    repeated = origins(centre := max(range(len(spots)), key=origins)) >= _LEAST_PICTURES
    count = len({spots[other].id for other in np.flatnonzero(repeats[centre]).tolist()}) * repeated
    if count < _LEAST_SHARE * results:
        centre = int(np.sort(likeness, axis=1)[:, -_MOST_SHOWN:].sum(axis=1).argmax())
    by_origin: dict[str, Spot] = {}
    for other in [centre, *np.argsort(-likeness[centre], kind="stable")]:
        by_origin.setdefault(spots[other].origin, spots[other])
    return Alike(name, list(by_origin.values())[:_MOST_SHOWN], results, count)


_MOST_RESULTS_COMPARED = 500
"""For each class."""
_MOST_CLASSES_SHOWN = 4
_PLACES = 32


class MeanPictures:
    """In the shape of the first."""

    def __init__(self) -> None:
        self.images = 0
        self.query: Picture = 0
        self.counterfactual: Picture = 0
        self.places: Picture = 0
        """Each result's change counts as one, however large it is."""

    def add(self, one: ImageExplanation) -> None:
        size = (self.query if self.images else shrunk(one.image, LARGEST_SMALL)).shape[1:]
        query, found = (stretched(picture, *size) for picture in (one.image, one.counterfactuals[0].image))
        change = shrunk(abs(found - query).max(axis=0, keepdims=True), _PLACES)[0]
        self.images += 1
        self.query += (query - self.query) / self.images
        self.counterfactual += (found - self.counterfactual) / self.images
        self.places += change / max(change.sum(), 1e-6)

    @property
    def change(self) -> Picture:
        return change_map(self.query, self.counterfactual)

    @property
    def heat(self) -> Picture:
        return heat_map(self.places)


class ImageFindings:
    def __init__(self, directions: Collection[Direction]) -> None:
        self.all, self._means = MeanPictures(), {direction: MeanPictures() for direction in directions}
        self.by_regions = False
        self._spots: dict[str, list[Spot]] = defaultdict(list)
        self._results: Counter[str] = Counter()

    def add(self, one: ImageExplanation) -> None:
        direction = str(one.prediction), str(one.target)
        self.all.add(one)
        if direction in self._means:
            self._means[direction].add(one)
        if one.counterfactuals[0].area is not None:
            self.by_regions = True
            for name, spots in zip(direction, spots_of(one), strict=True):
                if self._results[name] < _MOST_RESULTS_COMPARED:
                    self._results[name] += 1
                    self._spots[name] += spots

    @property
    def means(self) -> dict[Direction, MeanPictures]:
        return {direction: mean for direction, mean in self._means.items() if mean.images}

    @cached_property
    def alike(self) -> list[Alike]:
        """Those that stand out come first, and then the commonest classes."""
        groups = [most_alike(name, spots, self._results[name]) for name, spots in self._spots.items() if len(spots) > 1]
        groups.sort(key=lambda one: (-one.repeated * one.stands_out, -one.results))
        return groups[:_MOST_CLASSES_SHOWN]

    @staticmethod
    def side_by_side(group: Alike) -> Picture:
        """Each spot as it looks in the group's class, above its look in the other class."""
        pairs = (np.concatenate([spot.look, spot.otherwise], axis=1) for spot in group.spots)
        return np.concatenate([np.pad(pair, ((0, 0), (0, 0), (0, 1)), constant_values=1) for pair in pairs], axis=2)
