"""Any classifier of rows with its training data, as a function from cells to probabilities."""

import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from datamodules.files.folders import existing_path, shortened
from datamodules.messages import ClassifierFailed, UserError, listed, log, require
from datamodules.tabular.columns import Cells, Schema
from datamodules.tabular.one_hot import GroupedSchema, find_groups
from datamodules.tabular.rows import FeatureRows, RawRows
from explainers.core.black_box import BlackBox, call_classifier, require_finite
from explainers.core.classes import ClassOptions, Prediction, Regressed
from explainers.core.digests import digest, weights_digest
from explainers.core.estimators import Scores, names_an_estimator
from explainers.core.identity import black_box_identity
from explainers.core.label_check import LabelCheck
from explainers.core.outputs import as_table
from explainers.core.runtime.hardware import Hardware
from explainers.table.classifiers.model import CheckpointModel, ModelInput, Spellings, load_table_model
from explainers.table.classifiers.spelling import match_model_spelling
from explainers.table.records import described_row

_CELLS_AT_ONCE = 2**19
_PROBES = 8
_ROWS_CHECKED = 1000
"""The number of training rows on which the model's predictions are checked at load."""


@dataclass(frozen=True)
class Regression:
    """A regressor's function, with the threshold that makes two classes of its values."""

    function: Callable[[ModelInput], object]
    threshold: float
    spread: float = 1
    """The standard deviation of its values for training rows, in which a search measures its progress."""

    def values(self, rows: ModelInput) -> Cells:
        """The model's own values, in double precision, so that they compare with the threshold as the user's do."""
        answer = call_classifier(self.function, rows)
        outputs = require_finite(as_table(answer, len(rows)))
        require(outputs.shape[1] == 1, "The regressor has several outputs. Give a function that returns one of them.")
        return np.asarray(outputs.cpu() if isinstance(answer, torch.Tensor) else answer, float).reshape(len(rows))

    def sides(self, rows: ModelInput) -> Cells:
        """A probability of 1 for the side of the threshold on which each row's value lies."""
        return np.eye(2)[(self.values(rows) >= self.threshold).astype(int)]


