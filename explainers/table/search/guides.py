"""Finds guides: rows of the target class near the row that is explained. The search tries their values in that row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from datamodules.messages import listed
from datamodules.tabular.columns import Cells
from datamodules.tabular.format import FeatureFormat
from datamodules.tabular.rows import RawRows
from explainers.core.classes import matching_classes
from explainers.core.digests import content_seed
from explainers.core.plugins import Plugin
from explainers.core.runtime.hardware import Hardware
from explainers.cvc.queries import Queries
from explainers.cvc.retrieval import ClassDifferences
from explainers.table.search.neighbours import ClassRows, Distances, nearest
from explainers.table.search.query import RowQuery, reaches
from explainers.table.settings import TableSettings

_DRAWS_FOR_A_GUIDE = 2
_MISMATCH_DISTANCE = 10
_METHOD_FORM = "def method(row: dict, prediction: str, target: str) -> list[dict]"


class GuideSource(Protocol):
    """A way to get the guides for a query."""

    allows_other_values: ClassVar[bool]
    """Whether the search may try other values when those of the guides fall short."""

    async def of(self, query: RowQuery, distances: Distances, settings: TableSettings) -> Cells:
        """The query's guides as (guides, columns) cells, in which a NaN suggests no value.

        `distances` are those from the query to the target class's training rows.
        """


def _mismatch_penalty(query: RowQuery, rows: Cells, indices: NDArray[np.intp]) -> Distances:
    """The extra distance of each row for differing from the query in categories that cannot change.

    Such a guide suggests implausible values. If `sex` is kept, a woman's row may suggest `Wife` for a man.
    """
    fixed = np.flatnonzero(~query.limits.free & np.isnan(query.schema.spreads) & ~np.isnan(query.cells))
    return np.asarray(
        _MISMATCH_DISTANCE * (rows[indices[:, None], fixed] != query.cells[fixed]).sum(axis=1), np.float32
    )


@dataclass(frozen=True)
class TrainingRowGuides:
    """Guides from the training data: the nearest rows that reach the aim, or the surest ones if too few do."""

    examples: Sequence[ClassRows]
    allows_other_values: ClassVar[bool] = True

    async def of(self, query: RowQuery, distances: Distances, settings: TableSettings) -> Cells:
        examples = self.examples[query.target]
        shortfalls = (query.aim - examples.probabilities).clip(min=0)
        sure = np.flatnonzero(shortfalls == 0)
        if len(sure) < settings.guides:
            return examples.neighbours.rows[np.argsort(shortfalls, kind="stable")[: settings.guides]]
        rows = examples.neighbours.rows
        return rows[sure[nearest(distances[sure] + _mismatch_penalty(query, rows, sure), settings.guides)]]


class GeneratedGuides:
    """Guides that are generated as in the CVC paper.

    A class-to-class VAE (C2C-VAE) samples latent differences between the query's class and the target class. Each is
    subtracted from the query's latent vector, and the result is decoded into a row.
    """

    allows_other_values: ClassVar[bool] = True

    def __init__(self, module: Any, classes: Sequence[str], hardware: Hardware) -> None:
        """`module` is a C2C-VAE over a table VAE."""
        self.module, self.coding, self.hardware = module.float().to(hardware.device), module.base.coding, hardware
        unnamed = list(classes) == [str(number) for number in range(len(classes))]
        numbers = matching_classes(classes, "The classifier", module.classes, "--c2c_vae", by_order=unnamed)
        self.differences = ClassDifferences(module, numbers, hardware)

    async def of(self, query: RowQuery, distances: Distances, settings: TableSettings) -> Cells:
        """The generated rows: first those that reach the aim, then the other accepted ones, each nearest first."""
        drawn = query.grouped.collapse(self._draw(query, settings))
        drawn = np.where(np.isnan(drawn), query.cells, drawn)
        answers = await query.ask(drawn[: int(min(len(drawn), query.budget.left / 4))])
        merits = np.zeros(len(drawn))
        merits[: len(answers)] = answers["accepted"].astype(int) + reaches(answers, query.aim)
        gaps = query.schema.cell_distances(query.cells, drawn).sum(axis=1) + _mismatch_penalty(
            query, drawn, np.arange(len(drawn))
        )
        order = np.lexsort((gaps, np.negative(merits)))
        return drawn[order[: settings.guides]]

    @torch.no_grad()
    def _draw(self, query: RowQuery, settings: TableSettings) -> Cells:
        device, vae = self.hardware.device, self.module.vae
        positions = self.coding.positions(query.grouped.model, query.model_cells[None])
        generator = torch.Generator().manual_seed(content_seed(settings.seed, positions.tobytes()))
        source, target = torch.tensor([[query.source], [query.target]], device=device)
        queries = Queries(torch.from_numpy(positions).to(device), source, target, [generator])
        deltas = self.differences.draw(queries, _DRAWS_FOR_A_GUIDE * settings.guides, sigma=1)[0]
        with self.hardware.full_precision():
            ranks = vae.ranks(vae.features(queries.inputs) - deltas)
        return self.coding.cells(query.grouped.model, ranks.cpu().numpy())


class PluginGuides:
    """Guides from the user's --method function. A column that a guide leaves out stays as it is."""

    allows_other_values: ClassVar[bool] = False

    def __init__(self, source: object, classes: Sequence[str]) -> None:
        self.plugin, self.classes = Plugin.load(source, "--method", _METHOD_FORM), classes

    async def of(self, query: RowQuery, distances: Distances, settings: TableSettings) -> Cells:
        row = query.grouped.model.row(query.model_cells)
        answer = self.plugin(dict(row), self.classes[query.source], self.classes[query.target])
        rows = answer.to_dict("records") if isinstance(answer, pd.DataFrame) else answer
        if not isinstance(rows, list | tuple) or not all(isinstance(guide, Mapping) for guide in rows):
            raise self.plugin.misbehaved(f"returned a {type(answer).__name__} that is no list of rows")
        if unknown := [name for guide in rows for name in guide if name not in row]:
            raise self.plugin.misbehaved(f'returned the column "{unknown[0]}", which is not among {listed(row, 100)}')
        frame = pd.DataFrame([row | dict(guide) for guide in rows], columns=list(row))
        cells = RawRows(frame, "The answer of --method", FeatureFormat()).in_schema(query.grouped.model).cells
        cells = query.grouped.collapse(cells)
        return np.where((cells == query.cells) | query.schema.unoffered(cells), np.nan, cells)
