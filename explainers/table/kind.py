"""A table's rows, as a kind of input."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datamodules.files.source import TableSource
from datamodules.tabular.format import FeatureFormat
from explainers.core.classes import ClassOptions
from explainers.core.runtime.hardware import Hardware
from explainers.runs.kind import ComparedModel, EpochOptions, Kind, Results
from explainers.table.evaluation.options import TableEvaluation
from explainers.table.records import AuditedRow, TableExplanation, row_key
from explainers.table.view import TableView

if TYPE_CHECKING:
    from pytorch_lightning import LightningModule


class TableKind(Kind[TableExplanation]):
    name = "table"
    record = TableExplanation
    audit_record = AuditedRow
    view = TableView()
    evaluation = TableEvaluation

    def key(self, one: TableExplanation) -> str:
        return row_key(one.id, one.row)

    def files_of(self, source: str) -> Iterable[Path]:
        return TableSource(source, FeatureFormat()).files

    def rival(
        self, source: str, options: ClassOptions, results: Results[TableExplanation], hardware: Hardware
    ) -> ComparedModel:
        from explainers.table.stored import StoredTable, answers

        classifier = StoredTable(results).classifier(source, options, hardware, "--classifier")
        return ComparedModel(classifier, partial(answers, classifier=classifier))

    def each_epoch(
        self, module: "LightningModule", options: EpochOptions
    ) -> Callable[[list[Any]], Iterable[TableExplanation]] | None:
        import numpy as np

        from explainers.table.explainer import TableCVC
        from lightning_modules.table_classifier import TableClassifier

        if not isinstance(module, TableClassifier):
            return None
        coding, data = module.coding, module.data
        settings = vars(data.layout) | {"accelerator": module.device.type}

        def explain(examples: list[Any]) -> Iterable[TableExplanation]:
            rows = coding.schema.frame(coding.cells(coding.schema, np.stack([one[0] for one in examples])))
            return TableCVC.load(module, data.source, options.c2c_vae, **settings).explain_many(rows)

        return explain
