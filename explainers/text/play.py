"""The form for texts on the page of `explain.py play`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import gradio as gr
import regex

from datamodules.files.texts import TextRow
from datamodules.messages import UserError, require
from explainers.core.engine import Query
from explainers.play.player import MAX_LOCKED, Player, Values
from explainers.text.checks.engine import TextAuditEngine
from explainers.text.edits.words import editable_words, is_unspaced, protected
from explainers.text.engine import TextEngine
from explainers.text.records import TextCounterfactual, TextExplanation


class TextPlayer(Player[TextRow]):
    """The form in which a user types a text, and locks words that the search may not edit."""

    parts = "words"
    engine: TextEngine

    def __init__(self, engine: TextEngine, auditor: TextAuditEngine, pair: str | None) -> None:
        """Set up the form. With a `pair`, even an empty one, it has a field for a second text."""
        super().__init__(engine, auditor)
        self.pair = pair

    def fields(self) -> list[gr.Textbox]:
        text = gr.Textbox(label="Text", lines=4, max_lines=12, autofocus=True, autoscroll=False, elem_id="text")
        if self.pair is None:
            return [text]
        return [text, gr.Textbox(self.pair, label="Its pair, which is never edited", max_lines=6, elem_id="pair")]

    def row(self, id: str, values: Values) -> TextRow:
        text, pair = values[0] or "", None if self.pair is None else values[1] or ""
        require(text.strip(), "Type a text, and its probabilities appear here.")
        self.engine.predictor.read(row := TextRow(id, text, pair=pair))
        return row

    def values_of(self, row: TextRow) -> Values:
        return [row.text] if self.pair is None else [row.text, row.pair]

    def values_of_counterfactual(self, explanation: TextExplanation, found: TextCounterfactual) -> Values:
        return self.values_of(TextRow(explanation.id, found.text, pair=explanation.pair))

    def lockable(self, values: Values) -> list[str]:
        try:
            words = editable_words(self.row("", values).text)
        except UserError:
            return []
        return list(islice(dict.fromkeys(word.text for word in words), MAX_LOCKED))

    def has(self, row: TextRow, part: str) -> bool:
        return regex.search(_whole_phrase_pattern(part), row.text, regex.IGNORECASE) is not None

    def touches(self, row: TextRow, locked: Sequence[str]) -> Callable[[TextCounterfactual], bool]:
        mask = protected(row.text, list(map(_whole_phrase_pattern, locked)))
        return lambda variant: any(1 in mask[edit.start : edit.end] for edit in variant.edits)

    def search(self, query: Query[TextRow], locked: Sequence[str]) -> Iterator[TextExplanation]:
        settings = self.engine.settings
        keep = (*settings.keep, *map(_whole_phrase_pattern, locked))
        return self.engine.with_settings(replace(settings, keep=keep)).follow(query)


def _whole_phrase_pattern(phrase: str) -> str:
    """A pattern for --keep that matches only whole words, so that "a" does not lock "bad"."""
    literal = regex.escape(phrase)
    return literal if any(map(is_unspaced, phrase)) else rf"(?<![^\W_]){literal}(?![^\W_])"
