"""The training command: a LightningCLI that keeps each run in a folder of its own."""

import logging
import os
import sys
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.plugins import CheckpointIO, ClusterEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from datamodules.base import SplitDataModule
from datamodules.messages import (
    UserError,
    command_line_messages,
    first_line,
    leave_notices_to_the_first_process,
    listed,
    log,
    require,
)
from lightning_modules.c2c_vae import C2CVAE
from lightning_modules.checkpoint_files import CHECKPOINT_KEY, read_checkpoint
from lightning_modules.checkpoints import SelfContainedModule
from lightning_modules.conditional_mask_lm import ConditionalMaskLM
from lightning_modules.gan import GAN
from lightning_modules.image_classifier import ImageClassifier
from lightning_modules.mask_lm import MaskLM
from lightning_modules.pretrained import quiet_transformers
from lightning_modules.table_classifier import TableClassifier
from lightning_modules.table_vae import TableVAE
from lightning_modules.text_classifier import TextClassifier
from lightning_modules.training.arguments import (
    checkpoint_without_config,
    class_flags,
    with_configs_located,
    with_lists_gathered,
)
from lightning_modules.training.callbacks import (
    AtomicCheckpointIO,
    LogEpochSummary,
    PrintNextCommand,
    SaveConfig,
    SaveOnStopSignal,
)
from lightning_modules.training.cluster import StopSignal, check_launch, environment_plugins
from lightning_modules.training.run_folder import RunFolder
from lightning_modules.training.shared_files import locked
from lightning_modules.vae import VAE

MODULES: dict[str, type[SelfContainedModule]] = {
    module.kind: module
    for module in (
        TextClassifier,
        MaskLM,
        ConditionalMaskLM,
        ImageClassifier,
        VAE,
        C2CVAE,
        GAN,
        TableClassifier,
        TableVAE,
    )
}
_NEEDLESS_WARNINGS = (
    "does not have many workers",
    "exists and is not empty",
    "LeafSpec",
    "than the logging interval",
    "in eval mode at the start",
    "`srun` command is available",
    "sync_dist=True",
    "not supported by the model summary",
    "Using `DistributedSampler` with the dataloaders",
)


