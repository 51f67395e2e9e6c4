"""Explanations in a terminal. Users' text goes in as `Text`, never as markup."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn
from rich.text import Text

from datamodules.messages import counted, log, printable
from explainers.core.records import Explained
from explainers.reports.view import View


class RunSummary(Generic[Explained]):
    """The counts for the line that the terminal shows at the end of a run."""

    def __init__(self, view: View[Explained]) -> None:
        self.view, self.started = view, time.perf_counter()
        self.statuses: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()
        self.predictions: Counter[tuple[str, str]] = Counter()
        """The number of inputs with each (label, predicted class) pair."""

    def add(self, explanation: Explained) -> None:
        self.statuses[explanation.status] += 1
        if explanation.label and explanation.prediction:
            self.predictions[explanation.label, explanation.prediction] += 1
        self.counts.update(self.view.counts(explanation))

    def summary(self) -> str:
        found, missed, skipped = (self.statuses[status] for status in ("found", "not_found", "skipped"))
        inputs, remark = counted(self.statuses.total(), self.view.noun), self.view.closing_remark(self.counts, found)
        with_one, without = self.view.outcomes
        return f"{inputs}: {found:,} {with_one}, {missed:,} {without}, {skipped:,} skipped{remark}"


def show_explanations(
    view: View[Explained],
    explanations: Iterable[Explained],
    total: int,
    on_each: Callable[[Explained], None] = lambda _: None,
) -> None:
    """Print each explanation as it comes, above a progress bar, and pass it to `on_each`."""
    console = Console(soft_wrap=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=total)
        for explanation in explanations:
            if view.is_printed(explanation):
                console.print(explanation.card().in_terminal().append("\n"))
            on_each(explanation)
            progress.advance(bar)


def show_summary(summary: RunSummary[Explained]) -> None:
    """Print a run's closing line, with the time that it took."""
    seconds = time.perf_counter() - summary.started
    Console(soft_wrap=True).print(Text(f"{summary.summary()} It took {seconds:.1f} s.", "bold"))
    for notice in summary.view.closing_notices(summary.counts):
        log.warning("%s", notice)


def flat_metrics(metrics: Mapping[str, Any]) -> dict[str, float]:
    """The figures of a metrics.json that are not null, under names such as closest.sparsity."""
    flat: dict[str, float] = {}
    for name, value in metrics.items():
        if name not in ("format", "intervals") and value is not None:
            inner = flat_metrics(value) if isinstance(value, dict) else None
            flat |= {name: value} if inner is None else {f"{name}.{key}": figure for key, figure in inner.items()}
    return flat


def _metric_lines(
    metrics: Mapping[str, Any], intervals: Mapping[str, Any], reasons: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    for name, value in metrics.items():
        interval = intervals.get(name)
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", shown) for inner, shown in _metric_lines(value, interval or {}, reasons))
        elif value is None:
            yield name, f"null. {reasons.get(name, '')}"
        else:
            shown = f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
            yield name, shown + (f"  (95%: {interval[0]:.4g} to {interval[1]:.4g})" if interval else "")


def show_metrics(metrics: Mapping[str, Any], reasons: Mapping[str, str]) -> None:
    """Print a line for each metric, with its interval, or with the reason why it is null."""
    figures = {name: value for name, value in metrics.items() if name not in ("format", "intervals")}
    rows = dict(_metric_lines(figures, metrics.get("intervals", {}), reasons))
    for name, shown in rows.items():
        print(printable(f"{name:<{max(map(len, rows))}}  {shown}"))
