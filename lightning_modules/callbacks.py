"""What the training command adds to every run."""

import sys
import time
from pathlib import Path

from pytorch_lightning import Callback, LightningModule, Trainer

from datamodules.messages import log


class SaveConfig(Callback):
    """Writes once the data and the model have loaded, so that a refused command claims no folder."""

    def __init__(self, path: Path, config: str) -> None:
        self.path, self.config = path, config

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero and not trainer.fast_dev_run:  # type: ignore[attr-defined]
            self.path.write_text(self.config, encoding="utf-8")


class EpochLine(Callback):
    """A line for each epoch in a job's log file, where the progress bar shows nothing until the end."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.started = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        figures = [f"{name} {value:.4g}" for name, value in trainer.callback_metrics.items() if name.startswith("val/")]
        if trainer.is_global_zero and not sys.stdout.isatty():
            seconds = time.perf_counter() - self.started
            log.info("Epoch %d ended after %.0f s. %s", trainer.current_epoch, seconds, ", ".join(figures))
