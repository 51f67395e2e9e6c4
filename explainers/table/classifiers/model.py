"""A user's model of rows: loading it, and giving it rows in the form in which it was trained."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import torch

from datamodules.files.folders import existing_path, shortened
from datamodules.files.formats import places_named
from datamodules.messages import ClassifierFailed, listed, require
from datamodules.tabular.columns import Categories, Cells, Numbers, Schema, Value
from datamodules.tabular.rows import FeatureRows, RawRows
from explainers.core.black_box import call, finite
from explainers.core.classes import ClassOptions
from explainers.core.estimators import Scores, estimator_of, load_estimator, names_an_estimator
from explainers.core.onnx_model import OnnxModel
from explainers.core.outputs import activation_of, as_table, scores_among
from explainers.core.plugins import import_name, names_a_function
from explainers.core.runtime.hardware import Hardware
from explainers.table.classifiers import fitted
from explainers.table.classifiers.exported import OnnxTable
from lightning_modules.networks.modes import in_eval_mode

Spellings = Mapping[str, Mapping[Value, Value]]
"""For some columns, what the model is given for each category that it knows under another spelling."""

_ROWS_IN_A_PASS = 4096
_EXTREME = 1000


class TableModel:
    """A function of a DataFrame with the training data's columns. The subclasses are the models that need more."""

    width: int | None = None
    """How many columns it takes, if it says."""
    names: list[str] | None = None
    """The columns that it takes, in its order, if it knows their names."""

    def __init__(self, source: Any) -> None:
        self.source, self.facts = source, fitted.ColumnFacts()
        self._keys: Sequence[Any] = ()

    def inspect(self, table: RawRows) -> RawRows:
        """Find out what it knows about the training data's columns. The table is returned with their names."""
        return table.named(self.names)

    def adapt(self, training: FeatureRows, probe: Cells, flag: str) -> None:
        """Settle the form of its input, once the features are known. `probe` has a few of their rows."""
        names = training.schema.names
        require(
            self.names or self.width in (None, len(names)),
            f"{flag} takes {self.width} columns, but the features are {len(names)}: {listed(names, 100)}. "
            "Name the others in --label_column and --drop.",
        )
        self._places = [places_named(name, names)[0] for name in self.names or ()]
        self._keys = [name if isinstance(key, str) else key for name, key in zip(names, training.keys, strict=True)]
        if self._keys != list(training.keys) and not self.answers(training.schema, probe):
            self._keys = training.keys  # pandas keeps the spaces in a header too.

    def answers(self, schema: Schema, cells: Cells) -> bool:
        """Whether it takes these rows without an error."""
        with suppress(ClassifierFailed):
            return call(self.function, self.presented(schema, cells, {})) is not None
        return False

    @property
    def function(self) -> Callable[[Any], Any]:
        """From presented rows to its outputs, whatever those mean."""
        return self.source

    def scores(self, probe: Any, options: ClassOptions) -> Any:
        """What a `BlackBox` takes. `probe` is a few presented rows."""
        return self.source

    def presented(self, schema: Schema, cells: Cells, spellings: Spellings) -> Any:
        """The rows as the model takes them."""
        frame = self.frame(schema, cells, spellings)
        if self.names:
            return frame if self.names == schema.names else frame.iloc[:, self._places].set_axis(self.names, axis=1)
        return frame.set_axis(self._keys, axis=1) if self.width is None else frame.to_numpy()

    def frame(self, schema: Schema, cells: Cells, spellings: Spellings) -> pd.DataFrame:
        frame = schema.frame(cells)
        for name, own in spellings.items():
            frame[name] = frame[name].astype(object).replace(own).infer_objects()
        return frame


class FittedModel(TableModel):
    """An estimator or a booster. It may know its columns' names, their categories and a marker for missing values."""

    def __init__(self, source: Any, was_saved: bool) -> None:
        self.model = source if (estimator := estimator_of(source)) is None else estimator
        boosted = fitted.Boosted.of(source)
        super().__init__(boosted.source(was_saved) if boosted else source)
        self._is_boosted = any(map(fitted.Boosted.of, fitted.receivers(self.model)))
        self.width = boosted.width if boosted else getattr(self.model, "n_features_in_", None) or None

    def inspect(self, table: RawRows) -> RawRows:
        table = table.named(fitted.feature_names(self.model, ()))
        self.names = fitted.feature_names(self.model, table.header)
        if self.names:
            columns = [next((table.header[at] for at in places_named(name, table.header)), name) for name in self.names]
        else:
            columns = features if len(features := table.features()) == self.width else []
        self.facts = fitted.column_facts(self.model, columns, table)
        return table

    @property
    def function(self) -> Callable[[Any], Any]:
        methods = (getattr(self.source, name, None) for name in ("predict_proba", "decision_function"))
        return next(filter(None, methods), self.source)

    def frame(self, schema: Schema, cells: Cells, spellings: Spellings) -> pd.DataFrame:
        """XGBoost and LightGBM take categories in pandas' dtype only, which a CSV file does not have."""
        frame = super().frame(schema, cells, spellings)
        for column in schema.columns if self._is_boosted and self.names else ():
            series, own = frame[column.name], spellings.get(column.name, {})
            if isinstance(column, Numbers) or isinstance(series.dtype, pd.CategoricalDtype):
                continue
            values = {own.get(value, value) for value in column.values}
            if column.name in self.facts.category_dtypes or any(isinstance(value, str) for value in values):
                in_order = sorted(values, key=lambda value: (isinstance(value, str), value))
                frame[column.name] = series.astype(pd.CategoricalDtype(in_order))
            else:
                frame[column.name] = series.astype(float)
        return frame


