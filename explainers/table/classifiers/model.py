"""Loading a user's model of rows, and giving it rows in the form in which it was trained."""

import copy
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from datamodules.files.folders import existing_path, shortened
from datamodules.files.formats import indices_named
from datamodules.messages import ClassifierFailed, UserError, listed, log, require
from datamodules.tabular.columns import CategoricalColumn, Categories, Cells, Schema, Value
from datamodules.tabular.rows import FeatureRows, RawRows
from explainers.core.black_box import call_classifier, require_finite
from explainers.core.classes import ClassOptions
from explainers.core.estimators import Scores, estimator_of, load_estimator, names_an_estimator
from explainers.core.onnx_model import OnnxModel
from explainers.core.outputs import activation_of, are_probabilities, as_table, class_scores
from explainers.core.plugins import import_name, is_a, names_a_function
from explainers.core.runtime.hardware import Hardware
from explainers.table.classifiers import fitted
from explainers.table.classifiers.exported import OnnxTable
from lightning_modules.networks.modes import in_eval_mode

if TYPE_CHECKING:
    from lightning_modules.table_classifier import TableClassifier

Spellings = Mapping[str, Mapping[Value, Value]]
"""The model's own spelling of each category that it spells differently, by column name."""
ModelInput: TypeAlias = pd.DataFrame | NDArray[np.generic]
"""A batch of rows in the form that a model takes."""

_BATCH_SIZE = 4096
_EXTREME = 1000


class TableModel:
    """A model that is a function of a DataFrame with the training data's columns.

    The subclasses adapt the models that need another input or that know more about their columns.
    """

    width: int | None = None
    """The number of columns that the model takes, if it declares one."""
    names: list[str] | None = None
    """The columns that the model takes, in its order, if it knows their names."""

    def __init__(self, source: Any) -> None:
        self.source, self.facts = source, fitted.ColumnFacts()
        self._keys: Sequence[Hashable] = ()

    def inspect(self, table: RawRows) -> RawRows:
        """Find out what the model knows about the training data's columns, and return the table with a header."""
        return table.with_header(self.names)

    def features_of(self, rows: FeatureRows) -> FeatureRows:
        """The model's columns. Dates that hardly repeat are among them only if the model cannot do without them."""
        fewer = rows if self.names else rows.without_unique_dates()
        if fewer is rows or (self._takes(rows) and not self._takes(fewer)):
            return rows
        left_out = listed(name for name in rows.schema.names if name not in fewer.schema.names)
        log.warning("Left out %s, whose dates hardly repeat and which the model does without.", left_out)
        return fewer

    def _takes(self, rows: FeatureRows) -> bool:
        if self.width is not None:
            return self.width == len(rows.keys)
        self._keys = rows.keys
        return self.accepts(rows.schema, rows.cells[[np.isnan(rows.cells).sum(axis=1).argmin()]])

    def adapt(self, training: FeatureRows, probe: Cells, flag: str) -> None:
        """Settle the form of the model's input, once the features are known. `probe` is a few training rows."""
        names = training.schema.names
        require(
            self.names or self.width in (None, len(names)),
            f"{flag} takes {self.width} columns, but the features are {len(names)}: {listed(names, 100)}. "
            "Name the others in --label_column and --drop.",
        )
        self._column_indices = [indices_named(name, names)[0] for name in self.names or ()]
        self._keys = [name if isinstance(key, str) else key for name, key in zip(names, training.keys, strict=True)]
        if self._keys != list(training.keys) and not self.accepts(training.schema, probe):
            self._keys = training.keys  # pandas keeps the spaces in a header too.

    def accepts(self, schema: Schema, cells: Cells) -> bool:
        """Whether the model takes these rows without an error."""
        with suppress(ClassifierFailed):
            return call_classifier(self.function, self.model_input(schema, cells, {})) is not None
        return False

    def is_regressor(self, rows: ModelInput, options: ClassOptions) -> bool:
        """Whether the model predicts a number, as its answers for some training rows and --threshold show.

        One number with a threshold between 0 and 1 is a probability or a logit, unless it can be neither.
        """
        if options.threshold is None or options.activation in ("softmax", "sigmoid"):
            return False
        with suppress(UserError):
            outputs = as_table(call_classifier(self.function, rows), len(rows))
            is_no_score = not are_probabilities(outputs) and (options.activation == "none" or outputs.min() >= 0)
            return outputs.shape[1] == 1 and bool(not 0 < options.threshold < 1 or is_no_score)
        return False

    @property
    def function(self) -> Callable[[ModelInput], object]:
        """The function from the model's input to its raw outputs, whatever those mean."""
        return self.source

    def scores(self, probe: ModelInput, options: ClassOptions) -> object:
        """The function, estimator or `Scores` that a `BlackBox` wraps. `probe` is a few rows of model input."""
        return self.source

    def model_input(self, schema: Schema, cells: Cells, spellings: Spellings) -> ModelInput:
        """The rows in the form that the model takes."""
        frame = self.frame(schema, cells, spellings)
        if self.names:
            return (
                frame
                if self.names == schema.names
                else frame.iloc[:, self._column_indices].set_axis(self.names, axis=1)
            )
        return frame.set_axis(self._keys, axis=1) if self.width is None else frame.to_numpy()

    def frame(self, schema: Schema, cells: Cells, spellings: Spellings) -> pd.DataFrame:
        """The rows as a DataFrame, with the categories in the model's spelling."""
        frame = schema.frame(cells)
        for name, respelled in spellings.items():
            frame[name] = frame[name].astype(object).replace(respelled).infer_objects()
        return frame


