"""A confusion matrix as a picture."""

from collections.abc import Sequence

import torch
from PIL import Image, ImageDraw, ImageFont
from torchvision.transforms.functional import pil_to_tensor

_MARGIN = 120
_MOST_WRITTEN = 40
"""With more classes, the cells are shaded and have no room for names or counts."""


def confusion_picture(counts: torch.Tensor, classes: Sequence[str]) -> torch.Tensor:
    """A row for each true class and a column for each predicted one, shaded by the row's share."""
    shares = (counts / counts.sum(dim=1, keepdim=True).clamp(min=1)).cpu()
    written = len(classes) <= _MOST_WRITTEN
    cell = 44 if written else max(1, 1000 // len(classes))
    side = cell * len(classes)
    shades = 255 - shares.sqrt()[..., None] * torch.tensor([235, 175, 95])
    picture = Image.new("RGB", (side + _MARGIN, side + _MARGIN), "white")
    picture.paste(Image.fromarray(shades.byte().numpy()).resize((side, side), Image.Resampling.NEAREST), (_MARGIN,) * 2)
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(13)
    draw.text((8, 8), "rows: true\ncolumns: predicted", "black", font)
    if written:
        for row, name in enumerate(classes):
            middle = _MARGIN + (row + 0.5) * cell
            label = Image.new("RGB", (_MARGIN - 8, 20), "white")
            shown = " ".join(name.split())[:16]
            ImageDraw.Draw(label).text((0, 10), shown, "black", font, anchor="lm")
            picture.paste(label.rotate(90, expand=True), (int(middle) - 10, 0))
            draw.text((_MARGIN - 8, middle), shown, "black", font, anchor="rm")
            for column, count in enumerate(counts[row].tolist()):
                ink = "white" if shares[row, column] > 0.4 else "black"
                draw.text((_MARGIN + (column + 0.5) * cell, middle), str(count), ink, font, anchor="mm")
    return pil_to_tensor(picture)
