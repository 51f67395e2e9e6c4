"""What the page's controls do, and what each browser tab has found. Nothing here knows of Gradio."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from datamodules.messages import UserError, log, require
from explainers.core.engine import Query
from explainers.core.records import Explanation, threshold_note
from explainers.play import views
from explainers.play.player import Player, Values

MOST_UNSAVED = 50

Save = Callable[[Iterable[Explanation], Path], None]


@dataclass
class Tab:
    turn: int = 0
    """Goes up with each search, audit and stop. Work that began in an earlier turn ends."""
    example: int = -1
    shown: Explanation | None = None
    running: bool = False
    offered: list[Any] = field(default_factory=list)
    """Each counterfactual that was shown in this turn. It only grows, so that a late click still finds its own."""
    unsaved: deque[Explanation] = field(default_factory=lambda: deque(maxlen=MOST_UNSAVED))

    def begin(self) -> int:
        self.stop()
        self.shown, self.offered, self.running = None, [], True
        return self.turn

    def stop(self) -> None:
        """A search that is cut short is kept if it has found something."""
        if self.running and self.shown and self.shown.counterfactuals:
            self.unsaved.append(self.shown)
        self.turn, self.running = self.turn + 1, False

    def finish(self) -> None:
        if self.shown and self.shown.status != "skipped":
            self.unsaved.append(self.shown)
        self.running = False

    def offer(self, found: Any) -> int:
        self.offered.append(found)
        return len(self.offered) - 1

    def save(self, save: Save, parent: Path) -> list[Path]:
        """A folder holds explanations or audits, so there may be two."""
        folders = []
        for name in ("explanations", "audit"):
            if records := [one for one in list(self.unsaved) if one.folder_name == name]:
                try:
                    folders.append(_new_folder(parent, name))
                    save(records, folders[-1])
                except OSError as error:
                    raise UserError(
                        f"Cannot write in {parent} ({error.strerror}). Mend that, and save again."
                    ) from None
                saved = set(map(id, records))
                self.unsaved = deque((one for one in list(self.unsaved) if id(one) not in saved), MOST_UNSAVED)
        return folders


def _new_folder(parent: Path, name: str) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        with suppress(FileExistsError):
            (folder := parent / f"{name}-{number}").mkdir()
            break
    return folder


Answer = TypeVar("Answer")

RUNNER_UP = -1
_SIGN_OF_LIFE = 1.0
"""Seconds. Only when a search reports can it learn that its tab was closed."""


class Actions:
    def __init__(self, player: Player[Any], examples: Sequence[Any], output: Path, save: Save) -> None:
        self.player, self.examples, self.output, self._save = player, examples, output, save
        self.classes = player.engine.classes
        self._worker = ThreadPoolExecutor(1)

    def _in_turn(self, work: Callable[..., Answer], *arguments: object) -> Answer:
        """First come, first served, and on one thread: a user's function may not be safe for several."""
        return self._worker.submit(work, *arguments).result()

    def predict(self, values: Values) -> str:
        try:
            return self._in_turn(self._prediction, values)
        except UserError as error:
            return views.notice(error)

    def _prediction(self, values: Values) -> str:
        row = self.player.row("0", values)
        (answer,) = self.player.engine.predictor.probabilities([row])
        assert answer is not None
        predicted = self.classes[self.player.engine.decision.top_two(answer)[0]]
        note = threshold_note(**self.player.engine.decision.as_fields(self.classes))
        return views.prediction(dict(zip(self.classes, answer, strict=True)), predicted, self.player.seen(row), note)

    def search(self, tab: Tab, target: int, locked: Sequence[object], values: Values) -> Iterator[str | None]:
        def steps(row: Any) -> Iterator[Explanation]:
            query = Query(row, None if target in (None, RUNNER_UP) else target)
            return self.player.search(query, [str(part) for part in locked or ()])

        return self._follow(tab, steps, values)

    def audit(self, tab: Tab, values: Values) -> Iterator[str | None]:
        auditor = self.player.auditor
        assert auditor is not None
        return self._follow(tab, lambda row: auditor.follow(Query(row)), values)

    def _follow(self, tab: Tab, work: Callable[[Any], Iterator[Explanation]], values: Values) -> Iterator[str | None]:
        """The result's HTML whenever it changes. None is a sign of life."""
        turn, told = tab.begin(), time.monotonic()
        yield views.notice("Working…")
        try:
            steps = self._in_turn(lambda: work(self.player.row(str(turn), values)))
            while (now := self._in_turn(next, steps, None)) and tab.turn == turn:
                before, tab.shown = tab.shown, now
                if before is None or len(now.counterfactuals) != len(before.counterfactuals):
                    yield views.result(now, tab.offer, running=True) if now.target else None
                elif time.monotonic() > told + _SIGN_OF_LIFE:
                    told = time.monotonic()
                    yield None
        except Exception as error:
            if tab.turn == turn:
                yield self.stop(tab, error if isinstance(error, UserError) else "It failed. The terminal says why.")
            if not isinstance(error, UserError):
                raise
        if tab.turn == turn and tab.shown:
            tab.finish()
            yield views.result(tab.shown, tab.offer, running=False)
        else:
            yield None

    def stop(self, tab: Tab, reason: object = "Stopped.") -> str:
        tab.stop()
        found = views.result(tab.shown, tab.offer, running=False) if tab.shown and tab.shown.counterfactuals else ""
        return found + views.notice(reason)

    def take(self, tab: Tab, number: int) -> Values:
        require(0 <= number < len(tab.offered), "This tab has lost that result. Search again.")
        return self.player.values_after(tab.shown, tab.offered[number])

    def next_example(self, tab: Tab) -> Values:
        tab.example = (tab.example + 1) % len(self.examples)
        try:
            return self._in_turn(self.player.values_of, example := self.examples[tab.example])
        except UserError as error:
            raise UserError(f"Example {example.id}: {error}") from None

    def save(self, tab: Tab) -> str:
        require(tab.unsaved, "There is nothing to save.")
        message = f"Saved in {' and '.join(map(str, tab.save(self._save, self.output)))}."
        log.info("%s", message)
        return views.notice(message)
