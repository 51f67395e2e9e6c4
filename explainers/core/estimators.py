"""Models with scikit-learn's interface, and the files in which they are saved."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from datamodules.files.folders import existing_path
from datamodules.messages import UserError, first_line, listed, log, require
from explainers.core.classes import Decision
from explainers.core.outputs import Activation
from explainers.core.plugins import import_extra, is_a

BatchFunction = Callable[[Any], Any]
"""A model's function of a batch. The forms of both the batch and the answer depend on the model."""

_METHODS = ("predict_proba", "decision_function")
_THRESHOLD_MARGIN = 1e-6
"""How far a threshold is kept from 0 and 1. A tuned one may be either, which would make one class unreachable."""
_PICKLES = (".pkl", ".pickle")
_TRUSTED_TYPES = (
    "numpy.dtype",
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
)
"""The types in forests, boosted trees and calibrated models that skops does not trust by default. None runs code."""


@dataclass(frozen=True)
class Scores:
    """A function of a batch, with what its library says about its outputs."""

    function: BatchFunction
    names: Sequence[str] = ()
    activation: Activation | None = None
    decision: Decision | None = None
    """The model's own decision rule, if it has a threshold."""
    predict: BatchFunction | None = None
    """The model's own function from a batch to classes."""


def _format(source: str | os.PathLike[str]) -> str:
    """The file's suffix, without a last one that only tells joblib how it is compressed."""
    path = Path(os.fspath(source).lower())
    return (path.with_suffix("") if path.suffix in (".gz", ".bz2", ".xz", ".lzma", ".z") else path).suffix


def names_an_estimator(source: object) -> bool:
    """Whether the source is a path with the suffix of a saved estimator."""
    return isinstance(source, str | os.PathLike) and _format(source) in (".joblib", ".skops", *_PICKLES)


def load_estimator(source: str | os.PathLike[str], flag: str) -> object:
    """Load a .joblib or .skops file. A joblib file runs code as it loads, so only a file so named is read as one."""
    path, kind = existing_path(source), _format(source)
    if path is None or not path.is_file():
        raise UserError(f"{flag} {source} does not exist. Check the path.")
    require(
        kind in (".joblib", ".skops"),
        f"{flag} {source} is not loaded, as a pickle runs code when it loads. "
        "If it is a scikit-learn model that you trust, rename it to end in .joblib.",
    )
    try:
        return _from_skops(path, flag) if kind == ".skops" else _from_joblib(path)
    except (UserError, PermissionError):
        raise
    except Exception as error:  # Unpickling can raise whatever the modules that it imports raise.
        raise UserError(
            f"{flag} {source} did not load ({type(error).__name__}: {first_line(error)}). It needs the libraries and "
            "the functions with which it was saved. Install them, or load it in a file.py and give file.py:name."
        ) from None


def _from_joblib(path: Path) -> object:
    import joblib

    return joblib.load(path)


def _from_skops(path: Path, flag: str) -> object:
    skops = import_extra("skops.io", "skops", "A .skops file")
    unknown = [name for name in skops.get_untrusted_types(file=path) if name not in _TRUSTED_TYPES]
    require(
        not unknown,
        f"{flag} {path} holds types that skops does not trust ({listed(unknown)}). "
        "If you do, load it with trusted= in a file.py, and give file.py:name.",
    )
    return skops.load(path, trusted=list(_TRUSTED_TYPES))


def estimator_of(source: Any) -> Any:
    """The source if it is an estimator, the estimator if the source is its method, and otherwise None."""
    if getattr(source, "__name__", "") in _METHODS:
        owner = getattr(source, "__self__", None)
        # The user chose decision_function, and its owner would be asked for predict_proba instead.
        return None if source.__name__ == "decision_function" and hasattr(owner, "predict_proba") else owner
    return source if any(hasattr(source, method) for method in _METHODS) else None


