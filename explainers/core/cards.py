"""An explanation of any kind as a few lines, for a terminal, a notebook or TensorBoard. Users' text is never markup."""

import base64
import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from rich.text import Text

from datamodules.messages import printable
from datamodules.vision.decoding import to_levels, to_picture

_CONTEXT = 50
"""The number of characters that a terminal shows on each side of a change in a long text."""
_LONGEST_ORIGINAL = 600


@dataclass(frozen=True)
class Change:
    """A piece of text or a value, and what replaced it."""

    old: str
    new: str


@dataclass(frozen=True)
class Figure:
    """A picture with its caption. A terminal leaves it out."""

    name: str
    picture: NDArray[np.floating]


Passage = Sequence[str | Change | Figure]
"""An input or a counterfactual as it is shown: plain text, changes and pictures, in order."""


@dataclass(frozen=True)
class Flip:
    """A counterfactual, with its class's probability before and after, or a regressor's value."""

    name: str
    before: str
    after: str
    passage: Passage


@dataclass(frozen=True)
class Card:
    """An explanation as it is shown: the original, its prediction, and a line for each counterfactual."""

    id: str
    original: Passage
    predicted: tuple[str, str] | None
    """The predicted class, and its probability or a regressor's value."""
    caveat: str | None
    """A note that is shown beside the prediction."""
    remark: str | None
    """A remark on the outcome, such as why there is no counterfactual."""
    flips: Sequence[Flip]

    @property
    def after_prediction(self) -> str:
        """The caveat with its leading comma, or an empty string."""
        return f", {self.caveat}" if self.caveat else ""

    def in_terminal(self) -> Text:
        original = "".join(part for part in self.original if isinstance(part, str))
        lines = [Text.assemble((f"#{_one_line(self.id)}  ", "bold"), _shortened(original, _LONGEST_ORIGINAL, 0))]
        if self.predicted:
            name, probability = self.predicted
            lines.append(Text(f"  predicted {_one_line(name)} {probability}{_one_line(self.after_prediction)}", "dim"))
        if self.remark:
            lines.append(Text(f"  {_one_line(self.remark)}", "yellow"))
        for flip in self.flips:
            caption = f"  {_one_line(flip.name)} {flip.before} → {flip.after}  "
            lines.append(Text.assemble((caption, "cyan"), _with_marked_changes(flip.passage)))
        return Text("\n").join(lines)

    def in_notebook(self) -> str:
        predicted = self.predicted and f"<b><bdi>{_escape_html(self.predicted[0])}</bdi></b> {self.predicted[1]}"
        rows = [(predicted + _escape_html(self.after_prediction) if predicted else "", self.original)]
        rows += [
            (f"<bdi>{_escape_html(flip.name)}</bdi> {flip.before} → {flip.after}", flip.passage) for flip in self.flips
        ]
        lines = [
            f'<div style="display:flex;gap:1em;margin:.3em 0"><div style="flex:0 0 13em">{caption}</div>'
            f'<div dir="auto" style="white-space:pre-wrap">{"".join(map(_as_html, passage))}</div></div>'
            for caption, passage in rows
        ]
        remark = f"<i>{_escape_html(self.remark)}</i>" if self.remark else ""
        return f"<div>{''.join(lines)}{remark}</div>"


def shown_value(value: float, threshold: float) -> str:
    """A regressor's value in four digits, or in as many more as keep it on its side of the threshold."""
    spellings = (np.format_float_positional(value, digits, fractional=False, trim="-") for digits in range(4, 18))
    return next(text for text in spellings if np.sign(float(text) - threshold) == np.sign(value - threshold))


def png_data_url(picture: NDArray[np.floating]) -> str:
    """A PNG data URL of a (C, H, W) picture with values in [0, 1]."""
    file = BytesIO()
    to_picture(to_levels(picture)).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def _shortened(text: str, head: int, tail: int) -> str:
    """The text cut down to about `head` characters from its start and `tail` from its end, at spaces."""
    if len(text) <= head + tail + _CONTEXT:
        return _one_line(text)
    start, end = text[:head], text[len(text) - tail :]
    kept = (start.rpartition(" ")[0] or start, "…", end.partition(" ")[2] or end)
    return _one_line(" ".join(filter(None, kept)))


def _with_marked_changes(passage: Passage) -> Text:
    """The passage for a terminal, with each change as `[old → new]`, which reads without colour too."""
    line = Text()
    for place, part in enumerate(passage):
        if isinstance(part, Change):
            space = " " * all(side.endswith(" ") for side in (part.old, part.new) if side)
            line.append("[").append(_one_line(part.old.removesuffix(space)), "red").append(" → ")
            line.append(_one_line(part.new.removesuffix(space)), "bold green").append("]" + space)
        elif isinstance(part, str):
            head, tail = (_CONTEXT * any(side) for side in (passage[:place], passage[place + 1 :]))
            line.append(_shortened(part, head, tail) if head or tail else _one_line(part))
    return line


def _escape_html(text: str) -> str:
    """Escape text for a notebook. Each dollar sign gets its own element, or text between two is typeset as math."""
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def _as_html(part: str | Change | Figure) -> str:
    if isinstance(part, Change):
        return (
            f'<del style="background:#e8590c33">{_escape_html(part.old)}</del>'
            f'<ins style="background:#1c7ed633;font-weight:bold">{_escape_html(part.new)}</ins>'
        )
    if isinstance(part, Figure):
        return (
            f'<span style="display:inline-block;margin-right:1em;text-align:center"><img alt="{part.name}" '
            f'style="height:96px;image-rendering:pixelated" src="{png_data_url(part.picture)}"><br>{part.name}</span>'
        )
    return _escape_html(part)


_LONGEST_MARKDOWN = 1000


def escape_markdown(text: str) -> str:
    """Escape text for Markdown, and shorten it if it is long. Markdown reads no character reference as syntax."""
    if len(text) > _LONGEST_MARKDOWN:
        text = f"{text[: _LONGEST_MARKDOWN // 2]} … {text[-_LONGEST_MARKDOWN // 2 :]}"
    return re.sub(r"[!-/:-@\[-`{-~\n\t]", lambda match: f"&#{ord(match.group())};", printable(text))


def markdown(card: Card) -> str:
    """The card as Markdown for TensorBoard, without its pictures."""
    predicted = f", predicted {escape_markdown(card.predicted[0])} {card.predicted[1]}" if card.predicted else ""
    lines = [
        f"**Input {escape_markdown(card.id)}**{predicted}{escape_markdown(card.after_prediction)}: "
        f"{_as_markdown(card.original)}",
        "",
    ]
    for flip in card.flips:
        lines.append(f"- To {escape_markdown(flip.name)} {flip.before} → {flip.after}: {_as_markdown(flip.passage)}")
    return "\n".join(lines + ([f"- Status {escape_markdown(card.remark)}"] if card.remark else []))


def _as_markdown(passage: Passage) -> str:
    return "".join(
        f"<strong>{escape_markdown(f'[{part.old} → {part.new}]')}</strong>"
        if isinstance(part, Change)
        else escape_markdown(part)
        for part in passage
        if isinstance(part, str | Change)
    )
