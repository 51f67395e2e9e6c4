"""A training callback that shows what a classifier learns to rely on."""

from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import TensorBoardLogger

from datamodules.messages import require
from explainers.kinds import KINDS
from explainers.reports.findings import Findings, Run
from explainers.reports.tensorboard import add_run
from explainers.text.settings import DEFAULT_EMBEDDER, DEFAULT_MASK_MODEL


class ExplainEachEpoch(Callback):
    """Explains the same few validation inputs after each epoch, into TensorBoard. Other loggers get the scalars.

    Args:
        inputs: How many inputs to explain.
        mask_model: For texts, the model that proposes words, as in explain.py.
        embedder: For texts, the model that measures similarity, as in explain.py.
        early_stop: For texts, how many words to mask before giving up. It is low, since a model that has learned
            little is slow to flip.
        c2c_vae: For images, a C2C-VAE checkpoint. Without one, the nearest training image of the target class is
            shown.
    """

    def __init__(
        self,
        inputs: int = 4,
        mask_model: str = DEFAULT_MASK_MODEL,
        embedder: str = DEFAULT_EMBEDDER,
        early_stop: int = 32,
        c2c_vae: str | None = None,
    ) -> None:
        require(inputs >= 1, f"ExplainEachEpoch's inputs must be at least 1, not {inputs}.")
        self.inputs, self.early_stop, self.c2c_vae = inputs, early_stop, c2c_vae
        self.mask_model, self.embedder = mask_model, embedder

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Load the explainer's models before training, so that a mistyped path does not cost an epoch."""
        with torch.random.fork_rng(devices=[]):
            fitting = [(kind, explain) for kind in KINDS.values() if (explain := kind.epoch_explainer(pl_module, self))]
        tensorboards = [logger for logger in trainer.loggers if isinstance(logger, TensorBoardLogger)]
        require(
            fitting and tensorboards,
            "ExplainEachEpoch needs a text or image classifier, and the TensorBoard logger. Leave it out of this run.",
        )
        ((self.kind, self.explain),), self.tensorboard = fitting, tensorboards[0]

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        """Explain the inputs and log them. The explainer works on a copy of the network, so training is undisturbed."""
        if not trainer.is_global_zero:
            return
        validation = pl_module.data.datasets["validation"]
        places = range(0, len(validation), max(1, len(validation) // self.inputs))[: self.inputs]
        with torch.random.fork_rng(devices=[]):
            explanations = list(self.explain([validation[place] for place in places]))
        run = Run(self.kind.view, lambda: explanations)
        scalars = add_run(self.tensorboard.experiment, run, Findings(run), trainer.global_step)
        for logger in trainer.loggers:
            logger.log_metrics(scalars, trainer.global_step)
