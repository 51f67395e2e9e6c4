"""One picture of a run's first image explanations."""

from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from datamodules.messages import printable
from explainers.image.records import ImageExplanation, Picture
from explainers.image.views.drawing import LARGEST_SMALL, as_image, change_map, outlined

MOST_ROWS = 20

_ALONG_A_PATH = ("query", "semi-factual", "counterfactual", "lambda = 0.5", "guide", "change")
_BY_REGIONS = ("query", "semi-factual", "counterfactual", "regions", "guide", "change")
_ROWS_PER_BLOCK = 10
_SMALL_CELL, _LARGE_CELL, _GAP, _CAPTION, _HEADER = 84, 160, 8, 124, 44


def _pictures(explanation: ImageExplanation, cell: int) -> list[Picture]:
    if not explanation.counterfactuals:
        return [explanation.image]
    best = explanation.counterfactuals[0]
    semifactual = best.semifactual.image if best.semifactual else None
    fourth = best.midpoint if best.area is None else outlined(explanation.image, best.image, cell)
    return [explanation.image, semifactual, best.image, fourth, best.guide, change_map(explanation.image, best.image)]


def _caption(explanation: ImageExplanation) -> list[str]:
    outcome = [f"p = {best.probability:.2f}" for best in explanation.counterfactuals[:1]] or ["not found"]
    lender = [_lent_by(*best.lenders) for best in explanation.counterfactuals[:1] if best.lenders]
    return [_end(explanation.id), f"from {explanation.prediction}", f"to {explanation.target}", *outcome, *lender]


def _lent_by(first: str, *others: str) -> str:
    return f"by {_end(first, 11)} +{len(others)}" if others else f"by {_end(first, 14)}"


def _end(name: str, most: int = 17) -> str:
    return name if len(name) <= most else "..." + name[3 - most :]


def _enlarged(picture: Picture, cell: int) -> Image.Image:
    image = as_image(picture)
    scale = cell / max(image.size)
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    return image.resize(size, Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.LANCZOS)


def contact_sheet(explanations: Sequence[ImageExplanation]) -> Image.Image:
    """For explanations with their pictures in memory. A cell is empty where the method has no such picture."""
    cell = _LARGE_CELL if max(max(one.image.shape) for one in explanations) > LARGEST_SMALL else _SMALL_CELL
    by_regions = any(found.area is not None for one in explanations for found in one.counterfactuals)
    titles = _BY_REGIONS if by_regions else _ALONG_A_PATH
    width = _CAPTION + len(titles) * (cell + _GAP) + 2 * _GAP
    blocks = [explanations[start : start + _ROWS_PER_BLOCK] for start in range(0, len(explanations), _ROWS_PER_BLOCK)]
    sheet = Image.new("RGB", (len(blocks) * width, _HEADER + len(blocks[0]) * (cell + _GAP)), "#eeeeee")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    draw.text(
        (_GAP, 4), "p is the target's probability. In the change, blue is brighter and orange darker.", "#555", font
    )
    for block, rows in enumerate(blocks):
        lefts = [block * width + _CAPTION + column * (cell + _GAP) for column in range(len(titles))]
        for left, title in zip(lefts, titles, strict=True):
            draw.text((left + cell / 2, _HEADER - 6), title, "black", font, anchor="ms")
        for row, explanation in enumerate(rows):
            top = _HEADER + row * (cell + _GAP)
            caption = "\n".join(printable(" ".join(line.split()))[:17] for line in _caption(explanation))
            draw.text((block * width + _GAP, top + 2), caption, "black", font)
            for left, picture in zip(lefts, _pictures(explanation, cell), strict=False):
                if picture is not None:
                    sheet.paste(_enlarged(picture, cell), (left, top))
    return sheet
