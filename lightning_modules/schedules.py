"""The optimizer and its learning-rate schedule."""

import math
from collections.abc import Iterable

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.utilities.types import OptimizerLRScheduler


def adamw_with_decay(
    parameters: Iterable[torch.nn.Parameter], learning_rate: float, trainer: Trainer, weight_decay: float = 0.01
) -> OptimizerLRScheduler:
    """Return AdamW with a rate that warms up over the first tenth of the run and then falls linearly to zero.

    transformers' schedule wastes the first step at a rate of 0. torch's own schedules store their length, so that a
    resumed run could not be given more epochs.
    """
    # On a CPU the fused step takes a tenth of the time. Lightning cannot clip its gradients in mixed precision.
    fused = trainer.precision == "32-true" and trainer.strategy.root_device.type == "cpu"
    optimizer = torch.optim.AdamW(parameters, learning_rate, weight_decay=weight_decay, fused=fused or None)
    steps = trainer.estimated_stepping_batches
    if not 0 < steps < math.inf:
        return optimizer
    warmup = max(1, steps // 10)

    def factor(step: int) -> float:
        return max(0.0, min((step + 1) / warmup, (steps - step) / max(1, steps - warmup)))

    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}
