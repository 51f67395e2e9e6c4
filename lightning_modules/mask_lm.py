"""A mask language model, fine-tuned on the user's texts so that the words that it proposes suit them."""

from typing import Any, ClassVar, NamedTuple

import torch
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch.nn.functional import cross_entropy
from torchmetrics import MeanMetric
from transformers import AutoModelForMaskedLM

from datamodules.base import SplitDataModule
from datamodules.messages import log, printable, require
from datamodules.text import TextBatch, UnlabelledTextDataModule
from lightning_modules import pretrained as transformers_files
from lightning_modules.checkpoints import SelfContainedModule
from lightning_modules.schedules import adamw_with_decay

_FILLINGS_SHOWN = 8
_CONTEXT_SHOWN = 8


class MaskedBatch(NamedTuple):
    """A batch of texts in which some tokens have been masked."""

    inputs: dict[str, torch.Tensor]
    ids: torch.Tensor
    """The token ids before masking."""
    rows: torch.Tensor
    """The row of each mask."""
    positions: torch.Tensor
    """The position of each mask in its row."""

    @property
    def targets(self) -> torch.Tensor:
        """The ids of the tokens that the masks hide."""
        return self.ids[self.rows, self.positions]


class MaskLM(SelfContainedModule):
    """Fine-tunes a mask language model. Labels are not needed.

    Args:
        pretrained: A transformers folder or Hub id.
        learning_rate: AdamW's peak learning rate.
        mask_share: The share of tokens that are masked. They are drawn anew in each step.
    """

    kind = "mask_lm"
    data_class: ClassVar[type[SplitDataModule]] = UnlabelledTextDataModule
    monitor = ("val/perplexity", "min")

    def __init__(
        self,
        pretrained: str = "distilbert/distilbert-base-uncased",
        learning_rate: float = 5e-5,
        mask_share: float = 0.15,
    ) -> None:
        super().__init__(learning_rate)
        self.save_hyperparameters()
        require(0 < mask_share < 1, f"--model.mask_share must be between 0 and 1, not {mask_share}.")
        self.pretrained, self.mask_share = pretrained, mask_share
        self.surprisal = MeanMetric()

    def build(self, data: SplitDataModule) -> None:
        source = self.pretrained, "--model.pretrained"
        self.network = transformers_files.load_trained(AutoModelForMaskedLM, *source, "mask language model").train()
        self.tokenizer = transformers_files.load_tokenizer(*source)
        self.tokenizer.model_max_length = transformers_files.window(self.network, self.tokenizer)

    def describe(self) -> dict[str, Any]:
        return {"files": transformers_files.pack(self.network.config, self.tokenizer)}

    def rebuild(self, description: dict[str, Any]) -> None:
        config, self.tokenizer = transformers_files.unpack(description["files"])
        self.network = AutoModelForMaskedLM.from_config(config, dtype=torch.float32)

    def next_command(self, checkpoint: str) -> tuple[str, list[str]]:
        models = ["--classifier", "YOUR_CLASSIFIER", "--mask_model", checkpoint]
        return "explain", ["text", *models, *self.data.explaining_flags()]

    def setup(self, stage: str) -> None:
        super().setup(stage)
        self.data.use_tokenizer(self.tokenizer)

    def network_inputs(self, batch: TextBatch) -> tuple[dict[str, torch.Tensor], int]:
        """Return the network's inputs, and the number of tokens at the start of each row that are never masked."""
        return batch[0], 0

    def choose_masks(self, ids: torch.Tensor, draws: torch.Tensor, prefix_length: int = 0) -> torch.Tensor:
        """Return which tokens to mask, given a uniform random draw for each.

        Every text that has a word gets at least one mask, because the mean loss over no masks is NaN.
        """
        special = torch.isin(ids, ids.new_tensor(self.tokenizer.all_special_ids))
        special[:, :prefix_length] = True
        draws = draws.masked_fill(special, torch.inf)
        return ~special & ((draws < self.mask_share) | (draws == draws.amin(dim=1, keepdim=True)))

    def on_before_batch_transfer(self, batch: TextBatch, dataloader_idx: int) -> MaskedBatch:
        """Mask a batch while it is on the CPU, since counting the masks on the device would wait for it.

        Every chosen token becomes the mask token, as it does when the model proposes words.
        """
        tokens, prefix_length = self.network_inputs(batch)
        ids = tokens["input_ids"]
        if self.training:
            draws = torch.rand(ids.shape)
        else:
            draws = torch.stack([_fixed_draws(*row) for row in zip(ids, tokens["attention_mask"], strict=True)])
        masks = self.choose_masks(ids, draws, prefix_length)
        inputs = tokens | {"input_ids": ids.masked_fill(masks, self.tokenizer.mask_token_id)}
        return MaskedBatch(inputs, ids, *masks.nonzero().T)

    def forward(self, batch: MaskedBatch) -> torch.Tensor:
        """Return the logits at the masks, with the shape (masks, vocabulary)."""
        return transformers_files.logits_at(self.network, batch.inputs, batch.rows, batch.positions)

    def training_step(self, batch: MaskedBatch) -> torch.Tensor:
        loss = cross_entropy(self(batch), batch.targets, reduction="sum") / max(1, len(batch.rows))
        self.log_means({"train/loss": self.check_finite(loss)}, len(batch.ids), prog_bar=True)
        return loss

    def validation_step(self, batch: MaskedBatch, batch_idx: int) -> None:
        logits = self(batch)
        self.surprisal.update(cross_entropy(logits.float(), batch.targets, reduction="none"))
        if batch_idx == 0 and not self.trainer.sanity_checking:
            self._show_fillings(batch, logits)

    test_step = validation_step

    def _log_perplexity(self, split: str) -> None:
        perplexity = self.surprisal.compute().exp()
        self.surprisal.reset()
        self.log(f"{split}/perplexity", perplexity, prog_bar=True)
        if self.trainer.sanity_checking and self.trainer.is_global_zero:
            log.info("Before fine-tuning, the validation perplexity is %.2f.", perplexity)

    def on_validation_epoch_end(self) -> None:
        self._log_perplexity("val")

    def on_test_epoch_end(self) -> None:
        self._log_perplexity("test")

    def _show_fillings(self, batch: MaskedBatch, logits: torch.Tensor) -> None:
        def words(tokens: torch.Tensor) -> str:
            return self.tokenizer.decode(tokens, skip_special_tokens=True)

        lines, positions = [], torch.stack([batch.rows, batch.positions], dim=1).tolist()
        for number in range(0, len(positions), max(1, len(positions) // _FILLINGS_SHOWN)):
            row, position = positions[number]
            before, target, after = batch.ids[row].tensor_split([position, position + 1])
            fillers = ", ".join(words(token) for token in logits[number].topk(5).indices[:, None])
            line = f"{words(before[-_CONTEXT_SHOWN:])} [{words(target)} -> {fillers}] {words(after[:_CONTEXT_SHOWN])}"
            lines.append("    " + printable(" ".join(line.split())))  # Markdown shows an indented line literally.
        for logger in self.loggers:
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.add_text("val/fillings", "\n".join(lines), self.global_step)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return adamw_with_decay(self.parameters(), self.learning_rate, self.trainer)


def _fixed_draws(ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
    """Return uniform draws that are seeded by the text, so that it has the same masks in every epoch and batch."""
    is_token = attention_mask.bool()
    generator = torch.Generator().manual_seed(int(ids[is_token].sum()))
    draws = torch.ones(len(ids))
    draws[is_token] = torch.rand(int(is_token.sum()), generator=generator)
    return draws
