"""What a run over images shows as a whole: its mean changes, and the changed spots that look alike."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import ImageFilter

from explainers.image.changes import Picture
from explainers.image.drawing import LARGEST_SMALL_SIDE, as_image, change_map, heat_map, shrunk, stretched
from explainers.image.records import ImageExplanation
from explainers.reports.view import Direction, Group

SIDE = 112
"""Pictures are compared as squares of this many pixels."""
_CROP = 20
_SPOTS_PER_RESULT, _LEAST_CHANGE = 2, 10
_LEAST_CORRELATION, _MOST_OFFSET = 0.85, 0.05
"""Two spots are the same if they correlate at least this much, and are at most this share of a side apart."""
_LEAST_PICTURES, _LEAST_SHARE = 4, 0.2
_MOST_SHOWN = 8


@dataclass(frozen=True)
class Spot:
    """A small square that a counterfactual changed, as it looks in one of the two classes."""

    number: int
    """The number of the explanation's record."""
    origin: str
    """The id of the picture that it comes from. One guide may supply the same spot to many queries."""
    position: tuple[float, float]
    """The position of its centre, down and across, from 0 to 1."""
    crop: Picture
    other_crop: Picture
    """The same square in the other class."""


@dataclass(frozen=True)
class SpotCluster:
    """The spots of one class that are most like each other."""

    name: str
    spots: list[Spot]
    results: int
    """The number of counterfactuals that leave or reach the class."""
    repeated: int
    """How many of those change the same spot at the same position. It is 0 unless several pictures have it."""
    numbers: frozenset[int]
    """The numbers of the records behind the cluster: all that repeat the spot if it stands out, or else those shown."""

    @property
    def stands_out(self) -> bool:
        """Whether the spot is repeated so often that the classifier may be using it as a shortcut."""
        return self.repeated >= _LEAST_SHARE * self.results

    @property
    def where(self) -> str:
        """The position of the first spot in words, such as "top left"."""
        down, across = (min(2, int(3 * share)) for share in self.spots[0].position)
        return " ".join(filter(None, (("top", "", "bottom")[down], ("left", "", "right")[across]))) or "centre"


