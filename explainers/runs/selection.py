"""Chooses which rows of an input are explained, and toward which class."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Literal

from datamodules.labels import class_index, name_key
from datamodules.messages import counted, log, require
from datamodules.splits import stratified_sample
from explainers.core.classes import target_index
from explainers.core.engine import Query
from explainers.core.predictor import AnyInput, Predictor
from explainers.core.records import AnyRow, Row
from explainers.core.runtime.batching import answers_despite_failures, chunks


@dataclass(frozen=True)
class Selection:
    """Rows and targets.

    Args:
        split: The input's split. Default: test, if it has one.
        limit: Take only the first N rows, after --only and --sample.
        sample: Take only N rows, drawn with the seed, stratified by label.
        only: Take only the rows whose label the classifier gives (correct) or does not give (mistakes).
        target: The class to reach. Default: each input's runner-up.
        target_from_label: Reach each row's own label, to explain mistakes.
    """

    split: str | None = None
    limit: int | None = None
    sample: int | None = None
    only: Literal["correct", "mistakes"] | None = None
    target: str | None = None
    target_from_label: bool = False

    def __post_init__(self) -> None:
        for name in ("limit", "sample"):
            value = getattr(self, name)
            require(value is None or value >= 1, f"--{name} must be at least 1, not {value}.")
        require(self.target is None or not self.target_from_label, "Give --target or --target_from_label, not both.")

    @property
    def needs_labels(self) -> bool:
        return self.only is not None or self.target_from_label

    def identity(self) -> dict[str, object]:
        """The settings that a resumed run may not change."""
        return {name: value for name, value in asdict(self).items() if name not in ("limit", "split")}

    def check(self, rows: Sequence[Row], classes: Sequence[str]) -> None:
        """Refuse a target or a label that the classifier lacks, before any work is done."""
        target_index(self.target, classes)
        if self.needs_labels:
            labels = dict.fromkeys(row.label for row in rows if row.label is not None)
            require(labels, "--only and --target_from_label need labels, and the input has none.")
            for label in labels:
                _label_index(label, classes)

    def choose(
        self, rows: Sequence[AnyRow], predictor: Predictor[AnyRow, AnyInput], seed: int, keep_unanswered: bool = False
    ) -> Sequence[int]:
        """The indices of the chosen rows. With `keep_unanswered`, --only keeps a row that cannot be classified."""
        chosen = (
            iter(range(len(rows))) if self.only is None else self._filtered_by_only(rows, predictor, keep_unanswered)
        )
        if self.sample is not None:
            pool = list(chosen)
            drawn = stratified_sample([name_key(rows[index].label or "") for index in pool], self.sample, seed)
            chosen = (pool[position] for position in drawn)
        return array("q", islice(chosen, self.limit))

    def _filtered_by_only(
        self, rows: Sequence[AnyRow], predictor: Predictor[AnyRow, AnyInput], keep_unanswered: bool
    ) -> Iterator[int]:
        classes, decision = predictor.classes, predictor.decision
        if unlabelled := sum(row.label is None for row in rows):
            log.warning("--only leaves out %s without a label.", counted(unlabelled, "row"))
        wanted = "mistakes" if self.only == "mistakes" else "correct rows"
        cost = f" That makes up to {len(rows) - unlabelled:,} queries." * predictor.is_remote
        log.info("Classifying the input to find the %s.%s", wanted, cost)
        for chunk in chunks(((index, row) for index, row in enumerate(rows) if row.label is not None), 128):
            answers = answers_despite_failures(predictor.probabilities, [row for _, row in chunk])
            for (index, row), answer in zip(chunk, answers, strict=True):
                correct = answer and decision.top_two(answer)[0] == _label_index(str(row.label), classes)
                if correct == (self.only == "correct") if answer else keep_unanswered:
                    yield index

    def query(self, row: AnyRow, classes: Sequence[str]) -> Query[AnyRow]:
        """A row together with the class that its counterfactuals should reach."""
        if not self.target_from_label:
            return Query(row, target_index(self.target, classes))
        if row.label is None:
            return Query(row, skip_reason="It has no label to aim at.")
        return Query(row, _label_index(row.label, classes))


def _label_index(label: str, classes: Sequence[str]) -> int:
    way_out = "The input has it as a label. Name the classifier's classes as the input does, with --labels."
    return class_index(label, classes, way_out)
