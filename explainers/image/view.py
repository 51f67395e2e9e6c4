"""How images appear in the report, TensorBoard and exports."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from datamodules.messages import log, printable
from explainers.core.runtime.batching import chunks
from explainers.image.drawing import LARGEST_SMALL_SIDE, MOST_ROWS, change_map, contact_sheet, data_url, outlined
from explainers.image.findings import ImageFindings
from explainers.image.records import ImageCounterfactual, ImageExplanation, Picture
from explainers.reports.view import Direction, Records, View

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

_ROWS_OF_A_SHEET = 5
_PATH_SIDE = 156


class ImageView(View[ImageExplanation]):
    noun = ImageExplanation.noun
    package = "explainers.image"
    most_examples = 1_000
    size_name = "pixel_change"

    def columns(self, first: ImageExplanation) -> dict[str, type]:
        return {
            "orig_image": str,
            "gen_image": str,
            "guide": str,
            "weight": float,
            "mask": str,
            "area": float,
            "guide_id": str,
            "other_guide_ids": str,
        }

    def cells(self, explanation: ImageExplanation, found: ImageCounterfactual | None) -> dict[str, object]:
        names = ("guide", "weight", "mask", "area", "guide_id")
        if found is None:
            return {"orig_image": explanation.image}
        details = {name: getattr(found, name) for name in names} | {
            "other_guide_ids": "; ".join(found.other_guide_ids) or None
        }
        return {"orig_image": explanation.image, "gen_image": found.image} | details

    def example(self, explanation: ImageExplanation) -> dict[str, object]:
        return {
            "image": None if explanation.image is None else data_url(explanation.image),
            "photograph": explanation.image is not None and max(explanation.image.shape) > LARGEST_SMALL_SIDE,
            "results": [_result(explanation.image, found) for found in explanation.counterfactuals],
        }

    def best_only(self, explanation: ImageExplanation) -> ImageExplanation:
        best = explanation.counterfactuals[0]
        return replace(
            explanation,
            counterfactuals=(
                ImageCounterfactual(best.image, best.probability, area=best.area, guide_id=best.guide_id),
            ),
        )

    def size(self, explanation: ImageExplanation) -> float:
        """Return the mean absolute change of the pixels in the best counterfactual."""
        return float(abs(explanation.counterfactuals[0].image - explanation.image).mean())

    def findings(self, run: Records[ImageExplanation], directions: Collection[Direction]) -> ImageFindings:
        findings = ImageFindings(directions)
        for explanation in run.explanations():
            if explanation.counterfactuals:
                findings.add(run.load_files(self.best_only(explanation)))
        return findings

    def add_findings(self, writer: "SummaryWriter", findings: ImageFindings, step: int) -> None:
        if findings.by_regions:
            writer.add_image("counterfactuals/where_changes_fall", findings.all.heat, step)
            for cluster in findings.clusters:
                writer.add_image(f"alike_spots/{printable(cluster.name)}", findings.side_by_side(cluster), step)

    def add_examples(self, writer: "SummaryWriter", examples: Sequence[ImageExplanation], step: int) -> None:
        with_image = (explanation for explanation in examples if explanation.image is not None)
        for sheet, rows in enumerate(chunks(with_image, _ROWS_OF_A_SHEET), start=1):
            pixels = np.array(contact_sheet(rows))
            writer.add_image(f"counterfactuals/examples_{sheet}", pixels, step, dataformats="HWC")

    def save_overview(self, explanations: Iterable[ImageExplanation], findings: ImageFindings, folder: Path) -> None:
        if shown := list(
            islice((explanation for explanation in explanations if explanation.status != "skipped"), MOST_ROWS)
        ):
            path = folder / "contact_sheet.png"
            contact_sheet(shown).save(path)
            log.info("The contact sheet is %s.", path)


def _result(query: Picture, found: ImageCounterfactual) -> dict[str, object]:
    """Return the data from which the report's script draws one counterfactual."""
    semifactual = found.semifactual and found.semifactual.image
    if found.area is None:
        pictures = {
            "semi-factual": semifactual,
            "counterfactual": found.image,
            "change": change_map(query, found.image),
        }
    else:
        regions = f"regions: {found.area:.0%} of the area"
        pictures = {regions: outlined(query, found.image), "guide": found.guide, "semi-factual": semifactual}
    return {
        "weight": found.weight,
        "lenders": found.lenders,
        "after": None if found.area is None else data_url(found.image),
        "pictures": [(name, data_url(picture)) for name, picture in pictures.items() if picture is not None],
        "path": None if found.path is None else data_url(found.path, _PATH_SIDE, len(found.path_probabilities)),
        "along": found.path_probabilities,
    }
