"""A table model's ONNX export, as skl2onnx, onnxmltools, CatBoost or torch writes it."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datamodules.messages import listed, require
from explainers.core.onnx_model import OnnxModel


class OnnxTable:
    """An ONNX export that takes either one matrix of numbers, or one named input for each column."""

    def __init__(self, model: OnnxModel, flag: str) -> None:
        self.model, (first, *others) = model, model.shapes.values()
        self.takes_columns = bool(others)
        require(
            all(len(shape) in (1, 2) and (not others or shape[1:] in ([], [1])) for shape in model.shapes.values()),
            f"{flag} takes {listed(model.shapes)}, which are neither one matrix of rows nor one input for each column. "
            "Wrap it in a function from a DataFrame to probabilities, and give file.py:function.",
        )
        self.width = len(model.shapes) if others else first[1] if first[1:] else 1
        labels = [
            name for name, kind in model.outputs.items() if re.fullmatch(r"tensor\((u?int\d+|string|bool)\)", kind)
        ]
        scores = [name for name in model.outputs if name not in labels]
        require(scores, f"{flag} gives no probabilities. Export it with them.")
        self.label_output, self.score_output = next(iter(labels), None), scores[0]

    def feature_names(self, header: Sequence[str]) -> list[str] | None:
        """The columns that the export takes, as the header spells them, or None if it takes one matrix.

        Exporters put an underscore for each character that a variable's name cannot have.
        """
        spellings = {re.sub(r"\W", "_", name): name for name in header}
        return [spellings.get(name, name) for name in self.model.shapes] if self.takes_columns else None

    def class_names(self, rows: pd.DataFrame | NDArray[np.generic]) -> list[str]:
        """The class names with which the export labels its probabilities, or an empty list if it does not."""
        answer = self._run(rows)[self.score_output][0]
        return list(map(str, answer)) if isinstance(answer, Mapping) else []

    def scores(self, rows: pd.DataFrame | NDArray[np.generic]) -> NDArray[np.generic]:
        answers = self._run(rows)[self.score_output]
        return np.array([list(answer.values()) for answer in answers]) if answers.dtype == object else answers

    def predict(self, rows: pd.DataFrame | NDArray[np.generic]) -> NDArray[np.generic]:
        return self._run(rows)[str(self.label_output)]

    def _run(self, rows: pd.DataFrame | NDArray[np.generic]) -> dict[str, NDArray[np.generic]]:
        columns = [cells.to_numpy() for _, cells in pd.DataFrame(rows).items()] if self.takes_columns else [rows]
        inputs = {
            name: np.reshape(cells, (len(rows), -1)[: len(shape)])
            for (name, shape), cells in zip(self.model.shapes.items(), columns, strict=True)
        }
        return self.model.run(inputs)
