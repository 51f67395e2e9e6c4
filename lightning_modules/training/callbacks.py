"""What the training command adds to every run."""

import shlex
import sys
import time
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

from datamodules.messages import log, printable
from lightning_modules.training.run_folder import RunFolder
from lightning_modules.training.shared_files import write_whole


class SaveConfig(Callback):
    """Writes once the data and the model have loaded, so that a refused command claims no folder."""

    def __init__(self, folder: RunFolder, config: str) -> None:
        self.folder, self.config = folder, config

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero and not trainer.fast_dev_run:  # type: ignore[attr-defined]
            self.folder.unfinished.touch()
            write_whole(self.folder.config, self.config)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            self.folder.unfinished.unlink(missing_ok=True)


class EpochLine(Callback):
    """A line for each epoch in a job's log file, where the progress bar shows nothing until the end."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.started = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        figures = [f"{name} {value:.4g}" for name, value in trainer.callback_metrics.items() if name.startswith("val/")]
        if trainer.is_global_zero and not sys.stdout.isatty():
            seconds = time.perf_counter() - self.started
            log.info("Epoch %d ended after %.0f s. %s", trainer.current_epoch, seconds, ", ".join(figures))


class NextStep(Callback):
    """Makes sure of best.ckpt, and says how to use it. Under ddp_fork, the command's own process has no model."""

    def __init__(self, folder: RunFolder) -> None:
        self.best = folder.best

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.checkpoint_callback is None or trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        if not trainer.strategy.broadcast(self.best.exists()):  # The run ended before any validation.
            trainer.save_checkpoint(self.best, weights_only=True)
        if trainer.is_global_zero:
            name, arguments = pl_module.usage(str(self.best))
            installed = Path(sys.argv[0]).name.startswith("counterfoil")
            program = [f"counterfoil-{name}"] if installed else ["python", f"{name}.py"]
            print(printable(f"\nThe model is in {self.best}. Next:\n  {shlex.join(program + arguments)}"))
