"""A mask language model that is told a text's class, so that it can be asked to write for another."""

from functools import cached_property

import torch

from datamodules.messages import require
from datamodules.text import TextBatch, TextDataModule
from lightning_modules.mask_lm import MaskLM

_MAX_NAME_TOKENS = 8


class ConditionalMaskLM(MaskLM):
    """Fine-tunes a mask language model on labelled texts, each led by the name of its class.

    Args:
        pretrained: A transformers folder or Hub id.
        learning_rate: AdamW's peak learning rate.
        mask_share: The share of tokens that are masked. They are drawn anew in each step.
        excerpt: Texts are cut into pieces of this many tokens. A whole text would give its class away without the name.
    """

    kind = "conditional_mask_lm"
    data_class = TextDataModule

    def __init__(
        self,
        pretrained: str = "distilbert/distilbert-base-uncased",
        learning_rate: float = 1e-4,
        mask_share: float = 0.15,
        excerpt: int = 24,
    ) -> None:
        super().__init__(pretrained, learning_rate, mask_share)
        self.save_hyperparameters()
        require(excerpt >= 2, f"--model.excerpt must be at least 2, not {excerpt}.")
        self.excerpt = excerpt

    @cached_property
    def conditions(self) -> dict[str, list[int]]:
        """The token ids that precede a text of each class: the class's name, padded with colons to one length.

        If the tokenizer cannot tell some names apart, every name is preceded by its class's number.
        """

        def encoded(names: list[str]) -> list[list[int]]:
            return [ids[:_MAX_NAME_TOKENS] for ids in self.tokenizer(names, add_special_tokens=False)["input_ids"]]

        names, (colon,) = encoded(self.classes), encoded([":"])
        if len({*map(tuple, names)}) < len(names):
            names = encoded([f"{number} {name}" for number, name in enumerate(self.classes)])
        length = max(map(len, names)) + 1
        return {name: (ids + colon * length)[:length] for name, ids in zip(self.classes, names, strict=True)}

    def network_inputs(self, batch: TextBatch) -> tuple[dict[str, torch.Tensor], int]:
        tokens, labels = batch
        prefixes, rows = list(self.conditions.values()), []
        size = min(self.excerpt, self.tokenizer.model_max_length - len(prefixes[0]) - 2)
        for ids, attention_mask, label in zip(
            tokens["input_ids"], tokens["attention_mask"], labels.tolist(), strict=True
        ):
            opening, *words, closing = ids[attention_mask.bool()].tolist()
            for start in range(0, max(1, len(words)), size):
                rows.append([opening, *prefixes[label], *words[start : start + size], closing])
        padded = self.tokenizer.pad({"input_ids": rows}, return_tensors="pt")
        return dict(padded), 1 + len(prefixes[0])
