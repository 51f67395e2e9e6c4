"""Texts as a kind of input, and their audits."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextSource
from explainers.core.judges import ComparedModel
from explainers.core.precedents import TrainingSet
from explainers.core.runtime.hardware import Hardware
from explainers.reports.audit import AuditView
from explainers.runs.kind import EpochOptions, Kind, Results, TrainingSource
from explainers.text.classifiers.inputs import TextClassifierOptions
from explainers.text.evaluation.options import TextEvaluation
from explainers.text.records import AuditedText, TextExplanation, text_key
from explainers.text.settings import DEFAULT_EMBEDDER, TextModels
from explainers.text.view import TextView

if TYPE_CHECKING:
    from pytorch_lightning import LightningModule


@dataclass(frozen=True)
class TextTrainingSource(TrainingSource):
    """For texts.

    Args:
        embedder: The sentence-transformers model by which texts are compared.
    """

    embedder: str = DEFAULT_EMBEDDER
    layout = TextFormat

    def read(self, results: Results[TextExplanation], layout: TextFormat, hardware: Hardware) -> TrainingSet[Any]:
        from explainers.text.precedents import TrainingTexts

        config = results.folder.read_config()
        embedder = TextModels(embedder=self.embedder, multilingual=bool(config.get("multilingual"))).chosen_embedder
        return TrainingTexts(str(self.train_data), layout, str(embedder), hardware, config.get("id_column", "id"))


class TextKind(Kind[TextExplanation]):
    """What runs, reports and evaluation need to know about texts."""

    name = "text"
    record: type[TextExplanation] = TextExplanation
    view = TextView()
    evaluation = TextEvaluation
    training_source = TextTrainingSource
    classifier_options = TextClassifierOptions

    def key(self, explanation: TextExplanation) -> str:
        return text_key(explanation)

    def files_of(self, source: str) -> Iterable[Path]:
        return TextSource(source, TextFormat()).files

    def compared_model(
        self, source: str, options: TextClassifierOptions, results: Results[TextExplanation], hardware: Hardware
    ) -> ComparedModel[TextExplanation]:
        from explainers.text.evaluation.judges import load_compared_model

        return load_compared_model(source, "--classifier", hardware, options)

    def epoch_explainer(
        self, module: "LightningModule", options: EpochOptions
    ) -> Callable[[list[Any]], Iterable[TextExplanation]] | None:
        from explainers.text.proposers.mask_model import load_mask_model
        from explainers.text.scoring.distance import SentenceEmbedder
        from explainers.text.tigtec import TIGTEC
        from lightning_modules.text_classifier import TextClassifier

        if not isinstance(module, TextClassifier):
            return None
        accelerator: Any = module.device.type
        hardware = Hardware(accelerator)
        settings = {"accelerator": accelerator, "count": 1, "early_stop": options.early_stop}
        settings["mask_model"] = load_mask_model(options.mask_model, hardware)
        settings["embedder"] = SentenceEmbedder(options.embedder, hardware).model
        return lambda examples: TIGTEC.load(module, **settings).explain_many(
            [example["text"] for example in examples], pair=[example.get("pair") for example in examples]
        )


class TextAuditView(AuditView, TextView):
    """How the audit of a text classifier is shown."""

    def counts(self, explanation: TextExplanation) -> Mapping[str, int]:
        """What the terminal's closing line sums. Edits are left out, since an audit does not try to keep them few."""
        return {"truncated": explanation.truncated}


class TextAuditKind(TextKind):
    """The kind of a results folder that holds an audit of texts."""

    record = AuditedText
    view = TextAuditView()
    keeps_unanswered = True


TextKind.audit = TextAuditKind()
