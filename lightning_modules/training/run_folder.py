"""The folder of a training run: where its files go, and the checks that keep other runs out of it."""

from argparse import ArgumentError
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import yaml
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import TensorBoardLogger

from datamodules.messages import UserError, listed, log, require
from lightning_modules.checkpoint_files import CHECKPOINT_KEY, read_checkpoint

_WAY_OUT = "Choose another --trainer.default_root_dir, or delete that folder."
_MAY_CHANGE = {"data.batch_size", "data.num_workers"}


class _MovableCheckpoint(ModelCheckpoint):
    """A `ModelCheckpoint` that keeps its best score when the run folder has moved.

    Lightning's own forgets the score then, and overwrites the best checkpoint.
    """

    @property
    def state_key(self) -> str:
        return super().state_key.replace(type(self).__qualname__, ModelCheckpoint.__qualname__)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        path = Path(str(self.dirpath), f"{self.filename}{self.FILE_EXTENSION}")
        if self.monitor is None or not path.exists():
            return
        try:  # The best checkpoint may have been saved after this state was.
            score = read_checkpoint(path)[CHECKPOINT_KEY].get("score", state_dict["best_model_score"])
        except UserError:
            log.warning("%s is damaged, and the next validated model will replace it.", path)
            return
        if score is not None:
            self.best_model_score = self.kth_value = torch.as_tensor(score)
            self.best_model_path = self.kth_best_model_path = str(path)
            self.best_k_models = {str(path): self.kth_value}


class RunFolder:
    """The paths in a training run's folder, and the logger and callbacks that write to them."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root).expanduser()
        self.config = self.root / "config.yaml"
        self.best = self.root / "checkpoints" / "best.ckpt"
        self.last = self.root / "checkpoints" / "last.ckpt"
        self.unfinished = self.root / ".unfinished"
        """This marker tells a run killed before its first last.ckpt from a finished one whose last.ckpt is gone."""

    def logger(self) -> TensorBoardLogger:
        return TensorBoardLogger(self.root, name="tensorboard", version="", default_hp_metric=False)

    def checkpoint_callbacks(self, monitor: tuple[str, str]) -> list[Callback]:
        """Return the callbacks that save best.ckpt and last.ckpt.

        last.ckpt has its own callbacks, because as a side effect of best.ckpt it would be written only when the metric
        improves.
        """

        def saving(path: Path, **when: Any) -> ModelCheckpoint:
            return _MovableCheckpoint(path.parent, path.stem, enable_version_counter=False, **when)

        return [
            saving(self.best, monitor=monitor[0], mode=monitor[1], save_weights_only=True),
            saving(self.last, save_on_train_epoch_end=True),
            saving(self.last, train_time_interval=timedelta(minutes=15)),
        ]

    def refuse_another_run(self, config: str, with_defaults: Callable[[dict[str, object]], str]) -> None:
        """Raise a `UserError` unless the folder is new, or holds a resumable run of the same model, data and seed.

        `with_defaults` returns a stored config as YAML, with the defaults of the arguments that it lacks.
        """
        # Under SLURM, Lightning would resume from any such file.
        require(not any(self.root.glob("hpc_ckpt_*")), f"{self.root} holds another program's hpc_ckpt. {_WAY_OUT}")
        if not self.config.exists():
            require(not any(self.best.parent.glob("*.ckpt")), f"{self.root} holds another run. {_WAY_OUT}")
            return
        if stored := self.config.read_bytes().strip():
            self._refuse_another_config(stored, config, with_defaults)
        else:
            log.warning("%s is empty, so the seed and the --data flags cannot be compared with the run's.", self.config)
        require(
            self.last.exists() or self.unfinished.exists() or not self.best.exists(),
            f"{self.root} holds a run that cannot go on without {self.last.name}. {_WAY_OUT}",
        )

    def _refuse_another_config(
        self, stored: bytes, config: str, with_defaults: Callable[[dict[str, object]], str]
    ) -> None:
        try:
            loaded = yaml.safe_load(stored)
            before = _identifying_settings(
                with_defaults({part: loaded[part] for part in ("seed_everything", "model", "data")})
            )
        except (yaml.YAMLError, KeyError, TypeError, ArgumentError):
            raise UserError(f"{self.config} is not a training run's, and would be overwritten. {_WAY_OUT}") from None
        now = _identifying_settings(config)
        changed = [f"{key} was {value}" for key, value in before.items() if now.get(key) != value]
        require(not changed, f"{self.root} holds another run ({listed(changed, 3)}). {_WAY_OUT}")


def _identifying_settings(text: str) -> dict[str, object]:
    """Return the settings in a YAML config that must stay the same when a run is resumed."""
    config = yaml.safe_load(text)
    identity = {"seed_everything": config["seed_everything"]}
    for part in ("model", "data"):
        identity[part] = config[part]["class_path"]
        identity |= {f"{part}.{name}": value for name, value in config[part]["init_args"].items()}
    return {key: value for key, value in identity.items() if key not in _MAY_CHANGE}
