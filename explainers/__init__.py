"""Counterfactual explanations for classifiers of texts, images and tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from datamodules.messages import UserError as UserError
    from explainers.audit.summary import AuditSummary as AuditSummary
    from explainers.image.audit import ImageAudit as ImageAudit
    from explainers.image.explainer import CVC as CVC
    from explainers.image.records import ImageCounterfactual as ImageCounterfactual
    from explainers.image.records import ImageExplanation as ImageExplanation
    from explainers.image.records import Semifactual as Semifactual
    from explainers.kinds import load_results as load_results
    from explainers.kinds import save_results as save_results
    from explainers.kinds import to_frame as to_frame
    from explainers.table.explainer import TableAudit as TableAudit
    from explainers.table.explainer import TableCVC as TableCVC
    from explainers.table.records import CellChange as CellChange
    from explainers.table.records import TableCounterfactual as TableCounterfactual
    from explainers.table.records import TableExplanation as TableExplanation
    from explainers.table.records import TableSemifactual as TableSemifactual
    from explainers.text.checks.engine import TextAudit as TextAudit
    from explainers.text.records import Edit as Edit
    from explainers.text.records import TextCounterfactual as TextCounterfactual
    from explainers.text.records import TextExplanation as TextExplanation
    from explainers.text.tigtec import TIGTEC as TIGTEC

# Imported on first use, so that `--help` does not wait for torch.
_HOMES = {
    "TIGTEC": "explainers.text.tigtec",
    "CVC": "explainers.image.explainer",
    "ImageCounterfactual": "explainers.image.records",
    "ImageExplanation": "explainers.image.records",
    "Semifactual": "explainers.image.records",
    "TableCVC": "explainers.table.explainer",
    "CellChange": "explainers.table.records",
    "TableCounterfactual": "explainers.table.records",
    "TableExplanation": "explainers.table.records",
    "TableSemifactual": "explainers.table.records",
    "Edit": "explainers.text.records",
    "TextCounterfactual": "explainers.text.records",
    "TextExplanation": "explainers.text.records",
    "TextAudit": "explainers.text.checks.engine",
    "ImageAudit": "explainers.image.audit",
    "TableAudit": "explainers.table.explainer",
    "AuditSummary": "explainers.audit.summary",
    "load_results": "explainers.kinds",
    "save_results": "explainers.kinds",
    "to_frame": "explainers.kinds",
    "UserError": "datamodules.messages",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
