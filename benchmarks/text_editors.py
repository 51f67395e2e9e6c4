"""What the two benchmarks of editors share: runs and figures that are kept, so that a benchmark can be resumed."""

import json
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks.measuring import print_header, print_row
from explainers import TextExplanation
from explainers.core.classes import Decision
from explainers.core.judges import Judge
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.inputs import TextClassifierOptions
from explainers.text.classifiers.prompted import PromptedClassifier
from explainers.text.evaluation.fluency import LanguageModel
from explainers.text.evaluation.judges import as_compared_model, probabilities_or_zeros
from explainers.text.evaluation.metrics import TextMetrics
from explainers.text.scoring.distance import SentenceEmbedder
from explainers.text.settings import DEFAULT_EMBEDDER, DEFAULT_LANGUAGE_MODEL

EXACT = Hardware(precision=32)
COLUMNS = {"sparsity": ".1%", "added_surprisal": ".2f", "transfer": ".0%", "leftover": ".0%"}


def remembering(function: Callable[[list[Any]], Iterable[Any]]) -> Callable[[Sequence[Hashable]], list[Any]]:
    """The rows of a table share their originals and most of their sentences."""
    known: dict[Hashable, Any] = {}

    def answers(items: Sequence[Hashable]) -> list[Any]:
        if new := [item for item in dict.fromkeys(items) if item not in known]:
            known.update(zip(new, function(new), strict=True))
        return [known[item] for item in items]

    return answers


def judge_of(probabilities: Callable[[list[Any]], Iterable[Any]], classes: Sequence[str]) -> Judge[TextExplanation]:
    classifier: Any = SimpleNamespace(probabilities=remembering(probabilities), decision=Decision(len(classes)))
    return Judge(as_compared_model(classifier), classes)


def flan_judge(classes: Sequence[str]) -> Judge[TextExplanation]:
    options = TextClassifierOptions(labels=classes, classifier_prompt="Is this movie review negative or positive?")
    judge = PromptedClassifier("google/flan-t5-base", EXACT, options, "--judge")
    return judge_of(partial(probabilities_or_zeros, judge), classes)


def explained(
    path: Path, texts: list[str], explain: Callable[[list[str]], Iterable[TextExplanation]]
) -> list[TextExplanation]:
    """Goes on from the records in `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+", encoding="utf-8") as file:
        file.seek(0)
        done = [TextExplanation.from_record(json.loads(line)) for line in file]
        for one in explain(texts[len(done) :]) if len(done) < len(texts) else ():
            print(one.to_json(), file=file, flush=True)
            done.append(one)
    return done[: len(texts)]


class Stopwatch:
    """Processor seconds in a method."""

    def __init__(self, owner: object, method: str) -> None:
        self.work, self.seconds = getattr(owner, method), 0.0
        setattr(owner, method, self)

    def __call__(self, *arguments: object) -> object:
        started = time.process_time()
        answer = self.work(*arguments)
        self.seconds += time.process_time() - started
        return answer


class Table:
    def __init__(self, folder: Path, judge: Callable[[], Judge[TextExplanation]]) -> None:
        self.folder, self.judge = folder, judge
        print_header(["", "Texts", "Success", *COLUMNS])

    @cached_property
    def metrics(self) -> TextMetrics:
        fluency: Any = SimpleNamespace(surprisals=remembering(LanguageModel(DEFAULT_LANGUAGE_MODEL, EXACT).surprisals))
        return TextMetrics(SentenceEmbedder(DEFAULT_EMBEDDER, EXACT), 1, fluency, self.judge())

    def row(self, name: str, explanations: Sequence[TextExplanation]) -> None:
        path = self.folder / f"{name}.{len(explanations)}.metrics.json"
        if not path.exists():
            path.write_text(json.dumps(self.metrics.of(explanations)))
        figures = json.loads(path.read_text())
        values = ((figures["closest"][key], form) for key, form in COLUMNS.items())
        cells = ["" if value is None else format(value, form) for value, form in values]
        print_row([name, figures["inputs"], f"{figures['success']:.0%}", *cells])
