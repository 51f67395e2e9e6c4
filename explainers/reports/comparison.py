"""What another model makes of a run's originals and counterfactuals. A pair is an original with one of them."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Generic, NamedTuple

from datamodules.labels import name_key
from datamodules.messages import counted
from explainers.core.judges import NO_ANSWER
from explainers.core.records import FORMAT, Explained
from explainers.reports.findings import Run, labelled_class
from explainers.reports.html import Page
from explainers.reports.view import Group, Note, quoted


class Answer(NamedTuple):
    """The class that the new model predicts."""

    name: str
    figure: str
    """The class's probability, or a regressor's value."""


class Comparison(Generic[Explained]):
    """Counts the pairs that still flip a new model, and those that are mended: both members get the same class."""

    def __init__(self, run: Run[Explained], answers: Sequence[Sequence[Answer]], classifier: str) -> None:
        """For each record of the run, `answers` has the new model's for the original and then each counterfactual."""
        self.run, self.answers, self.classifier = run, answers, classifier
        self.inputs: Counter[Group] = Counter()
        self.pairs: Counter[Group] = Counter()
        for number, explanation in enumerate(run.explanations()):
            original, *pairs = self._notes(number, explanation)
            self.pairs.update(group for note in pairs for group in note.groups)
            self.inputs.update({group for note in (original, *pairs) for group in note.groups})

    def _notes(self, number: int, explanation: Explained) -> list[Note]:
        original, *others = self.answers[number]
        label, judged = labelled_class(explanation), self.run.answers(explanation)
        is_wrong = label is not None and name_key(original.name) != name_key(label)  # So is no answer.
        groups = [*self._outcomes(explanation, original, label, is_wrong)]
        remark = _answer_remark(original) + (f", but it is labelled {quoted(explanation.label)}" if is_wrong else "")
        notes = [Note(groups, remark, is_wrong)]
        verdicts = judged.verdicts(explanation) if judged else [None] * len(others)
        for found, answer, verdict in zip(explanation.counterfactuals, others, verdicts, strict=True):
            if NO_ANSWER in (answer.name, original.name):
                notes.append(Note([("unanswered",)], _answer_remark(answer), False))
                continue
            outcome = "mended" if answer.name == original.name else "remains"
            parts: list[Group] = [(), ("check", getattr(found, "check", None)), ("verdict", verdict)]
            groups = [(name, *part) for name in ("pair", outcome) for part in parts]
            groups += [("accepted",) if answer.name == explanation.class_of(found) else ("rejected",)]
            groups += [("mended", "wrongly")] * (outcome == "mended" and is_wrong)
            remark = f"{'mended' if outcome == 'mended' else 'still flips'}: {_answer_remark(answer)}"
            if self.run.view.suggests:
                remark = f"{'still' if ('accepted',) in groups else 'no longer'} accepted: {_answer_remark(answer)}"
            notes.append(
                Note(groups, remark, ("rejected",) in groups if self.run.view.suggests else outcome == "remains")
            )
        return notes

    @staticmethod
    def _outcomes(explanation: Explained, original: Answer, label: str | None, is_wrong: bool) -> Iterator[Group]:
        yield ("all",)
        if original.name != explanation.prediction:
            yield ("changed",)
        if label is not None:
            yield ("labelled",)
            yield from [("wrong", "before")] * bool(explanation.is_mistake) + [("wrong", "now")] * is_wrong
            if is_wrong != explanation.is_mistake:
                yield "newly", "wrong" if is_wrong else "right"

    def parts(self, name: str) -> list[Hashable]:
        """The checks or the judge's verdicts that the pairs have, the commonest first."""
        return [group[2] for group, _ in self.pairs.most_common() if group[:2] == ("pair", name) and group[2]]

    def to_dict(self) -> dict[str, Any]:
        """The comparison's counts, as they are stored in JSON."""

        def outcomes(*part: object) -> dict[str, int]:
            names = {"pairs": "pair", "still_flipped": "remains", "mended": "mended"}
            return {key: self.pairs[name, *part] for key, name in names.items()}

        inputs = self.inputs
        originals = {"inputs": inputs["all",], "changed": inputs["changed",], "labelled": inputs["labelled",]}
        originals |= {"wrong_before": inputs["wrong", "before"], "wrong": inputs["wrong", "now"]}
        originals |= {"newly_wrong": inputs["newly", "wrong"], "newly_right": inputs["newly", "right"]}
        return {
            "format": FORMAT,
            "classifier": self.classifier,
            **outcomes(),
            "still_accepted": self.pairs["accepted",],
            "unanswered": self.pairs["unanswered",],
            "mended_but_wrong": self.pairs["mended", "wrongly"],
            "originals": originals,
            "checks": {check: outcomes("check", check) for check in self.parts("check")},
            "judged": {verdict: outcomes("verdict", verdict) for verdict in self.parts("verdict")},
        }

    def __str__(self) -> str:
        pairs, inputs, noun = self.pairs, self.inputs, self.run.view.noun
        line = f"{counted(pairs['pair',], 'pair')}: {pairs['mended',]:,} mended, {pairs['remains',]:,} still flipped. "
        if self.run.view.suggests:
            line = f"The new model still accepts {pairs['accepted',]:,} of {counted(pairs['pair',], 'suggestion')}. "
        line += f"For {pairs['unanswered',]:,} more, the new model named no class. " * bool(pairs["unanswered",])
        if not inputs["labelled",]:
            return line + f"The answer changed for {inputs['changed',]:,} of {counted(inputs['all',], noun)}."
        wrong = f"{inputs['wrong', 'now']:,} of {counted(inputs['labelled',], f'labelled {noun}')}"
        return line + f"The new model gets {wrong} wrong, and the old one {inputs['wrong', 'before']:,}."

    def page(self) -> str:
        """The comparison as an HTML page."""
        return Page(self.run, [self._notes], flips_first=True, counts_all=True).render(
            "comparison.html", comparison=self
        )


def _answer_remark(answer: Answer) -> str:
    if answer.name == NO_ANSWER:
        return "the new model names no class"
    return f"the new model says {quoted(answer.name)} ({answer.figure})"
