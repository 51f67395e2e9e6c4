"""What the server remembers of a browser tab: its input, its search, and the results that it has not saved."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from datamodules.messages import UserError
from explainers.core.records import Explanation
from explainers.play.player import Values

MAX_UNSAVED = 50

SaveResults = Callable[[Iterable[Explanation], Path], None]


def as_key(values: Values) -> int:
    """A hash of a form's values. A browser changes the line ends of a text."""
    return hash(tuple(str(value or "").replace("\r\n", "\n").replace("\r", "\n") for value in values))


@dataclass
class Tab:
    """The state of one browser tab: its current search, and the results that it has not saved."""

    generation: int = 0
    """A counter that each search, audit and stop raises. Work that began in an earlier generation ends."""
    example: int = -1
    example_key: int | None = None
    """The key of the form's values for the current example, by which it is known to be unedited."""
    values: Values | None = None
    """The form's latest values, which a reloaded page gets back."""
    shown_key: int | None = None
    """The key of the form's values for which the result is shown."""
    shown: Explanation | None = None
    running: bool = False
    offered: list[object] = field(default_factory=list)
    """Every counterfactual that this search has shown. The list only grows, so a late click still finds its result."""
    unsaved: dict[tuple[str, int | None], Explanation] = field(default_factory=dict)
    """The latest explanation and the latest audit of each input, so that a report counts each input once."""

    def _keep(self, record: Explanation) -> None:
        others = [entry for entry in self.unsaved.items() if entry[0] != (record.folder_name, self.shown_key)]
        self.unsaved = dict([*others, ((record.folder_name, self.shown_key), record)][-MAX_UNSAVED:])

    def clear(self) -> None:
        """Stop any search, and show no result."""
        self.stop()
        self.shown, self.shown_key, self.offered = None, None, []

    def begin(self, values: Values) -> int:
        """Stop any search, clear the result, and return the new search's generation."""
        self.clear()
        self.shown_key, self.running = as_key(values), True
        return self.generation

    def stop(self) -> None:
        """End the current search. If it has found something already, that is kept for saving."""
        if self.running and self.shown and self.shown.counterfactuals:
            self._keep(self.shown)
        self.generation, self.running = self.generation + 1, False

    def finish(self) -> None:
        """Mark the search as complete, and keep its result for saving unless the input was skipped."""
        if self.shown and self.shown.status != "skipped":
            self._keep(self.shown)
        self.running = False

    def offer(self, found: object) -> int:
        """Remember a shown counterfactual, and return the number that its button sends back."""
        self.offered.append(found)
        return len(self.offered) - 1

    def save(self, save: SaveResults, parent: Path) -> list[Path]:
        """Save the unsaved results, and return the new folders. Explanations and audits each get their own."""
        folders = []
        for name in ("explanations", "audit"):
            if records := [record for record in list(self.unsaved.values()) if record.folder_name == name]:
                try:
                    folders.append(_new_folder(parent, name))
                    save(records, folders[-1])
                except OSError as error:
                    raise UserError(
                        f"Cannot write in {parent} ({error.strerror}). Mend that, and save again."
                    ) from None
                saved = set(map(id, records))
                self.unsaved = {key: record for key, record in list(self.unsaved.items()) if id(record) not in saved}
        return folders


def _new_folder(parent: Path, name: str) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    for number in count(1):
        with suppress(FileExistsError):
            (folder := parent / f"{name}-{number}").mkdir()
            break
    return folder
