"""What a run says about the model as a whole. Each input counts once, by its best counterfactual."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic

from datamodules.labels import name_key
from explainers.core.judges import ONLY_MODEL_FLIPS, JudgeAnswers
from explainers.core.records import Explanation
from explainers.reports.precedents import StoredPrecedents
from explainers.reports.view import Direction, Explained, Group, Note, View, quoted

MOST_PAIRS = 12
MOST_FRAGILE = 5


@dataclass(frozen=True)
class Run(Generic[Explained]):
    """A run as the reports read it. It may be larger than memory, so they go through it more than once."""

    view: View[Explained]
    explanations: Callable[[], Iterable[Explained]]
    load_files: Callable[[Explained], Explained] = lambda explanation: explanation
    """Returns an explanation with the files that its record refers to loaded into memory."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    metrics: Mapping[str, Any] = field(default_factory=dict)
    finished: bool = True
    judge: str | None = None
    answers: Callable[[Explained], JudgeAnswers | None] = lambda explanation: None
    """Returns the judge's answers for an explanation, or None if it was not judged."""
    baseline: Callable[[], Iterable[Explained]] | None = None
    """Returns the records of the earlier audit that this one was compared with."""
    precedents: StoredPrecedents | None = None


def labelled_class(explanation: Explanation) -> str | None:
    """The class that an explanation's label names, as the classifier spells it, or None if it names none."""
    label = name_key(explanation.label or "")
    return next((name for name in explanation.probabilities or () if name_key(name) == label), None)


def _confidence(explanation: Explanation) -> float:
    """The probability of the predicted class."""
    return (explanation.probabilities or {})[str(explanation.prediction)]


@dataclass(frozen=True)
class DirectionCounts:
    """How many inputs were searched from one class to another, and how many of them flipped."""

    searched: int
    found: int


class Findings(Generic[Explained]):
    """The statistics of a run that its report and TensorBoard show."""

    def __init__(self, run: Run[Explained]) -> None:
        self.run = run
        self.counts: Counter[Group] = Counter()
        """The size of each group. The report lists examples by the same groups, so the two cannot disagree."""
        self.sizes: Counter[float] = Counter()
        """How often each size of change occurs among the best counterfactuals."""
        self.probabilities: Counter[float] = Counter()
        """How often each probability occurs among the best counterfactuals."""
        self.fragile: list[tuple[float, Explained]] = []
        """The (size of change, explanation) pairs with the smallest changes. Ties go to the surest prediction."""
        for explanation in run.explanations():
            self.counts.update(self._groups(explanation))
            if explanation.counterfactuals:
                self._measure(run.load_files(run.view.best_only(explanation)))
        self.statuses = Counter({status: count for (status,), count in self.commonest("status")})
        self.all_pairs: dict[Direction, DirectionCounts] = {
            pair: DirectionCounts(count, self.counts["flipped", *pair]) for pair, count in self.commonest("searched")
        }
        self.pairs = dict(list(self.all_pairs.items())[:MOST_PAIRS])
        """The counts of the commonest (prediction, target) pairs."""

    @cached_property
    def own(self) -> Any:
        """The findings that are specific to the run's kind of input, as its view computes them."""
        return self.run.view.findings(self.run, self.pairs)

    def commonest(self, name: str) -> list[tuple[Any, int]]:
        """The groups whose first part is `name`, largest first, each as its other parts and its size."""
        return [(group[1:], count) for group, count in self.counts.most_common() if group[0] == name]

    @property
    def searched(self) -> int:
        """The number of inputs that were not skipped."""
        return self.statuses["found"] + self.statuses["not_found"]

    @property
    def mean_size(self) -> float | None:
        """The mean size of the best counterfactuals' changes, or None if there are none."""
        found = self.sizes.total()
        return sum(size * count for size, count in self.sizes.items()) / found if found else None

    def notes(self, _: int, explanation: Explained) -> list[Note]:
        """The report's notes on an original, and then on each of its counterfactuals.

        The first counterfactual is in the groups that count it, so that a reader who follows a count sees that one.
        """
        answers, view, count = self.run.answers(explanation), self.run.view, len(explanation.counterfactuals)
        counted = [*self._groups_of_first(explanation), *view.groups(explanation)]
        original = answers and answers.original and f"the second model says {quoted(answers.original)}"
        notes = [Note([*self._groups(explanation), *counted], original or None)]
        verdicts, names = (answers.verdicts(explanation), answers.counterfactuals) if answers else ([None] * count,) * 2
        for place, (verdict, name) in enumerate(zip(verdicts, names, strict=True)):
            remark = f"{verdict}; the second says {quoted(name)}" if verdict == ONLY_MODEL_FLIPS else verdict
            notes.append(Note(counted * (place == 0 and view.counts_first_only), remark, verdict == ONLY_MODEL_FLIPS))
        return notes

    def _groups(self, explanation: Explained) -> Iterator[Group]:
        yield from [("all",), ("status", explanation.status)]
        if explanation.status != "skipped":
            yield "searched", explanation.prediction, explanation.target
        if explanation.is_mistake is not None:
            yield ("labelled",)
        if explanation.is_mistake:
            yield from [("mistake",), ("confused", labelled_class(explanation), explanation.prediction)]
        if explanation.counterfactuals:
            yield "flipped", explanation.prediction, explanation.target
        yield from self._groups_of_first(explanation)
        yield from self.run.precedents.groups(explanation) if self.run.precedents else ()

    def _groups_of_first(self, explanation: Explained) -> Iterator[Group]:
        if explanation.counterfactuals:
            answers = self.run.answers(explanation)
            yield "verdict", answers and answers.verdicts(explanation)[0]

    def _measure(self, explanation: Explained) -> None:
        size = self.run.view.size(explanation)
        self.sizes[round(size, 3)] += 1
        if explanation.figure() is None:
            self.probabilities[round(explanation.counterfactuals[0].probability, 2)] += 1
        self.fragile.append((size, explanation))
        self.fragile.sort(key=lambda pair: (pair[0], -_confidence(pair[1])))
        del self.fragile[MOST_FRAGILE:]
