"""What a run says about the model as a whole. Each input counts once, by its best counterfactual."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic

from datamodules.labels import name_key
from explainers.core.judges import ALONE, Answers
from explainers.core.records import Explanation
from explainers.reports.view import Direction, Explained, Group, Note, View, quoted

MOST_PAIRS = 12
MOST_FRAGILE = 5


@dataclass(frozen=True)
class Run(Generic[Explained]):
    """A run as the reports read it. It may be larger than memory, so they go through it more than once."""

    view: View[Explained]
    explanations: Callable[[], Iterable[Explained]]
    restored: Callable[[Explained], Explained] = lambda explanation: explanation
    """With the files that its record refers to in memory."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    metrics: Mapping[str, Any] = field(default_factory=dict)
    finished: bool = True
    judge: str | None = None
    answers: Callable[[Explained], Answers | None] = lambda explanation: None
    """The judge's."""


def labelled_class(one: Explanation) -> str | None:
    """The class that its label names, as the classifier spells it."""
    label = name_key(one.label or "")
    return next((name for name in one.probabilities or () if name_key(name) == label), None)


@dataclass(frozen=True)
class DirectionCounts:
    searched: int
    found: int


class Findings:
    def __init__(self, run: Run[Any]) -> None:
        self.run = run
        self.counts: Counter[Group] = Counter()
        """The size of each group, so that a count and its examples cannot differ."""
        self.sizes: Counter[float] = Counter()
        self.probabilities: Counter[float] = Counter()
        self.fragile: list[tuple[float, Any]] = []
        """The inputs that the least change flips, and among equals the surest, each after the size of its change."""
        for one in run.explanations():
            self.counts.update(self._groups(one))
            if one.counterfactuals:
                self._measure(run.restored(run.view.best_only(one)))
        self.statuses = Counter({status: count for (status,), count in self.commonest("status")})
        self.every_pair: dict[Direction, DirectionCounts] = {
            pair: DirectionCounts(count, self.counts["flipped", *pair]) for pair, count in self.commonest("searched")
        }
        self.pairs = dict(list(self.every_pair.items())[:MOST_PAIRS])
        """The commonest."""

    @cached_property
    def own(self) -> Any:
        """Those of its kind of input."""
        return self.run.view.findings(self.run.explanations, self.run.restored, self.pairs)

    def commonest(self, name: str) -> list[tuple[Any, int]]:
        """The groups whose first part is `name`, each without it and with its size."""
        return [(group[1:], count) for group, count in self.counts.most_common() if group[0] == name]

    @property
    def searched(self) -> int:
        return self.statuses["found"] + self.statuses["not_found"]

    @property
    def mean_size(self) -> float | None:
        found = self.sizes.total()
        return sum(size * count for size, count in self.sizes.items()) / found if found else None

    def notes(self, _: int, one: Any) -> list[Note]:
        answers, groups = self.run.answers(one), [*self._groups(one), *self.run.view.groups(one)]
        if answers is None:
            return [Note(groups)]
        notes = [Note(groups, answers.original and f"the second model says {quoted(answers.original)}")]
        for verdict, name in zip(answers.verdicts(one), answers.counterfactuals, strict=True):
            remark = f"{verdict}; the second says {quoted(name)}" if verdict == ALONE else verdict
            notes.append(Note(remark=remark, warns=verdict == ALONE))
        return notes

    def _groups(self, one: Any) -> Iterator[Group]:
        yield from [("all",), ("status", one.status)]
        if one.status != "skipped":
            yield "searched", one.prediction, one.target
        if one.is_mistake is not None:
            yield ("labelled",)
        if one.is_mistake:
            yield from [("mistake",), ("confused", labelled_class(one), one.prediction)]
        if one.counterfactuals:
            answers = self.run.answers(one)
            yield from [("flipped", one.prediction, one.target), ("verdict", answers and answers.verdicts(one)[0])]

    def _measure(self, one: Any) -> None:
        size = self.run.view.size(one)
        self.sizes[round(size, 3)] += 1
        self.probabilities[round(one.counterfactuals[0].probability, 2)] += 1
        self.fragile.append((size, one))
        self.fragile.sort(key=lambda item: (item[0], -item[1].probabilities[item[1].prediction]))
        del self.fragile[MOST_FRAGILE:]
