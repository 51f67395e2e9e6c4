"""The spelling in which a model knows its categories.

We read a file as a person does: " clerk" is clerk, "male" is Male, "None" is a word and 007 is a code. pandas keeps the
space and the letter case, and reads a missing value and 7. A model may have been trained on either reading, and most
pass over an unknown category in silence. So where the two readings differ, the model is asked which one it knows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from datamodules.messages import ClassifierFailed, listed, log, require
from datamodules.tabular.columns import Categories, Cells, Value
from datamodules.tabular.rows import FeatureRows, RawRows
from explainers.core.black_box import call
from explainers.table.classifiers.model import Spellings, TableModel

_ROWS_ASKED, _SPELLINGS_ASKED = 32, 8
_NO_CATEGORY = "no such category"


@dataclass(frozen=True)
class _Difference:
    """One column, as pandas reads it where that is not as we do."""

    place: int
    column: Categories
    cells: Cells
    pairs: list[tuple[Value, Value]]
    """Our spelling and pandas', wherever they differ."""


def as_the_model_knows(
    model: TableModel, table: RawRows, training: FeatureRows, flag: str
) -> tuple[FeatureRows, Spellings]:
    """The training rows in the model's reading, and the spellings that it gets in the place of some categories.

    A record holds a category as the model gets it, except that a code keeps its leading zeros.
    """
    spellings: dict[str, dict[Value, Value]] = {}
    verbatim = {}
    for difference in _chosen(model, training, _differences(table, training)):
        column = difference.column
        if all(isinstance(ours, str) and type(theirs) in (int, float) for ours, theirs in difference.pairs):
            spellings[column.name] = dict(difference.pairs)
        else:
            verbatim[difference.place] = column, difference.cells
            log.info('The classifier knows "%s" as pandas reads it, so it gets it in that spelling.', column.name)
    training = training.replacing(verbatim)
    for read in training.schema.columns:
        if isinstance(read, Categories) and (known := model.facts.categories.get(read.name)):
            spellings[read.name] = _respellings(read, known, flag)
    return training, {name: own for name, own in spellings.items() if own}


def _differences(table: RawRows, training: FeatureRows) -> list[_Difference]:
    found = []
    for place, ours in enumerate(training.schema.columns if table.is_text else ()):
        if isinstance(ours, Categories):
            theirs, cells = table.verbatim(ours)
            numbers = np.nan_to_num(training.cells[:, place], nan=-1) * (len(theirs.values) + 1)
            rows = np.unique(numbers + np.nan_to_num(cells, nan=len(theirs.values)), return_index=True)[1]
            pairs = [(ours.value(training.cells[row, place]), theirs.value(cells[row])) for row in rows]
            if pairs := [pair for pair in pairs if pair[0] != pair[1]]:
                found.append(_Difference(place, theirs, cells, pairs))
    return found


def _chosen(model: TableModel, training: FeatureRows, differences: Sequence[_Difference]) -> list[_Difference]:
    """Those in which pandas' reading is the model's."""
    if not differences:
        return []
    rows = np.argsort(np.isnan(training.cells).any(axis=1), kind="stable")[:_ROWS_ASKED]
    ours = FeatureRows(training.schema, training.cells[rows])
    theirs = ours.replacing({each.place: (each.column, each.cells[rows]) for each in differences})
    others = theirs if model.answers(theirs.schema, theirs.cells) else ours

    def answers(place: int, column: Categories, value: Value) -> str | None:
        """The model's answers if every row had this value, or None if it raises."""
        if value is not None and value not in column.values:
            column = column.including([value])
        cell = np.nan if value is None else column.values.index(value)
        asked = others.replacing({place: (column, np.full(len(rows), cell))})
        try:
            answer = call(model.function, model.presented(asked.schema, asked.cells, {}))
        except ClassifierFailed:
            return None
        return repr(answer.tolist() if hasattr(answer, "tolist") else np.asarray(answer).tolist())

    def is_pandas(difference: _Difference) -> bool:
        place, pairs = difference.place, difference.pairs
        column = training.schema.columns[place]
        assert isinstance(column, Categories)
        if known := model.facts.categories.get(column.name):
            knows = [value if value == value else None for value in known]
            return any(theirs in knows and theirs not in column.values for _, theirs in pairs)
        unknown = answers(place, replace(column, dtype=object), _NO_CATEGORY)
        both = [
            (answers(place, column, ours), answers(place, difference.column, theirs))
            for ours, theirs in pairs[:_SPELLINGS_ASKED]
        ]
        ours_known, theirs_known = (sum(pair[side] not in (None, unknown) for pair in both) for side in (0, 1))
        return theirs_known >= max(1, ours_known) and any(ours != theirs for ours, theirs in both)

    return list(filter(is_pandas, differences))


def _respellings(column: Categories, known: Sequence[Value], flag: str) -> dict[Value, Value]:
    """The model's spelling of each category that it knows under another, as 7 for 007."""
    theirs = Categories(column.name, object, tuple(known), len(known))
    matches = {value: known[place] for value in column.values if (place := theirs.place(value)) is not None}
    require(
        matches or not column.values,
        f'{flag} knows "{column.name}" as {listed(known, 4)}, but the training data has {listed(column.values, 4)}. '
        "Give the table as the classifier was trained on it.",
    )
    return {value: match for value, match in matches.items() if value != match}
