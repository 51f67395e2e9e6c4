"""Images on the page of `explain.py play`. They travel as data URLs, so the server keeps and serves no file."""

import base64
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gradio as gr
import numpy as np

from datamodules.messages import UserError, require
from datamodules.vision.decoding import PictureReader
from datamodules.vision.source import ImageRow
from explainers.core.cards import Figure, Passage, png_data_url
from explainers.image.audit import ImageAuditEngine
from explainers.image.changes import Picture
from explainers.image.engine import ImageEngine
from explainers.image.inputs import Resizer
from explainers.image.records import ImageCounterfactual, ImageExplanation
from explainers.play.player import Player, Values

MOST_BYTES = 20_000_000
_TOO_LARGE = f"The file has more than {MOST_BYTES // 10**6} MB. Save a smaller copy."
_ZONE = '<label>Drop an image here, or click to choose one<input type="file" accept="image/*"><output></output></label>'


class ImagePlayer(Player[ImageRow]):
    def __init__(self, engine: ImageEngine, auditor: ImageAuditEngine) -> None:
        super().__init__(engine, auditor)
        self._reader = PictureReader(engine.models.image_format)
        self._resize = Resizer.of(engine.classifier, engine.models.any_size, quiet=True)

    def fields(self) -> list[Any]:
        script = (Path(__file__).parent / "page" / "drop.js").read_text()
        limit: dict[str, Any] = {"most_bytes": MOST_BYTES, "too_large": _TOO_LARGE}
        return [gr.HTML(html_template=_ZONE, js_on_load=script, apply_default_css=False, elem_id="drop", **limit)]

    def row(self, id: str, values: Values) -> ImageRow:
        require(values[0], "The image and its probabilities will appear here.")
        try:
            content = base64.b64decode(str(values[0]).partition(";base64,")[2])
        except ValueError:
            raise UserError("It is not an image, or it is damaged.") from None
        require(len(content) <= MOST_BYTES, _TOO_LARGE)
        with TemporaryDirectory() as folder:
            (path := Path(folder, "image")).write_bytes(content)
            picture = self._reader.read(path)
        return ImageRow(id, None, lambda: picture)

    def values_of(self, row: ImageRow) -> Values:
        return [png_data_url(self._resized(row))]

    def values_of_counterfactual(self, explanation: ImageExplanation, found: ImageCounterfactual) -> Values:
        return [png_data_url(found.image)]

    def classifier_input(self, row: ImageRow) -> Passage:
        return [Figure("", self._resized(row))]

    def _resized(self, row: ImageRow) -> Picture:
        return self._resize(row.open()) / np.float32(255)
