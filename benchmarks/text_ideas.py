"""What each idea in the text default contributes to the closest result. Each row adds one to the row above."""

from functools import partial
from statistics import fmean
from typing import Any

from benchmarks.measuring import print_header, print_row
from benchmarks.reviews import read_texts, review_parser
from explainers import TIGTEC
from explainers.core.judges import Judge
from explainers.core.runtime.hardware import Hardware
from explainers.text.classifiers.inputs import TextClassifierOptions
from explainers.text.evaluation.fluency import LanguageModel
from explainers.text.evaluation.judges import load_compared_model
from explainers.text.evaluation.metrics import TextMetrics, position_diversity
from explainers.text.records import texts_of
from explainers.text.scoring.distance import SentenceEmbedder
from explainers.text.settings import DEFAULT_CLASSIFIER, DEFAULT_EMBEDDER, DEFAULT_LANGUAGE_MODEL, PRESETS
from lightning_modules.pretrained import quiet_transformers

IDEAS = ["shortlist", "fluency", "neighbours", "grammar", "like_for_like", "restructure", "beam_width", "spread"]
COLUMNS = {
    "similarity": ".1%",
    "sparsity": ".1%",
    "perplexity_ratio": ".2f",
    "added_surprisal": ".1f",
    "transfer": ".0%",
}


def main() -> None:
    parser = review_parser(__doc__, limit=100)
    parser.add_argument("--judge", default=DEFAULT_CLASSIFIER)
    flags = parser.parse_args()
    quiet_transformers()
    texts, exact = read_texts(flags.input)[: flags.limit], Hardware(precision=32)
    embedder, language_model = SentenceEmbedder(DEFAULT_EMBEDDER, exact), LanguageModel(DEFAULT_LANGUAGE_MODEL, exact)
    load = partial(load_compared_model, flags.judge, "--judge", exact)
    judge = Judge.load(load, TextClassifierOptions(), flags.judge, TIGTEC.load(flags.classifier).classes, [])
    print_header(["Added", "Found", *COLUMNS, "position_diversity"])
    for number, name in enumerate(["none", *IDEAS]):
        without: dict[str, Any] = {idea: getattr(PRESETS["specific"], idea) for idea in IDEAS[number:]}
        found = [one for one in TIGTEC.load(flags.classifier, **without).explain_many(texts) if one.counterfactuals]
        metrics = TextMetrics(embedder, 1, language_model, judge).of(found)["closest"]
        several = [texts_of(one) for one in found if len(one.counterfactuals) > 1]
        spread = fmean(position_diversity(original, results) for original, *results in several)
        print_row([name, len(found), *(format(metrics[key], form) for key, form in COLUMNS.items()), f"{spread:.2f}"])


if __name__ == "__main__":
    main()
