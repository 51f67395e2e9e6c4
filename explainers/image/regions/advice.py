"""The feature model's opinion of where a picture speaks for the target class. The classifier alone decides."""

from collections.abc import Sequence

import torch

from explainers.image.method import ImageQuery
from explainers.image.regions.blending import COLOUR, MARKS, Blend, Guide, cells_of
from explainers.image.regions.features import PATCHES
from explainers.image.regions.geometry import blurred, centres, resized, sampled
from explainers.image.regions.library import Library
from explainers.image.regions.segments import Segments

_PIECES = 9
"""Of a mixed guide."""


class Adviser:
    def __init__(self, library: Library, query: ImageQuery, patches: torch.Tensor, parts: torch.Tensor) -> None:
        """`patches` and `parts` are the query's."""
        self.model, self.query, self.parts = library.model, query, parts
        self.direction = library.evidence(query.source, query.target).to(patches.device)
        self.own = self._evidence(patches)
        self.of_marks: dict[Guide, torch.Tensor] = {}

    def reviewed(self, guides: Sequence[Guide]) -> list[Guide]:
        """Those whose marks speak most for the target come first. Their results transfer better."""
        return sorted(guides, key=lambda guide: -float(self._of_marks(guide).mean()))

    def mixed(self, guide: Guide, helpers: Sequence[Guide]) -> Guide:
        """In the guide's colours, each piece of the picture has the detail of whichever speaks most for the target."""
        pixels, every = self.query.pixels, [guide, *helpers]
        blends = [Blend(pixels, one.pixels, self.query.kept) for one in every]
        pieces = torch.stack(Segments(pixels, self.parts).split(blends[0].whole(MARKS), _PIECES))[:, MARKS].float()
        evidence = torch.stack([self._of_marks(one) for one in every])
        best = (pieces.flatten(1) @ evidence.flatten(1).T).argmax(dim=1)
        if not best.any():
            return guide
        shares = pieces.new_zeros(len(every), *pieces.shape[1:]).index_add_(0, best, pieces)
        picture = pixels + blends[0].layers[COLOUR]
        for blend, share in zip(blends, resized(blurred(shares, 1), pixels.shape[1:]), strict=True):
            picture.addcmul_(blend.layers.sum(dim=0) - blend.layers[COLOUR], share)
        others = {str(one.id) for number, one in enumerate(every) if number in best} - {guide.id}
        return Guide(picture.round_().clamp_(0, 255).byte(), guide.id, tuple(sorted(others)))

    def promise(self, guide: Guide) -> torch.Tensor:
        """(h, w): how much more than the query the guide speaks for the target at each cell, as a standard score."""
        gain = self._evidence(self.model.patches([guide.pixels])[0]) - self.own
        return (gain - gain.mean()) / (gain.std(correction=0) + 1e-8)

    def _of_marks(self, guide: Guide) -> torch.Tensor:
        if guide not in self.of_marks:
            marks = Blend(self.query.pixels, guide.pixels, self.query.kept).marked()
            self.of_marks[guide] = self._evidence(self.model.patches([marks])[0])
        return self.of_marks[guide]

    def _evidence(self, patches: torch.Tensor) -> torch.Tensor:
        """(h, w). A picture is described by its patches' mean, so the discriminant splits among them."""
        scores = (patches @ self.direction / patches.mean(dim=0).norm()).view(1, PATCHES, PATCHES)
        height, width = cells_of(self.query.pixels)
        return sampled(scores, centres(height, width, patches.device))[0]
