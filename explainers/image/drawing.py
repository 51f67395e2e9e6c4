"""Pictures for display: smaller copies, maps of a change, and a run's contact sheet."""

import base64
from collections.abc import Sequence
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from datamodules.messages import printable
from datamodules.vision.decoding import to_levels, to_picture
from explainers.core.cards import png_data_url
from explainers.image.changes import Picture, dimmed
from explainers.image.records import ImageExplanation

LARGEST_SMALL_SIDE = 128
"""A picture whose sides have at most this many pixels is shown pixel for pixel."""
_BRIGHTER, _DARKER = np.array([0.1, 0.4, 0.8]), np.array([0.9, 0.4, 0.0])


def as_image(picture: Picture) -> Image.Image:
    return to_picture(to_levels(picture))


def _as_picture(image: Image.Image) -> Picture:
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1) / np.float32(255)


def stretched(picture: Picture, height: int, width: int) -> Picture:
    if picture.shape[1:] == (height, width):
        return picture
    return _as_picture(as_image(picture).resize((width, height), Image.Resampling.BILINEAR))


def shrunk(picture: Picture, side: int, steps: int = 1) -> Picture:
    """Scale a picture down until none of its `steps`, which stand side by side, has a side longer than `side`."""
    height, width = picture.shape[1], picture.shape[2] // steps
    scale = min(1, side / max(height, width))
    return stretched(picture, max(1, round(height * scale)), steps * max(1, round(width * scale)))


def data_url(picture: Picture, side: int = 160, steps: int = 1, quality: int = 75) -> str:
    """Return a picture as a data URL. A photograph becomes a smaller JPEG, because PNGs would bloat the page."""
    if max(picture.shape[1], picture.shape[2] // steps) <= LARGEST_SMALL_SIDE:
        return png_data_url(picture)
    as_image(shrunk(picture, side, steps)).save(file := BytesIO(), "JPEG", quality=quality)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()


def change_map(query: Picture, counterfactual: Picture) -> Picture:
    """Draw a map that is blue where the image grew brighter, orange where it grew darker, and white elsewhere."""
    change = counterfactual - query
    ink = np.where(change.sum(axis=0) >= 0, _BRIGHTER[:, None, None], _DARKER[:, None, None])
    return 1 - np.abs(change).max(axis=0) * (1 - ink)


def heat_map(amounts: Picture) -> Picture:
    """Draw (H, W) amounts from white to orange, with the largest as the darkest."""
    return 1 - amounts / max(amounts.max(), 1e-12) * (1 - _DARKER[:, None, None])


MOST_ROWS = 20

_ALONG_A_PATH = ("input", "semi-factual", "counterfactual", "lambda = 0.5", "guide", "change")
_BY_REGIONS = ("input", "semi-factual", "counterfactual", "what changed", "guide", "change")
_ROWS_PER_BLOCK = 10
_SMALL_CELL, _LARGE_CELL, _GAP, _CAPTION, _HEADER = 84, 160, 8, 124, 44


def _pictures(explanation: ImageExplanation) -> list[Picture]:
    if not explanation.counterfactuals:
        return [explanation.image]
    best = explanation.counterfactuals[0]
    semifactual = best.semifactual.image if best.semifactual else None
    fourth = best.midpoint if best.area is None else dimmed(explanation.image, best.image)
    return [explanation.image, semifactual, best.image, fourth, best.guide, change_map(explanation.image, best.image)]


def _caption(explanation: ImageExplanation) -> list[str]:
    outcome = [f"p = {best.probability:.2f}" for best in explanation.counterfactuals[:1]] or ["not found"]
    guides = [_guide_caption(*best.lenders) for best in explanation.counterfactuals[:1] if best.lenders]
    return [_shortened(explanation.id), f"from {explanation.prediction}", f"to {explanation.target}", *outcome, *guides]


def _guide_caption(first: str, *others: str) -> str:
    return f"by {_shortened(first, 11)} +{len(others)}" if others else f"by {_shortened(first, 14)}"


def _shortened(name: str, length: int = 17) -> str:
    return name if len(name) <= length else "..." + name[3 - length :]


def _enlarged(picture: Picture, cell: int) -> Image.Image:
    image = as_image(picture)
    scale = cell / max(image.size)
    size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
    return image.resize(size, Image.Resampling.NEAREST if scale >= 2 else Image.Resampling.LANCZOS)


def contact_sheet(explanations: Sequence[ImageExplanation]) -> Image.Image:
    """Draw a grid with a row for each explanation, whose pictures must be in memory.

    A cell is empty where the method has no such picture.
    """
    cell = (
        _LARGE_CELL
        if max(max(explanation.image.shape) for explanation in explanations) > LARGEST_SMALL_SIDE
        else _SMALL_CELL
    )
    by_regions = any(found.area is not None for explanation in explanations for found in explanation.counterfactuals)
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
            for left, picture in zip(lefts, _pictures(explanation), strict=False):
                if picture is not None:
                    sheet.paste(_enlarged(picture, cell), (left, top))
    return sheet
