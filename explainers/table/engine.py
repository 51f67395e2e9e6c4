"""A classifier, its training data and a source of guides put together, which turn rows into explanations."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from datamodules.messages import ClassifierFailed, listed
from datamodules.tabular.columns import Cells, Schema, Value
from datamodules.tabular.rows import RawRows
from explainers.core import engine
from explainers.core.choice import Verdict
from explainers.core.classes import ClassOptions, Decision
from explainers.core.digests import weights_digest
from explainers.core.runtime.batching import batched, chunks, run_together
from explainers.core.runtime.hardware import Hardware
from explainers.table.classifiers.classifier import TableClassifier
from explainers.table.records import (
    CellChange,
    TableCounterfactual,
    TableExplanation,
    TableSemifactual,
    changes_between,
    row_key,
)
from explainers.table.rows import RowReader, TableRow
from explainers.table.search.choosing import Found, Point, search
from explainers.table.search.guides import GeneratedGuides, Guides, OwnGuides, RealGuides
from explainers.table.search.neighbours import examples_by_class
from explainers.table.search.query import Constraints, Query, RowScorer
from explainers.table.settings import TableSettings, TableSources

_CELLS_TOGETHER = 4096
"""Of the rows that are searched together. A wide row has many more changes to try."""


class TableEngine:
    def __init__(
        self,
        source: Any,
        training: RawRows,
        options: ClassOptions,
        sources: TableSources,
        settings: TableSettings,
        hardware: Hardware,
    ) -> None:
        c2c_vae = None if sources.c2c_vae is None else _load_c2c_vae(sources.c2c_vae)
        codes = c2c_vae.base.coding.categorical if c2c_vae else ()
        self.classifier = TableClassifier(source, training, options, hardware, settings.keep, codes)
        self.schema, self.settings, self.layout = self.classifier.schema, settings, training.layout
        self.schema.announce()
        self.constraints, self.reader = (
            Constraints(self.schema, settings),
            RowReader(self.schema, self.classifier.clean_schema),
        )
        self.label_check = self.classifier.label_check
        self.examples = examples_by_class(self.classifier)
        self.guides: Guides = RealGuides(self.examples)
        self._guides_identity: dict[str, object] = {"c2c_vae": None, "method": None}
        if c2c_vae:
            c2c_vae.base.coding.check(self.schema, "--c2c_vae")
            self.guides = GeneratedGuides(c2c_vae, self.classes, hardware)
            self._guides_identity["c2c_vae"] = weights_digest(c2c_vae)
        elif sources.method is not None:
            self.guides = own = OwnGuides(sources.method, self.classes)
            self._guides_identity["method"] = own.plugin.digest
        self._width = hardware.batch_size or max(1, min(256, _CELLS_TOGETHER // len(self.schema.columns)))
        self._searched, self._seconds = 0, 0.0

    @property
    def classes(self) -> list[str]:
        return list(self.classifier.classes)

    @property
    def decision(self) -> Decision:
        return self.classifier.decision

    def probabilities(self, rows: Sequence[TableRow]) -> list[list[float] | None]:
        return list(self.classifier.answers(list(map(self.reader, rows))))

    def identity(self, rows: Sequence[TableRow]) -> dict[str, object]:
        return self.classifier.identity() | self._guides_identity | {"input": self.reader.digest(rows)}

    def key(self, row: TableRow) -> str:
        return row_key(row.id, Schema.row(*self.reader(row)))

    def check(self, rows: Sequence[TableRow]) -> None:
        self.label_check.on_sample(rows, self.probabilities, "rows")

    def preview(self, rows: Sequence[TableRow]) -> None:
        pass

    def timing(self) -> dict[str, float]:
        return {"inputs": self._searched, "seconds": self._seconds}

    def explain(
        self, queries: Iterable[engine.Query[TableRow]], settings: TableSettings | None = None
    ) -> Iterator[TableExplanation]:
        constraints = self.constraints if settings is None else Constraints(self.schema, settings)
        for batch in chunks(queries, self._width):
            yield from self._explain(batch, settings or self.settings, constraints)

    def _explain(
        self, batch: list[engine.Query[TableRow]], settings: TableSettings, constraints: Constraints
    ) -> list[TableExplanation]:
        started, rows = time.perf_counter(), [self.reader(query.row) for query in batch]
        # A failure stands for a row's probabilities, so that rows with gaps do not undo the batch of the others.
        asked = [row for row, query in zip(rows, batch, strict=True) if not query.refusal]
        outcomes = engine.answers_or_failures(self.classifier.answers, asked)
        failures = [outcome for outcome in outcomes if isinstance(outcome, ClassifierFailed)]
        if failures and len(failures) == len(outcomes):
            raise failures[0]
        answers = iter(outcomes)
        askers = {id(schema): RowScorer(self.classifier, schema) for schema, _ in rows}
        confirming = {id(schema): RowScorer(self.classifier, schema, confirming=True) for schema, _ in rows}

        async def explain(query: engine.Query[TableRow], schema: Schema, cells: Cells) -> TableExplanation:
            record = _skipped(query.row, schema, cells, query.refusal)
            if query.refusal:
                return record
            probabilities, decision = next(answers), self.classifier.decision
            if isinstance(probabilities, ClassifierFailed):
                return replace(record, reason=str(probabilities))
            source, runner_up = decision.top_two(probabilities)
            target = runner_up if query.target is None else query.target
            by_class = dict(zip(self.classes, probabilities, strict=True))
            record = replace(
                record,
                prediction=self.classes[source],
                probabilities=by_class,
                target=self.classes[target],
                **decision.as_fields(self.classes),
            )
            if target == source:
                return replace(record, reason="It is in the target class already.")
            if not (limits := constraints.limits(cells)).free.any():
                return replace(record, status="not_found", reason=f"No column may change {_within(constraints)}")
            aim = (
                settings.confidence if decision.threshold is None else decision.least(target, settings.confidence - 0.5)
            )
            verdict = Verdict(probabilities[target], accepted=False, unchanged=True)
            one = Query(cells, source, target, verdict, aim, limits, askers[id(schema)])
            found = await search(one, self.guides, self.examples, settings)
            if not await self._confirmed(one, found):
                found = await search(replace(one, asker=confirming[id(schema)]), self.guides, self.examples, settings)
            if found:
                return replace(record, status="found", counterfactuals=tuple(_recorded(one, each) for each in found))
            return replace(record, status="not_found", reason=self._failure(constraints, target))

        searches = (explain(query, *row) for query, row in zip(batch, rows, strict=True))
        records = list(run_together(searches, len(batch), self.classifier.hardware.within_memory))
        self._searched += sum(one.status != "skipped" for one in records)
        self._seconds += time.perf_counter() - started
        return records

    async def _confirmed(self, query: Query, found: list[Found]) -> bool:
        """Whether the model's own `predict` gives each counterfactual and each semi-factual its class."""
        if not self.classifier.black_box.has_predict:
            return True
        points = [(each.counterfactual, query.target) for each in found]
        points += [(each.semifactual, query.source) for each in found if each.semifactual]
        predicted = await batched(query.asker.predicted, [point.cells for point, _ in points])
        return predicted == [number for _, number in points]

    def _failure(self, constraints: Constraints, target: int) -> str:
        if not len(self.examples[target].probabilities):
            return "No change reached the target, which the classifier gives to no row of the training data."
        return f"No change reached the target {_within(constraints)}"


