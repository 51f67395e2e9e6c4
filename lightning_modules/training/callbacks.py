"""The callbacks that the training command adds to every run, among them those that let it be stopped at any moment."""

import math
import os
import shlex
import sys
import time
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.plugins.io import TorchCheckpointIO

from datamodules.messages import log, printable
from lightning_modules.training.cluster import StopSignal, exit_as_signalled, requeue_if_asked
from lightning_modules.training.run_folder import RunFolder
from lightning_modules.training.shared_files import write_atomically


class SaveConfig(Callback):
    """Writes the run's config.yaml, and marks the run as unfinished until it ends.

    It writes only once the data and the model have loaded, so that a refused command claims no folder.
    """

    def __init__(self, folder: RunFolder, config: str) -> None:
        self.folder, self.config = folder, config

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero and not trainer.fast_dev_run:  # type: ignore[attr-defined]
            self.folder.unfinished.touch()
            write_atomically(self.folder.config, self.config)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            self.folder.unfinished.unlink(missing_ok=True)


class LogEpochSummary(Callback):
    """Logs a line for each epoch to a job's log file, where the progress bar shows nothing until the end."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.started = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        metrics = [f"{name} {value:.4g}" for name, value in trainer.callback_metrics.items() if name.startswith("val/")]
        if trainer.is_global_zero and not sys.stdout.isatty():
            seconds = time.perf_counter() - self.started
            log.info("Epoch %d ended after %.0f s. %s", trainer.current_epoch, seconds, ", ".join(metrics))


class PrintNextCommand(Callback):
    """Makes sure that best.ckpt exists after training, and prints the command that uses it.

    This is a callback because under ddp_fork the command's own process has no model.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.best = folder.best

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.checkpoint_callback is None or trainer.fast_dev_run:  # type: ignore[attr-defined]
            return
        if not trainer.strategy.broadcast(self.best.exists()):  # The run ended before any validation.
            trainer.save_checkpoint(self.best, weights_only=True)
        if trainer.is_global_zero:
            name, arguments = pl_module.next_command(str(self.best))
            installed = Path(sys.argv[0]).name.startswith("counterfoil")
            program = [f"counterfoil-{name}"] if installed else ["python", f"{name}.py"]
            print(printable(f"\nThe model is in {self.best}. Next:\n  {shlex.join(program + arguments)}"))


_MAX_STEPS_BETWEEN_POLLS = 32


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes a checkpoint beside its destination and then renames it, so that it is never left half written.

    Lightning's own writer moves the file from the temporary folder, which is a slow copy to a shared disk.
    """

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: object = None) -> None:
        draft = Path(path).with_suffix(".tmp")
        draft.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # torch's zip writer hides a full disk behind a failure to close.
                raise (error.__context__ if isinstance(error.__context__, OSError) else error) from None
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


class SaveOnStopSignal(Callback):
    """Saves a checkpoint and exits after a stop signal. All processes do so together, between two steps.

    Lightning's own handlers act wherever the signal finds each process.
    """

    def __init__(self, stop: StopSignal, path: Path) -> None:
        self.stop, self.path = stop, path

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.stop.watch()
        self.polled_at, self.steps_between, self.steps_left = time.monotonic(), 1, 1

    on_sanity_check_start = on_train_start

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: object, **_named: object) -> None:
        number = self.stop.number if trainer.world_size == 1 else self._agreed_signal(trainer)
        if number:
            trainer.save_checkpoint(self.path, weights_only=False)
            if trainer.is_global_zero:
                requeue_if_asked(number)
            trainer.strategy.barrier()
            exit_as_signalled(number)

    def _agreed_signal(self, trainer: Trainer) -> int:
        """Return the number of a stop signal that any process has received, or 0.

        Polling the other processes waits for the device, so it is done about once a second, at steps that all agree on.
        """
        self.steps_left -= 1
        if self.steps_left and not trainer.is_last_batch:
            return 0
        step_seconds = (time.monotonic() - self.polled_at) / (self.steps_between - self.steps_left)
        local = torch.tensor([self.stop.number, step_seconds], device=trainer.strategy.root_device)
        number, slowest = trainer.strategy.reduce(local, reduce_op="max").tolist()
        self.polled_at = time.monotonic()
        self.steps_between = self.steps_left = math.ceil(1 / max(slowest, 1 / _MAX_STEPS_BETWEEN_POLLS))
        return int(number)