class TrainingCommand(LightningCLI):
    """The command line of train.py. It sets up the run folder, and restores the model if there is a checkpoint."""

    model: SelfContainedModule
    stop: StopSignal

    @staticmethod
    def subcommands() -> dict[str, set[str]]:
        return {name: skipped for name, skipped in LightningCLI.subcommands().items() if name != "predict"}

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.stop = StopSignal()
        self.config = parser.parse_args(_with_checkpoint_classes(with_lists_gathered(with_configs_located(args))))

    def _parse_ckpt_path(self) -> None:
        """Do nothing, because Lightning would let a checkpoint's hyperparameters silently override the flags."""

    def instantiate_classes(self) -> None:
        try:
            super().instantiate_classes()
        except ValueError as error:  # The parser wraps what a constructor raises in a report on types.
            raise (error.__cause__ if isinstance(error.__cause__, UserError) else error) from None

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        data_class = self.model.data_class
        require(
            isinstance(self.datamodule, data_class),
            f"A {self.model.kind} needs --data {data_class.__name__} and --data.source. "
            f"Start from configs/{self.model.kind}.yaml.",
        )
        settings = self._get(self.config_init, "trainer")
        self.folder = RunFolder(settings.default_root_dir or Path("runs", self.model.kind))
        overrides: dict[str, Any] = {"default_root_dir": self.folder.root}
        fitting = self.subcommand == "fit"
        loggers = [] if isinstance(settings.logger, bool) else _as_list(settings.logger)
        if settings.logger is not False and not any(isinstance(logger, TensorBoardLogger) for logger in loggers):
            # `validate` and `test` add their metrics to a run's events if they can, but start no run folder.
            logs = fitting or (self._checkpoint_is_in_run_folder() and os.access(self.folder.root, os.W_OK))
            overrides["logger"] = [*([self.folder.logger()] if logs else []), *loggers] or False
        if fitting:
            config = self._parser("fit").dump(self.config["fit"], skip_none=False)
            self.folder.refuse_another_run(config, self._with_defaults)
            overrides["callbacks"] = [*_as_list(settings.callbacks), SaveConfig(self.folder, config), LogEpochSummary()]
            overrides["callbacks"].append(PrintNextCommand(self.folder))
            if settings.enable_checkpointing is not False:
                overrides["callbacks"] += self.folder.checkpoint_callbacks(self.model.monitor)
                overrides["callbacks"].append(SaveOnStopSignal(self.stop, self.folder.last))
        overrides["plugins"] = _as_list(settings.plugins)
        for kind, plugins in ((CheckpointIO, [AtomicCheckpointIO()]), (ClusterEnvironment, environment_plugins())):
            if not any(isinstance(given, kind) for given in overrides["plugins"]):
                overrides["plugins"] += plugins
        try:
            trainer = super().instantiate_trainer(**overrides, **kwargs)
        except (MisconfigurationException, ValueError, RuntimeError) as error:
            raise UserError(f"The --trainer settings cannot be used: {first_line(error)}") from None
        require(
            getattr(trainer.strategy, "_start_method", None) not in ("spawn", "forkserver"),
            "This --trainer.strategy pickles the loaded data for its processes, which cannot be done. Use ddp.",
        )
        check_launch(trainer.num_devices, trainer.num_nodes, "--trainer.")
        leave_notices_to_the_first_process(trainer.global_rank)
        return trainer

    def _with_defaults(self, stored: dict[str, object]) -> str:
        parser = self._parser("fit")
        parser.exit_on_error = False
        return parser.dump(parser.parse_object(stored), skip_none=False)

    def _checkpoint_path(self) -> Path | None:
        given = self._get(self.config, "ckpt_path")
        if given is None and self.subcommand == "fit":
            return self.folder.last if self.folder.last.exists() else None
        return {"None": self.folder.best, "best": self.folder.best, "last": self.folder.last}.get(
            str(given), Path(str(given))
        )

    def _checkpoint_is_in_run_folder(self) -> bool:
        path = self._checkpoint_path()
        return path is not None and path.exists() and path.resolve().parent == self.folder.best.resolve().parent

    def _restore(self) -> Path | None:
        """Rebuild the model from the checkpoint in use and return its path, or return None if there is none."""
        path = self._checkpoint_path()
        if path is None:
            self.model.prepare_for_new_model(self.datamodule)
            return None
        checkpoint = read_checkpoint(path, self.model.kind)
        if self.subcommand == "fit":
            require("optimizer_states" in checkpoint, f"{path} holds weights alone. Resume from the run's last.ckpt.")
            require(
                self._checkpoint_is_in_run_folder() or not self.folder.last.exists(),
                f"{self.folder.root} holds another run than {path}'s. Choose another --trainer.default_root_dir.",
            )
            stored = type(self.model)(**checkpoint["hyper_parameters"]).hparams  # This adds newer arguments' defaults.
            changed = [f"--model.{key} {value}" for key, value in stored.items() if self.model.hparams[key] != value]
            require(not changed, f"{path} was trained with {listed(changed)}. Resume with the same, or start anew.")
            log.info("Resuming from %s.", path)
        self.model.on_load_checkpoint(checkpoint)
        self.model.prepare_for_restored_model(self.datamodule)
        return path

    def _prepare_subcommand_kwargs(self, subcommand: str) -> dict[str, Any]:
        path = self._restore()
        if self.trainer.is_global_zero:  # It downloads what is missing. The other processes read after it joins them.
            self.datamodule.setup(subcommand)
        return super()._prepare_subcommand_kwargs(subcommand) | {"ckpt_path": path, "weights_only": True}

    def fit(self, **kwargs: Any) -> None:
        first = self.trainer.is_global_zero
        with locked(self.folder.root, "--trainer.default_root_dir") if first else nullcontext(), self.stop.watched():
            self.trainer.fit(**kwargs)


def _as_list(given: object) -> list[object]:
    return [*given] if isinstance(given, list) else [] if given is None else [given]


def _with_checkpoint_classes(arguments: list[str]) -> list[str]:
    """Add the model and the data module of the checkpoint in `--ckpt_path` to arguments that name no config."""
    if (path := checkpoint_without_config(arguments)) is None:
        return arguments
    checkpoint = read_checkpoint(path)
    module = MODULES[checkpoint[CHECKPOINT_KEY]["kind"]]
    classes = class_flags(module, checkpoint["hyper_parameters"], module.data_class_of(checkpoint[CHECKPOINT_KEY]))
    return [arguments[0], *classes, *arguments[1:]]


def main(arguments: list[str] | None = None) -> None:
    quiet_transformers()
    # Hide Lightning's advertisements, and its advice on settings that this command has chosen.
    logging.getLogger("pytorch_lightning.utilities.rank_zero").addFilter(lambda line: "Tip:" not in line.getMessage())
    with command_line_messages(), warnings.catch_warnings():
        for advice in _NEEDLESS_WARNINGS:
            warnings.filterwarnings("ignore", f".*{advice}")
        TrainingCommand(
            SelfContainedModule,
            SplitDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            args=sys.argv[1:] if arguments is None else arguments,
            seed_everything_default=0,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )
