"""A report as one HTML file. Findings are rendered here. Examples are stored as JSON, for the browser to draw."""

import json
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Generic

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from datamodules.messages import counted, printable
from explainers.core.cards import png_data_url
from explainers.core.records import Explained
from explainers.reports.findings import Run
from explainers.reports.terminal import flat_metrics
from explainers.reports.view import Annotator, Group, Note, quoted

MOST_BYTES = 20_000_000
_MOST_LEFT_OUT = 20
"""The number of examples that may fail to fit before the file counts as full."""


class Page(Generic[Explained]):
    """Renders a run into an HTML page, in which each count links to its examples."""

    def __init__(
        self,
        run: Run[Explained],
        annotators: Sequence[Annotator[Explained]],
        flips_first: bool = False,
        shows_own_findings: bool = True,
    ) -> None:
        """With `flips_first`, the few inputs that flip are not crowded out of the file by the many that hold.

        Without `shows_own_findings`, the page is about another model, and its counts cover every counterfactual.
        """
        self.shows_own_findings = shows_own_findings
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
        pages.filters |= {"printable": lambda value: printable(str(value)), "quoted": quoted, "png": png_data_url}
        pages.filters |= {"counted": counted, "percent": _percent}
        pages.globals |= {
            "run": self.run,
            "link": self._link,
            "examples": self._examples,
            "brief_examples": self._brief_examples,
        }
        return pages.get_template(template).render(metrics=flat_metrics(self.run.metrics), **context)

    def _link(self, count: int, about: str, *group: Hashable, text: object = None, word: str = "") -> Markup:
        """A count that leads to the examples of its group, in which the `word` is marked.

        `about` finishes the sentence "These are the texts ...".
        """
        shown = f"{count:,}" if text is None else text
        if not count:
            return Markup("{}").format(shown)
        number = self._groups.setdefault(group, len(self._groups))
        anchor = Markup('<a href="#group={}" data-count="{}" title="{}"{}>{}</a>')
        marked = Markup(' data-word="{}"').format(printable(word)) if word else ""
        return anchor.format(number, count, f"{counted(count, self.run.view.noun)} {about}".strip(), marked, shown)

    def _examples(self) -> Markup:
        """The examples as a JSON array. A template calls this last, once all its links are known."""
        return _as_array(self._examples_that_fit())

    def _numbered(self) -> Iterator[tuple[int, Explained]]:
        for wanted in [(True,), (False,)] if self.flips_first else [(True, False)]:
            yield from (pair for pair in enumerate(self.run.explanations()) if bool(pair[1].counterfactuals) in wanted)

    def _examples_that_fit(self) -> Iterator[str]:
        room, left_out = MOST_BYTES, 0
        for number, explanation in islice(self._numbered(), self.run.view.most_examples):
            notes = [annotate(number, explanation) for annotate in self.annotators]
            shown = _as_script(self._example(explanation, notes))
            if len(shown) <= min(room, MOST_BYTES // 4):
                room -= len(shown)
                yield shown
            elif len(shown) > room and (left_out := left_out + 1) == _MOST_LEFT_OUT:
                return

    def _brief_examples(self, explanations: Iterable[Explained]) -> Markup:
        return _as_array(_as_script(self._example(explanation, [], restore=False)) for explanation in explanations)

    def _example(self, explanation: Explained, notes: Sequence[Sequence[Note]], restore: bool = True) -> dict[str, Any]:
        def numbered(notes: Iterable[Note]) -> list[int]:
            return sorted({self._groups[group] for note in notes for group in note.groups if group in self._groups})

        def notes_at(place: int) -> dict[str, object]:
            at_place = [annotations[place] for annotations in notes if place < len(annotations)]
            remarks = [(note.remark, note.warns) for note in at_place if note.remark]
            further = {name: value for note in at_place for name, value in note.fields.items()}
            return {"groups": numbered(at_place), "remarks": remarks, **further}

        before = explanation.probabilities or {}
        confidence = None if explanation.prediction is None else before.get(explanation.prediction)
        example = {
            name: getattr(explanation, name) for name in ("id", "label", "prediction", "target", "status", "reason")
        }
        example |= {
            "mistake": explanation.is_mistake,
            "sure": confidence,
            "figure": explanation.figure(),
            **notes_at(0),
        }
        held = self.run.view.held(explanation) if self.shows_own_findings else []
        example["held"] = [(note.remark, numbered([note])) for note in held]
        example["remarks"][:0] = [(note, False) for note in explanation.notes]
        example |= self.run.view.example(self.run.load_files(explanation) if restore else explanation)
        results = zip(example["results"], explanation.counterfactuals, strict=True)
        for place, (result, found) in enumerate(results, start=1):
            name = explanation.class_of(found)
            result |= {"name": name, "before": before[name], "probability": found.probability, **notes_at(place)}
            result["figure"] = explanation.figure(found)
            if len(explanation.counterfactuals) > 1 and self.run.view.counts_first_only and self.shows_own_findings:
                result["remarks"][:0] = [
                    ("an alternative, not counted" if place > 1 else "counted in the findings", False)
                ]
        return example


def _percent(share: float) -> str:
    """A share as a percentage that is never rounded to 0% or 100%."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def _as_script(content: object) -> str:
    return json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")


def _as_array(scripts: Iterable[str]) -> Markup:
    return Markup(f"[{','.join(scripts)}]")
