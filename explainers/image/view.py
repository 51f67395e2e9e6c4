"""How images appear in the report, TensorBoard and exports."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from datamodules.messages import log, printable
from explainers.core.runtime.batching import chunks
from explainers.image.changes import Picture, dimmed
from explainers.image.drawing import LARGEST_SMALL_SIDE, MOST_ROWS, change_map, contact_sheet, data_url
from explainers.image.findings import ImageFindings, background_groups
from explainers.image.records import ImageCounterfactual, ImageExplanation
from explainers.reports.view import Annotator, Direction, Group, Note, Records, View

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

_ROWS_OF_A_SHEET = 5
_PATH_SIDE, _LARGE_SIDE, _LARGE_QUALITY = 128, 448, 85


class ImageView(View[ImageExplanation]):
    noun = ImageExplanation.noun
    package = "explainers.image"
    most_examples = 1_000
    size_name = "pixel_change"
    audit_sampling = "Each image got a few strengths of each change, and three backgrounds."
    audit_control = "As a control, each subject was also put on backgrounds of its own class."

    def columns(self, first: ImageExplanation) -> dict[str, type]:
        return {
            "orig_image": str,
            "gen_image": str,
            "guide": str,
            "weight": float,
            "mask": str,
            "area": float,
            "background_area": float,
            "guide_id": str,
            "other_guide_ids": str,
        }

    def cells(self, explanation: ImageExplanation, found: ImageCounterfactual | None) -> dict[str, object]:
        names = ("guide", "weight", "mask", "area", "background_area", "guide_id")
        if found is None:
            return {"orig_image": explanation.image}
        details = {name: getattr(found, name) for name in names} | {
            "other_guide_ids": "; ".join(found.other_guide_ids) or None
        }
        return {"orig_image": explanation.image, "gen_image": found.image} | details

    def example(self, explanation: ImageExplanation) -> dict[str, object]:
        return {
            "image": None if explanation.image is None else _large(explanation.image),
            "photograph": explanation.image is not None and max(explanation.image.shape) > LARGEST_SMALL_SIDE,
            "results": [_result(explanation.image, found) for found in explanation.counterfactuals],
        }

    def best_only(self, explanation: ImageExplanation) -> ImageExplanation:
        unneeded = dict.fromkeys(("guide", "semifactual", "midpoint", "path", "mask"))
        return replace(explanation, counterfactuals=(replace(explanation.counterfactuals[0], **unneeded),))  # type: ignore[arg-type]

    def annotators(self, findings: ImageFindings) -> list[Annotator[ImageExplanation]]:
        def notes(number: int, explanation: ImageExplanation) -> list[Note]:
            groups = [("spot", cluster.name) for cluster in findings.clusters if number in cluster.numbers]
            return [Note(groups), Note(groups)]

        return [notes]

    def groups(self, explanation: ImageExplanation) -> Iterable[Group]:
        return background_groups(explanation)

    def size(self, explanation: ImageExplanation) -> float:
        """Return the mean absolute change of the pixels in the best counterfactual."""
        return float(abs(explanation.counterfactuals[0].image - explanation.image).mean())

    def findings(self, run: Records[ImageExplanation], directions: Collection[Direction]) -> ImageFindings:
        findings = ImageFindings(directions)
        for number, explanation in enumerate(run.explanations()):
            if explanation.counterfactuals:
                findings.add(number, run.load_files(self.best_only(explanation)))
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


def _large(picture: Picture) -> str:
    return data_url(picture, _LARGE_SIDE, quality=_LARGE_QUALITY)


def _result(query: Picture, found: ImageCounterfactual) -> dict[str, object]:
    """Return the data from which the report's script draws one counterfactual."""
    if found.area is None:
        pictures = {"what changed: blue is brighter": change_map(query, found.image)}
    else:
        background = f", {found.background_area:.0%} in the background" if (found.background_area or 0) >= 0.005 else ""
        pictures = {
            f"what changed: {found.area:.0%} of the area{background}": dimmed(query, found.image),
            "guide": found.guide,
        }
    pictures["semi-factual"] = found.semifactual and found.semifactual.image
    return {
        "weight": found.weight,
        "sources": found.lenders,
        "after": _large(found.image),
        "pictures": [(name, data_url(picture)) for name, picture in pictures.items() if picture is not None],
        "path": None if found.path is None else data_url(found.path, _PATH_SIDE, len(found.path_probabilities)),
        "along": found.path_probabilities,
        "turn": found.turning_step,
    }
