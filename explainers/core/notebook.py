"""Explanations as HTML fragments, which is how they draw themselves in a notebook."""

import base64
import html
from io import BytesIO
from typing import TYPE_CHECKING

from datamodules.messages import printable

if TYPE_CHECKING:
    from explainers.core.records import Explanation, ImageExplanation, Picture, TextExplanation


def _literal(text: str) -> str:
    """Notebooks typeset what stands between dollar signs, unless the signs are in different elements."""
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def png_address(picture: "Picture") -> str:
    """A data URL."""
    import numpy as np

    from datamodules.pictures import to_picture

    file = BytesIO()
    to_picture(np.rint(picture * 255).astype(np.uint8)).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _frame(explanation: "Explanation", rows: list[tuple[float | None, str]]) -> str:
    """Each row has the target's probability and its content. The first is the input."""
    before, target = explanation.probabilities or {}, explanation.target or ""
    lines = []
    for probability, content in rows:
        if probability is not None:
            caption = f"<bdi>{_literal(target)}</bdi> {before[target]:.2f} → {probability:.2f}"
        elif explanation.prediction is not None:
            caption = f"<b><bdi>{_literal(explanation.prediction)}</bdi></b> {before[explanation.prediction]:.2f}"
        else:
            caption = ""
        lines.append(
            f'<div style="display:flex;gap:1em;margin:.3em 0"><div style="flex:0 0 13em">{caption}</div>'
            f'<div dir="auto" style="white-space:pre-wrap">{content}</div></div>'
        )
    if explanation.reason:
        lines.append(f"<i>{explanation.status.replace('_', ' ')}: {_literal(explanation.reason)}</i>")
    return f"<div>{''.join(lines)}</div>"


def text_html(explanation: "TextExplanation") -> str:
    rows: list[tuple[float | None, str]] = [(None, _literal(explanation.text))]
    for found in explanation.counterfactuals:
        parts, position = [], 0
        for edit in found.edits:
            parts.append(_literal(explanation.text[position : edit.start]))
            parts.append(f'<del style="background:#e8590c33">{_literal(edit.old)}</del>')
            parts.append(f'<ins style="background:#1c7ed633;font-weight:bold">{_literal(edit.new)}</ins>')
            position = edit.end
        rows.append((found.probability, "".join([*parts, _literal(explanation.text[position:])])))
    return _frame(explanation, rows)


def image_html(explanation: "ImageExplanation") -> str:
    def figures(**pictures: "Picture") -> str:
        return "".join(
            f'<span style="display:inline-block;margin-right:1em;text-align:center"><img alt="{name}" '
            f'style="height:96px;image-rendering:pixelated" src="{png_address(picture)}"><br>{name}</span>'
            for name, picture in pictures.items()
            if picture is not None and not isinstance(picture, str)
        )

    rows: list[tuple[float | None, str]] = [(None, figures(query=explanation.image))]
    for found in explanation.counterfactuals:
        semifactual = found.semifactual and found.semifactual.image
        rows.append(
            (found.probability, figures(semifactual=semifactual, counterfactual=found.image, guide=found.guide))
        )
    return _frame(explanation, rows)
