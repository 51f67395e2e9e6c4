"""A transformers model, fine-tuned to classify texts."""

from dataclasses import replace
from typing import Any

import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from transformers import AutoModelForSequenceClassification

from datamodules.messages import require
from datamodules.text import TextDataModule
from lightning_modules import pretrained as transformers_files
from lightning_modules.classification import ClassifierModule
from lightning_modules.schedules import adamw_with_decay


class TextClassifier(ClassifierModule):
    """Fine-tunes a transformers encoder or decoder on labelled texts.

    Args:
        pretrained: A transformers folder or Hub id.
        learning_rate: AdamW's peak learning rate.
        max_length: The number of tokens of a text to read. Default: the model's window.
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
        self.pair_column: str | None = None

    @property
    def paired(self) -> bool:
        """Whether the model reads two texts: first the pair, and then the text."""
        return self.pair_column is not None

    def build(self, data: TextDataModule) -> None:
        flag = "--model.pretrained"
        self.network = transformers_files.load_model(
            AutoModelForSequenceClassification,
            self.pretrained,
            flag,
            id2label=dict(enumerate(self.classes)),
            label2id={name: index for index, name in enumerate(self.classes)},
            problem_type="single_label_classification",
            ignore_mismatched_sizes=True,
        ).train()  # It is loaded in eval mode, and `fit` would leave dropout off.
        self.tokenizer = transformers_files.load_tokenizer(self.pretrained, flag)
        self._set_padding_token()
        self.pair_column = data.layout.pair_column
        self.tokenizer.model_max_length = transformers_files.window(
            self.network, self.tokenizer, self.max_length, "--model.max_length"
        )

    def _set_padding_token(self) -> None:
        """Give the tokenizer and the model's config the same padding token.

        A decoder was trained without padding, and it classifies the last token before its config's padding id.
        """
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        require(self.tokenizer.pad_token, f"--model.pretrained {self.pretrained} has no token to pad with.")
        for config in (self.network.config, self.network.config.get_text_config()):
            config.pad_token_id = self.tokenizer.pad_token_id

    def describe(self) -> dict[str, Any]:
        return {"files": transformers_files.pack(self.network.config, self.tokenizer), "pair_column": self.pair_column}

    def rebuild(self, description: dict[str, Any]) -> None:
        self.pair_column = description.get("pair_column")
        config, self.tokenizer = transformers_files.unpack(description["files"])
        self.network = AutoModelForSequenceClassification.from_config(config, dtype=torch.float32)

    def prepare_for_restored_model(self, data: TextDataModule) -> None:
        super().prepare_for_restored_model(data)
        given = data.layout.pair_column
        require(self.paired or given is None, "This model was trained on single texts. Leave out --data.pair_column.")
        data.layout = replace(data.layout, pair_column=given or self.pair_column)

    def next_command(self, checkpoint: str) -> tuple[str, list[str]]:
        return "explain", ["text", "--classifier", checkpoint, *self.data.explaining_flags()]

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.data.use_tokenizer(self.tokenizer, self.paired)

    def forward(self, tokens: dict[str, torch.Tensor]) -> torch.Tensor:
        return self.network(**tokens).logits

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return adamw_with_decay(self.parameters(), self.learning_rate, self.trainer)
