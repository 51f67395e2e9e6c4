"""`explain.py tune`, which searches for the text search's best settings and tests what each contributes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import yaml

from datamodules.messages import counted, log, require
from explainers.commands.flags import Parser, settings_of
from explainers.commands.text import add_text_flags, read_rows, rows_digest
from explainers.core.digests import weights_digest
from explainers.core.runtime.hardware import Hardware
from explainers.core.settings import setting
from explainers.runs.folder import ResultsFolder
from explainers.runs.selection import Selection
from explainers.text.classifiers.inputs import TextClassifierOptions
from explainers.text.settings import DEFAULT_MASK_MODEL, PRESETS, TextModels, TextSettings

if TYPE_CHECKING:
    from explainers.text.study import Outcome

DEFAULT_TEXTS = 20


@dataclass(frozen=True)
class Tuning:
    """The study.

    Args:
        trials: The number of settings to try. Raise it to extend a finished study.
        shap_trials: The number of further trials with SHAP importance, for the ablation.
        pretrained_mask_model: The model that a fine-tuned --mask_model is compared with.
        count: The number of counterfactuals to find for each text.
        early_stop: Give up on a text after masking this many words.
        screen: Estimate the fillers from cached keys and values. With false, each is scored in full, as published.
        seed: The seed of the trials' settings and the search's random choices.
    """

    trials: int = 100
    shap_trials: int = 0
    pretrained_mask_model: str = setting(DEFAULT_MASK_MODEL, path=True)
    count: int = 3
    early_stop: int = 250
    screen: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        require(self.trials >= 1, f"--trials must be at least 1, not {self.trials}.")
        require(self.shap_trials >= 0, f"--shap_trials must be at least 0, not {self.shap_trials}.")

    @property
    def fixed(self) -> dict[str, Any]:
        """The search settings that no trial changes."""
        return {name: getattr(self, name) for name in ("count", "early_stop", "screen", "seed")}


def tune_parser(program: str) -> Parser:
    about = f"Run the TIGTEC paper's study of the settings, on {DEFAULT_TEXTS} texts unless --limit or --sample says."
    parser = Parser(prog=program, description=about)
    parser.add_argument("--config", action="config", help="A YAML file of these flags.")
    parser.add_argument("--output", type=str, required=True, help="The study's folder. The same command resumes it.")
    add_text_flags(parser)
    for settings in (TextModels, Hardware, Tuning):
        parser.add_settings(settings, without=["multilingual", "proposer"])
    return parser


def main(program: str, arguments: list[str]) -> None:
    parser = tune_parser(program)
    flags = parser.parse_args(arguments)
    if flags.limit is None and flags.sample is None:
        flags.limit = DEFAULT_TEXTS
    tuning, selection = settings_of(Tuning, flags), settings_of(Selection, flags)
    hardware = settings_of(Hardware, flags)
    base = replace(PRESETS["specific"], **tuning.fixed)
    rows = read_rows(flags)
    folder = ResultsFolder(flags.output)
    identity: dict[str, object] = {
        "subcommand": "tune",
        "input": rows_digest(rows),
        **asdict(selection),
        **tuning.fixed,
    }
    options = settings_of(TextClassifierOptions, flags)
    identity |= options.identity()
    folder.refuse_another_run(identity, parser.legacy_values)

    from explainers.text.classifiers.loading import load_text_classifier
    from explainers.text.classifiers.predictor import TextPredictor
    from explainers.text.classifiers.transformer import TransformerClassifier
    from explainers.text.engine import TextEngine
    from explainers.text.evaluation.metrics import TextMetrics
    from explainers.text.importance import ImportanceFactory
    from explainers.text.models import LoadedTextModels
    from explainers.text.proposers.mask_model import load_mask_model
    from explainers.text.scoring.distance import SentenceEmbedder
    from explainers.text.study import Space, Study
    from lightning_modules.pretrained import quiet_transformers

    quiet_transformers()
    classifier = load_text_classifier(flags.classifier, hardware, options)
    selection.check(rows, classifier.classes)
    predictor = TextPredictor(classifier, flags.classifier, hardware)
    chosen = selection.choose(rows, predictor, tuning.seed)
    queries = [selection.query(rows[index], classifier.classes) for index in chosen]
    sources = {"pretrained": tuning.pretrained_mask_model} | (
        {"finetuned": flags.mask_model} if flags.mask_model else {}
    )
    mask_models = {name: load_mask_model(source, hardware) for name, source in sources.items()}
    embedder = SentenceEmbedder(flags.embedder, replace(hardware, precision=32))  # Its similarities are reported.
    identity |= predictor.identity(rows)
    identity["mask_model"] = [weights_digest(mask_model.model) for mask_model in mask_models.values()]
    identity["embedder"] = weights_digest(embedder.model)
    models = {
        name: LoadedTextModels(classifier, TextModels(mask_model, embedder.model), hardware)
        for name, mask_model in mask_models.items()
    }

    def score(trial_settings: Mapping[str, Any]) -> dict[str, float | None]:
        settings: TextSettings = replace(
            base, **{name: value for name, value in trial_settings.items() if name != "mask_model"}
        )
        explanations = TextEngine(models[trial_settings["mask_model"]], settings).explain(queries)
        metrics = TextMetrics(embedder, base.count).of(explanations)
        require(metrics["inputs"], "Every text was skipped, so there is nothing to tune on. Choose other rows.")
        return {name: (metrics | metrics["all"])[name] for name in ("success", "similarity", "diversity", "sparsity")}

    distances = ["sentence", "cls"] if isinstance(classifier, TransformerClassifier) else ["sentence"]
    choices = ["random", ImportanceFactory(classifier).automatic], distances
    with folder.locked_for_run(identity, parser.legacy_values, parser.as_config(flags)):
        study = Study(folder.path / "study.db", Space(*choices, list(mask_models)), tuning.seed)
        done = len(study.outcomes())
        log.info("Tuning on %s. The study has %s so far.", counted(len(queries), "text"), counted(done, "trial"))
        for number, outcome in enumerate(study.run(score, tuning.trials, tuning.shap_trials), start=done + 1):
            print(f"Trial {number}: {_describe(outcome)}", flush=True)
        _write_findings(folder, study.outcomes(), tuning)


def _describe(outcome: "Outcome") -> str:
    """A trial's scores and settings, on one line."""
    scores = ", ".join(f"{name} {value:.3g}" for name, value in outcome.scores.items() if value is not None)
    settings = (
        f"{name} {value:.2f}" if type(value) is float else f"{name} {value}" for name, value in outcome.settings.items()
    )
    return f"{scores} ({', '.join(settings)})"


def _write_findings(folder: ResultsFolder, outcomes: "list[Outcome]", tuning: Tuning) -> None:
    """Write the best settings as best.yaml, and the ablation's tables and plots."""
    from explainers.text import study
    from explainers.text.study import best

    best_outcome, stored = best(outcomes), yaml.safe_load(folder.config.read_bytes())
    config = {"preset": "specific", **tuning.fixed, **best_outcome.settings, "embedder": stored["embedder"]}
    config["mask_model"] = stored["mask_model" if config["mask_model"] == "finetuned" else "pretrained_mask_model"]
    (folder.path / "best.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    (folder.path / "ablation.md").write_text(study.ablation_tables(outcomes), encoding="utf-8")
    study.plot(outcomes, study.CATEGORICAL, folder.path / "categorical.png")
    study.plot(outcomes, study.NUMERIC, folder.path / "numeric.png")
    print(f"Best: {_describe(best_outcome)}")
    log.info(
        "The ablation and its plots are in %s. Use the best settings with --config %s.",
        folder.path,
        folder.path / "best.yaml",
    )
