"""The spelling in which a model knows its categories.

We read a file as a person does: " clerk" is clerk, "male" is Male, "None" is a word and 007 is a code. pandas keeps the
space and the letter case, and reads a missing value and 7. A model may have been trained on either reading, and most
pass over an unknown category in silence. So where the two readings differ, the model is asked which one it knows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from datamodules.messages import ClassifierFailed, listed, log, require
from datamodules.tabular.columns import CategoricalColumn, Cells, Value
from datamodules.tabular.rows import FeatureRows, RawRows
from explainers.core.black_box import call_classifier
from explainers.table.classifiers.model import Spellings, TableModel

_PROBE_ROWS, _PROBE_SPELLINGS = 32, 8
_NO_CATEGORY = "no such category"


@dataclass(frozen=True)
class _Difference:
    """A column that pandas reads differently than we do, with its categories and cells as pandas reads them."""

    index: int
    column: CategoricalColumn
    cells: Cells
    pairs: list[tuple[Value, Value]]
    """Our spelling and pandas' spelling of each category on which they differ."""


def match_model_spelling(
    model: TableModel, table: RawRows, training: FeatureRows, flag: str
) -> tuple[FeatureRows, Spellings]:
    """The training rows as the model read them, and the spellings that it is given for some categories.

    A record holds a category as the model gets it, except that a code keeps its leading zeros.
    """
    spellings: dict[str, dict[Value, Value]] = {}
    verbatim = {}
    for difference in _trained_on_pandas_reading(model, training, _differences(table, training)):
        column = difference.column
        if all(isinstance(ours, str) and type(theirs) in (int, float) for ours, theirs in difference.pairs):
            spellings[column.name] = dict(difference.pairs)
        else:
            verbatim[difference.index] = column, difference.cells
            log.info('The classifier knows "%s" as pandas reads it, so it gets it in that spelling.', column.name)
    training = training.replacing(verbatim)
    for training_column in training.schema.columns:
        if isinstance(training_column, CategoricalColumn) and (
            model_categories := model.facts.categories.get(training_column.name)
        ):
            spellings[training_column.name] = _respellings(training_column, model_categories, flag)
    return training, {name: respelled for name, respelled in spellings.items() if respelled}


def _differences(table: RawRows, training: FeatureRows) -> list[_Difference]:
    """The categorical columns of a text file that pandas reads differently than we do."""
    differences = []
    for index, ours in enumerate(training.schema.columns if table.is_text else ()):
        if isinstance(ours, CategoricalColumn):
            theirs, cells = table.verbatim_column(ours)
            numbers = np.nan_to_num(training.cells[:, index], nan=-1) * (len(theirs.values) + 1)
            rows = np.unique(numbers + np.nan_to_num(cells, nan=len(theirs.values)), return_index=True)[1]
            pairs = [(ours.value(training.cells[row, index]), theirs.value(cells[row])) for row in rows]
            if pairs := [pair for pair in pairs if pair[0] != pair[1]]:
                differences.append(_Difference(index, theirs, cells, pairs))
    return differences


def _trained_on_pandas_reading(
    model: TableModel, training: FeatureRows, differences: Sequence[_Difference]
) -> list[_Difference]:
    """The differences for which the model was trained on pandas' reading."""
    if not differences:
        return []
    rows = np.argsort(np.isnan(training.cells).any(axis=1), kind="stable")[:_PROBE_ROWS]
    ours = FeatureRows(training.schema, training.cells[rows])
    theirs = ours.replacing(
        {difference.index: (difference.column, difference.cells[rows]) for difference in differences}
    )
    base_rows = theirs if model.accepts(theirs.schema, theirs.cells) else ours

    def answers(index: int, column: CategoricalColumn, value: Value) -> str | None:
        """The model's answers if every row had this value in the column, or None if it raises an error."""
        if value is not None and value not in column.values:
            column = column.including([value])
        cell = np.nan if value is None else column.values.index(value)
        probe = base_rows.replacing({index: (column, np.full(len(rows), cell))})
        try:
            answer = call_classifier(model.function, model.model_input(probe.schema, probe.cells, {}))
        except ClassifierFailed:
            return None
        return repr(answer.tolist() if hasattr(answer, "tolist") else np.asarray(answer).tolist())

    def is_pandas(difference: _Difference) -> bool:
        index, pairs = difference.index, difference.pairs
        column = training.schema.columns[index]
        assert isinstance(column, CategoricalColumn)
        if model_categories := model.facts.categories.get(column.name):
            model_values = [value if value == value else None for value in model_categories]
            return any(theirs in model_values and theirs not in column.values for _, theirs in pairs)
        unknown = answers(index, replace(column, dtype=object), _NO_CATEGORY)
        both = [
            (answers(index, column, ours), answers(index, difference.column, theirs))
            for ours, theirs in pairs[:_PROBE_SPELLINGS]
        ]
        ours_known, theirs_known = (sum(pair[side] not in (None, unknown) for pair in both) for side in (0, 1))
        return theirs_known >= max(1, ours_known) and any(ours != theirs for ours, theirs in both)

    return list(filter(is_pandas, differences))


def _respellings(column: CategoricalColumn, model_categories: Sequence[Value], flag: str) -> dict[Value, Value]:
    """The model's spelling of each category that it knows under another, as 7 for 007."""
    theirs = CategoricalColumn(column.name, object, tuple(model_categories), len(model_categories))
    matches = {
        value: model_categories[index] for value in column.values if (index := theirs.index_of(value)) is not None
    }
    require(
        matches or not column.values,
        f'{flag} knows "{column.name}" as {listed(model_categories, 4)}, '
        f"but the training data has {listed(column.values, 4)}. Give the table as the classifier was trained on it.",
    )
    return {value: match for value, match in matches.items() if value != match}
