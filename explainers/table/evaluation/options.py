"""`evaluate` on rows. Models are imported only once they are needed."""

from dataclasses import dataclass

from explainers.core.classes import ClassOptions
from explainers.runs.judging import store_answers
from explainers.runs.kind import Evaluation, Measured, Results
from explainers.runs.processes import ProcessGroup
from explainers.table.records import TableExplanation


@dataclass(frozen=True)
class TableEvaluation(Evaluation):
    """For tables.

    Args:
        label_column: That of --train_data. Default: as in the run.
        missing: What stands for a missing value in it. Default: as in the run.
    """

    label_column: str | None = None
    missing: tuple[str, ...] = ()

    def of(self, results: Results[TableExplanation], team: ProcessGroup) -> Measured | None:
        from explainers.table.evaluation.metrics import TableMetrics, summary
        from explainers.table.stored import StoredTable

        folder = results.folder
        table = StoredTable(results, self.train_data, label_column=self.label_column, missing=self.missing)
        judge = table.classifier(self.judge, ClassOptions(), team.hardware, "--judge") if self.judge else None
        training = table.training() if table.has_training_data else None
        metrics = TableMetrics(folder.read_run()["labels"], training, table.table.names_in("label_column"), judge)
        if team.leads:
            metrics.check_judge(results.explanations())
        measured = team.map(metrics.measure, (one for one in results.explanations() if one.status != "skipped"))
        if measured is None:
            return None
        if self.judge:
            store_answers(results, self.judge, (one.judged for one in measured))
        return Measured(summary(measured, folder.read_timing()), metrics.reasons | {"success": "No row was searched."})
