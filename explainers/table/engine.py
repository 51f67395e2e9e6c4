"""The engine that turns rows into explanations, from a classifier, its training data and a source of guides."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from datamodules.files.formats import indices_named
from datamodules.messages import WarnOnce, listed
from datamodules.tabular.columns import Schema, Value
from datamodules.tabular.rows import RawRows
from explainers.core.classes import ClassOptions
from explainers.core.digests import weights_digest
from explainers.core.engine import ClassifiedQuery, Engine
from explainers.core.runtime.batching import batched
from explainers.core.runtime.hardware import Hardware
from explainers.table.classifiers.classifier import LoadedTableClassifier
from explainers.table.groups import Grouping
from explainers.table.records import (
    TableCounterfactual,
    TableExplanation,
    TableSemifactual,
    changes_between,
    keeping_advice,
)
from explainers.table.relations import Relations
from explainers.table.rows import RowInput, TablePredictor, TableRow
from explainers.table.search.choosing import SearchResult, search
from explainers.table.search.constraints import Constraints
from explainers.table.search.guides import GeneratedGuides, GuideSource, PluginGuides, TrainingRowGuides
from explainers.table.search.neighbours import examples_by_class
from explainers.table.search.query import RowQuery, RowScorer, ScoredRow, log_odds
from explainers.table.search.rules import Rules
from explainers.table.settings import TableSettings, TableSources
from explainers.table.view import MOST_RELATIONS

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
        # A name that the table lacks may be that of a one-hot group, and is checked once those are known.
        kept = [name for name in settings.keep if indices_named(name, training.header)]
        self.classifier = LoadedTableClassifier(source, training, options, hardware, kept, codes)
        self.schema, self.layout = self.classifier.schema, training.layout
        self.classifier.log_columns()
        self.grouped = self.classifier.grouped(self.schema)
        self._relations = Relations(self.grouped.schema, self.grouped.collapse(self.classifier.training.cells))
        self._warn_once = WarnOnce()
        batch_size = max(1, min(256, _CELLS_TOGETHER // len(self.grouped.schema.columns)))
        super().__init__(TablePredictor(self.classifier), settings, batch_size)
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
        self.rules = Rules(self.grouped, self.classifier.training.cells, self.settings)
        self._scorers: WeakValueDictionary[tuple[int, bool], RowScorer] = WeakValueDictionary()
        self._grouping = None if self.settings.by is None else Grouping(self.settings.by, self.classifier.training)

    def blank_record(self, row: TableRow) -> TableExplanation:
        record = replace(super().blank_record(row), derived=self.rules.derived)
        return (
            replace(record, by=self._grouping.of(record, row.table.layout.label_column)) if self._grouping else record
        )

    def identity(self, rows: Sequence[TableRow]) -> dict[str, object]:
        return super().identity(rows) | self._guides_identity

    async def search(self, query: ClassifiedQuery[TableRow, RowInput, TableExplanation]) -> TableExplanation:
        record, row = query.record, self._row_query(query, confirming=False)
        if not row.limits.free.any():
            reason = f"No column may change {_describe_bounds(self.rules.constraints)}"
            return replace(record, status="not_found", reason=reason)
        results = await search(row, self.guides, self.examples, self.settings)
        if not await self._confirmed(row, results):
            # The model's `predict` disagrees with its probabilities, so search again and ask it about every candidate.
            row = self._row_query(query, confirming=True)
            results = await search(row, self.guides, self.examples, self.settings)
        if not results:
            return replace(record, status="not_found", reason=self._not_found_reason(query.target))
        found = tuple(self._as_counterfactual(row, record.row, result) for result in results)
        return replace(record, status="found", counterfactuals=found)

    def _row_query(self, query: ClassifiedQuery[TableRow, RowInput, TableExplanation], confirming: bool) -> RowQuery:
        (schema, cells), source, target, aim = query.input, query.source, query.target, self.settings.confidence
        progress = float(log_odds(query.probabilities[target]))
        if regression := self.classifier.regression:
            assert query.record.value is not None
            progress = (query.record.value - regression.threshold) / regression.spread * (target - source)
        elif self.decision.threshold is not None:
            # --confidence assumes a decision boundary at 0.5, so it is rescaled to the classifier's threshold.
            aim = self.decision.min_probability(target, aim - 0.5)
        return RowQuery(cells, source, target, progress, aim, self._scorer(schema, confirming), query.budget)

    def _as_counterfactual(
        self, query: RowQuery, original: dict[str, Value], found: SearchResult
    ) -> TableCounterfactual:
        """A search result as the counterfactual that a record holds."""

        def fields(point: ScoredRow) -> dict[str, Any]:
            row, value = query.grouped.model.row(query.completed(point.cells)), float(point.answer["value"])
            own = {
                "row": row,
                "probability": float(point.answer["probability"]),
                "changes": changes_between(original, row),
            }
            return own | {"value": None if math.isnan(value) else value}

        point = found.counterfactual
        full = query.grouped.collapse(query.completed(point.cells)[None])[0]
        unusual = tuple(dict.fromkeys(self._relations.broken_by(query.cells, full)))
        for rule in unusual if len(self._warn_once.topics) < MOST_RELATIONS else ():
            self._warn_once(f"A result breaks a relation that every training row has. {keeping_advice(rule)}")
        return TableCounterfactual(
            **fields(point),
            semifactual=TableSemifactual(**fields(found.semifactual)) if found.semifactual else None,
            cost=round(float(query.costs(point.cells[None])[0]), 6),
            breaks=unusual,
        )

    def _scorer(self, schema: Schema, confirming: bool) -> RowScorer:
        """The scorer that all rows of one schema share, so that their searches share the classifier's calls."""
        return self._scorers.setdefault(
            (id(schema), confirming), RowScorer(self.classifier, schema, self.rules, confirming)
        )

    async def _confirmed(self, query: RowQuery, found: list[SearchResult]) -> bool:
        """Whether the model's own `predict` gives each counterfactual and each semi-factual its class."""
        if not self.classifier.black_box.has_predict:
            return True
        points = [(result.counterfactual, query.target) for result in found]
        points += [(result.semifactual, query.source) for result in found if result.semifactual]
        predicted = await batched(query.scorer.predicted, [query.completed(point.cells) for point, _ in points])
        return predicted == [number for _, number in points]

    def _not_found_reason(self, target: int) -> str:
        """The reason that a record gives when no counterfactual was found."""
        if not len(self.examples[target].probabilities):
            return "No change reached the target, which the classifier gives to no row of the training data."
        return f"No change reached the target {_describe_bounds(self.rules.constraints)}"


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
