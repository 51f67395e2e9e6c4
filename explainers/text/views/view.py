"""Texts in the terminal, the report, TensorBoard and exports."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from explainers.audit.records import Audited
from explainers.reports.markdown import literal
from explainers.reports.notes import Group
from explainers.reports.view import Direction, View
from explainers.text.records import TextCounterfactual, TextExplanation
from explainers.text.views.tree import tree
from explainers.text.views.words import WordFindings, word_groups

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter

_LONGEST_UNEDITED = 5_000


class TextView(View[TextExplanation]):
    noun = TextExplanation.noun
    package = "explainers.text.views"
    size_name = "edits"
    audit_sampling = "Of the names, places, typos and swaps, each text got a sample, whose size --variants sets."

    def columns(self, first: TextExplanation) -> dict[str, type]:
        pair = {} if first.pair is None else {"pair": str}
        return pair | {"orig_text": str, "gen_text": str, "edits": str, "edit_count": int}

    def cells(self, one: TextExplanation, found: TextCounterfactual | None) -> dict[str, object]:
        original = {"pair": one.pair, "orig_text": one.text}
        if found is None:
            return {**original}
        edits = "; ".join(f"{edit.old} → {edit.new}" for edit in found.edits)
        return {**original, "gen_text": found.text, "edits": edits, "edit_count": len(found.edits)}

    def training_row(self, one: TextExplanation, found: TextCounterfactual, label: str) -> dict[str, object]:
        """Training keeps the original, and so the variant, out of validation."""
        return {
            "text": found.text,
            "label": label,
            **({} if one.pair is None else {"pair": one.pair}),
            "orig_text": one.text,
        }

    def groups(self, one: TextExplanation) -> Iterable[Group]:
        return word_groups(one)

    def example(self, one: TextExplanation) -> dict[str, object]:
        top = max((weight for *_, weight in one.importance), default=0)
        return {
            "text": one.text if one.prediction is not None else _opening(one.text),
            "pair": one.pair and _opening(one.pair),
            "truncated": one.truncated,
            "importance": [
                (start, end, level)
                for start, end, weight in one.importance
                if top > 0 and (level := round(4 * weight / top)) > 0
            ],
            "results": [
                {"edits": [(edit.start, edit.end, edit.new) for edit in found.edits]} for found in one.counterfactuals
            ],
            "trace": tree(one),
        }

    def size(self, one: TextExplanation) -> float:
        return len(one.counterfactuals[0].edits)

    def findings(
        self,
        explanations: Callable[[], Iterable[TextExplanation]],
        restored: Callable[[TextExplanation], TextExplanation],
        directions: Collection[Direction],
    ) -> WordFindings:
        return WordFindings(explanations, directions)

    def add_findings(self, writer: "SummaryWriter", findings: WordFindings, step: int) -> None:
        if words := findings.leading:
            rows = (
                f"| {literal(one.word)} | {literal(one.prediction)} | {one.alone} | {one.with_others} | {one.occurs} |"
                for one in words
            )
            table = ["| Word | Class | Flips it alone | With other edits | Texts with it |", "|---" * 5 + "|", *rows]
            writer.add_text("counterfactuals/words", "\n".join(table), step)

    def counts(self, one: TextExplanation) -> Mapping[str, int]:
        best = () if isinstance(one, Audited) else one.counterfactuals[:1]  # An audit's edits are not few by design.
        return {"truncated": one.truncated, "edits": sum(len(found.edits) for found in best)}

    def closing_remark(self, counts: Counter[str], found: int) -> str:
        remark, edits = f", {counts['truncated']:,} truncated." if counts["truncated"] else ".", counts["edits"]
        return remark + (f" Edits in the best counterfactual: {edits / found:.1f}." if edits else "")


def _opening(text: str) -> str:
    """Of a pair, or of a row that was refused, which may be of any length."""
    return text if len(text) <= _LONGEST_UNEDITED else f"{text[:_LONGEST_UNEDITED]} …"
