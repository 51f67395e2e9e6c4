"""Resuming a stored run: checks that its records still hold, and finds the rows that have none."""

from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import count

from datamodules.messages import counted, log
from explainers.core.classes import Decision
from explainers.core.identity import tolerance
from explainers.core.predictor import AnyInput, Predictor
from explainers.core.records import AnyRow, Explained, Explanation
from explainers.core.runtime.batching import answers_despite_failures, chunks
from explainers.runs.kind import Results

RowKey = tuple[str, str | None]
"""The key that tells an input from others, and the input's label."""

_CHUNK_SIZE = 256


def refuse_outdated_records(
    results: Results[Explained], predictor: Predictor[AnyRow, AnyInput], rows: Sequence[AnyRow]
) -> None:
    """Refuse to resume a folder of revision 1 if the classifier, as it is loaded now, disagrees with its records."""
    folder = results.folder
    if folder.revision > 1:
        return
    classifier = folder.read_identity().get("classifier")
    allowed_gap = tolerance(classifier.get("noise", 0) if isinstance(classifier, dict) else 0)
    indices = {hash(predictor.key(row)): index for index, row in enumerate(rows)}
    matched = ((record, indices.get(hash(results.kind.key(record)))) for record in results.explanations())
    for chunk in chunks(
        ((record, index) for record, index in matched if record.probabilities and index is not None), _CHUNK_SIZE
    ):
        answers = answers_despite_failures(predictor.probabilities, [rows[index] for _, index in chunk])
        for (record, _), answer in zip(chunk, answers, strict=True):
            if answer and (cause := _disagreement(record, answer, predictor.classes, predictor.decision, allowed_gap)):
                raise folder.cannot_resume_error(cause)


def _disagreement(
    record: Explanation, answer: list[float], classes: list[str], decision: Decision, allowed_gap: float
) -> str | None:
    """A sentence on how the classifier's `answer` contradicts a stored record, or None if it does not."""
    stored = list((record.probabilities or {}).values())
    gaps = [abs(then - now) for then, now in zip(stored, answer, strict=True)]
    if max(gaps) >= allowed_gap:
        worst = gaps.index(max(gaps))
        return (
            f'for input {record.id} it stored {stored[worst]:.3f} as the probability of "{classes[worst]}", and the '
            f"model's own is {answer[worst]:.3f}. That version gave the model its input, or read its output, otherwise."
        )
    # Unless the model's own `predict` overrules its probabilities, the stored ones decide. The rounding or noise of the
    # new ones could tip a close decision.
    decided = decision.top_two(answer)[0]
    predicted = classes[decided if decided != decision.top_two(list(answer))[0] else decision.top_two(stored)[0]]
    rule = "predict" if decision.threshold is None else f"threshold of {decision.threshold:.3g}"
    if predicted != record.prediction:
        return (
            f'for input {record.id} it stored the prediction "{record.prediction}", and the model\'s own {rule} '
            f'gives "{predicted}".'
        )
    for found in record.counterfactuals if decision.threshold is not None else ():
        if found.probability < decision.min_probability(classes.index(record.class_of(found)), 0) - allowed_gap:
            return f"a counterfactual of input {record.id} does not pass the model's own {rule}."
    return None


def missing_numbers(results: Results[Explained], total: int, key_of: Callable[[int], RowKey]) -> Sequence[int]:
    """The numbers of the `total` chosen rows that have no record yet.

    Users may delete lines from the file, so a record is matched to its row by key, and renumbered if need be.
    `key_of` gives the key of the chosen row with a number.
    """
    journal = results.folder.journal

    def recorded() -> Iterator[tuple[int, RowKey]]:
        numbers = (line.number for line in journal.lines())
        keys = ((results.kind.key(record), record.label) for record in results.explanations())
        return zip(numbers, keys, strict=True)

    if any(number < total and key != key_of(number) for number, key in recorded()):
        journal.renumber(_corrected_numbers((key for _, key in recorded()), map(key_of, range(total)), total))
    journal.merge_parts()
    done = bytearray(total)
    for line in journal.lines():
        if line.number < total:
            done[line.number] = True
    if any(done):
        log.info("%s has %s already.", results.folder.path, counted(sum(done), "record"))
    return array("q", (number for number, finished in enumerate(done) if not finished))


def _corrected_numbers(recorded: Iterator[RowKey], chosen: Iterator[RowKey], total: int) -> list[int | None]:
    """The number of each record's row, or None for a repeat. Records of rows past this run's --limit stay last."""
    indices: dict[int, dict[str | None, deque[int]]] = defaultdict(lambda: defaultdict(deque))
    for number, (content, label) in enumerate(chosen):
        indices[hash(content)][label].append(number)
    past_the_limit = count(total)

    def number_of(content: str, label: str | None) -> int | None:
        if (by_label := indices.get(hash(content))) is None:
            return next(past_the_limit)
        free = by_label[label] if label in by_label else next(filter(None, by_label.values()), None)
        return free.popleft() if free else None

    return [number_of(*key) for key in recorded]