def _skipped(row: TableRow, schema: Schema, cells: Cells, reason: str | None) -> TableExplanation:
    return TableExplanation(
        id=row.id,
        label=row.label,
        row=schema.row(cells),
        codes=schema.codes,
        markers=schema.markers,
        status="skipped",
        reason=reason,
    )


def _recorded(query: Query, found: Found) -> TableCounterfactual:
    original = query.schema.row(query.cells)

    def parts(point: Point) -> tuple[dict[str, Value], float, tuple[CellChange, ...]]:
        row = query.schema.row(point.cells)
        return row, point.verdict.probability, changes_between(original, row)

    semifactual = TableSemifactual(*parts(found.semifactual)) if found.semifactual else None
    return TableCounterfactual(*parts(found.counterfactual), semifactual)


def _within(constraints: Constraints) -> str:
    """The end of a sentence that says what bounded a search."""
    bounds = "the training data's ranges and categories"
    bounds = f"the constraints ({listed(constraints.flags)}) and {bounds}" if constraints.flags else bounds
    cut = "".join(
        f' The range of "{column.name}" is cut to that of the training data: {column}.'
        for column in constraints.cut_short
    )
    return f"within {bounds}.{cut}"


def _load_c2c_vae(path: Any) -> Any:
    from lightning_modules.c2c_vae import C2CVAE
    from lightning_modules.table_vae import TableVAE

    return C2CVAE.load_over(TableVAE, path)