def _nested_estimators(estimator: Any) -> Iterator[Any]:
    """The estimator, and in turn each one inside it to which it delegates `predict`. A calibrator does not delegate."""
    yield estimator
    if hasattr(estimator, "best_estimator_"):
        yield from _nested_estimators(estimator.best_estimator_)
    elif is_a(estimator, "FrozenEstimator"):
        yield from _nested_estimators(estimator.estimator)
    elif is_a(estimator, "Pipeline"):
        yield from _nested_estimators(estimator.steps[-1][1])
    elif is_a(estimator, "RFE") or is_a(estimator, "SelfTrainingClassifier"):
        yield from _nested_estimators(estimator.estimator_)


def own_threshold(estimator: object) -> tuple[Decision | None, bool]:
    """The threshold that an estimator's `predict` applies, and whether it applies to the decision function.

    A threshold on the decision function is returned as the sigmoid of its value.
    """
    for model in _nested_estimators(estimator):
        if is_a(model, "CatBoostClassifier") and (threshold := model.get_probability_threshold()) != 0.5:
            return Decision(2, threshold), False
        if is_a(model, "BaseThresholdClassifier"):
            is_tuned = hasattr(model, "best_threshold_")
            threshold = model.best_threshold_ if is_tuned else model.threshold
            label = model._curve_scorer._get_pos_label() if is_tuned else model.pos_label
            on_scores = model.response_method == "decision_function" or not hasattr(model, "predict_proba")
            threshold = 0.5 if threshold == "auto" else expit(threshold) if on_scores else threshold
            positive = int(label is None or label == model.classes_[1])
            return Decision(2, float(np.clip(threshold, _THRESHOLD_MARGIN, 1 - _THRESHOLD_MARGIN)), positive), on_scores
    return None, False


def scores_of(source: object, run_on_probe: Callable[[BatchFunction], ArrayLike]) -> Scores:
    """The scores of an estimator or of its method. `run_on_probe(method)` returns a method's answer to a batch.

    A user who gives the method alone wants just that explained, so the estimator's own decision rule is then ignored.
    """
    estimator = estimator_of(source)
    if estimator is not source:
        return _probabilities_of(estimator, run_on_probe)
    decision, on_scores = own_threshold(estimator)
    scores = _probabilities_of(estimator, run_on_probe, on_scores)
    return replace(scores, decision=decision, predict=getattr(estimator, "predict", None))


def _probabilities_of(
    estimator: Any, run_on_probe: Callable[[BatchFunction], ArrayLike], on_scores: bool = False
) -> Scores:
    classes: Any = getattr(estimator, "classes_", ())
    if len(classes) and np.ndim(classes[0]):
        require(
            all(len(output_classes) == 2 for output_classes in classes),
            "The classifier has several outputs, and not all are yes or no. Give a function that returns one of them.",
        )
        return Scores(lambda batch: _positive_columns(estimator.predict_proba(batch)))
    names = [str(name) for name in classes]
    if hasattr(estimator, "predict_proba") and not on_scores:
        return Scores(estimator.predict_proba, names)
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    require(
        len(names) <= 2 or not any(key.endswith("function_shape") and settings[key] == "ovo" for key in settings),
        'The classifier scores pairs of classes. Set its decision_function_shape to "ovr".',
    )
    multi_label = hasattr(estimator, "predict") and np.ndim(run_on_probe(estimator.predict)) == 2
    activation: Activation = (
        "sigmoid" if multi_label or np.ndim(run_on_probe(estimator.decision_function)) == 1 else "softmax"
    )
    log.warning(
        "The classifier %s, so its probabilities are the %s of its decision_function. They are not calibrated.",
        "does not decide by its predict_proba" if hasattr(estimator, "predict_proba") else "has no predict_proba",
        activation,
    )
    return Scores(estimator.decision_function, names, activation)


def _positive_columns(answer: object) -> object:
    """The (inputs, labels) probabilities of "yes".

    Most multi-output models give an (inputs, 2) table for each label. A classifier chain gives the result itself.
    """
    return np.stack([table[:, 1] for table in answer], axis=1) if isinstance(answer, list) else answer
