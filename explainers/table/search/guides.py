"""Retrieval: rows of the target class that are near the query, and offer it their values."""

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
from explainers.table.search.query import RowQuery
from explainers.table.settings import TableSettings

_DRAWS_FOR_A_GUIDE = 2
_FAR = 10
_METHOD_FORM = "def method(row: dict, prediction: str, target: str) -> list[dict]"


class GuideSource(Protocol):
    may_be_left: ClassVar[bool]
    """Whether other values are tried where theirs fall short."""

    async def of(self, query: RowQuery, distances: Distances, settings: TableSettings) -> Cells:
        """(guides, columns). A NaN offers nothing. `distances` are the query's to the target's examples."""


def _strangeness(query: RowQuery, rows: Cells, places: NDArray[np.intp]) -> Distances:
    """A guide that differs in a category which cannot change offers odd values, as a woman's `Wife` is to a man."""
    fixed = np.flatnonzero(~query.limits.free & np.isnan(query.schema.spreads) & ~np.isnan(query.cells))
    return np.asarray(_FAR * (rows[places[:, None], fixed] != query.cells[fixed]).sum(axis=1), np.float32)


@dataclass(frozen=True)
class RealGuides:
    """The nearest training rows that the classifier is sure of, or else its surest."""

    examples: Sequence[ClassRows]
    may_be_left: ClassVar[bool] = True

    async def of(self, query: RowQuery, distances: Distances, settings: TableSettings) -> Cells:
        examples = self.examples[query.target]
        shortfalls = (query.aim - examples.probabilities).clip(min=0)
        sure = np.flatnonzero(shortfalls == 0)
        if len(sure) < settings.guides:
            return examples.neighbours.rows[np.argsort(shortfalls, kind="stable")[: settings.guides]]
        rows = examples.neighbours.rows
        return rows[sure[nearest(distances[sure] + _strangeness(query, rows, sure), settings.guides)]]


class GeneratedGuides:
    """The paper's: the query's features, less a difference between its class and the target that a C2C-VAE draws."""

    may_be_left: ClassVar[bool] = True

    def __init__(self, module: Any, classes: Sequence[str], hardware: Hardware) -> None:
        """`module` is a C2C-VAE over a table VAE."""
        self.module, self.coding, self.hardware = module.float().to(hardware.device), module.base.coding, hardware
        unnamed = list(classes) == [str(number) for number in range(len(classes))]
        numbers = matching_classes(classes, "The classifier", module.classes, "--c2c_vae", by_order=unnamed)
        self.differences = ClassDifferences(module, numbers, hardware)

    async def of(self, query: RowQuery, distances: Distances, settings: TableSettings) -> Cells:
        """The nearest that the classifier is sure of come first, and then those that it accepts."""
        drawn = self._draw(query, settings)
        drawn = np.where(np.isnan(drawn), query.cells, drawn)
        verdicts = await query.ask(drawn)
        merits = [verdict.accepted + verdict.reaches(query.aim) for verdict in verdicts]
        gaps = query.schema.gaps(query.cells, drawn).sum(axis=1) + _strangeness(query, drawn, np.arange(len(drawn)))
        order = np.lexsort((gaps, np.negative(merits)))
        return drawn[order[: settings.guides]]

    @torch.no_grad()
    def _draw(self, query: RowQuery, settings: TableSettings) -> Cells:
        device, vae = self.hardware.device, self.module.vae
        positions = self.coding.positions(query.schema, query.cells[None])
        generator = torch.Generator().manual_seed(content_seed(settings.seed, positions.tobytes()))
        source, target = torch.tensor([[query.source], [query.target]], device=device)
        queries = Queries(torch.from_numpy(positions).to(device), source, target, [generator])
        deltas = self.differences.draw(queries, _DRAWS_FOR_A_GUIDE * settings.guides, sigma=1)[0]
        with self.hardware.exactly():
            ranks = vae.ranks(vae.features(queries.inputs) - deltas)
        return self.coding.cells(query.schema, ranks.cpu().numpy())


class OwnGuides:
    """Those of a user's function. A column that it leaves out stays as it is."""

    may_be_left: ClassVar[bool] = False

    def __init__(self, source: object, classes: Sequence[str]) -> None:
        self.plugin, self.classes = Plugin.load(source, "--method", _METHOD_FORM), classes

    async def of(self, query: RowQuery, distances: Distances, settings: TableSettings) -> Cells:
        row = query.schema.row(query.cells)
        answer = self.plugin(dict(row), self.classes[query.source], self.classes[query.target])
        rows = answer.to_dict("records") if isinstance(answer, pd.DataFrame) else answer
        if not isinstance(rows, list | tuple) or not all(isinstance(one, Mapping) for one in rows):
            raise self.plugin.misbehaved(f"returned a {type(answer).__name__} that is no list of rows")
        if unknown := [name for one in rows for name in one if name not in row]:
            raise self.plugin.misbehaved(f'returned the column "{unknown[0]}", which is not among {listed(row, 100)}')
        frame = pd.DataFrame([row | dict(one) for one in rows], columns=list(row))
        cells = RawRows(frame, "The answer of --method", FeatureFormat()).conformed(query.schema).cells
        return np.where((cells == query.cells) | query.schema.unoffered(cells), np.nan, cells)
