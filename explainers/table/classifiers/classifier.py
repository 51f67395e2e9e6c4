"""Any classifier of rows with its training data, as a function from cells to probabilities."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from datamodules.files.folders import existing_path, shortened
from datamodules.messages import ClassifierFailed
from datamodules.tabular.columns import Cells, Schema
from datamodules.tabular.rows import FeatureRows, RawRows
from explainers.core.black_box import BlackBox
from explainers.core.classes import ClassOptions, Prediction
from explainers.core.digests import digest, weights_digest
from explainers.core.estimators import names_an_estimator
from explainers.core.identity import black_box_identity
from explainers.core.label_check import LabelCheck
from explainers.core.runtime.hardware import Hardware
from explainers.table.classifiers.model import Spellings, TrainedModel, load_table_model
from explainers.table.classifiers.spelling import as_the_model_knows
from explainers.table.records import described_row

_CELLS_AT_ONCE = 2**19
_PROBES = 8
_COMPARED = 1000
"""Training rows on which the model's predictions are checked at load."""


class LoadedTableClassifier:
    def __init__(
        self,
        source: Any,
        table: RawRows,
        options: ClassOptions,
        hardware: Hardware,
        kept: Collection[str] = (),
        codes: Collection[str] = (),
        flag: str = "--classifier",
    ) -> None:
        """The `kept` columns are features even if they look like ids, and the `codes` are categories."""
        self.name, self.hardware = source, hardware
        self.model = model = load_table_model(source, flag, hardware)
        table = model.inspect(table)
        clean = table.for_training(model.names, kept, [*codes, *model.facts.categories])
        self.clean_schema, self._training_digest = clean.schema, training_digest(clean)
        """The columns as a person reads them. Digests are taken in these, so that they tell of the data alone."""
        complete_first = np.argsort(np.isnan(clean.cells).any(axis=1), kind="stable")[:_PROBES]
        model.adapt(clean, clean.cells[complete_first], flag)
        self._spellings: Spellings = {}
        training = clean
        if not isinstance(model, TrainedModel):
            training, self._spellings = as_the_model_knows(model, table, clean, flag)
        markers = model.facts.markers
        self.training = training.with_markers(markers, list(filter(table.is_missing, {*markers.values()})))
        self.schema, self._probe = self.training.schema, self.training.cells[complete_first]
        probe = model.presented(self.schema, self._probe, self._spellings)
        self.black_box = BlackBox(model.scores(probe, options), probe, options)
        self.classes, self.decision = self.black_box.classes, self.black_box.decision
        self.noise = self.black_box.noise
        self.label_check = LabelCheck(self.classes, self.decision, flag)
        self._check_on_training_rows(table.names_in("label_column"))

    def _check_on_training_rows(self, labels: Sequence[str | None]) -> None:
        """Compare our classes with those of the model's own `predict`, and with the labels."""
        if not (self.black_box.has_predict or any(labels)):
            return
        places = np.random.default_rng(0).permutation(len(self.training))[:_COMPARED]
        complete = places[~np.isnan(self.training.cells[places]).any(axis=1)]
        try:
            answers = self.predictions(self.schema, self.training.cells[places])
        except ClassifierFailed:
            places, answers = complete, []
            with suppress(ClassifierFailed):  # Whatever asks about that row later names the failure.
                answers = self.predictions(self.schema, self.training.cells[places])
        if answers and self.black_box.has_predict:
            cells = self.training.cells[places]
            self.black_box.compare_with_predict(
                self._with_named_columns(cells, answers),
                lambda place: shortened(described_row(self.schema.row(cells[place]))),
                "training rows",
            )
        predicted = (self.decision.top_two(answer)[0] for answer in answers)
        self.label_check.on_predictions(
            list(zip((labels[at] for at in places), predicted, strict=False)), "training rows"
        )

    def _with_named_columns(self, cells: Cells, answers: list[list[float]]) -> list[list[float]]:
        """A model that we give an array may know its columns by name after all, so `predict` gets them named."""
        if self.model.names is None and self.model.width is not None:
            with suppress(ClassifierFailed), warnings.catch_warnings(action="ignore"):
                named = self.model.frame(self.schema, cells, self._spellings)
                return list(map(Prediction, answers, self.black_box.predicted(named)))
        return answers

    def _batches(self, schema: Schema, cells: Cells) -> Iterator[Any]:
        size = max(1, self.hardware.share_of(_CELLS_AT_ONCE) // len(schema.columns))
        for start in range(0, len(cells), size):
            yield self.model.presented(schema, cells[start : start + size], self._spellings)

    def probabilities(self, schema: Schema, cells: Cells) -> Cells:
        """(rows, classes)"""
        answers = [self.black_box.probabilities(batch).cpu().double().numpy() for batch in self._batches(schema, cells)]
        return np.concatenate([np.empty((0, len(self.classes))), *answers])

    def predicted(self, schema: Schema, cells: Cells) -> list[int]:
        """The class that the model's own `predict` gives each row."""
        return [number for batch in self._batches(schema, cells) for number in self.black_box.predicted(batch)]

    def predictions(self, schema: Schema, cells: Cells) -> list[list[float]]:
        """Each row's probabilities, with the class of the model's own `predict` where it has one."""
        answers = self.probabilities(schema, cells).tolist()
        return list(map(Prediction, answers, self.predicted(schema, cells))) if self.black_box.has_predict else answers

    def wins(self, probabilities: Cells, classes: NDArray[np.integer]) -> NDArray[np.bool_]:
        return self.decision.wins(torch.from_numpy(probabilities), torch.from_numpy(classes.copy()).long()).numpy()

    def answers(self, rows: Sequence[tuple[Schema, Cells]]) -> list[list[float]]:
        """The predictions for rows of several schemas, each of which is asked about apart."""
        answers: dict[int, list[float]] = {}
        for schema, places in by_schema([schema for schema, _ in rows]):
            cells = np.stack([rows[place][1] for place in places])
            answers.update(zip(places, self.hardware.within_memory(self.predictions, schema, cells), strict=True))
        return [answers[place] for place in range(len(rows))]

    @property
    def is_known_by_weights(self) -> bool:
        """A pickle does not count, since it runs whatever the code that it names is by now."""
        is_file = existing_path(str(self.name)) is not None and not names_an_estimator(self.name)
        return is_file or isinstance(self.model, TrainedModel)

    def identity(self) -> dict[str, object]:
        return {"labels": self.classes, "train_data": self._training_digest, "classifier": self._own_identity()}

    def _own_identity(self) -> object:
        def classify(rows: Sequence[Any]) -> list[Any]:
            return self.answers([(self.schema, cells) for cells in rows])

        if isinstance(self.model, TrainedModel):
            return weights_digest(self.model.module.network)
        if file := existing_path(str(self.name)):
            return digest([file.read_bytes()])
        return black_box_identity(str(self.name), self.black_box.noise, classify, list(self._probe))


def training_digest(training: FeatureRows) -> str:
    columns = ascii([(column.name, getattr(column, "values", ())) for column in training.schema.columns]).encode()
    return digest([columns, np.ascontiguousarray(training.cells).data])


def by_schema(schemas: Sequence[Schema]) -> list[tuple[Schema, list[int]]]:
    """Each schema with its places."""
    groups: dict[int, tuple[Schema, list[int]]] = {}
    for place, schema in enumerate(schemas):
        groups.setdefault(id(schema), (schema, []))[1].append(place)
    return list(groups.values())
