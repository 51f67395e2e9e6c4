"""Texts, as a kind of input."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datamodules.files.formats import TextFormat
from datamodules.files.texts import TextSource
from explainers.core.runtime.hardware import Hardware
from explainers.runs.kind import ComparedModel, EpochOptions, Kind, Results
from explainers.text.classifiers.inputs import TextClassifierOptions, paired
from explainers.text.evaluation.options import TextEvaluation
from explainers.text.records import AuditedText, TextExplanation, text_key
from explainers.text.view import TextView

if TYPE_CHECKING:
    from pytorch_lightning import LightningModule


class TextKind(Kind[TextExplanation]):
    name = "text"
    record = TextExplanation
    view = TextView()
    evaluation = TextEvaluation
    classifier_options = TextClassifierOptions
    audit_record = AuditedText

    def key(self, one: TextExplanation) -> str:
        return text_key(one)

    def files_of(self, source: str) -> Iterable[Path]:
        return TextSource(source, TextFormat()).files

    def rival(self, source: str, options: Any, results: Results[TextExplanation], hardware: Hardware) -> ComparedModel:
        from explainers.text.classifiers.loading import load_text_classifier
        from lightning_modules.pretrained import quiet_transformers

        quiet_transformers()
        classifier = load_text_classifier(source, hardware, options)

        def probabilities(explanations: list[Any]) -> list[list[float]]:
            members = [paired(member.text, one.pair) for one in explanations for member in (one, *one.counterfactuals)]
            return classifier.probabilities(members)

        return ComparedModel(classifier, probabilities)

    def each_epoch(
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
            [one["text"] for one in examples], pair=[one.get("pair") for one in examples]
        )
