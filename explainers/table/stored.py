"""Reading a results folder's rows back, to compare them with their training data or to ask another classifier."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from itertools import islice
from typing import Any

import pandas as pd

from datamodules.files.formats import indices_named
from datamodules.messages import UserError, log, require, without_notices
from datamodules.tabular.columns import Schema
from datamodules.tabular.format import FeatureFormat
from datamodules.tabular.rows import FeatureRows, RawRows
from datamodules.tabular.source import training_rows
from explainers.core.classes import ClassOptions
from explainers.core.judges import ComparedModel
from explainers.core.runtime.hardware import Hardware
from explainers.runs.kind import Results, warn_of_changed_training_data
from explainers.table.classifiers.classifier import LoadedTableClassifier, training_digest
from explainers.table.records import TableExplanation

_STAND_IN_RECORDS = 1000


class StoredTable:
    """The training table of a stored run.

    The training data is preferred, because it has the dtypes. If it is unavailable, the run's records stand in for it.
    """

    def __init__(
        self,
        results: Results[TableExplanation],
        train_data: str | None = None,
        expects_changes: bool = False,
        **layout: Any,
    ) -> None:
        """With `expects_changes`, there is no warning if the training data is not the one that the run read."""
        config, first = results.folder.read_config(), next(results.explanations(), None)
        require(first, f"{results.folder.path} has no record yet. Run the explanation first.")
        assert first is not None
        self.names, self.codes, self.markers = list(first.row), first.codes, first.markers
        self._first_row, self.groups = first.row, first.groups
        stored = {field.name: config[field.name] for field in fields(FeatureFormat) if field.name in config}
        stored |= {name: value for name, value in layout.items() if value}
        of_run = FeatureFormat(**stored)
        named = [*of_run.categorical, *(entry.partition("=")[0] for entry in of_run.order)]
        self._categorical = [self.names[index] for name in named for index in indices_named(name, self.names)]
        chosen = replace(of_run, drop=(), categorical=(), order=(), one_hot=("none",), id_column="id")
        table = training_rows(train_data, chosen) if train_data else None
        if table is None and config.get("train_data"):
            try:
                table = training_rows(config["train_data"], chosen)
            except UserError as error:
                log.warning("The run's training data is left aside. %s", error)
        self.has_training_data = table is not None
        if table is not None:
            table = table.with_header(self.names)
            stored_digest = None if expects_changes else results.folder.read_identity().get("train_data")
            if stored_digest and stored_digest not in self._digests(replace(table, layout=of_run), config):
                warn_of_changed_training_data(table.source)
        table = table or as_table(list(islice(results.explanations(), _STAND_IN_RECORDS)))
        wanted = {index for name in (*self.names, chosen.label_column) for index in indices_named(name, table.header)}
        self.whole = table
        self.table = replace(table, frame=table.frame.iloc[:, sorted(wanted)])

    def _digests(self, table: RawRows, config: Mapping[str, Any]) -> list[str]:
        """The table's digests for each way that the run may have read it, with text columns as codes or not."""
        words = [name for name, value in self._first_row.items() if not isinstance(value, int | float)]
        digests, kept = [], [name for name in config.get("keep") or () if name not in self.groups]
        for codes in (self.codes, [*self.codes, *words]):
            with suppress(UserError), without_notices():
                digests.append(training_digest(table.for_training(self.names, kept, codes, keeps_dates=True)))
        return digests

    def training(self) -> FeatureRows:
        rows = self.table.for_training(self.names, self.names, self.codes)
        return rows.with_markers(self.markers).with_dates(self._categorical)

    def compared_model(
        self, source: str, flag: str, hardware: Hardware, options: ClassOptions
    ) -> ComparedModel[TableExplanation]:
        return as_compared_model(
            LoadedTableClassifier(
                source, self.table, options, hardware, self.names, [*self.codes, *self._categorical], flag
            )
        )


def as_table(explanations: Sequence[TableExplanation]) -> RawRows:
    rows = [
        row
        for explanation in explanations
        for row in (explanation.row, *(found.row for found in explanation.counterfactuals))
    ]
    return RawRows(pd.DataFrame(rows), "The results", FeatureFormat())


def originals_and_counterfactuals(explanations: Sequence[TableExplanation], schema: Schema) -> FeatureRows:
    """The rows of the explanations, encoded in the schema: each original, followed by its counterfactuals."""
    return as_table(explanations).in_schema(schema)


def as_compared_model(classifier: LoadedTableClassifier) -> ComparedModel[TableExplanation]:
    """The classifier wrapped so that it classifies the originals and counterfactuals of stored explanations."""

    def classify(explanations: Sequence[TableExplanation]) -> list[list[float]]:
        rows = originals_and_counterfactuals(explanations, classifier.schema)
        return classifier.predictions(rows.schema, rows.cells)

    return ComparedModel(classifier, classify)
