"""One row under search, and the classifier's verdicts on changes to it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from datamodules.columns import Cells, Schema
from explainers.core.choice import Choice, Chooser, Verdict
from explainers.core.runtime.batching import batched
from explainers.table.classifiers.classifier import TableClassifier
from explainers.table.search.constraints import Limits


class Asker:
    """Answers the searches of one batch of rows together."""

    def __init__(self, classifier: TableClassifier, schema: Schema, confirming: bool = False) -> None:
        """While `confirming`, a row has a class only if the model's own `predict` gives it that class too."""
        self.classifier, self.schema, self.confirming = classifier, schema, confirming

    def predicted(self, rows: list[Cells]) -> list[int]:
        return self.classifier.predicted(self.schema, np.stack(rows))

    def verdicts(self, requests: list[tuple["Query", Cells]]) -> Iterable[list[Verdict]]:
        sizes = [len(rows) for _, rows in requests]
        cells = np.concatenate([rows for _, rows in requests])
        answers = self.classifier.probabilities(self.schema, cells)
        sources, targets = np.repeat([(query.source, query.target) for query, _ in requests], sizes, axis=0).T
        accepted, unchanged = self.classifier.wins(answers, targets), self.classifier.wins(answers, sources)
        if self.confirming:
            predicted = np.array(self.classifier.predicted(self.schema, cells))
            accepted, unchanged = accepted & (predicted == targets), predicted == sources
        parts = (answers[np.arange(len(answers)), targets], accepted, unchanged)
        verdicts = list(map(Verdict._make, zip(*(part.tolist() for part in parts), strict=True)))
        return (verdicts[end - size : end] for size, end in zip(sizes, np.cumsum(sizes).tolist(), strict=True))


@dataclass(frozen=True)
class Query:
    cells: Cells
    source: int
    target: int
    verdict: Verdict
    """On the row as it is."""
    aim: float
    limits: Limits
    asker: Asker

    @property
    def schema(self) -> Schema:
        return self.asker.schema

    async def ask(self, rows: Cells) -> list[Verdict]:
        return (await batched(self.asker.verdicts, [(self, rows)]))[0] if len(rows) else []


class Offers:
    """New values for a query's cells. Each is a part for a `Chooser`, and costs 1 and its distance."""

    def __init__(self, query: Query, offers: Iterable[tuple[int, float]]) -> None:
        self.query = query
        self.parts = {offer: part for part, offer in enumerate(dict.fromkeys(offers))}
        self.columns = np.array([column for column, _ in self.parts], dtype=np.intp)
        self.values = np.array([value for _, value in self.parts])

    def chooser(
        self, most: int | None = None, surcharge: Callable[[list[Choice]], Sequence[float]] | None = None
    ) -> Chooser:
        query = self.query
        distances = query.schema.gaps(query.cells[self.columns], self.values, self.columns)
        costs = (1 + distances).tolist()
        chooser = Chooser(costs, lambda choices: query.ask(self.rows(choices)), self.columns.tolist(), most, surcharge)
        chooser.known[()] = query.verdict
        return chooser

    def taken(self, choices: Sequence[Choice]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """For each part of each choice, that choice's place and the part."""
        owners = np.repeat(np.arange(len(choices)), list(map(len, choices)))
        return owners, np.fromiter(chain.from_iterable(choices), np.intp, len(owners))

    def rows(self, choices: Sequence[Choice]) -> Cells:
        owners, parts = self.taken(choices)
        rows = np.tile(self.query.cells, (len(choices), 1))
        rows[owners, self.columns[parts]] = self.values[parts]
        return rows


def changes(query: Query, row: Cells) -> list[tuple[int, float]]:
    """The columns in which `row` has another value than the query, with that value. NaN is none."""
    columns = np.flatnonzero((row != query.cells) & ~np.isnan(row))
    return list(zip(columns.tolist(), row[columns].tolist(), strict=True))
