"""Cards as Markdown, which TensorBoard shows."""

import re

from datamodules.messages import printable
from explainers.core.cards import Card, Change, Passage

_LONGEST_STRETCH = 1000


def literal(text: str) -> str:
    """Markdown reads no character reference as syntax."""
    if len(text) > _LONGEST_STRETCH:
        text = f"{text[: _LONGEST_STRETCH // 2]} … {text[-_LONGEST_STRETCH // 2 :]}"
    return re.sub(r"[!-/:-@\[-`{-~\n\t]", lambda match: f"&#{ord(match.group())};", printable(text))


def markdown(card: Card) -> str:
    predicted = f", predicted {literal(card.predicted[0])} {card.predicted[1]:.2f}" if card.predicted else ""
    lines = [f"**Input {literal(card.id)}**{predicted}{literal(card.after_prediction)}: {_marked(card.original)}", ""]
    for flip in card.flips:
        lines.append(f"- To {literal(flip.name)} {flip.before:.2f} → {flip.after:.2f}: {_marked(flip.passage)}")
    return "\n".join(lines + ([f"- Status {literal(card.remark)}"] if card.remark else []))


def _marked(passage: Passage) -> str:
    return "".join(
        f"<strong>{literal(f'[{part.old} → {part.new}]')}</strong>" if isinstance(part, Change) else literal(part)
        for part in passage
        if isinstance(part, str | Change)
    )
