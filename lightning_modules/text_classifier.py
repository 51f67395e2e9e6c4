"""A transformers encoder, fine-tuned to classify texts."""

from typing import Any

import torch
from transformers import AutoModelForSequenceClassification

from datamodules.messages import require
from datamodules.text import TextDataModule
from lightning_modules import pretrained as transformers_files
from lightning_modules.classification import Classifier
from lightning_modules.schedules import adamw_with_decay


class TextClassifier(Classifier):
    """Fine-tunes a transformers encoder on labelled texts.

    Args:
        pretrained: A transformers folder or Hub id.
        learning_rate: AdamW's peak learning rate.
        max_length: Tokens of a text to read. Default: the encoder's window.
    """

    kind = "text_classifier"
    data_class = TextDataModule

    def __init__(
        self,
        pretrained: str = "distilbert/distilbert-base-uncased",
        learning_rate: float = 5e-5,
        max_length: int | None = None,
    ) -> None:
        super().__init__(learning_rate)
        self.save_hyperparameters()
        self.pretrained = pretrained
        self.max_length = max_length

    def build(self, data: TextDataModule) -> None:
        flag = "--model.pretrained"
        self.network = transformers_files.from_folder_or_hub(
            AutoModelForSequenceClassification.from_pretrained,
            self.pretrained,
            flag,
            id2label=dict(enumerate(self.classes)),
            label2id={name: index for index, name in enumerate(self.classes)},
            problem_type="single_label_classification",
            ignore_mismatched_sizes=True,
            dtype=torch.float32,
        ).train()  # It arrives in eval mode, and `fit` would leave dropout off.
        self.tokenizer = transformers_files.load_tokenizer(self.pretrained, flag)
        require(self.tokenizer.pad_token, f"{flag} {self.pretrained} has no padding token. Choose an encoder.")
        self.tokenizer.model_max_length = transformers_files.window(
            self.network, self.tokenizer, self.max_length, "--model.max_length"
        )

    def describe(self) -> dict[str, Any]:
        return {"files": transformers_files.pack(self.network.config, self.tokenizer)}

    def rebuild(self, description: dict[str, Any]) -> None:
        config, self.tokenizer = transformers_files.unpack(description["files"])
        self.network = AutoModelForSequenceClassification.from_config(config, dtype=torch.float32)

    def usage(self, checkpoint: str) -> tuple[str, list[str]]:
        return "explain", ["text", "--classifier", checkpoint, *self.data.explaining_flags()]

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.data.use_tokenizer(self.tokenizer)

    def forward(self, tokens: dict[str, torch.Tensor]) -> torch.Tensor:
        return self.network(**tokens).logits

    def configure_optimizers(self) -> Any:
        return adamw_with_decay(self.parameters(), self.learning_rate, self.trainer)
