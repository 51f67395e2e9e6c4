"""The judge's answers, stored beside a run's records."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from datamodules.messages import UserError
from explainers.core.digests import digest
from explainers.core.judges import Answers
from explainers.core.records import FORMAT, Explanation
from explainers.reports.findings import Run
from explainers.runs.kind import Results
from lightning_modules.training.shared_files import write_whole


def _key(one: Explanation) -> str:
    """Ids may repeat, and a resumed run may write a row anew, so an answer is tied to what was judged."""
    members = [(getattr(found, one.noun), found.probability) for found in one.counterfactuals]
    return digest([ascii((one.id, getattr(one, one.noun), members)).encode()])


def store_answers(results: Results[Any], judge: str, answers: Iterable[Sequence[str]]) -> None:
    """In the place of any earlier judge's.

    `answers` has an entry for each record that is not skipped, in order: the judge's class for the original, and
    then for each counterfactual. That of a record without counterfactuals may be empty.
    """

    def line(one: Any, classes: Sequence[str]) -> str:
        original, *others = (name if name in one.probabilities else None for name in classes)
        answer = {"original": original, "counterfactuals": others}
        return json.dumps({"format": FORMAT, "id": one.id, "record": _key(one), "judge": judge, **answer}) + "\n"

    searched = (one for one in results.explanations() if one.status != "skipped")
    judged = zip(searched, answers, strict=False)  # A run that is under way has more records by now.
    write_whole(results.folder.judge, "".join(line(one, classes) for one, classes in judged if one.counterfactuals))


def judged_run(results: Results[Any]) -> Run[Any]:
    """The run with its stored answers, if it has any."""
    path, judge, answers = results.folder.judge, None, {}
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), start=1):
        try:
            stored = json.loads(line)
            judge = stored["judge"]
            answers[stored["record"]] = Answers(stored["original"], tuple(stored["counterfactuals"]))
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{path} is damaged at line {number}. Delete it, and run evaluate --judge.") from None
    run = results.as_run()
    return replace(run, judge=judge, answers=lambda one: answers.get(_key(one))) if answers else run
