"""How texts are shown in the terminal, the report, TensorBoard and exports, with the words that a model relies on."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from math import log
from typing import TYPE_CHECKING, Any

from explainers.core.cards import escape_markdown
from explainers.reports.findings import Findings
from explainers.reports.view import Direction, Group, Records, View
from explainers.text.edits.words import words_in
from explainers.text.records import TextCounterfactual, TextExplanation

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


MAX_WORDS = 8
_MAX_EDITS = 8
_MIN_FLIPS = 3
_MIN_EVIDENCE = log(100)
"""A word is named if its flips are a hundred times as likely at its own rate as by chance."""


def edited_words(explanation: TextExplanation) -> tuple[set[str], set[str]]:
    """The words that the best counterfactual removes, and those that it adds.

    "a" and "an" are left out unless they are the only ones, since they change along with the next word.
    """
    edits = [(words_in(edit.old), words_in(edit.new)) for edit in explanation.counterfactuals[0].edits]
    removed = set[str]().union(*(old - new for old, new in edits)) & words_in(explanation.text)
    added = set[str]().union(*(new - old for old, new in edits))
    return removed - {"a", "an"} or removed, added - {"a", "an"} or added


def _edit_groups(explanation: TextExplanation) -> Iterator[Group]:
    if explanation.counterfactuals:
        (removed, added), edits = edited_words(explanation), len(explanation.counterfactuals[0].edits)
        yield "edits", min(edits, _MAX_EDITS + 1)
        for word in removed:
            yield "alone" if edits == len(removed) == 1 else "with others", explanation.prediction, word
            yield "replaced", explanation.prediction, explanation.target, word
        yield from (("put in", explanation.prediction, explanation.target, word) for word in added)


def _text_groups(explanation: TextExplanation, words: Iterable[str]) -> Iterator[Group]:
    for word in words if explanation.prediction is not None else ():
        yield "has", explanation.prediction, word
        if explanation.status != "skipped":
            yield "searched with", explanation.prediction, word


def word_groups(explanation: TextExplanation) -> Iterator[Group]:
    """The report's groups that an explanation belongs to, by its edits and by the words of its text."""
    yield from _edit_groups(explanation)
    yield from _text_groups(explanation, words_in(explanation.text))


@dataclass(frozen=True)
class WordReliance:
    """How much one class relies on one word. The counts are of texts that were predicted to be in the class."""

    word: str
    prediction: str
    alone: int
    """The number of texts that flipped with only this word replaced."""
    with_others: int
    """The number of texts that flipped with this word replaced among other edits."""
    occurrences: int
    """The number of searched texts that have the word."""
    evidence: float
    """The log-likelihood ratio of the word's flips against chance."""


class WordFindings:
    """What a run shows about words: those that the model relies on, and those most often replaced or put in."""

    most_edits = _MAX_EDITS

    def __init__(
        self, explanations: Callable[[], Iterable[TextExplanation]], directions: Collection[Direction]
    ) -> None:
        self.counts: Counter[Group] = Counter()
        credit: Counter[Group] = Counter()
        for explanation in (explanation for explanation in explanations() if explanation.counterfactuals):
            self.counts.update(_edit_groups(explanation))
            removed, _ = edited_words(explanation)
            share = 1 / max(
                len(removed), len(explanation.counterfactuals[0].edits), 1
            )  # A flip is shared among its edits.
            credit.update({(explanation.prediction, word): share for word in removed})
        edited = {group[-1] for group in self.counts}
        chance: Counter[Group] = Counter()
        for explanation in explanations():
            words = words_in(explanation.text)
            self.counts.update(_text_groups(explanation, words & edited))
            if explanation.status != "skipped":
                chance.update({(explanation.prediction, word): 1 / max(2, len(words)) for word in words & edited})
        reliances = [self._reliance(key, credit[key], chance[key]) for key in sorted(credit)]
        supported = (
            reliance
            for reliance in reliances
            if reliance.alone + reliance.with_others >= _MIN_FLIPS and reliance.evidence >= _MIN_EVIDENCE
        )
        self.leading = heapq.nlargest(MAX_WORDS, supported, key=lambda reliance: reliance.evidence)
        """The words that the model relies on, as far as the run shows it."""
        evidence: dict[Group, float] = {
            (reliance.prediction, reliance.word): reliance.evidence for reliance in reliances
        }
        self.replaced = {
            direction: self._commonest("replaced", direction, lambda group: evidence[group[1], group[3]])
            for direction in directions
        }
        self.put_in = {
            direction: self._commonest("put in", direction, self.counts.__getitem__) for direction in directions
        }

    def _reliance(self, key: Group, credit: float, chance: float) -> WordReliance:
        alone, with_others, occurrences = (
            self.counts[name, *key] for name in ("alone", "with others", "searched with")
        )
        # The log-likelihood ratio of the word's own rate against that of a word picked at random from its texts.
        evidence = sum(
            seen * log(seen / expected)
            for seen, expected in ((credit, chance), (occurrences - credit, occurrences - chance))
            if seen > 0
        )
        return WordReliance(
            str(key[1]), str(key[0]), alone, with_others, occurrences, evidence if credit > chance else 0
        )

    def _commonest(self, name: str, direction: Direction, rank: Callable[[Group], float]) -> list[str]:
        """The highest-ranked words among those that were edited more than once in this direction."""
        repeated = (group for group, count in self.counts.items() if count > 1 and group[:3] == (name, *direction))
        return [str(group[3]) for group in heapq.nlargest(MAX_WORDS, sorted(repeated), key=rank)]

    @property
    def edit_counts(self) -> dict[int, int]:
        """The number of texts for each number of edits. The one above `most_edits` also counts all that took more."""
        sizes = range(1, _MAX_EDITS + 2)
        largest = max((size for size in sizes if self.counts["edits", size]), default=0)
        return {size: self.counts["edits", size] for size in sizes[:largest]}