class EstimatorModel(TableModel):
    """An estimator or a booster. It may know its columns' names, their categories and a marker for missing values."""

    def __init__(self, source: object, was_saved: bool) -> None:
        estimator = getattr(source, "__self__", None) if fitted.is_regressor(source) else estimator_of(source)
        self.model = source if estimator is None else estimator
        boosted = fitted.BoosterAdapter.of(source)
        super().__init__(boosted.source(was_saved) if boosted else source)
        self._is_boosted = any(map(fitted.BoosterAdapter.of, fitted.models_given_the_table(self.model)))
        self._categories: tuple[tuple[Schema, Spellings] | None, dict[str, Categories]] = None, {}
        """The latest schema and spellings, with their categories as a booster takes them."""
        self.width = boosted.width if boosted else getattr(self.model, "n_features_in_", None) or None

    def inspect(self, table: RawRows) -> RawRows:
        table = table.with_header(fitted.feature_names(self.model, ()))
        self.names = fitted.feature_names(self.model, table.header)
        if self.names:
            columns = [
                next((table.header[index] for index in indices_named(name, table.header)), name) for name in self.names
            ]
        else:
            columns = features if len(features := table.features()) == self.width else []
        self.facts = fitted.column_facts(self.model, columns, table)
        return table

    @property
    def function(self) -> Callable[[ModelInput], object]:
        methods = (getattr(self.source, name, None) for name in ("predict_proba", "decision_function", "predict"))
        return next(filter(None, methods), self.source)

    def frame(self, schema: Schema, cells: Cells, spellings: Spellings) -> pd.DataFrame:
        """The rows as a DataFrame. XGBoost and LightGBM get the category dtype that they need and a CSV file lacks."""
        if not (self._is_boosted and self.names):
            return super().frame(schema, cells, spellings)
        if self._categories[0] != (schema, spellings):
            categorical = (column for column in schema.columns if isinstance(column, CategoricalColumn))
            own = {column.name: self._for_booster(column, spellings.get(column.name, {})) for column in categorical}
            self._categories = (schema, spellings), own
        return schema.frame(cells, self._categories[1])

    def _for_booster(self, column: CategoricalColumn, respelled: Mapping[Value, Value]) -> Categories:
        """A column's categories in the model's spelling, and in the dtype in which a booster takes them."""
        if isinstance(column.dtype, pd.CategoricalDtype) and not respelled:
            return pd.Categorical(column.series(np.arange(len(column.values), dtype=float)))
        values = [respelled.get(value, value) for value in column.values]
        if column.name in self.facts.category_dtypes or any(isinstance(value, str) for value in values):
            return pd.Categorical(values, sorted({*values}, key=lambda value: (isinstance(value, str), value)))
        return np.array(values, float)

    def is_regressor(self, rows: ModelInput, options: ClassOptions) -> bool:
        return fitted.is_regressor(self.model)


class ExportedModel(TableModel):
    """A model in an ONNX file."""

    def __init__(self, exported: OnnxTable) -> None:
        super().__init__(exported.scores)
        self.exported, self.width = exported, exported.width

    def inspect(self, table: RawRows) -> RawRows:
        table = table.with_header(self.exported.feature_names(()))
        self.names = self.exported.feature_names(table.header)
        return table

    def adapt(self, training: FeatureRows, probe: Cells, flag: str) -> None:
        self.width = self.width or len(training.schema.names)
        super().adapt(training, probe, flag)

    def scores(self, probe: ModelInput, options: ClassOptions) -> Scores:
        exported, sample = self.exported, _outputs(self.source, probe, extreme=not self.names)
        predict = exported.predict if exported.label_output else None
        return Scores(
            self.source, call_classifier(exported.class_names, probe), activation_of(sample, options), predict=predict
        )


