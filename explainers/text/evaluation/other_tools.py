"""Reads another tool's counterfactuals from a table of orig_text and gen_text, and optionally target and pair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from datamodules.files.formats import TextFormat, indices_named
from datamodules.files.readers import read_table
from datamodules.files.texts import has_lone_surrogate
from datamodules.labels import class_index, name_key
from datamodules.messages import UserError, counted, listed, log, require
from explainers.core.records import Status
from explainers.text.classifiers.inputs import paired
from explainers.text.records import TextCounterfactual, TextExplanation

if TYPE_CHECKING:
    from explainers.text.classifiers.transformer import LoadedTextClassifier

CounterfactualTable = dict[tuple[str, str | None, str], list[str]]
"""The distinct counterfactuals for each original, pair and target. The target is empty if any class will do."""


@dataclass(frozen=True)
class ImportedCounterfactual(TextCounterfactual):
    """Another tool's counterfactual, with its class if a classifier was given."""

    prediction: str | None = None


@dataclass(frozen=True, kw_only=True)
class ImportedExplanation(TextExplanation):
    """Another tool's counterfactuals of one text. Each has its own class, which is None without a classifier."""

    counterfactuals: tuple[ImportedCounterfactual, ...] = ()

    @classmethod
    def of(
        cls, text: str, prediction: str | None, found: Sequence[tuple[str, str | None]], pair: str | None = None
    ) -> Self:
        """An explanation from the texts that were `found`, each with its class. Their probabilities are unknown."""
        counterfactuals = tuple(ImportedCounterfactual(new, 0.0, (), name) for new, name in found)
        status: Status = "found" if found else "not_found"
        return cls(id="", text=text, pair=pair, prediction=prediction, status=status, counterfactuals=counterfactuals)

    def class_of(self, found: ImportedCounterfactual) -> str:
        return str(found.prediction)


class _TableFormat(TextFormat):
    def missing_column_error(self, field: str, header: Sequence[str], source: str) -> UserError:
        names = listed(filter(None, header))
        return UserError(f"{source} needs the columns orig_text and gen_text (it has: {names}). Rename them.")


def read_pairs(path: Path, layout: TextFormat) -> CounterfactualTable:
    """Read another tool's table. A row whose gen_text is empty or unchanged counts as a failure."""
    layout = _TableFormat(**vars(replace(layout, text_column="orig_text", label_column="gen_text")))
    table = read_table(path, layout)
    original_column, generated_column, _ = layout.locate(table.header, str(path))
    assert original_column is not None and generated_column is not None
    target_column, pair_column = (_optional_column(name, table.header, path) for name in ("target", "pair"))
    columns = original_column, generated_column, target_column, pair_column
    pairs: CounterfactualTable = {}
    spellings: dict[str, str] = {}
    for row in filter(lambda row: "".join(row).strip(), table.rows):
        text, new, target, pair = ("" if column is None else row[column].strip() for column in columns)
        require(text, f'{path} has a row without an orig_text ("{new[:40]}"). Repeat it on each of its rows.')
        require(
            not has_lone_surrogate(text + new + pair),
            f'{path} has half of a Unicode character in "{text[:40]}". Mend it.',
        )
        found = pairs.setdefault((text, pair or None, spellings.setdefault(name_key(target), target)), [])
        if new and new.split() != text.split() and new not in found:
            found.append(new)
    require(pairs, f"{path} has no rows. It needs one for each counterfactual.")
    return pairs


def _optional_column(column: str, header: Sequence[str], path: Path) -> int | None:
    places = indices_named(column, header)
    require(len(places) <= 1, f'{path} has {len(places)} columns named "{column}". Rename all but one.')
    return places[0] if places else None


def checked_explanations(
    pairs: CounterfactualTable, classifier: "LoadedTextClassifier | None"
) -> list[ImportedExplanation]:
    """An explanation for each original in another tool's table.

    With a classifier, only the texts that change its prediction count, and they must reach the target if there is one.
    An original that already has the target class is left out.
    """
    if classifier is None:
        log.warning("Without --classifier, every gen_text is taken on trust to be a counterfactual.")
        return [
            ImportedExplanation.of(text, None, [(new, None) for new in found], pair)
            for (text, pair, _), found in pairs.items()
        ]
    classes, explanations = classifier.classes, []
    targets = {target: _class_named(target, classes) for *_, target in pairs if target}
    already_target = unchanged = wrong_class = 0
    for (text, pair, target), found in pairs.items():
        answers = classifier.probabilities([paired(version, pair) for version in (text, *found)])
        before, *after = (classes[classifier.decision.top_two(answer)[0]] for answer in answers)
        if targets.get(target) == before:
            already_target += 1
            continue
        flipped = [
            ImportedCounterfactual(new, answer[classes.index(name)], (), name)
            for new, name, answer in zip(found, after, answers[1:], strict=True)
            if name != before
        ]
        reached = tuple(new for new in flipped if new.prediction == targets.get(target, new.prediction))
        unchanged, wrong_class = unchanged + len(found) - len(flipped), wrong_class + len(flipped) - len(reached)
        record = ImportedExplanation.of(text, before, [], pair)
        record = replace(record, probabilities=dict(zip(classes, answers[0], strict=True)))
        explanations.append(replace(record, status="found", counterfactuals=reached) if reached else record)
    for number, noun, predicted in (
        (already_target, "original", "the target class already"),
        (unchanged, "text", "the original's class"),
        (wrong_class, "text", "another class than the target"),
    ):
        if number:
            log.warning("Left out %s that the classifier gives %s.", counted(number, noun), predicted)
    return explanations


def _class_named(target: str, classes: Sequence[str]) -> str:
    """The class that a target stands for, by its name or, as most tools write it, by its number."""
    numbers = [str(number) for number in range(len(classes))]
    if name_key(target) in numbers and not {*numbers} & {*map(name_key, classes)}:
        return classes[numbers.index(name_key(target))]
    return classes[class_index(target, classes, "Give one of them, or its number from 0, in the column target.")]
