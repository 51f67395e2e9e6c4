"""Another tool's counterfactuals, from a table with the columns orig_text, gen_text and maybe target and pair."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from datamodules.files.formats import TextFormat, places_named
from datamodules.files.readers import read_table
from datamodules.files.texts import has_lone_surrogate
from datamodules.labels import class_index, name_key
from datamodules.messages import UserError, counted, listed, log, require
from explainers.text.classifiers.inputs import paired

if TYPE_CHECKING:
    from explainers.text.classifiers.transformer import TextClassifier
    from explainers.text.evaluation.metrics import Case

Pairs = dict[tuple[str, str | None, str], list[str]]
"""The distinct counterfactuals for each original, pair and target, which is empty if any class will do."""


class _PairsFormat(TextFormat):
    def no_column(self, field: str, header: Sequence[str], source: str) -> UserError:
        names = listed(filter(None, header))
        return UserError(f"{source} needs the columns orig_text and gen_text (it has: {names}). Rename them.")


def read_pairs(path: Path, layout: TextFormat) -> Pairs:
    """A row with an empty or unchanged gen_text is a failure."""
    layout = _PairsFormat(**vars(replace(layout, text_column="orig_text", label_column="gen_text")))
    table = read_table(path, layout)
    original, generated, _ = layout.locate(table.header, str(path))
    assert original is not None and generated is not None
    aim, beside = (_optional(name, table.header, path) for name in ("target", "pair"))
    pairs: Pairs = {}
    spellings: dict[str, str] = {}
    for row in filter(lambda row: "".join(row).strip(), table.rows):
        text, new, target, pair = ("" if at is None else row[at].strip() for at in (original, generated, aim, beside))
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


def _optional(column: str, header: Sequence[str], path: Path) -> int | None:
    places = places_named(column, header)
    require(len(places) <= 1, f'{path} has {len(places)} columns named "{column}". Rename all but one.')
    return places[0] if places else None


def checked_cases(pairs: Pairs, classifier: "TextClassifier | None") -> "list[Case]":
    """With a classifier, only the texts count that change its answer, and to the target if there is one."""
    from explainers.text.evaluation.metrics import Case

    if classifier is None:
        log.warning("Without --classifier, every gen_text is taken on trust to be a counterfactual.")
        return [Case(text, None, [(new, None) for new in found], pair) for (text, pair, _), found in pairs.items()]
    classes, cases = classifier.classes, []
    targets = {target: _class_named(target, classes) for *_, target in pairs if target}
    there_already = unchanged = astray = 0
    for (text, pair, target), found in pairs.items():
        answers = classifier.probabilities([paired(one, pair) for one in (text, *found)])
        before, *after = (classes[classifier.decision.top_two(answer)[0]] for answer in answers)
        if targets.get(target) == before:
            there_already += 1
            continue
        flipped = [(new, name) for new, name in zip(found, after, strict=True) if name != before]
        reached = [(new, name) for new, name in flipped if name == targets.get(target, name)]
        unchanged, astray = unchanged + len(found) - len(flipped), astray + len(flipped) - len(reached)
        cases.append(Case(text, before, reached, pair))
    for number, noun, why in (
        (there_already, "original", "the target class already"),
        (unchanged, "text", "the original's class"),
        (astray, "text", "another class than the target"),
    ):
        if number:
            log.warning("Left out %s that the classifier gives %s.", counted(number, noun), why)
    return cases


def _class_named(target: str, classes: Sequence[str]) -> str:
    """By its name or, as most tools write it, by its number."""
    numbers = [str(number) for number in range(len(classes))]
    if name_key(target) in numbers and not {*numbers} & {*map(name_key, classes)}:
        return classes[numbers.index(name_key(target))]
    return classes[class_index(target, classes, "Give one of them, or its number from 0, in the column target.")]
