"""A SetFit model: a sentence embedder with a small head."""

from pathlib import Path
from typing import Any

import numpy as np

from datamodules.messages import require
from explainers.core.estimators import Scores, own_threshold
from explainers.core.extras import import_extra
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.black_box import TextBlackBox
from explainers.text.classifiers.inputs import Given
from explainers.text.classifiers.options import TextClassifierOptions
from explainers.text.classifiers.window import Window
from lightning_modules.pretrained import from_folder_or_hub


def is_setfit_folder(folder: Path) -> bool:
    return (folder / "config_setfit.json").is_file() and (folder / "model_head.pkl").is_file()


def load_setfit(folder: Path, hardware: Hardware, flag: str) -> Any:
    """From a folder only: its head is a pickle, which a Hub id would run unseen."""
    setfit = import_extra("setfit", "setfit", "A SetFit model")
    return from_folder_or_hub(setfit.SetFitModel.from_pretrained, folder, flag, device=str(hardware.device))


def from_setfit(model: Any, hardware: Hardware, options: TextClassifierOptions) -> TextBlackBox:
    window = Window(model.model_body.tokenizer, model.model_body.max_seq_length)

    def classify(texts: list[Given]) -> Any:
        require(all(isinstance(text, str) for text in texts), "A SetFit model takes no pair. Leave it out.")
        with window.lock:
            answer = model.predict_proba(texts, as_numpy=True, show_progress_bar=False)
        return answer[..., 1] if answer.ndim == 3 else answer  # A multi-output head gives no and yes for each label.

    decision, on_scores = own_threshold(model.model_head)
    return TextBlackBox(
        Scores(classify, _names(model), decision=None if on_scores else decision), hardware, options, window
    )


def _names(model: Any) -> list[str]:
    """As in its `predict`: `labels` name the classes of a head that was trained on numbers."""
    labels = [str(label) for label in model.labels or ()]
    classes: Any = () if model.multi_target_strategy else getattr(model.model_head, "classes_", ())
    if not len(classes):
        return labels
    numbered = labels and np.issubdtype(classes.dtype, np.integer) and 0 <= min(classes) <= max(classes) < len(labels)
    return [labels[one] if numbered else str(one) for one in classes]
