"""`--method regions`: retrieve real images of the target class, align them to the query, and let one lend regions."""

from collections.abc import Sequence

import torch

from explainers.core.runtime.batching import run_together
from explainers.image.classifiers.classifier import LoadedImageClassifier
from explainers.image.method import ImageQuery, quantized
from explainers.image.records import ImageCounterfactual
from explainers.image.regions.alignment import Warps, best_poses, refined, with_colour
from explainers.image.regions.blending import Guide
from explainers.image.regions.library import Library, picture_features
from explainers.image.regions.search import FeatureEvidence, ImageScorer, RegionSearch
from explainers.image.settings import ImageSettings

_RETRIEVED = 256
_ALIGNED, _PER_FURTHER_RESULT = 18, 2
_UNMOVED = 2
_LAST_RESORTS = 16


class Regions:
    def __init__(self, classifier: LoadedImageClassifier, library: Library, settings: ImageSettings) -> None:
        self.scorer, self.library, self.settings = ImageScorer(classifier), library, settings

    def failure(self, query: ImageQuery) -> str:
        if not len(self.library.members[query.target]):
            return "No training image has the target class. Add one to --train_data, or choose another --target."
        return (
            "The classifier gives the target class to none of the guides, which are training images of that class. "
            "Check the order of its classes and its preprocessing."
        )

    def search(self, queries: Sequence[ImageQuery]) -> list[list[ImageCounterfactual]]:
        return list(run_together(map(self._search, queries), len(queries)))

    async def _search(self, query: ImageQuery) -> list[ImageCounterfactual]:
        """A query is described and aligned alone, as descent would magnify a batch's rounding."""
        library, count = self.library, self.settings.count
        if not len(library.members[query.target]):
            return []
        patches = library.model.patches([query.pixels])
        (mean,), (parts,) = picture_features(patches, library.axes)
        places, maps = library.nearest(mean, query.target, _RETRIEVED)
        unmoved = [places[one] for one in _best((maps * parts).sum(dim=(1, 2, 3)), _UNMOVED + _LAST_RESORTS)]
        guides = self._aligned(query, parts, places, maps) + self._as_they_are(query, unmoved[:_UNMOVED])
        lending = RegionSearch(
            self.scorer, query, self.settings.confidence, FeatureEvidence(library, query, patches[0], parts)
        )
        found = await lending.search(await lending.ranked(guides), count)
        return found or await lending.search(self._as_they_are(query, unmoved[_UNMOVED:]), count)

    def _aligned(self, query: ImageQuery, parts: torch.Tensor, places: list[int], maps: torch.Tensor) -> list[Guide]:
        fits, poses = best_poses(parts, maps)
        best = _best(fits, _ALIGNED + _PER_FURTHER_RESULT * (self.settings.count - 1))
        pictures = [self.library.pixels(places[one]).to(parts.device) for one in best]
        finer = torch.stack([with_colour(maps[one], pixels) for one, pixels in zip(best, pictures, strict=True)])
        warps = refined(with_colour(parts, query.pixels), finer, poses[best])
        return [
            Guide(quantized(warps[number].of_pixels(pixels, query.pixels)), self.library.rows[places[one]].id)
            for number, (one, pixels) in enumerate(zip(best, pictures, strict=True))
        ]

    def _as_they_are(self, query: ImageQuery, places: list[int]) -> list[Guide]:
        """A model may go by what stands at one place in the picture, which a warp would move."""
        still = Warps.rigid(torch.tensor([[0.0, 0, 0, 0, 1]], device=query.pixels.device))
        pictures = (self.library.pixels(place).to(query.pixels.device) for place in places)
        return [
            Guide(quantized(still.of_pixels(pixels, query.pixels)), self.library.rows[place].id)
            for place, pixels in zip(places, pictures, strict=True)
        ]


def _best(fits: torch.Tensor, count: int) -> list[int]:
    return fits.argsort(descending=True, stable=True)[:count].tolist()