def search_tree(explanation: TextExplanation) -> list[dict[str, object]]:
    """The nodes of a search's trace, as the report draws them.

    Each node also says whether it is `on_path` to an accepted one, and lists the results in which its edit was
    `pruned`. An accepted node has the number of the result that it `became`, from 1, or None if it became none.
    """
    trace = explanation.trace or ()
    nodes: list[dict[str, Any]] = [asdict(node) | {"on_path": False, "pruned": [], "became": None} for node in trace]
    results = {number: {*found.edits} for number, found in enumerate(explanation.counterfactuals, start=1)}
    for end in (index for index, node in enumerate(trace) if node.outcome == "accepted"):
        path = [end]
        while (parent := trace[path[-1]].parent) is not None:
            path.append(parent)
        edits = {trace[index].edit for index in path}
        within = [number for number, result in results.items() if result <= edits]
        nodes[end]["became"] = became = max(within, key=lambda number: len(results[number]), default=None)
        for index in path:
            nodes[index]["on_path"] = True
            if became and trace[index].edit not in (None, *results[became]):
                nodes[index]["pruned"] = sorted({*nodes[index]["pruned"], became})
    return nodes


_LONGEST_UNEDITED = 5_000


class TextView(View[TextExplanation]):
    """How the explanations of texts are shown."""

    noun = TextExplanation.noun
    package = "explainers.text"
    size_name = "edits"
    audit_sampling = "Of the names, places, typos and swaps, each text got a sample, whose size --variants sets."

    def columns(self, first: TextExplanation) -> dict[str, type]:
        pair = {} if first.pair is None else {"pair": str}
        return pair | {"orig_text": str, "gen_text": str, "edits": str, "edit_count": int}

    def cells(self, explanation: TextExplanation, found: TextCounterfactual | None) -> dict[str, object]:
        original = {"pair": explanation.pair, "orig_text": explanation.text}
        if found is None:
            return {**original}
        edits = "; ".join(f"{edit.old} → {edit.new}" for edit in found.edits)
        return {**original, "gen_text": found.text, "edits": edits, "edit_count": len(found.edits)}

    def training_row(self, explanation: TextExplanation, found: TextCounterfactual, label: str) -> dict[str, object]:
        """A counterfactual as a training row.

        It names its original, so that training can keep the original, and so the variant, out of validation.
        """
        return {
            "text": found.text,
            "label": label,
            **({} if explanation.pair is None else {"pair": explanation.pair}),
            "orig_text": explanation.text,
        }

    def groups(self, explanation: TextExplanation) -> Iterable[Group]:
        return word_groups(explanation)

    def example(self, explanation: TextExplanation) -> dict[str, object]:
        top = max((weight for *_, weight in explanation.importance), default=0)
        return {
            "text": explanation.text if explanation.prediction is not None else _shortened(explanation.text),
            "pair": explanation.pair and _shortened(explanation.pair),
            "truncated": explanation.truncated,
            "importance": [
                (start, end, level)
                for start, end, weight in explanation.importance
                if top > 0 and (level := round(4 * weight / top)) > 0
            ],
            "results": [
                {"edits": [(edit.start, edit.end, edit.new) for edit in found.edits]}
                for found in explanation.counterfactuals
            ],
            "trace": search_tree(explanation),
        }

    def size(self, explanation: TextExplanation) -> float:
        return len(explanation.counterfactuals[0].edits)

    def findings(self, run: Records[TextExplanation], directions: Collection[Direction]) -> WordFindings:
        return WordFindings(run.explanations, directions)

    def leading_words(self, findings: Findings[TextExplanation]) -> list[str]:
        return [reliance.word for reliance in findings.own.leading]

    def add_findings(self, writer: "SummaryWriter", findings: WordFindings, step: int) -> None:
        if words := findings.leading:
            rows = (
                f"| {escape_markdown(reliance.word)} | {escape_markdown(reliance.prediction)} | {reliance.alone} "
                f"| {reliance.with_others} | {reliance.occurrences} |"
                for reliance in words
            )
            table = ["| Word | Class | Flips it alone | With other edits | Texts with it |", "|---" * 5 + "|", *rows]
            writer.add_text("counterfactuals/words", "\n".join(table), step)

    def counts(self, explanation: TextExplanation) -> Mapping[str, int]:
        return {
            "truncated": explanation.truncated,
            "edits": sum(len(found.edits) for found in explanation.counterfactuals[:1]),
        }

    def closing_remark(self, counts: Counter[str], found: int) -> str:
        remark, edits = f", {counts['truncated']:,} truncated." if counts["truncated"] else ".", counts["edits"]
        return remark + (f" Edits in the best counterfactual: {edits / found:.1f}." if edits else "")


def _shortened(text: str) -> str:
    """A text cut to a length that the report can show. A pair or a refused row may be of any length."""
    return text if len(text) <= _LONGEST_UNEDITED else f"{text[:_LONGEST_UNEDITED]} …"
