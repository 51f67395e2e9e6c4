"""What another model makes of a run's originals and counterfactuals. A pair is an original with one of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from datamodules.labels import name_key
from datamodules.messages import counted
from explainers.core.records import FORMAT
from explainers.reports.findings import Run, labelled_class
from explainers.reports.html import Page
from explainers.reports.view import Group, Note, quoted


class Answer(NamedTuple):
    name: str
    probability: float


class Comparison:
    def __init__(self, run: Run[Any], answers: Sequence[Sequence[Answer]], classifier: str) -> None:
        """`answers` has for each of the run's records the new model's for the original, and for each counterfactual."""
        self.run, self.answers, self.classifier = run, answers, classifier
        self.inputs: Counter[Group] = Counter()
        self.pairs: Counter[Group] = Counter()
        for number, one in enumerate(run.explanations()):
            original, *pairs = self._notes(number, one)
            self.pairs.update(group for note in pairs for group in note.groups)
            self.inputs.update({group for note in (original, *pairs) for group in note.groups})

    def _notes(self, number: int, one: Any) -> list[Note]:
        original, *others = self.answers[number]
        label, judged = labelled_class(one), self.run.answers(one)
        is_wrong = label is not None and name_key(original.name) != name_key(label)
        groups = [*self._outcomes(one, original, label, is_wrong)]
        remark = _said(original) + (f", but it is labelled {quoted(one.label)}" if is_wrong else "")
        notes = [Note(groups, remark, is_wrong)]
        verdicts = judged.verdicts(one) if judged else [None] * len(others)
        for found, answer, verdict in zip(one.counterfactuals, others, verdicts, strict=True):
            fate = "mended" if answer.name == original.name else "remains"
            parts: list[Group] = [(), ("check", getattr(found, "check", None)), ("verdict", verdict)]
            groups = [(name, *part) for name in ("pair", fate) for part in parts]
            groups += [("mended", "wrongly")] * (fate == "mended" and is_wrong)
            remark = f"{'mended' if fate == 'mended' else 'still flips'}: {_said(answer)}"
            notes.append(Note(groups, remark, fate == "remains"))
        return notes

    @staticmethod
    def _outcomes(one: Any, original: Answer, label: str | None, is_wrong: bool) -> Iterator[Group]:
        yield ("all",)
        if original.name != one.prediction:
            yield ("changed",)
        if label is not None:
            yield ("labelled",)
            yield from [("wrong", "before")] * bool(one.is_mistake) + [("wrong", "now")] * is_wrong
            if is_wrong != one.is_mistake:
                yield "newly", "wrong" if is_wrong else "right"

    def parts(self, name: str) -> list[Any]:
        """The checks or the judge's verdicts that the pairs have, the commonest first."""
        return [group[2] for group, _ in self.pairs.most_common() if group[:2] == ("pair", name) and group[2]]

    def to_dict(self) -> dict[str, Any]:
        def fates(*part: object) -> dict[str, int]:
            names = {"pairs": "pair", "still_flipped": "remains", "mended": "mended"}
            return {key: self.pairs[name, *part] for key, name in names.items()}

        inputs = self.inputs
        originals = {"inputs": inputs["all",], "changed": inputs["changed",], "labelled": inputs["labelled",]}
        originals |= {"wrong_before": inputs["wrong", "before"], "wrong": inputs["wrong", "now"]}
        originals |= {"newly_wrong": inputs["newly", "wrong"], "newly_right": inputs["newly", "right"]}
        return {
            "format": FORMAT,
            "classifier": self.classifier,
            **fates(),
            "mended_but_wrong": self.pairs["mended", "wrongly"],
            "originals": originals,
            "checks": {check: fates("check", check) for check in self.parts("check")},
            "judged": {verdict: fates("verdict", verdict) for verdict in self.parts("verdict")},
        }

    def __str__(self) -> str:
        pairs, inputs, noun = self.pairs, self.inputs, self.run.view.noun
        line = f"{counted(pairs['pair',], 'pair')}: {pairs['mended',]:,} mended, {pairs['remains',]:,} still flipped. "
        if not inputs["labelled",]:
            return line + f"The answer changed for {inputs['changed',]:,} of {counted(inputs['all',], noun)}."
        wrong = f"{inputs['wrong', 'now']:,} of {counted(inputs['labelled',], f'labelled {noun}')}"
        return line + f"The new model gets {wrong} wrong, and the old one {inputs['wrong', 'before']:,}."

    def page(self) -> str:
        return Page(self.run, [self._notes], flips_first=True).render("comparison.html", comparison=self)


def _said(answer: Answer) -> str:
    return f"the new model says {quoted(answer.name)} ({answer.probability:.2f})"
