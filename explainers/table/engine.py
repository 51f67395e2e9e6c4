"""The engine that turns rows into explanations, from a classifier, its training data and a source of guides."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from datamodules.messages import listed
from datamodules.tabular.columns import Schema, Value
from datamodules.tabular.rows import RawRows
from explainers.core.choice import Verdict
from explainers.core.classes import ClassOptions
from explainers.core.digests import weights_digest
from explainers.core.engine import ClassifiedQuery, Engine
from explainers.core.runtime.batching import batched
from explainers.core.runtime.hardware import Hardware
from explainers.table.classifiers.classifier import LoadedTableClassifier
from explainers.table.records import (
    CellChange,
    TableCounterfactual,
    TableExplanation,
    TableSemifactual,
    changes_between,
)
from explainers.table.rows import RowInput, TablePredictor, TableRow
from explainers.table.search.choosing import ScoredRow, SearchResult, search
from explainers.table.search.guides import GeneratedGuides, GuideSource, PluginGuides, TrainingRowGuides
from explainers.table.search.neighbours import examples_by_class
from explainers.table.search.query import Constraints, RowQuery, RowScorer
from explainers.table.settings import TableSettings, TableSources

_CELLS_TOGETHER = 4096
"""The most cells in the rows that are searched together. It counts cells, since a wide row has more changes to try."""


class TableEngine(Engine[TableRow, RowInput, TableSettings, TableExplanation]):
    """Explains the rows of a table with one classifier."""

    record_type = TableExplanation
    predictor: TablePredictor

    def __init__(
        self,
        source: object,
        training: RawRows,
        options: ClassOptions,
        sources: TableSources,
        settings: TableSettings,
        hardware: Hardware,
    ) -> None:
        """Load the classifier from `source`, which is anything that --classifier takes or a model in memory."""
        c2c_vae = None if sources.c2c_vae is None else _load_c2c_vae(sources.c2c_vae)
        codes = c2c_vae.base.coding.categorical if c2c_vae else ()
        self.classifier = LoadedTableClassifier(source, training, options, hardware, settings.keep, codes)
        self.schema, self.layout = self.classifier.schema, training.layout
        self.schema.log_columns()
        batch_size = max(1, min(256, _CELLS_TOGETHER // len(self.schema.columns)))
        super().__init__(TablePredictor(self.classifier), settings, batch_size)
        self._scorers: WeakValueDictionary[tuple[int, bool], RowScorer] = WeakValueDictionary()
        self.examples = examples_by_class(self.classifier)
        self.guides: GuideSource = TrainingRowGuides(self.examples)
        self._guides_identity: dict[str, object] = {"c2c_vae": None, "method": None}
        if c2c_vae:
            c2c_vae.base.coding.check(self.schema, "--c2c_vae")
            self.guides = GeneratedGuides(c2c_vae, self.classes, hardware)
            self._guides_identity["c2c_vae"] = weights_digest(c2c_vae)
        elif sources.method is not None:
            self.guides = plugin_guides = PluginGuides(sources.method, self.classes)
            self._guides_identity["method"] = plugin_guides.plugin.digest

    def prepare(self) -> None:
        self.constraints = Constraints(self.schema, self.settings)

    def identity(self, rows: Sequence[TableRow]) -> dict[str, object]:
        return super().identity(rows) | self._guides_identity

    async def search(self, query: ClassifiedQuery[TableRow, RowInput, TableExplanation]) -> TableExplanation:
        (schema, cells), record, target, settings = query.input, query.record, query.target, self.settings
        if not (limits := self.constraints.limits(cells)).free.any():
            return replace(
                record, status="not_found", reason=f"No column may change {_describe_bounds(self.constraints)}"
            )
        aim = settings.confidence
        if self.decision.threshold is not None:
            # --confidence assumes a decision boundary at 0.5, so it is rescaled to the classifier's threshold.
            aim = self.decision.min_probability(target, aim - 0.5)
        verdict = Verdict(query.probabilities[target], accepted=False, unchanged=True)
        query.budget.mark_paid(cells.tobytes())
        scorer = self._scorer(schema, confirming=False)
        row = RowQuery(cells, query.source, target, verdict, aim, limits, scorer, query.budget)
        results = await search(row, self.guides, self.examples, settings)
        if not await self._confirmed(row, results):
            # The model's `predict` disagrees with its probabilities, so search again and ask it about every candidate.
            row = replace(row, scorer=self._scorer(schema, confirming=True))
            results = await search(row, self.guides, self.examples, settings)
        if not results:
            return replace(record, status="not_found", reason=self._not_found_reason(target))
        return replace(
            record, status="found", counterfactuals=tuple(_as_counterfactual(row, found) for found in results)
        )

    def _scorer(self, schema: Schema, confirming: bool) -> RowScorer:
        """The scorer that all rows of one schema share, so that their searches share the classifier's calls."""
        return self._scorers.setdefault((id(schema), confirming), RowScorer(self.classifier, schema, confirming))

    async def _confirmed(self, query: RowQuery, found: list[SearchResult]) -> bool:
        """Whether the model's own `predict` gives each counterfactual and each semi-factual its class."""
        if not self.classifier.black_box.has_predict:
            return True
        points = [(result.counterfactual, query.target) for result in found]
        points += [(result.semifactual, query.source) for result in found if result.semifactual]
        predicted = await batched(query.scorer.predicted, [point.cells for point, _ in points])
        return predicted == [number for _, number in points]

    def _not_found_reason(self, target: int) -> str:
        """The reason that a record gives when no counterfactual was found."""
        if not len(self.examples[target].probabilities):
            return "No change reached the target, which the classifier gives to no row of the training data."
        return f"No change reached the target {_describe_bounds(self.constraints)}"


def _as_counterfactual(query: RowQuery, found: SearchResult) -> TableCounterfactual:
    """A search result as the counterfactual that a record holds."""
    original = query.schema.row(query.cells)

    def parts(point: ScoredRow) -> tuple[dict[str, Value], float, tuple[CellChange, ...]]:
        row = query.schema.row(point.cells)
        return row, point.verdict.probability, changes_between(original, row)

    semifactual = TableSemifactual(*parts(found.semifactual)) if found.semifactual else None
    return TableCounterfactual(*parts(found.counterfactual), semifactual)


def _describe_bounds(constraints: Constraints) -> str:
    """The end of a sentence that says what bounded a search."""
    bounds = "the training data's ranges and categories"
    bounds = f"the constraints ({listed(constraints.flags)}) and {bounds}" if constraints.flags else bounds
    cut = "".join(
        f' The range of "{column.name}" is cut to that of the training data: {column}.'
        for column in constraints.cut_short
    )
    return f"within {bounds}.{cut}"


def _load_c2c_vae(path: str | os.PathLike[str]) -> Any:
    from lightning_modules.c2c_vae import C2CVAE
    from lightning_modules.table_vae import TableVAE

    return C2CVAE.load_over(TableVAE, path)
