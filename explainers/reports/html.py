"""A page. Its findings are laid out here; the examples travel as JSON, and the browser draws a few at a time."""

import json
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from datamodules.messages import counted, printable
from explainers.core.cards import png_address
from explainers.reports.findings import Run
from explainers.reports.terminal import flat_metrics
from explainers.reports.view import Annotate, Group, Note, quoted

MOST_BYTES = 20_000_000
_MOST_PASSED_OVER = 20
"""Examples that do not fit, before the file counts as full."""


class Page:
    def __init__(self, run: Run[Any], annotators: Sequence[Annotate], flips_first: bool = False) -> None:
        """With `flips_first`, the few inputs that flip are not crowded out of the file by the many that hold."""
        self.run, self.annotators, self.flips_first = run, annotators, flips_first
        self._groups: dict[Group, int] = {}

    def render(self, template: str, **context: object) -> str:
        packages = ("explainers.reports", self.run.view.package)
        pages = Environment(
            loader=ChoiceLoader([PackageLoader(package, "page") for package in packages]),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        pages.filters |= {"printable": lambda value: printable(str(value)), "quoted": quoted, "png": png_address}
        pages.filters |= {"counted": counted, "percent": _percent}
        pages.globals |= {"run": self.run, "link": self._link, "examples": self._examples, "briefly": self._briefly}
        return pages.get_template(template).render(metrics=flat_metrics(self.run.metrics), **context)

    def _link(self, count: int, about: str, *group: Hashable, text: object = None) -> Markup:
        """A count that leads to the examples of its group. `about` finishes the sentence "These are the texts ..."."""
        shown = f"{count:,}" if text is None else text
        if not count:
            return Markup("{}").format(shown)
        number = self._groups.setdefault(group, len(self._groups))
        anchor = Markup('<a href="#group={}" data-count="{}" title="{}">{}</a>')
        return anchor.format(number, count, f"{counted(count, self.run.view.noun)} {about}".strip(), shown)

    def _examples(self) -> Markup:
        """Last in a page, once all its links are known."""
        return _as_array(self._fitting())

    def _numbered(self) -> Iterator[tuple[int, Any]]:
        for wanted in [(True,), (False,)] if self.flips_first else [(True, False)]:
            yield from (both for both in enumerate(self.run.explanations()) if bool(both[1].counterfactuals) in wanted)

    def _fitting(self) -> Iterator[str]:
        room, passed_over = MOST_BYTES, 0
        for number, one in islice(self._numbered(), self.run.view.most_examples):
            notes = [annotate(number, one) for annotate in self.annotators]
            shown = _as_script(self._example(one, notes))
            if len(shown) <= min(room, MOST_BYTES // 4):
                room -= len(shown)
                yield shown
            elif len(shown) > room and (passed_over := passed_over + 1) == _MOST_PASSED_OVER:
                return

    def _briefly(self, explanations: Iterable[Any]) -> Markup:
        return _as_array(_as_script(self._example(one, [], restore=False)) for one in explanations)

    def _example(self, one: Any, notes: Sequence[Sequence[Note]], restore: bool = True) -> dict[str, Any]:
        def noted(place: int) -> dict[str, object]:
            own = [annotations[place] for annotations in notes if place < len(annotations)]
            numbers = {self._groups.get(group) for note in own for group in note.groups} - {None}
            remarks = [(note.remark, note.warns) for note in own if note.remark]
            return {"groups": sorted(numbers), "remarks": remarks}  # type: ignore[type-var]

        before = one.probabilities or {}
        example = {name: getattr(one, name) for name in ("id", "label", "prediction", "target", "status", "reason")}
        example |= {"mistake": one.is_mistake, "sure": before.get(one.prediction), **noted(0)}
        example["remarks"][:0] = [(one.threshold_note, False)] * bool(one.threshold)
        example |= self.run.view.example(self.run.restored(one) if restore else one)
        for place, (result, found) in enumerate(zip(example["results"], one.counterfactuals, strict=True), start=1):
            name = one.class_of(found)
            result |= {"name": name, "before": before[name], "probability": found.probability, **noted(place)}
        return example


def _percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def _as_script(content: object) -> str:
    return json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")


def _as_array(scripts: Iterable[str]) -> Markup:
    return Markup(f"[{','.join(scripts)}]")
