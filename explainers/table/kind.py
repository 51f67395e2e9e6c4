"""Table rows as a kind of input: what runs, reports and evaluations need to know about them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datamodules.files.source import TableSource
from datamodules.tabular.format import FeatureFormat
from explainers.core.classes import ClassOptions
from explainers.core.judges import ComparedModel
from explainers.core.precedents import TrainingSet
from explainers.core.runtime.hardware import Hardware
from explainers.reports.audit import AuditView
from explainers.runs.kind import EpochOptions, Evaluation, Kind, Results, TrainingSource
from explainers.table.records import AuditedRow, TableExplanation, row_key
from explainers.table.view import TableView

if TYPE_CHECKING:
    from pytorch_lightning import LightningModule

    from explainers.table.metrics import TableMetrics


@dataclass(frozen=True)
class TableEvaluation(Evaluation):
    """Options for tables.

    Args:
        label_column: The label column of --train_data. Default: as in the run.
        missing: The marks for a missing value in --train_data. Default: as in the run.
    """

    label_column: str | None = None
    missing: tuple[str, ...] = ()

    def metrics(self, results: Results[TableExplanation], hardware: Hardware) -> "TableMetrics":
        from explainers.table.metrics import TableMetrics
        from explainers.table.stored import StoredTable

        table = StoredTable(results, self.train_data, label_column=self.label_column, missing=self.missing)
        first = next((record for record in results.explanations() if record.prediction), None)
        options = ClassOptions(threshold=first.threshold if first and first.value is not None else None)
        judge = self.load_judge(partial(table.compared_model, self.judge_name, "--judge", hardware), options, results)
        training = table.training() if table.has_training_data else None
        labels = table.table.names_in("label_column")
        return TableMetrics(results.folder.read_run()["labels"], training, labels, judge, table.groups)


@dataclass(frozen=True)
class TableTrainingSource(TrainingSource):
    """For tables."""

    layout = FeatureFormat

    def read(self, results: Results[TableExplanation], layout: FeatureFormat, hardware: Hardware) -> TrainingSet[Any]:
        from explainers.table.precedents import TrainingTable

        return TrainingTable(results, str(self.train_data), layout)


class TableKind(Kind[TableExplanation]):
    name = "table"
    record = TableExplanation
    view = TableView()
    evaluation = TableEvaluation
    training_source = TableTrainingSource

    def key(self, explanation: TableExplanation) -> str:
        return row_key(explanation.id, explanation.row)

    def files_of(self, source: str) -> Iterable[Path]:
        return TableSource(source, FeatureFormat()).files

    def compared_model(
        self, source: str, options: ClassOptions, results: Results[TableExplanation], hardware: Hardware
    ) -> ComparedModel[TableExplanation]:
        from explainers.table.stored import StoredTable

        return StoredTable(results).compared_model(source, "--classifier", hardware, options)

    def epoch_explainer(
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
            rows = coding.schema.frame(coding.cells(coding.schema, np.stack([example[0] for example in examples])))
            return TableCVC.load(module, data.source, options.c2c_vae, **settings).explain_many(rows)

        return explain


class TableAuditView(AuditView, TableView):
    """The view of an audit of a table's columns."""

    suggests = False


class TableAuditKind(TableKind):
    record = AuditedRow
    view = TableAuditView()
    keeps_unanswered = True


TableKind.audit = TableAuditKind()
