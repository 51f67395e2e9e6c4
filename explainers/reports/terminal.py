"""Explanations in a terminal. Users' text goes in as `Text`, never as markup."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn
from rich.text import Text

from datamodules.messages import counted, printable
from explainers.core.records import Explanation, ImageExplanation, TextCounterfactual, TextExplanation

_CONTEXT = 50
"""Characters shown on each side of an edit in a long text."""
_LONGEST_ORIGINAL = 600


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def _shortened(text: str, head: int, tail: int) -> str:
    """About `head` characters from the start and `tail` from the end, cut at spaces."""
    if len(text) <= head + tail + _CONTEXT:
        return _one_line(text)
    start, end = text[:head], text[len(text) - tail :]
    kept = (start.rpartition(" ")[0] or start, "…", end.partition(" ")[2] or end)
    return _one_line(" ".join(filter(None, kept)))


def marked(original: str, counterfactual: TextCounterfactual) -> Text:
    """The text with each edit as `[old → new]`, which reads without colour too."""
    line, position = Text(), 0
    for edit in counterfactual.edits:
        line.append(_shortened(original[position : edit.start], _CONTEXT if position else 0, _CONTEXT))
        space = " " * all(side.endswith(" ") for side in (edit.old, edit.new) if side)
        line.append("[").append(_one_line(edit.old.removesuffix(space)), "red").append(" → ")
        line.append(_one_line(edit.new.removesuffix(space)), "bold green").append("]" + space)
        position = edit.end
    return line.append(_shortened(original[position:], _CONTEXT, 0))


def _counterfactuals(explanation: TextExplanation | ImageExplanation) -> Iterator[tuple[float, Text]]:
    """Each one's probability, and what to show of it."""
    if isinstance(explanation, TextExplanation):
        yield from ((found.probability, marked(explanation.text, found)) for found in explanation.counterfactuals)
        return
    for found in explanation.counterfactuals:
        weight = "" if found.weight is None else f"lambda {found.weight:.2f}  "
        yield found.probability, Text(weight + (found.image if isinstance(found.image, str) else ""))


def lines(explanation: TextExplanation | ImageExplanation) -> Iterator[Text]:
    text, truncated = (
        (explanation.text, explanation.truncated) if isinstance(explanation, TextExplanation) else ("", False)
    )
    yield Text.assemble((f"#{_one_line(explanation.id)}  ", "bold"), _shortened(text, _LONGEST_ORIGINAL, 0))
    before = explanation.probabilities or {}
    prediction, target = explanation.prediction or "", explanation.target or ""
    if before:
        note = ", on the part that it reads (the text is truncated)" if truncated else ""
        yield Text(f"  predicted {_one_line(prediction)} {before[prediction]:.2f}{note}", "dim")
    if explanation.reason:
        yield Text(f"  {explanation.status.replace('_', ' ')}: {_one_line(explanation.reason)}", "yellow")
    for probability, shown in _counterfactuals(explanation):
        yield Text.assemble((f"  {_one_line(target)} {before[target]:.2f} → {probability:.2f}  ", "cyan"), shown)


class Tally:
    """What the closing summary counts."""

    def __init__(self, noun: str) -> None:
        self.noun, self.started = noun, time.perf_counter()
        self.statuses: Counter[str] = Counter()
        self.edits = 0
        self.truncated = 0

    def add(self, explanation: Explanation) -> None:
        self.statuses[explanation.status] += 1
        if isinstance(explanation, TextExplanation):
            self.truncated += explanation.truncated
            self.edits += sum(len(best.edits) for best in explanation.counterfactuals[:1])

    def summary(self) -> str:
        found, missed, skipped = (self.statuses[status] for status in ("found", "not_found", "skipped"))
        text = (
            f"{counted(self.statuses.total(), self.noun)}: {found:,} found, {missed:,} not found, {skipped:,} skipped"
        )
        text += f", {self.truncated:,} truncated." if self.truncated else "."
        return text + (f" Edits in the best counterfactual: {self.edits / found:.1f}." if self.edits else "")


def show_explanations(
    explanations: Iterable[TextExplanation | ImageExplanation],
    total: int,
    note: Callable[[Explanation], None] = lambda _: None,
) -> None:
    """Print each explanation as it comes, above a progress bar."""
    console = Console(soft_wrap=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("", total=total)
        for explanation in explanations:
            console.print(Text("\n").join([*lines(explanation), Text()]))
            note(explanation)
            progress.advance(bar)


def show_summary(tally: Tally) -> None:
    seconds = time.perf_counter() - tally.started
    Console(soft_wrap=True).print(Text(f"{tally.summary()} It took {seconds:.1f} s.", "bold"))


def flat_metrics(metrics: Mapping[str, Any]) -> dict[str, float]:
    """The figures of a metrics.json that are not null, under names such as closest.sparsity."""
    flat: dict[str, float] = {}
    for name, value in metrics.items():
        if name not in ("format", "intervals") and value is not None:
            inner = flat_metrics(value) if isinstance(value, dict) else None
            flat |= {name: value} if inner is None else {f"{name}.{key}": one for key, one in inner.items()}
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
    """A line for each metric, with its interval, or with the reason where it is null."""
    figures = {name: value for name, value in metrics.items() if name not in ("format", "intervals")}
    rows = dict(_metric_lines(figures, metrics.get("intervals", {}), reasons))
    for name, shown in rows.items():
        print(printable(f"{name:<{max(map(len, rows))}}  {shown}"))
