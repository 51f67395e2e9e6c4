"""Texts in the terminal, the report, TensorBoard and exports: the words that a model relies on, and a search's tree."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from math import log
from typing import TYPE_CHECKING, Any

from explainers.core.cards import literal
from explainers.reports.view import Direction, Group, View
from explainers.text.edits.words import words_in
from explainers.text.records import TextCounterfactual, TextExplanation

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


MOST_WORDS = 8
_MOST_EDITS = 8
_FEWEST_FLIPS = 3
_ENOUGH = log(100)
"""A word is named if its flips are a hundred times as likely at its own rate as by chance."""


def edited_words(one: TextExplanation) -> tuple[set[str], set[str]]:
    """Those that the best counterfactual takes out, and those that it puts in, but for an article that it mends."""
    edits = [(words_in(edit.old), words_in(edit.new)) for edit in one.counterfactuals[0].edits]
    taken = set[str]().union(*(old - new for old, new in edits)) & words_in(one.text)
    given = set[str]().union(*(new - old for old, new in edits))
    return taken - {"a", "an"} or taken, given - {"a", "an"} or given


def _edit_groups(one: TextExplanation) -> Iterator[Group]:
    if one.counterfactuals:
        (taken, given), edits = edited_words(one), len(one.counterfactuals[0].edits)
        yield "edits", min(edits, _MOST_EDITS + 1)
        for word in taken:
            yield "alone" if edits == len(taken) == 1 else "with others", one.prediction, word
            yield "replaced", one.prediction, one.target, word
        yield from (("put in", one.prediction, one.target, word) for word in given)


def _text_groups(one: TextExplanation, words: Iterable[str]) -> Iterator[Group]:
    for word in words if one.prediction is not None else ():
        yield "has", one.prediction, word
        if one.status != "skipped":
            yield "searched with", one.prediction, word


def word_groups(one: TextExplanation) -> Iterator[Group]:
    yield from _edit_groups(one)
    yield from _text_groups(one, words_in(one.text))


@dataclass(frozen=True)
class Reliance:
    """Of a class on a word. The counts are of texts that were predicted to be in the class."""

    word: str
    prediction: str
    alone: int
    """Flipped with no other word replaced."""
    with_others: int
    occurs: int
    evidence: float


class WordFindings:
    def __init__(
        self, explanations: Callable[[], Iterable[TextExplanation]], directions: Collection[Direction]
    ) -> None:
        self.counts: Counter[Group] = Counter()
        credit: Counter[Group] = Counter()
        for one in (one for one in explanations() if one.counterfactuals):
            self.counts.update(_edit_groups(one))
            taken, _ = edited_words(one)
            share = 1 / max(len(taken), len(one.counterfactuals[0].edits), 1)  # A flip is shared among its edits.
            credit.update({(one.prediction, word): share for word in taken})
        edited = {group[-1] for group in self.counts}
        chance: Counter[Group] = Counter()
        for one in explanations():
            words = words_in(one.text)
            self.counts.update(_text_groups(one, words & edited))
            if one.status != "skipped":
                chance.update({(one.prediction, word): 1 / max(2, len(words)) for word in words & edited})
        every = [self._reliance(key, credit[key], chance[key]) for key in sorted(credit)]
        named = (one for one in every if one.alone + one.with_others >= _FEWEST_FLIPS and one.evidence >= _ENOUGH)
        self.leading = heapq.nlargest(MOST_WORDS, named, key=lambda one: one.evidence)
        """The words that the model relies on, as far as the run shows it."""
        evidence: dict[Group, float] = {(one.prediction, one.word): one.evidence for one in every}
        self.replaced = {
            pair: self._commonest("replaced", pair, lambda group: evidence[group[1], group[3]]) for pair in directions
        }
        self.put_in = {pair: self._commonest("put in", pair, self.counts.__getitem__) for pair in directions}

    def _reliance(self, key: Group, credit: float, chance: float) -> Reliance:
        alone, with_others, occurs = (self.counts[name, *key] for name in ("alone", "with others", "searched with"))
        # The log-likelihood ratio of the word's own rate against that of a word picked at random from its texts.
        evidence = sum(
            seen * log(seen / expected)
            for seen, expected in ((credit, chance), (occurs - credit, occurs - chance))
            if seen > 0
        )
        return Reliance(str(key[1]), str(key[0]), alone, with_others, occurs, evidence if credit > chance else 0)

    def _commonest(self, name: str, pair: Direction, rank: Callable[[Group], float]) -> list[str]:
        """Of the words that were edited more than once."""
        own = (group for group, count in self.counts.items() if count > 1 and group[:3] == (name, *pair))
        return [str(group[3]) for group in heapq.nlargest(MOST_WORDS, sorted(own), key=rank)]

    @property
    def edit_counts(self) -> dict[int, tuple[str, int]]:
        """By the number of edits, its name and the texts that take it."""
        sizes = range(1, _MOST_EDITS + 2)
        most = max((size for size in sizes if self.counts["edits", size]), default=0)
        return {
            size: (str(size) if size <= _MOST_EDITS else "more", self.counts["edits", size]) for size in sizes[:most]
        }


def tree(one: TextExplanation) -> list[dict[str, Any]]:
    """Each node also says whether it is `on_path` to an accepted one, and whether all those paths `pruned` its edit."""
    trace = one.trace or ()
    nodes = [asdict(node) | {"on_path": False, "pruned": False} for node in trace]
    results = [{*found.edits} for found in one.counterfactuals]
    needed = set()
    for end in (place for place, node in enumerate(trace) if node.outcome == "accepted"):
        path = [end]
        while (parent := trace[path[-1]].parent) is not None:
            path.append(parent)
        edits = {trace[place].edit for place in path}
        kept = max((result for result in results if result <= edits), key=len, default=edits)
        needed |= {place for place in path if trace[place].edit is None or trace[place].edit in kept}
        for place in path:
            nodes[place] |= {"on_path": True, "pruned": place not in needed}
    return nodes


_LONGEST_UNEDITED = 5_000


class TextView(View[TextExplanation]):
    noun = TextExplanation.noun
    package = "explainers.text"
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
        return {"truncated": one.truncated, "edits": sum(len(found.edits) for found in one.counterfactuals[:1])}

    def closing_remark(self, counts: Counter[str], found: int) -> str:
        remark, edits = f", {counts['truncated']:,} truncated." if counts["truncated"] else ".", counts["edits"]
        return remark + (f" Edits in the best counterfactual: {edits / found:.1f}." if edits else "")


def _opening(text: str) -> str:
    """Of a pair, or of a row that was refused, which may be of any length."""
    return text if len(text) <= _LONGEST_UNEDITED else f"{text[:_LONGEST_UNEDITED]} …"
