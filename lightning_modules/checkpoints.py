"""The base class of all models, whose checkpoints hold everything that is needed to restore them."""

import os
from typing import Any, ClassVar, Self

import torch
from pytorch_lightning import LightningModule
from torchmetrics import MeanMetric

from datamodules.base import SplitDataModule
from datamodules.messages import require
from lightning_modules.checkpoint_files import CHECKPOINT_KEY, FORMAT, read_checkpoint


class SelfContainedModule(LightningModule):
    """A module whose network is built from its data, or from its checkpoint alone."""

    kind: ClassVar[str]
    """The model's name in checkpoints, which is also the name of its config in configs/."""
    data_class: ClassVar[type[SplitDataModule]]
    """The class of data module that the model trains on."""
    monitor: ClassVar[tuple[str, str]]
    """The metric that picks best.ckpt, and whether its `min` or its `max` is best."""

    def __init__(self, learning_rate: float) -> None:
        super().__init__()
        require(0 < learning_rate < 1, f"--model.learning_rate must be between 0 and 1, not {learning_rate}.")
        self.learning_rate = learning_rate
        self.classes: list[str] = []
        self.built = False
        self.means = torch.nn.ModuleDict()
        self.diverged: torch.Tensor | bool = False

    @classmethod
    def data_class_of(cls, description: dict[str, Any]) -> type[SplitDataModule]:
        """Return the class of data module that a checkpoint with this description was trained with."""
        return cls.data_class

    @property
    def data(self) -> Any:
        """The trainer's data module."""
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def build(self, data: Any) -> None:
        """Make a new network that fits the data module's examples."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """Return what `rebuild` needs, as primitives and tensors."""
        raise NotImplementedError

    def rebuild(self, description: dict[str, Any]) -> None:
        """Make the network that a checkpoint's weights fit, without any download."""
        raise NotImplementedError

    def next_command(self, checkpoint: str) -> tuple[str, list[str]]:
        """Return the command that the user should run next, `train` or `explain`, and its arguments."""
        raise NotImplementedError

    def prepare_for_new_model(self, data: Any) -> None:
        """Tell a data module, before it reads, what this model expects. The model has not been built yet."""

    def prepare_for_restored_model(self, data: Any) -> None:
        """Tell a data module, before it reads, what this model expects. The model comes from a checkpoint."""
        data.classes = self.classes

    def setup(self, stage: str) -> None:
        if not self.built:
            self.classes, self.built = list(getattr(self.data, "classes", ())), True
            self.build(self.data)

    def on_train_start(self) -> None:
        """Reseed each process, so that it draws its own masks and noise.

        Until now the processes have shared a seed, so that they build the same model.
        """
        if self.global_rank or self.global_step:
            torch.manual_seed(hash((torch.initial_seed(), self.global_rank, self.global_step)))

    @property
    def logs_this_step(self) -> bool:
        """Whether this training step is logged.

        Reading a metric waits for the device, so training does it only every `log_every_n_steps`.
        """
        return self._trainer is None or self.trainer._logger_connector.should_update_logs

    def log_means(self, metrics: dict[str, torch.Tensor], examples: int, prog_bar: bool = False) -> None:
        """Log a batch's metrics as means over all processes.

        Lightning's own epoch mean rounds the number of examples when the processes' shards differ in size.
        """
        for name, value in metrics.items():
            if self.training:
                if self.logs_this_step:
                    self.log(name, value, prog_bar=prog_bar, sync_dist=True)
                continue
            if name not in self.means:
                self.means[name] = MeanMetric().to(self.device)
            mean: Any = self.means[name]
            mean.update(value.float(), examples)
            self.log(name, mean, prog_bar=prog_bar, batch_size=examples, metric_attribute=f"means.{name}")

    def check_finite(self, loss: torch.Tensor) -> torch.Tensor:
        """Return the loss, and stop the run if it is NaN or infinite.

        A training step only notes the divergence. `stop_if_diverged` then acts before anything is logged or saved.
        """
        if self.training:
            self.diverged = ~loss.isfinite() | self.diverged
        else:
            self._require_finite(bool(loss.isfinite()))
        return loss

    def stop_if_diverged(self) -> None:
        """Stop every process if any has had a loss that is not finite, since the others would wait for it."""
        self._require_finite(self.trainer.strategy.reduce_boolean_decision(not self.diverged))

    def _require_finite(self, is_finite: bool) -> None:
        require(
            is_finite,
            f"The loss became NaN or infinite by step {self.global_step}. "
            "Start a new run with a lower --model.learning_rate, or with --trainer.precision 32.",
        )

    def on_train_batch_end(self, *_: object, **_named: object) -> None:
        if self.logs_this_step:
            self.stop_if_diverged()

    def on_validation_start(self) -> None:
        self.stop_if_diverged()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[CHECKPOINT_KEY] = {"format": FORMAT, "kind": self.kind, "classes": self.classes, **self.describe()}
        if self._trainer is not None:
            self.stop_if_diverged()
            if (score := self.trainer.callback_metrics.get(self.monitor[0])) is not None:
                checkpoint[CHECKPOINT_KEY]["score"] = float(score)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if not self.built:
            self.classes, self.built = checkpoint[CHECKPOINT_KEY]["classes"], True
            self.rebuild(checkpoint[CHECKPOINT_KEY])

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Return the trained module in a checkpoint file, on the CPU and in eval mode."""
        return cls.restore(read_checkpoint(path, cls.kind))

    @classmethod
    def restore(cls, checkpoint: dict[str, Any]) -> Self:
        """Return the trained module in a checkpoint's content, on the CPU and in eval mode."""
        module = cls(**checkpoint["hyper_parameters"])
        module.on_load_checkpoint(checkpoint)
        module.load_state_dict(checkpoint["state_dict"])
        return module.eval()
