"""The actions behind the page's controls, and each browser tab's results. Nothing here depends on Gradio."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Generic, TypeVar

from datamodules.messages import UserError, log, require
from explainers.core.cards import shown_value
from explainers.core.classes import Regressed
from explainers.core.engine import Query
from explainers.core.records import AnyRow, Explanation, threshold_note
from explainers.play import views
from explainers.play.player import Player, Values

MAX_UNSAVED = 50

SaveResults = Callable[[Iterable[Explanation], Path], None]


@dataclass
class Tab:
    """The state of one browser tab: its current search, and the results that it has not saved."""

    generation: int = 0
    """A counter that each search, audit and stop raises. Work that began in an earlier generation ends."""
    example: int = -1
    shown: Explanation | None = None
    running: bool = False
    offered: list[object] = field(default_factory=list)
    """Every counterfactual that this search has shown. The list only grows, so a late click still finds its result."""
    unsaved: deque[Explanation] = field(default_factory=lambda: deque(maxlen=MAX_UNSAVED))

    def begin(self) -> int:
        """Stop any search, clear the result, and return the new search's generation."""
        self.stop()
        self.shown, self.offered, self.running = None, [], True
        return self.generation

    def stop(self) -> None:
        """End the current search. If it has found something already, that is kept for saving."""
        if self.running and self.shown and self.shown.counterfactuals:
            self.unsaved.append(self.shown)
        self.generation, self.running = self.generation + 1, False

    def finish(self) -> None:
        """Mark the search as complete, and keep its result for saving unless the input was skipped."""
        if self.shown and self.shown.status != "skipped":
            self.unsaved.append(self.shown)
        self.running = False

    def offer(self, found: object) -> int:
        """Remember a shown counterfactual, and return the number that its button sends back."""
        self.offered.append(found)
        return len(self.offered) - 1

    def save(self, save: SaveResults, parent: Path) -> list[Path]:
        """Save the unsaved results, and return the new folders. Explanations and audits each get their own."""
        folders = []
        for name in ("explanations", "audit"):
            if records := [record for record in list(self.unsaved) if record.folder_name == name]:
                try:
                    folders.append(_new_folder(parent, name))
                    save(records, folders[-1])
                except OSError as error:
                    raise UserError(
                        f"Cannot write in {parent} ({error.strerror}). Mend that, and save again."
                    ) from None
                saved = set(map(id, records))
                self.unsaved = deque((record for record in list(self.unsaved) if id(record) not in saved), MAX_UNSAVED)
        return folders


def _new_folder(parent: Path, name: str) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        with suppress(FileExistsError):
            (folder := parent / f"{name}-{number}").mkdir()
            break
    return folder


Result = TypeVar("Result")

RUNNER_UP = -1
"""The value of the target menu that stands for the second likeliest class."""
_HEARTBEAT_SECONDS = 1.0
"""The time between a search's updates. Only by sending one can it learn that its tab was closed."""


class Actions(Generic[AnyRow]):
    """What each of the page's controls does. An action returns HTML to show, or new values for the form."""

    def __init__(self, player: Player[AnyRow], examples: Sequence[AnyRow], output: Path, save: SaveResults) -> None:
        self.player, self.examples, self.output, self._save = player, examples, output, save
        self.classes = player.engine.classes
        self._worker = ThreadPoolExecutor(1)

    def _on_worker(self, work: Callable[..., Result], *arguments: object) -> Result:
        """Run `work` on the one worker thread, in order of arrival. A user's function may not be thread-safe."""
        return self._worker.submit(work, *arguments).result()

    def predict(self, values: Values) -> str:
        try:
            return self._on_worker(self._prediction, values)
        except UserError as error:
            return views.notice(error)

    def _prediction(self, values: Values) -> str:
        row = self.player.row("0", values)
        (answer,) = self.player.engine.predictor.probabilities([row])
        assert answer is not None
        predicted = self.classes[self.player.engine.decision.top_two(answer)[0]]
        if isinstance(answer, Regressed):
            value = shown_value(answer.value, answer.threshold)
            return views.prediction(
                {}, predicted, [], f"with the value {value} and a threshold of {answer.threshold:g}"
            )
        note = threshold_note(**self.player.engine.decision.as_fields(self.classes))
        return views.prediction(
            dict(zip(self.classes, answer, strict=True)), predicted, self.player.classifier_input(row), note
        )

    def search(self, tab: Tab, target: int, locked: Sequence[object], values: Values) -> Iterator[str | None]:
        def steps(row: AnyRow) -> Iterator[Explanation]:
            query = Query(row, None if target in (None, RUNNER_UP) else target)
            return self.player.search(query, [str(part) for part in locked or ()])

        return self._stream(tab, steps, values)

    def audit(self, tab: Tab, values: Values) -> Iterator[str | None]:
        auditor = self.player.auditor
        assert auditor is not None
        return self._stream(tab, lambda row: auditor.follow(Query(row)), values)

    def _stream(
        self, tab: Tab, work: Callable[[AnyRow], Iterator[Explanation]], values: Values
    ) -> Iterator[str | None]:
        """Run a search or an audit, and yield the result's HTML whenever it changes. None is only a heartbeat."""
        generation, last_update = tab.begin(), time.monotonic()
        yield views.notice("Working…")
        try:
            steps = self._on_worker(lambda: work(self.player.row(str(generation), values)))
            while (latest := self._on_worker(next, steps, None)) and tab.generation == generation:
                before, tab.shown = tab.shown, latest
                if before is None or len(latest.counterfactuals) != len(before.counterfactuals):
                    yield views.result(latest, tab.offer, running=True) if latest.target else None
                elif time.monotonic() > last_update + _HEARTBEAT_SECONDS:
                    last_update = time.monotonic()
                    yield None
        except Exception as error:
            if tab.generation == generation:
                yield self.stop(tab, error if isinstance(error, UserError) else "It failed. The terminal says why.")
            if not isinstance(error, UserError):
                raise
        if tab.generation == generation and tab.shown:
            tab.finish()
            yield views.result(tab.shown, tab.offer, running=False)
        else:
            yield None

    def stop(self, tab: Tab, reason: object = "Stopped.") -> str:
        tab.stop()
        found = views.result(tab.shown, tab.offer, running=False) if tab.shown and tab.shown.counterfactuals else ""
        return found + views.notice(reason)

    def use_as_input(self, tab: Tab, number: int) -> Values:
        """The form's values for the shown counterfactual with this number."""
        require(0 <= number < len(tab.offered), "This tab has lost that result. Search again.")
        return self.player.values_of_counterfactual(tab.shown, tab.offered[number])

    def next_example(self, tab: Tab) -> Values:
        tab.example = (tab.example + 1) % len(self.examples)
        try:
            return self._on_worker(self.player.values_of, example := self.examples[tab.example])
        except UserError as error:
            raise UserError(f"Example {example.id}: {error}") from None

    def save(self, tab: Tab) -> str:
        require(tab.unsaved, "There is nothing to save.")
        message = f"Saved in {' and '.join(map(str, tab.save(self._save, self.output)))}."
        log.info("%s", message)
        return views.notice(message)
