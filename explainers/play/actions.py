"""The actions behind the page's controls. Nothing here depends on Gradio."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Generic, TypeVar

from datamodules.labels import class_index, name_key
from datamodules.messages import UserError, collected_warnings, listed, log, require
from explainers.core.cards import shown_value
from explainers.core.classes import Regressed
from explainers.core.engine import Query
from explainers.core.records import AnyRow, Explanation, threshold_note
from explainers.play import views
from explainers.play.player import MAX_LOCKED, Player, Values
from explainers.play.tabs import SaveResults, Tab, as_key

Result = TypeVar("Result")

RUNNER_UP, RUNNER_UP_NAME = -1, "The runner-up"
"""The value of the target menu that stands for the second likeliest class."""
_MOST_TABS = 100
_HEARTBEAT_SECONDS = 1.0
"""The time between a search's updates. Only by sending one can it learn that its tab was closed."""


class Actions(Generic[AnyRow]):
    """What each of the page's controls does. An action returns HTML to show, or new values for the form."""

    def __init__(self, player: Player[AnyRow], examples: Sequence[AnyRow], output: Path, save: SaveResults) -> None:
        self.player, self.examples, self.output, self._save = player, examples, output, save
        self.classes = player.engine.classes
        self._worker, self._tabs = ThreadPoolExecutor(1), lru_cache(_MOST_TABS)(lambda _: Tab())

    def tab(self, token: object) -> Tab:
        """The state of the tab that knows this token. A tab keeps its token when it is reloaded."""
        return self._tabs(str(token)[:100])

    def _on_worker(self, work: Callable[..., Result], *arguments: object, notices: list[str] | None = None) -> Result:
        """Run `work` on the one worker thread, in order of arrival. A user's function may not be thread-safe.

        The warnings that it logs are added to `notices`.
        """

        def noted() -> Result:
            with collected_warnings([] if notices is None else notices):
                return work(*arguments)

        return self._worker.submit(noted).result()

    def _row(self, tab: Tab, values: Values) -> AnyRow:
        """The form's row. An unedited example keeps its id and its label."""
        is_example = as_key(values) == tab.example_key
        return self.examples[tab.example] if is_example else self.player.row(f"edited {tab.generation}", values)

    def _target(self, chosen: object) -> int | None:
        """The class that the target menu holds: the number of a choice, or a typed name."""
        if isinstance(chosen, str) and name_key(chosen) not in ("", name_key(RUNNER_UP_NAME)):
            return class_index(chosen.strip("\u200b "), self.classes, "Choose the Target from its list.")
        return chosen if isinstance(chosen, int) and 0 <= chosen < len(self.classes) else None

    def change_input(self, tab: Tab, values: Values) -> bool:
        """Remember the form's values, and return whether that cleared a result that belongs to another input."""
        tab.values = values
        if is_stale := tab.shown_key not in (None, as_key(values)):
            tab.clear()
        return is_stale

    def predict(self, tab: Tab, target: object, values: Values) -> str:
        try:
            row = self._on_worker(self._row, tab, values)
            notices = self._on_worker(self.player.warnings, row)
            bars = self._on_worker(self._prediction, row, target, notices, notices=notices)
        except UserError as error:
            return views.notice(error)
        return "".join(map(views.warning, notices)) + bars

    def _prediction(self, row: AnyRow, target: object, notices: list[str]) -> str:
        engine = self.player.engine
        (answer,) = engine.predictor.answers([engine.predictor.read(row)])
        predicted = self.classes[engine.decision.top_two(answer)[0]]
        if isinstance(answer, Regressed):
            value = shown_value(answer.value, answer.threshold)
            return views.prediction(
                {}, predicted, [], f"with the value {value} and a threshold of {answer.threshold:g}"
            )
        try:
            index = self._target(target)
        except UserError as error:
            index = None
            notices.append(str(error))
        note, seen = threshold_note(**engine.decision.as_fields(self.classes)), self.player.classifier_input(row)
        probabilities = dict(zip(self.classes, answer, strict=True))
        return views.prediction(
            probabilities, predicted, seen, note, None if index is None else self.classes[index], row.label
        )

    def search(self, tab: Tab, target: object, locked: Sequence[object], values: Values) -> Iterator[str | None]:
        def steps(row: AnyRow) -> Iterator[Explanation]:
            return self.player.search(Query(row, self._target(target)), self._locks(row, locked))

        return self._stream(tab, steps, values)

    def audit(self, tab: Tab, locked: Sequence[object], values: Values) -> Iterator[str | None]:
        def steps(row: AnyRow) -> Iterator[Explanation]:
            assert self.player.auditor is not None
            is_locked = self.player.touches(row, self._locks(row, locked))
            return self.player.auditor.without(is_locked).follow(Query(row))

        return self._stream(tab, steps, values)

    def _locks(self, row: AnyRow, locked: Sequence[object]) -> list[str]:
        """The locks that match a part of the row. Any other gets a warning."""
        parts = [str(part).strip() for part in locked or () if str(part).strip()]
        require(len(parts) <= MAX_LOCKED, f"At most {MAX_LOCKED:,} {self.player.parts} can be locked.")
        matching = [part for part in parts if self.player.has(row, part)]
        if others := [f'"{part}"' for part in parts if part not in matching]:
            log.warning("This %s has no %s, so that locks nothing.", self.player.noun, listed(others))
        return matching

    def _stream(
        self, tab: Tab, work: Callable[[AnyRow], Iterator[Explanation]], values: Values
    ) -> Iterator[str | None]:
        """Run a search or an audit, and yield the result's HTML whenever it changes. None is only a heartbeat."""
        generation, last_update = tab.begin(values), time.monotonic()
        notices: list[str] = []
        yield views.notice("Working…")
        try:
            steps = self._on_worker(lambda: work(self._row(tab, values)), notices=notices)
            while (latest := self._on_worker(next, steps, None, notices=notices)) and tab.generation == generation:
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
            yield "".join(map(views.warning, notices)) + views.result(tab.shown, tab.offer, running=False)
        else:
            yield None

    def stop(self, tab: Tab, reason: object = "Stopped.") -> str:
        tab.stop()
        found = views.result(tab.shown, tab.offer, running=False) if tab.shown and tab.shown.counterfactuals else ""
        return found + views.notice(reason)

    def reopen(self, tab: Tab) -> str | None:
        """The HTML of a reloaded tab's result, if it has one. A search that lost its connection ends."""
        if tab.running:
            return self.stop(tab, "The search was cut off.")
        return None if tab.shown is None else views.result(tab.shown, tab.offer, running=False)

    def use_as_input(self, tab: Tab, number: int) -> Values:
        """The form's values for the shown counterfactual with this number."""
        require(0 <= number < len(tab.offered), "This tab has lost that result. Search again.")
        return self.player.values_of_counterfactual(tab.shown, tab.offered[number])

    def step_to_example(self, tab: Tab, step: int) -> Values:
        """The form's values for the next example, or with a `step` of -1 for the previous one."""
        tab.example, tab.example_key = (tab.example + step) % len(self.examples), None
        try:
            values = self._on_worker(self.player.values_of, example := self.examples[tab.example])
        except UserError as error:
            raise UserError(f"Example {example.id}: {error}") from None
        tab.example_key = as_key(values)
        return values

    def place(self, tab: Tab) -> str:
        """The HTML that says which example the tab is at."""
        return views.place(tab.example + 1, len(self.examples), self.examples[tab.example].id)

    def save(self, tab: Tab) -> str:
        require(tab.unsaved, "There is nothing to save.")
        message = f"Saved in {' and '.join(map(str, tab.save(self._save, self.output)))}."
        log.info("%s", message)
        return views.notice(message)
