"""A classifier of a table's rows."""

import torch
from pytorch_lightning.utilities.types import OptimizerLRScheduler

from datamodules.messages import require
from lightning_modules.classification import ClassifierModule
from lightning_modules.networks.tabular import row_classifier
from lightning_modules.schedules import adamw_with_decay
from lightning_modules.table_module import TableModule


class TableClassifier(TableModule, ClassifierModule):
    """Trains an MLP with two hidden layers on labelled rows.

    Args:
        hidden_size: The number of units in each hidden layer.
        dropout: The share of hidden units that each step drops.
        learning_rate: AdamW's peak learning rate.
    """

    kind = "table_classifier"
    monitor = ("val/loss", "min")

    def __init__(self, hidden_size: int = 128, dropout: float = 0.2, learning_rate: float = 2e-3) -> None:
        super().__init__(learning_rate)
        self.save_hyperparameters()
        require(1 <= hidden_size <= 8192, f"--model.hidden_size must be from 1 to 8,192, not {hidden_size}.")
        require(0 <= dropout < 1, f"--model.dropout must be at least 0 and below 1, not {dropout}.")
        self.hidden_size, self.dropout = hidden_size, dropout

    def make_networks(self) -> None:
        self.network = row_classifier(self.coding, self.hidden_size, self.dropout, len(self.classes))

    def next_command(self, checkpoint: str) -> tuple[str, list[str]]:
        return "explain", ["table", "--classifier", checkpoint, *self.data.explaining_flags()]

    def forward(self, positions: torch.Tensor) -> torch.Tensor:
        return self.network(positions)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return adamw_with_decay(self.parameters(), self.learning_rate, self.trainer)