class ExportedModel(TableModel):
    """An ONNX file."""

    def __init__(self, exported: OnnxTable) -> None:
        super().__init__(exported.scores)
        self.exported, self.width = exported, exported.width

    def inspect(self, table: RawRows) -> RawRows:
        table = table.named(self.exported.feature_names(()))
        self.names = self.exported.feature_names(table.header)
        return table

    def adapt(self, training: FeatureRows, probe: Cells, flag: str) -> None:
        self.width = self.width or len(training.schema.names)
        super().adapt(training, probe, flag)

    def scores(self, probe: Any, options: ClassOptions) -> Scores:
        exported, sample = self.exported, _outputs(self.source, probe, extreme=not self.names)
        predict = exported.predict if exported.label_output else None
        return Scores(self.source, call(exported.class_names, probe), activation_of(sample, options), predict=predict)


class NetworkModel(TableModel):
    """A torch module. It gets a tensor of the features, unless only a DataFrame will do."""

    def __init__(self, module: torch.nn.Module, hardware: Hardware) -> None:
        super().__init__(module)
        self._module, self._hardware = module, hardware

    def adapt(self, training: FeatureRows, probe: Cells, flag: str) -> None:
        super().adapt(training, probe, flag)
        if self.answers(training.schema, probe):
            return
        worded = [
            column.name
            for column in training.schema.columns
            if isinstance(column, Categories) and any(isinstance(value, str) for value in column.values)
        ]
        require(
            not worded,
            f"{flag} is a torch module, which takes numbers, but {listed(worded)} has words. Encode them in a function "
            "from a DataFrame to probabilities, and give that.",
        )
        with torch.no_grad():
            network = in_eval_mode(copy.deepcopy(self._module)).float().to(self._hardware.device)
        self.source, self.width = _in_passes(network, self._hardware), len(training.schema.names)

    def scores(self, probe: Any, options: ClassOptions) -> Any:
        if self.width is None:
            return self.source
        return Scores(self.source, activation=activation_of(_outputs(self.source, probe, extreme=True), options))


class TrainedModel(TableModel):
    """A table classifier of our own, which sees each cell's position among its column's values."""

    def __init__(self, module: Any, hardware: Hardware) -> None:
        super().__init__(_in_passes(copy.deepcopy(module.network).float().eval().to(hardware.device), hardware))
        self.module, self.names = module, list(module.coding.schema.names)
        self.facts.categories = dict.fromkeys(module.coding.categorical)

    def adapt(self, training: FeatureRows, probe: Cells, flag: str) -> None:
        self.module.coding.check(training.schema, flag)

    def scores(self, probe: Any, options: ClassOptions) -> Scores:
        return Scores(self.source, self.module.classes, "softmax")

    def presented(self, schema: Schema, cells: Cells, spellings: Spellings) -> Any:
        return self.module.coding.positions(schema, cells)


def _in_passes(network: torch.nn.Module, hardware: Hardware) -> Callable[[Any], torch.Tensor]:
    @torch.no_grad()
    def outputs(rows: Any) -> torch.Tensor:
        batches = torch.from_numpy(np.array(rows, np.float32)).split(_ROWS_IN_A_PASS)
        with hardware.exactly():
            answers = (scores_among(network(batch.to(hardware.device)), None) for batch in batches)
            return torch.cat([as_table(answer, len(batch)) for answer, batch in zip(answers, batches, strict=True)])

    return outputs


def _outputs(function: Callable[[Any], Any], probe: Any, extreme: bool) -> torch.Tensor:
    """A network's outputs for the probe, and for `extreme` rows far from it, which tell logits from probabilities."""
    usual = finite(as_table(call(function, probe), len(probe)))
    with suppress(ClassifierFailed):
        if extreme:
            far = _EXTREME * np.random.default_rng(0).normal(size=(8, probe.shape[1]))
            outputs = as_table(call(function, far), len(far))
            return torch.cat([usual, outputs[outputs.isfinite().all(dim=1)]])
    return usual


def load_table_model(source: Any, flag: str, hardware: Hardware) -> TableModel:
    """From a name, or from a model in memory, which is left as it is."""
    path = existing_path(source) if isinstance(source, str | os.PathLike) else None
    if names_an_estimator(source):
        source = load_estimator(source, flag)
    elif names_a_function(source):
        source = import_name(source, flag)
    elif path and path.suffix.lower() in fitted.SUFFIXES:
        return FittedModel(fitted.load_booster(path, flag), was_saved=True)
    elif path and path.suffix.lower() == ".onnx":
        return ExportedModel(OnnxTable(OnnxModel(path, flag), flag))
    elif isinstance(source, str | os.PathLike):
        from lightning_modules.table_classifier import TableClassifier

        require(path, f"{flag} {shortened(str(source))} does not exist. Give a model's file, or file.py:function.")
        source = TableClassifier.load(source)
    if estimator_of(source) is not None or fitted.Boosted.of(source):
        return FittedModel(source, was_saved=False)
    if isinstance(source, torch.nn.Module):
        return (TrainedModel if hasattr(source, "coding") else NetworkModel)(source, hardware)
    return TableModel(source)