class LoadedTableClassifier:
    """A classifier of rows with its training data, which answers rows that are encoded as cells."""

    def __init__(
        self,
        source: object,
        table: RawRows,
        options: ClassOptions,
        hardware: Hardware,
        kept: Collection[str] = (),
        codes: Collection[str] = (),
        flag: str = "--classifier",
    ) -> None:
        """The `kept` columns are features even if they look like ids, and the `codes` columns are categorical."""
        self.name, self.hardware = source, hardware
        self.model = model = load_table_model(source, flag, hardware)
        table = model.inspect(table)
        categorical = [*codes, *model.facts.categories]
        clean = model.features_of(table.for_training(model.names, kept, categorical, keeps_dates=True))
        self.clean_schema = clean.schema
        """The columns as they are inferred from the data. Digests use this schema.

        `schema` also has the model's own spellings of categories, and its numbers for missing values, such as -999.
        """
        self._training_digest = training_digest(clean)
        complete_first = np.argsort(np.isnan(clean.cells).any(axis=1), kind="stable")[:_PROBES]
        model.adapt(clean, clean.cells[complete_first], flag)
        self._spellings: Spellings = {}
        training = clean
        if not isinstance(model, CheckpointModel):
            training, self._spellings = match_model_spelling(model, table, clean, flag)
        markers = model.facts.markers
        self.training = training.with_markers(markers, list(filter(table.is_missing, {*markers.values()})))
        categorical += table.layout.columns_named("categorical", table.layout.categorical, table.header)
        self.training = self.training.with_dates([*categorical, *table.ordered_columns])
        self.schema, self._probe = self.training.schema, self.training.cells[complete_first]
        self.groups = find_groups(self.training, table.layout.one_hot)
        probe = model.model_input(self.schema, self._probe, self._spellings)
        self.regression = self._regression(options, flag)
        if self.regression:
            scores = Scores(self.regression.sides, ["below", "above"], "none")
            self.black_box = BlackBox(scores, probe, ClassOptions(labels=options.labels))
        else:
            self.black_box = BlackBox(model.scores(probe, options), probe, options)
        self.classes, self.decision = self.black_box.classes, self.black_box.decision
        self.noise = self.black_box.noise
        self.label_check = LabelCheck(self.classes, self.decision, flag)
        self._check_on_training_rows(table.names_in("label_column"))

    def _regression(self, options: ClassOptions, flag: str) -> "Regression | None":
        """The model as a regressor with its threshold, or None if it is a classifier."""
        complete = self.training.cells[~np.isnan(self.training.cells).any(axis=1)][:_ROWS_CHECKED]
        rows = self.model.model_input(self.schema, complete if len(complete) else self._probe, self._spellings)
        if not self.model.is_regressor(rows, options):
            return None
        if options.threshold is None:
            raise UserError(
                f"{flag} is a regressor. Give the value that its predictions should cross with --threshold. "
                'The classes are then "below" and "above".'
            )
        require(options.focus is None, "A regressor has no labels to choose among. Leave out --focus.")
        regression = Regression(self.model.function, options.threshold)
        return replace(regression, spread=float(regression.values(rows).std()) or 1.0)

    def grouped(self, schema: Schema) -> GroupedSchema:
        """The one-hot groups over a schema of the model's columns, which may have categories that training lacks."""
        return self._grouped if schema is self.schema else GroupedSchema(schema, self.groups)

    @cached_property
    def _grouped(self) -> GroupedSchema:
        return GroupedSchema(self.schema, self.groups)

    def log_columns(self) -> None:
        """Log the kind of each column, and the one-hot groups."""
        self._grouped.schema.log_columns()
        for group in self.groups:
            log.info("%s is the one-hot group of %s.", group.name, listed(group.levels, 4))

    def _check_on_training_rows(self, labels: Sequence[str | None]) -> None:
        """Compare our classes with those of the model's own `predict`, and with the labels."""
        if not (self.black_box.has_predict or any(labels)):
            return
        indices = np.random.default_rng(0).permutation(len(self.training))[:_ROWS_CHECKED]
        complete = indices[~np.isnan(self.training.cells[indices]).any(axis=1)]
        try:
            answers = self.predictions(self.schema, self.training.cells[indices])
        except ClassifierFailed:
            indices, answers = complete, []
            with suppress(ClassifierFailed):  # The failure is reported when that row is classified later.
                answers = self.predictions(self.schema, self.training.cells[indices])
        if answers and self.black_box.has_predict:
            cells = self.training.cells[indices]
            self.black_box.compare_with_predict(
                self._with_named_columns(cells, answers),
                lambda index: shortened(described_row(self.schema.row(cells[index]))),
                "training rows",
            )
        predicted = (self.decision.top_two(answer)[0] for answer in answers)
        self.label_check.on_predictions(
            list(zip((labels[index] for index in indices), predicted, strict=False)), "training rows"
        )

    def _with_named_columns(self, cells: Cells, answers: list[list[float]]) -> list[list[float]]:
        """The answers, with the classes that `predict` gives when the columns are named.

        This matters for a model that we give an array, because it may know its columns by name after all.
        """
        if self.model.names is None and self.model.width is not None:
            with suppress(ClassifierFailed), warnings.catch_warnings(action="ignore"):
                named = self.model.frame(self.schema, cells, self._spellings)
                return list(map(Prediction, answers, self.black_box.predicted(named)))
        return answers

    def _batches(self, schema: Schema, cells: Cells) -> Iterator[ModelInput]:
        size = max(1, self.hardware.reduced_budget(_CELLS_AT_ONCE) // len(schema.columns))
        for start in range(0, len(cells), size):
            yield self.model.model_input(schema, cells[start : start + size], self._spellings)

    def probabilities(self, schema: Schema, cells: Cells) -> Cells:
        """The (rows, classes) probabilities of the rows."""
        answers = [self.black_box.probabilities(batch).double().numpy() for batch in self._batches(schema, cells)]
        return np.concatenate([np.empty((0, len(self.classes))), *answers])

    def values(self, schema: Schema, cells: Cells) -> Cells:
        """A regressor's value for each row."""
        assert self.regression is not None
        return np.concatenate([np.empty(0), *map(self.regression.values, self._batches(schema, cells))])

    def predicted(self, schema: Schema, cells: Cells) -> list[int]:
        """The class that the model's own `predict` gives each row."""
        return [number for batch in self._batches(schema, cells) for number in self.black_box.predicted(batch)]

    def predictions(self, schema: Schema, cells: Cells) -> list[list[float]]:
        """Each row's probabilities, with the class of the model's own `predict` where it has one."""
        if self.regression:
            return [Regressed(value, self.regression.threshold) for value in self.values(schema, cells).tolist()]
        answers = self.probabilities(schema, cells).tolist()
        return list(map(Prediction, answers, self.predicted(schema, cells))) if self.black_box.has_predict else answers

    def wins(self, probabilities: Cells, classes: NDArray[np.integer]) -> NDArray[np.bool_]:
        """Whether the decision rule gives each row the class that `classes` has for it."""
        return self.decision.wins(torch.from_numpy(probabilities), torch.from_numpy(classes.copy()).long()).numpy()

    def answers(self, rows: Sequence[tuple[Schema, Cells]]) -> list[list[float]]:
        """The predictions for rows of several schemas. The rows of each schema are classified together."""
        answers: dict[int, list[float]] = {}
        for schema, indices in by_schema([schema for schema, _ in rows]):
            cells = np.stack([rows[index][1] for index in indices])
            answers.update(zip(indices, self.hardware.within_memory(self.predictions, schema, cells), strict=True))
        return [answers[index] for index in range(len(rows))]

    @property
    def is_known_by_weights(self) -> bool:
        """Whether a digest of weights identifies the model.

        A pickle does not count, since it runs the current version of whatever code it names.
        """
        is_file = existing_path(str(self.name)) is not None and not names_an_estimator(self.name)
        return is_file or isinstance(self.model, CheckpointModel)

    def identity(self) -> dict[str, object]:
        """The classes, training data and model that a resumed run must share with this one."""
        return {"labels": self.classes, "train_data": self._training_digest, "classifier": self._model_identity()}

    def _model_identity(self) -> object:
        def classify(rows: Sequence[Any]) -> list[Any]:
            return self.answers([(self.schema, cells) for cells in rows])

        if isinstance(self.model, CheckpointModel):
            return weights_digest(self.model.module.network)
        if file := existing_path(str(self.name)):
            return digest([file.read_bytes()])
        return black_box_identity(str(self.name), self.black_box.noise, classify, list(self._probe))


def training_digest(training: FeatureRows) -> str:
    """A digest of the training data's column names, categories and cells."""
    columns = ascii([(column.name, getattr(column, "values", ())) for column in training.schema.columns]).encode()
    return digest([columns, np.ascontiguousarray(training.cells).data])


def by_schema(schemas: Sequence[Schema]) -> list[tuple[Schema, list[int]]]:
    """Each distinct schema object, with the indices at which it occurs."""
    groups: dict[int, tuple[Schema, list[int]]] = {}
    for index, schema in enumerate(schemas):
        groups.setdefault(id(schema), (schema, []))[1].append(index)
    return list(groups.values())
