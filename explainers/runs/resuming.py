"""Going on with a stored run: whether its records still hold, and which rows have one."""

from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

from datamodules.messages import counted, log
from explainers.core.classes import Decision
from explainers.core.identity import tolerance
from explainers.core.predictor import Predictor
from explainers.core.records import AnyRow, Explanation
from explainers.core.runtime.batching import answers_despite_failures, chunks
from explainers.runs.kind import Results

RowKey = tuple[str, str | None]
"""What tells an input from others, and its label."""

_CHECKED_AT_ONCE = 256


def refuse_corrected_predictions(
    results: Results[Any], predictor: Predictor[AnyRow, Any], rows: Sequence[AnyRow]
) -> None:
    """A folder of the first revision goes on only if the classifier, as it is read now, bears out its records."""
    folder = results.folder
    if folder.revision > 1:
        return
    classifier = folder.read_identity().get("classifier")
    room = tolerance(classifier.get("noise", 0) if isinstance(classifier, dict) else 0)
    places = {hash(predictor.key(row)): place for place, row in enumerate(rows)}
    known = ((record, places.get(hash(results.kind.key(record)))) for record in results.explanations())
    for chunk in chunks(
        ((record, at) for record, at in known if record.probabilities and at is not None), _CHECKED_AT_ONCE
    ):
        answers = answers_despite_failures(predictor.probabilities, [rows[place] for _, place in chunk])
        for (record, _), answer in zip(chunk, answers, strict=True):
            if answer and (cause := _correction(record, answer, predictor.classes, predictor.decision, room)):
                raise folder.refuse_resuming(cause)


def _correction(
    record: Explanation, answer: list[float], classes: list[str], decision: Decision, room: float
) -> str | None:
    """What the classifier now says against a record, if anything."""
    stored = list((record.probabilities or {}).values())
    gaps = [abs(then - now) for then, now in zip(stored, answer, strict=True)]
    if max(gaps) >= room:
        worst = gaps.index(max(gaps))
        return (
            f'for input {record.id} it stored {stored[worst]:.3f} as the probability of "{classes[worst]}", and the '
            f"model's own is {answer[worst]:.3f}. That version gave the model its input, or read its output, otherwise."
        )
    # The stored probabilities stand in for the new ones, whose rounding or noise could tip a close decision.
    own = decision.top_two(answer)[0]
    predicted = classes[own if own != decision.top_two(list(answer))[0] else decision.top_two(stored)[0]]
    rule = "predict" if decision.threshold is None else f"threshold of {decision.threshold:.3g}"
    if predicted != record.prediction:
        return (
            f'for input {record.id} it stored the prediction "{record.prediction}", and the model\'s own {rule} '
            f'gives "{predicted}".'
        )
    for found in record.counterfactuals if decision.threshold is not None else ():
        if found.probability < decision.least(classes.index(record.class_of(found)), 0) - room:
            return f"a counterfactual of input {record.id} does not pass the model's own {rule}."
    return None


def missing_numbers(results: Results[Any], total: int, key_of: Callable[[int], RowKey]) -> Sequence[int]:
    """Those of the `total` chosen rows that have no record yet.

    People remove lines from the file, so a line's place does not tell. `key_of` gives each chosen row's key.
    """
    journal = results.folder.journal

    def recorded() -> Iterator[tuple[int, RowKey]]:
        numbers = (line.number for line in journal.lines())
        keys = ((results.kind.key(record), record.label) for record in results.explanations())
        return zip(numbers, keys, strict=True)

    if any(number < total and key != key_of(number) for number, key in recorded()):
        journal.renumber(_true_numbers((key for _, key in recorded()), map(key_of, range(total)), total))
    journal.settle()
    done = bytearray(total)
    for line in journal.lines():
        if line.number < total:
            done[line.number] = True
    if any(done):
        log.info("%s has %s already.", results.folder.path, counted(sum(done), "record"))
    return array("q", (number for number, finished in enumerate(done) if not finished))


def _true_numbers(recorded: Iterator[RowKey], chosen: Iterator[RowKey], total: int) -> list[int | None]:
    """Each record's number, or None for a repeat. Records of rows past this run's --limit stay at the end."""
    places: dict[int, dict[str | None, deque[int]]] = defaultdict(lambda: defaultdict(deque))
    for number, (content, label) in enumerate(chosen):
        places[hash(content)][label].append(number)
    beyond = count(total)

    def number_of(content: str, label: str | None) -> int | None:
        if (by_label := places.get(hash(content))) is None:
            return next(beyond)
        free = by_label[label] if label in by_label else next(filter(None, by_label.values()), None)
        return free.popleft() if free else None

    return [number_of(*key) for key in recorded]
