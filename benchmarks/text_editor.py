"""A local editor beside the word search, on the same texts of one data set, and where the time goes."""

import argparse
import json
import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import joblib
from sklearn.linear_model import LogisticRegression

from benchmarks.text_editors import EXACT, Stopwatch, Table, explained, flan_judge, judge_of
from benchmarks.tfidf import fitted
from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextSource
from explainers import TIGTEC, TextExplanation
from explainers.core.judges import Judge
from explainers.text.scoring.distance import SentenceEmbedder
from explainers.text.search.rewriting import RewriteTrimmer
from explainers.text.settings import DEFAULT_CLASSIFIER
from lightning_modules.pretrained import quiet_transformers

MOST_WORDS = 60
JUDGE_ENCODER = "intfloat/e5-small-v2"
JUDGE_ROWS = 500
"""And 20 more for each class."""


def kept(path: Path, make: Callable[[], Any]) -> Any:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        joblib.dump(make(), path)
    return joblib.load(path)


def probe_judge(source: str, path: Path) -> Judge[TextExplanation]:
    """Logistic regression on an encoder that neither the classifier nor the search uses."""
    embed = SentenceEmbedder(JUDGE_ENCODER, EXACT).embed

    def fit() -> LogisticRegression:
        rows = list(TextSource(source, TextFormat()).read("train", need_labels=True).rows)
        rows = random.Random(0).sample(rows, JUDGE_ROWS + 20 * len({row.label for row in rows}))
        features = embed([row.text for row in rows]).numpy()
        return LogisticRegression(C=300, max_iter=1000).fit(features, [row.label for row in rows])

    head = kept(path, fit)
    return judge_of(lambda texts: head.predict_proba(embed(texts).numpy()).tolist(), list(head.classes_))


def timed(explainer: TIGTEC, texts: list[str], log: Path) -> Iterator[TextExplanation]:
    """Trimming gets a handle of its own on the classifier, so that its calls are timed apart from the search's."""
    engine: Any = explainer._engine
    writing, started = Stopwatch(engine.editor, "rewrite"), time.process_time()
    asking: Any = SimpleNamespace(probabilities=engine.parts.classifier.probabilities)
    verifying, earlier = Stopwatch(asking, "probabilities"), json.loads(log.read_text()) if log.exists() else {}
    with patch("explainers.text.search.rewriting.RewriteTrimmer", lambda _, *rest: RewriteTrimmer(asking, *rest)):
        for one in explainer.explain_many(texts):
            now = {"all": time.process_time() - started, "writing": writing.seconds, "trimming": verifying.seconds}
            log.write_text(json.dumps({name: value + earlier.get(name, 0) for name, value in now.items()}))
            yield one


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", required=True, help="A folder of train.* and test.* tables, or a Hub id.")
    parser.add_argument("--output", type=Path, required=True, help="The same command goes on from there.")
    parser.add_argument("--reviews", action="store_true", help="Explain the SST-2 classifier, judged by flan-t5-base.")
    parser.add_argument("--editor", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--preset", default="convincing")
    parser.add_argument("--limit", type=int, default=50)
    parser.add_argument("--skip", type=int, default=0, help="50 gives other texts, on which to choose settings.")
    flags = parser.parse_args()
    quiet_transformers()
    source = TextSource(flags.source, TextFormat())
    texts = [row.text for row in source.read("test").rows if len(row.text.split()) <= MOST_WORDS]
    random.Random(0).shuffle(texts)
    texts, folder = texts[flags.skip :][: flags.limit], flags.output
    classifier = (
        DEFAULT_CLASSIFIER if flags.reviews else kept(folder / "tfidf.joblib", partial(fitted, flags.source, 20))
    )
    load = partial(TIGTEC.load, classifier, preset=flags.preset, count=1)
    name = f"{flags.preset}, {Path(flags.editor).name}"
    log = folder / f"{name}.seconds.json"

    def with_editor(rest: list[str]) -> Iterator[TextExplanation]:
        return timed(load(editor=flags.editor, train_data=None if flags.reviews else flags.source), rest, log)

    runs = {name: with_editor, f"{flags.preset}, no editor": lambda rest: load().explain_many(rest)}
    done = {run: explained(folder / f"{run}.jsonl", texts, explain) for run, explain in runs.items()}
    classes = list(done[name][0].probabilities or ())
    table = Table(
        folder,
        partial(flan_judge, classes) if flags.reviews else partial(probe_judge, flags.source, folder / "judge.joblib"),
    )
    for run, explanations in done.items():
        table.row(run, explanations)
    real = set() if flags.reviews else {row.text.strip() for row in source.read("train").rows}
    own = [real.isdisjoint(found.text.strip() for found in one.counterfactuals) for one in done[name]]
    for run, explanations in done.items() if not all(own) else ():
        table.row(f"{run}, where no result is a training text", list(compress(explanations, own)))
    seconds = json.loads(log.read_text())
    shares = ", ".join(f"{step} {seconds[step] / seconds['all']:.0%}" for step in ("writing", "trimming"))
    print(f"\nWith the editor, a text takes {seconds['all'] / len(texts):.1f} processor seconds: {shares}.\n")
    for one in random.Random(0).sample(done[name], min(10, len(texts))):
        print(one)


if __name__ == "__main__":
    main()