def spots_of(number: int, explanation: ImageExplanation) -> tuple[list[Spot], list[Spot]]:
    """Return the most changed spots of the best counterfactual, as they look before and after the change."""
    found = explanation.counterfactuals[0]
    before, after = (stretched(picture, SIDE, SIDE) for picture in (explanation.image, found.image))
    change = as_image(abs(after - before).max(axis=0, keepdims=True))
    strength = np.array(change.filter(ImageFilter.GaussianBlur(_CROP / 6)))
    in_source: list[Spot] = []
    in_target: list[Spot] = []
    while len(in_source) < _SPOTS_PER_RESULT and strength.max() >= _LEAST_CHANGE:
        down, across = map(int, np.unravel_index(strength.argmax(), strength.shape))
        top, left = (min(max(0, centre - _CROP // 2), SIDE - _CROP) for centre in (down, across))
        old, new = (picture[:, top : top + _CROP, left : left + _CROP].copy() for picture in (before, after))
        in_source.append(Spot(number, explanation.id, (down / SIDE, across / SIDE), old, new))
        in_target.append(Spot(number, found.guide_id or explanation.id, (down / SIDE, across / SIDE), new, old))
        strength[max(0, down - _CROP) : down + _CROP, max(0, across - _CROP) : across + _CROP] = 0
    return in_source, in_target


def cluster_spots(name: str, spots: Sequence[Spot], results: int) -> SpotCluster:
    """Return the spots around the most repeated one or, if none stands out, around the one most like others."""
    crops = np.stack([stretched(spot.crop, _CROP // 2, _CROP // 2) for spot in spots])
    crops = (crops - crops.mean(axis=(2, 3), keepdims=True)).reshape(len(spots), -1)
    crops /= np.linalg.norm(crops, axis=1, keepdims=True) + 0.02  # This keeps blank squares from matching.
    similarity, positions = crops @ crops.T, np.array([spot.position for spot in spots])
    repeats = (similarity >= _LEAST_CORRELATION) & (abs(positions[:, None] - positions).max(axis=2) <= _MOST_OFFSET)

    def origins(row: int) -> int:
        return len({spots[other].origin for other in np.flatnonzero(repeats[row]).tolist()})

    repeated = origins(centre := max(range(len(spots)), key=origins)) >= _LEAST_PICTURES
    members = np.flatnonzero(repeats[centre]).tolist() * repeated
    numbers = frozenset(spots[other].number for other in members)
    if not (stands_out := len(numbers) >= _LEAST_SHARE * results):
        centre, members = int(np.sort(similarity, axis=1)[:, -_MOST_SHOWN:].sum(axis=1).argmax()), [*range(len(spots))]
    by_origin: dict[str, Spot] = {}
    for other in [centre, *sorted(members, key=lambda other: -similarity[centre, other])]:
        by_origin.setdefault(spots[other].origin, spots[other])
    shown = list(by_origin.values())[:_MOST_SHOWN]
    return SpotCluster(
        name, shown, results, len(numbers), numbers if stands_out else frozenset(spot.number for spot in shown)
    )


_MOST_RESULTS_COMPARED = 500
"""The most counterfactuals whose spots are compared for each class."""
_MOST_CLASSES_SHOWN = 4
_HEAT_MAP_SIDE = 32
VISIBLE_BACKGROUND = 0.002
"""A background counts as changed if more than this share of the picture changed in it."""


def background_groups(explanation: ImageExplanation) -> Iterator[Group]:
    """The report's groups that say what the best counterfactual did to the background."""
    for best in explanation.counterfactuals[:1]:
        yield from [("background changed",)] * ((best.background_area or 0) > VISIBLE_BACKGROUND)
        yield from [("no subject",)] * (best.subject_area == 0)


class MeanPictures:
    """The running means of queries and of their counterfactuals, in the shape of the first query."""

    def __init__(self) -> None:
        self.images = 0
        self.query: Picture = 0
        self.counterfactual: Picture = 0
        self.change_density: Picture = 0
        """A map of where the changes fall. Each counterfactual adds a total of one, however large its change."""

    def add(self, explanation: ImageExplanation) -> None:
        size = (self.query if self.images else shrunk(explanation.image, LARGEST_SMALL_SIDE)).shape[1:]
        query, counterfactual = (
            stretched(picture, *size) for picture in (explanation.image, explanation.counterfactuals[0].image)
        )
        change = shrunk(abs(counterfactual - query).max(axis=0, keepdims=True), _HEAT_MAP_SIDE)[0]
        self.images += 1
        self.query += (query - self.query) / self.images
        self.counterfactual += (counterfactual - self.counterfactual) / self.images
        self.change_density += change / max(change.sum(), 1e-6)

    @property
    def change(self) -> Picture:
        return change_map(self.query, self.counterfactual)

    @property
    def heat(self) -> Picture:
        return heat_map(self.change_density)


class ImageFindings:
    """The mean pictures and the changed spots of a run, collected one explanation at a time."""

    def __init__(self, directions: Collection[Direction]) -> None:
        self.all, self._means = MeanPictures(), {direction: MeanPictures() for direction in directions}
        self.by_regions = False
        self.counts: Counter[Group] = Counter()
        self._areas = np.zeros(2)
        self._spots: dict[str, list[Spot]] = defaultdict(list)
        self._results: Counter[str] = Counter()

    def add(self, number: int, explanation: ImageExplanation) -> None:
        """Add the best counterfactual of the record with this number."""
        best = explanation.counterfactuals[0]
        self.counts.update(background_groups(explanation))
        if best.background_area is not None:
            self._areas += np.array([best.background_area, best.area])
        direction = str(explanation.prediction), str(explanation.target)
        self.all.add(explanation)
        if direction in self._means:
            self._means[direction].add(explanation)
        if best.area is not None:
            self.by_regions = True
            for name, spots in zip(direction, spots_of(number, explanation), strict=True):
                if self._results[name] < _MOST_RESULTS_COMPARED:
                    self._results[name] += 1
                    self._spots[name] += spots

    @property
    def background_share(self) -> float | None:
        """The share of all changed pixels that lie in a background, or None if no picture has a clear subject."""
        return float(self._areas[0] / self._areas[1]) if self._areas[1] else None

    @property
    def too_few(self) -> list[str]:
        """The classes that too few results leave or reach for a repeated spot to show."""
        return [name for name, count in self._results.items() if count < _LEAST_PICTURES]

    @property
    def could_show_a_shortcut(self) -> bool:
        return len(self.too_few) < len(self._results)

    @property
    def means(self) -> dict[Direction, MeanPictures]:
        return {direction: mean for direction, mean in self._means.items() if mean.images}

    @cached_property
    def clusters(self) -> list[SpotCluster]:
        """The spot clusters to show: first those that stand out, and then those of the commonest classes."""
        clusters = [
            cluster_spots(name, spots, self._results[name]) for name, spots in self._spots.items() if len(spots) > 1
        ]
        clusters.sort(key=lambda cluster: (-cluster.repeated * cluster.stands_out, -cluster.results))
        return clusters[:_MOST_CLASSES_SHOWN]

    @staticmethod
    def side_by_side(cluster: SpotCluster) -> Picture:
        """Draw each spot as it looks in the cluster's class, above its look in the other class."""
        pairs = (np.concatenate([spot.crop, spot.other_crop], axis=1) for spot in cluster.spots)
        return np.concatenate([np.pad(pair, ((0, 0), (0, 0), (0, 1)), constant_values=1) for pair in pairs], axis=2)
