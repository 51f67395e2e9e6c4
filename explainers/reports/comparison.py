"""What another model makes of a run's originals and counterfactuals. A pair is an original with one of them."""

import os
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, Generic, NamedTuple

from datamodules.labels import name_key
from datamodules.messages import counted
from explainers.core.judges import JUDGE_AGREES, NO_ANSWER, ONLY_MODEL_FLIPS
from explainers.core.records import FORMAT, Explained
from explainers.reports.findings import Run, labelled_class
from explainers.reports.html import Page
from explainers.reports.view import Group, Note, quoted


class Answer(NamedTuple):
    """The class that the new model predicts."""

    name: str
    figure: str
    """The class's probability, or a regressor's value."""
    is_as_before: bool = False
    """Whether the old model gave the same probability or value."""


_FATES_IN_AN_AUDIT = {
    "right": "fixed",
    "wrongly": "wrong on both",
    "unlabelled": "no longer flipped",
    "remains": "still flipped",
}
_ENOUGH_TO_TELL = 20
"""Two models that give this many inputs the same classes are said to answer alike."""


class Comparison(Generic[Explained]):
    """Counts the pairs that still flip a new model, and those whose members get one class, which JSON calls mended."""

    def __init__(self, run: Run[Explained], answers: Sequence[Sequence[Answer]], classifier: str) -> None:
        """For each record of the run, `answers` has the new model's for the original and then each counterfactual."""
        self.run, self.answers, self.classifier = run, answers, classifier
        self.is_of_mistakes = run.settings.get("only") == "mistakes"
        self.inputs: Counter[Group] = Counter()
        self.pairs: Counter[Group] = Counter()
        for number, explanation in enumerate(run.explanations()):
            original, *pairs = self._notes(number, explanation)
            self.pairs.update(group for note in pairs for group in note.groups)
            self.inputs.update({group for note in (original, *pairs) for group in note.groups})
        self.is_of_mistakes |= self.inputs["wrong", "before"] == self.inputs["all",]

    def _notes(self, number: int, explanation: Explained) -> list[Note]:
        original, *others = self.answers[number]
        label, judged = labelled_class(explanation), self.run.answers(explanation)
        is_wrong = label is not None and name_key(original.name) != name_key(label)  # So is no answer.
        groups = [*self._outcomes(explanation, original, label, is_wrong)]
        badge = _badge(bool(explanation.is_mistake), is_wrong)
        answers = [answer.name for answer in self.answers[number]]
        notes = [
            Note(
                groups,
                _answer_remark(original),
                is_wrong,
                {"mistake": None if label is None else is_wrong, "badge": badge, "answers": answers},
            )
        ]
        verdicts = judged.verdicts(explanation) if judged else [None] * len(others)
        for found, answer, verdict in zip(explanation.counterfactuals, others, verdicts, strict=True):
            if NO_ANSWER in (answer.name, original.name):
                notes.append(Note([("unanswered",)], _answer_remark(answer), False))
                continue
            outcome = "mended" if answer.name == original.name else "remains"
            parts: list[Group] = [(), ("check", getattr(found, "check", None)), ("verdict", verdict)]
            fate = (
                outcome
                if outcome == "remains"
                else "unlabelled"
                if label is None
                else "wrongly"
                if is_wrong
                else "right"
            )
            groups = [(name, *part) for name in dict.fromkeys(("pair", outcome, fate)) for part in parts]
            is_accepted = answer.name == explanation.class_of(found)
            groups += [(name, *part) for name in ["accepted" if is_accepted else "rejected"] for part in parts]
            if self.run.view.suggests:
                words, warns = "still accepted" if is_accepted else "no longer accepted", not is_accepted
            elif self.run.view.keeps_meaning:
                words, warns = _FATES_IN_AN_AUDIT[fate], fate in ("remains", "wrongly")
            else:
                words = "still flipped" if outcome == "remains" else "no longer flipped"
                warns = verdict == (ONLY_MODEL_FLIPS if outcome == "remains" else JUDGE_AGREES)
            notes.append(Note(groups, f"{words}: {_answer_remark(answer)}", warns))
        return notes

    @cached_property
    def warnings(self) -> list[str]:
        """What makes this comparison say less than it seems to."""
        warnings, judge = [], self.run.judge
        if not self.pairs["rejected",] and all(answers[0].is_as_before for answers in self.answers):
            warnings.append("The new model answers exactly as the old one, so it is probably the same model.")
        if judge is not None and self._answers_as_the_judge():
            warnings.append(
                "The new model is the judge or answers as it does, so the judge's verdicts say nothing here."
            )
        if judge is not None and _is_same_source(judge, self.run.settings.get("classifier")):
            warnings.append("The judge is the old model, so its verdicts say nothing.")
        if self.is_of_mistakes:
            warnings.append(
                f"The run has only the old model's mistakes, so {self.run.view.noun}s that the new one has broken "
                "cannot show up. To find those, audit both models with --baseline."
            )
        return warnings

    def _answers_as_the_judge(self) -> bool:
        agreements = [
            name == answer.name
            for explanation, answers in zip(self.run.explanations(), self.answers, strict=True)
            if (judged := self.run.answers(explanation))
            for name, answer in zip((judged.original, *judged.counterfactuals), answers, strict=True)
        ]
        return _is_same_source(self.classifier, self.run.judge) or (
            len(agreements) >= _ENOUGH_TO_TELL and all(agreements)
        )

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
            "mended_but_wrong": self.pairs["wrongly",],
            "originals": originals,
            "checks": {check: outcomes("check", check) for check in self.parts("check")},
            "judged": {verdict: outcomes("verdict", verdict) for verdict in self.parts("verdict")},
        }

    def _headline(self) -> str:
        pairs, total = self.pairs, self.pairs["pair",]
        if self.run.view.suggests:
            return f"The new model still accepts {pairs['accepted',]:,} of {counted(total, 'suggestion')}. "
        if not self.run.view.keeps_meaning:
            line = f"The new model is still flipped by {pairs['remains',]:,} of {counted(total, 'counterfactual')}. "
            return line + "Where one changes the meaning, it should be. "
        fates = (
            f"{pairs[fate,]:,} {words}"
            for fate, words in _FATES_IN_AN_AUDIT.items()
            if pairs[fate,] or fate == "remains"
        )
        return f"Of the old model's {counted(total, 'flip')}: {', '.join(fates)}. "

    def __str__(self) -> str:
        pairs, inputs, noun, line = self.pairs, self.inputs, self.run.view.noun, self._headline()
        line += f"For {pairs['unanswered',]:,} more, the new model named no class. " * bool(pairs["unanswered",])
        if not inputs["labelled",]:
            return line + f"The answer changed for {inputs['changed',]:,} of {counted(inputs['all',], noun)}."
        wrong = f"{inputs['wrong', 'now']:,} of {counted(inputs['labelled',], f'labelled {noun}')}"
        return line + f"The new model gets {wrong} wrong, and the old one {inputs['wrong', 'before']:,}."

    def page(self) -> str:
        """The comparison as an HTML page."""
        return Page(self.run, [self._notes], flips_first=True, shows_own_findings=False).render(
            "comparison.html", comparison=self
        )


def _badge(was_wrong: bool, is_wrong: bool) -> str | None:
    if was_wrong and is_wrong:
        return "a mistake of both models"
    return "a mistake of the old model alone" if was_wrong else "a mistake of the new model alone" if is_wrong else None


def _is_same_source(first: str, second: str | None) -> bool:
    return second is not None and os.path.abspath(first) == os.path.abspath(second)


def _answer_remark(answer: Answer) -> str:
    if answer.name == NO_ANSWER:
        return "the new model names no class"
    return f"the new model says {quoted(answer.name)} ({answer.figure})"
