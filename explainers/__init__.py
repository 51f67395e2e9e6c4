"""Counterfactual explanations for text and image classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from datamodules.messages import UserError as UserError
    from explainers.commands.presenting import load_results as load_results
    from explainers.core.records import Edit as Edit
    from explainers.core.records import ImageCounterfactual as ImageCounterfactual
    from explainers.core.records import ImageExplanation as ImageExplanation
    from explainers.core.records import Semifactual as Semifactual
    from explainers.core.records import TextCounterfactual as TextCounterfactual
    from explainers.core.records import TextExplanation as TextExplanation
    from explainers.image.explainer import CVC as CVC
    from explainers.text.tigtec import TIGTEC as TIGTEC

# Imported on first use, so that `--help` does not wait for torch.
_HOMES = {
    "TIGTEC": "explainers.text.tigtec",
    "CVC": "explainers.image.explainer",
    "ImageCounterfactual": "explainers.core.records",
    "ImageExplanation": "explainers.core.records",
    "Semifactual": "explainers.core.records",
    "Edit": "explainers.core.records",
    "TextCounterfactual": "explainers.core.records",
    "TextExplanation": "explainers.core.records",
    "load_results": "explainers.commands.presenting",
    "UserError": "datamodules.messages",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