class TorchModel(TableModel):
    """A torch module. It gets a DataFrame if it accepts one, and otherwise a tensor of the features."""

    def __init__(self, module: torch.nn.Module, hardware: Hardware) -> None:
        super().__init__(module)
        self._module, self._hardware = module, hardware

    def adapt(self, training: FeatureRows, probe: Cells, flag: str) -> None:
        super().adapt(training, probe, flag)
        if self.accepts(training.schema, probe):
            return
        text_columns = [
            column.name
            for column in training.schema.columns
            if isinstance(column, CategoricalColumn) and any(isinstance(value, str) for value in column.values)
        ]
        require(
            not text_columns,
            f"{flag} is a torch module, which takes numbers, but {listed(text_columns)} has words. "
            "Encode them in a function from a DataFrame to probabilities, and give that.",
        )
        with torch.no_grad():
            network = self._hardware.in_float32(in_eval_mode(copy.deepcopy(self._module)))
        self.source, self.width = _in_batches(network, self._hardware), len(training.schema.names)

    def scores(self, probe: ModelInput, options: ClassOptions) -> object:
        if self.width is None:
            return self.source
        return Scores(self.source, activation=activation_of(_outputs(self.source, probe, extreme=True), options))


class CheckpointModel(TableModel):
    """A `TableClassifier` of our own, whose input is each cell's position among its column's levels."""

    def __init__(self, module: "TableClassifier", hardware: Hardware) -> None:
        super().__init__(_in_batches(copy.deepcopy(module.network).float().eval().to(hardware.device), hardware))
        self.module, self.names = module, list(module.coding.schema.names)
        self.facts.categories = dict.fromkeys(module.coding.categorical)

    def adapt(self, training: FeatureRows, probe: Cells, flag: str) -> None:
        self.module.coding.check(training.schema, flag)

    def scores(self, probe: ModelInput, options: ClassOptions) -> Scores:
        return Scores(self.source, self.module.classes, "softmax")

    def model_input(self, schema: Schema, cells: Cells, spellings: Spellings) -> ModelInput:
        return self.module.coding.positions(schema, cells)


def _in_batches(network: torch.nn.Module, hardware: Hardware) -> Callable[[ModelInput], torch.Tensor]:
    """A function that runs the network on any number of rows, a batch at a time."""

    @torch.no_grad()
    def outputs(rows: ModelInput) -> torch.Tensor:
        batches = torch.from_numpy(np.array(rows, np.float32)).split(_BATCH_SIZE)
        with hardware.full_precision():
            answers = (class_scores(network(batch.to(hardware.device)), None) for batch in batches)
            return torch.cat([as_table(answer, len(batch)) for answer, batch in zip(answers, batches, strict=True)])

    return outputs


def _outputs(function: Callable[[ModelInput], object], probe: ModelInput, extreme: bool) -> torch.Tensor:
    """A network's outputs for the probe and, with `extreme`, for far-off rows that tell logits from probabilities."""
    usual = require_finite(as_table(call_classifier(function, probe), len(probe)))
    with suppress(ClassifierFailed):
        if extreme:
            far = _EXTREME * np.random.default_rng(0).normal(size=(8, probe.shape[1]))
            outputs = as_table(call_classifier(function, far), len(far))
            return torch.cat([usual, outputs[outputs.isfinite().all(dim=1)]])
    return usual


def load_table_model(source: Any, flag: str, hardware: Hardware) -> TableModel:
    """The adapter for a model that is named by a path or `file.py:name`, or is in memory and is left unchanged."""
    path = existing_path(source) if isinstance(source, str | os.PathLike) else None
    if names_an_estimator(source):
        source = load_estimator(source, flag)
    elif names_a_function(source):
        source = import_name(source, flag)
    elif path and path.suffix.lower() in fitted.SUFFIXES:
        return EstimatorModel(fitted.load_booster(path, flag), was_saved=True)
    elif path and path.suffix.lower() == ".onnx":
        return ExportedModel(OnnxTable(OnnxModel(path, flag, hardware), flag))
    elif isinstance(source, str | os.PathLike):
        from lightning_modules.table_classifier import TableClassifier

        require(path, f"{flag} {shortened(str(source))} does not exist. Give a model's file, or file.py:function.")
        source = TableClassifier.load(source)
    if estimator_of(source) is not None or fitted.BoosterAdapter.of(source) or fitted.is_regressor(source):
        return EstimatorModel(source, was_saved=False)
    if is_a(source, "TableClassifier") and is_a(source, "SelfContainedModule"):
        return CheckpointModel(source, hardware)
    return TorchModel(source, hardware) if isinstance(source, torch.nn.Module) else TableModel(source)
