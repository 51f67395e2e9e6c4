import json
import os
import signal
from pathlib import Path

import pytest
import torch
from pytorch_lightning import Callback

from lightning_modules.training.cli import MODULES
from tests import tiny
from tests.cluster.processes import fake_scontrol, launch, srun, succeed
from tests.commands import fit, fit_arguments, refusal


class Witness(Callback):
    """Writes down what each process ends with, and sends it the signal that SIGNAL_AT names."""

    def on_train_start(self, trainer, module):
        self.seen = {"first_step": trainer.global_step}

    def on_train_batch_start(self, trainer, module, batch, index):
        self.seen.setdefault("draw", torch.rand(1).item())
        self.signal_at(trainer, str(trainer.global_step))

    def on_train_epoch_end(self, trainer, module):
        self.signal_at(trainer, "epoch")

    def signal_at(self, trainer, moment):
        name, _, when = os.environ.get("SIGNAL_AT", "").partition(" ")
        if when == moment and trainer.global_rank == trainer.world_size - 1:
            os.kill(os.getpid(), getattr(signal, name))

    def on_train_end(self, trainer, module):
        weights = sum(one.double().sum().item() for one in module.parameters())
        self.write(trainer, self.seen | {"weights": weights, "steps": trainer.global_step})

    def on_test_end(self, trainer, module):
        self.write(trainer, {name: value.item() for name, value in trainer.callback_metrics.items()})

    def write(self, trainer, content):
        Path(trainer.default_root_dir, f"{trainer.global_rank}.json").write_text(json.dumps(content))


WITNESS = ["--trainer.callbacks+", f"{__name__}.Witness"]


def witnessed(folder, rank=0):
    return json.loads((folder / f"{rank}.json").read_text())


@pytest.fixture
def arguments(tmp_path, encoder, reviews, digit_models):
    def arguments(kind, *more):
        text = kind in ("text_classifier", "mask_lm", "conditional_mask_lm")
        model = ["--model.pretrained", encoder] if text else ["--model.vae", digit_models["vae"]] * (kind == "c2c_vae")
        brief = ["--trainer.max_epochs", 2, "--trainer.limit_train_batches", 4]
        source = reviews if text else "wine" if kind.startswith("table") else "digits"
        return fit_arguments(kind, source, tmp_path, *model, *brief, *WITNESS, *more)

    return arguments


@pytest.mark.parametrize("kind", MODULES)
def test_two_processes_train_one_model_with_draws_of_their_own(kind, arguments, tmp_path):
    layout = ["--trainer.devices", 2, "--trainer.precision", "bf16-mixed"]
    shown = succeed("train", *arguments(kind, *layout), size=2)
    first, second = witnessed(tmp_path), witnessed(tmp_path, 1)
    assert first["weights"] == second["weights"]
    assert first["draw"] != second["draw"]
    assert "The model is in" in shown
    assert len(list((tmp_path / "tensorboard").glob("events.*"))) == 1
    assert {weights.dtype for weights in MODULES[kind].load(tmp_path / "checkpoints/best.ckpt").parameters()} == {
        torch.float32
    }


@pytest.mark.parametrize("kind", ["text", "image"])
def test_test_metrics_on_an_odd_number_of_rows_equal_those_of_one_process(kind, checkpoint, digit_models, tmp_path):
    rows = [*tiny.reviews(32, seed=3), ("great film", "negative")]  # The shards differ in their number of batches too.
    model, source = (checkpoint, tiny.write_csv(tmp_path / "odd.csv", rows))
    if kind == "image":
        model, source = digit_models["cnn"], "digits"  # 359 test images
    command = ["train", "test", "--ckpt_path", model, "--data.source", source, "--trainer.accelerator=cpu", *WITNESS]
    succeed(*command, "--trainer.default_root_dir", tmp_path)
    alone = witnessed(tmp_path)
    succeed(*command, "--trainer.default_root_dir", tmp_path, "--trainer.num_nodes", 2, size=2, nodes=2, launcher=srun)
    assert witnessed(tmp_path) == pytest.approx(alone, abs=1e-6)
    assert {*alone} == {"test/accuracy", "test/f1", "test/loss"}


@pytest.mark.parametrize(("moment", "resumed_at"), [("epoch", 0), ("6", 4)], ids=["before last.ckpt", "after it"])
def test_training_goes_on_after_sigkill(arguments, tmp_path, moment, resumed_at):
    command = arguments("text_classifier", "--trainer.val_check_interval", 2)
    assert launch("train", *command, SIGNAL_AT=f"SIGKILL {moment}")[0].status == -signal.SIGKILL
    assert (tmp_path / "checkpoints/best.ckpt").exists()
    succeed("train", *command)
    assert (witnessed(tmp_path)["first_step"], witnessed(tmp_path)["steps"]) == (resumed_at, 8)


@pytest.mark.parametrize(("name", "step"), [("SIGUSR1", 1), ("SIGTERM", 3)])
def test_a_signal_to_one_process_saves_the_step_and_only_sigusr1_requeues(arguments, tmp_path, name, step):
    path, requeued = fake_scontrol(tmp_path)
    command = arguments("vae", "--trainer.devices", 2)
    ended = launch("train", *command, size=2, launcher=srun, SIGNAL_AT=f"{name} {step}", PATH=path)
    assert [one.status for one in ended] == [128 + getattr(signal, name)] * 2
    assert (requeued.read_text() if requeued.exists() else None) == {"SIGUSR1": "requeue 77\n", "SIGTERM": None}[name]
    succeed("train", *command, size=2, launcher=srun)
    assert step < witnessed(tmp_path)["first_step"] <= 4  # Within a second, or at the epoch's end.
    assert witnessed(tmp_path)["steps"] == 8


def test_a_full_disk_leaves_the_last_checkpoint_whole(arguments, tmp_path):
    launch("train", *arguments("vae"), SIGNAL_AT="SIGKILL 5")
    (ended,) = launch("train", *arguments("vae"), file_limit=100_000)
    assert (ended.status, "disk is full" in ended.output) == (2, True)
    succeed("train", *arguments("vae"))
    assert witnessed(tmp_path)["first_step"] == 4


def test_flags_that_do_not_match_the_launch_are_refused(arguments):
    for ended in launch("train", *arguments("vae"), size=2):
        assert (ended.status, "2 processes were started" in ended.output) == (2, True)


@pytest.mark.parametrize("more", [[], ["--trainer.max_steps", 1]], ids=["validated", "never validated"])
def test_forked_processes_leave_a_model_and_say_how_to_use_it(arguments, tmp_path, more):
    command = arguments("image_classifier", "--trainer.devices", 2, "--trainer.strategy", "ddp_fork", *more)
    assert "explain.py image --classifier" in succeed("train", *command, launcher=lambda *_: {})
    assert MODULES["image_classifier"].load(tmp_path / "checkpoints/best.ckpt").classes == list("0123456789")


def test_a_strategy_that_pickles_the_run_is_refused(tmp_path, capsys):
    layout = ["--trainer.devices", 2, "--trainer.strategy", "ddp_spawn"]
    assert "Use ddp." in refusal(capsys, fit, "vae", "digits", tmp_path, *layout)


def test_another_programs_slurm_checkpoint_is_never_resumed(tmp_path, capsys):
    (tmp_path / "hpc_ckpt_1.ckpt").touch()
    assert "hpc_ckpt" in refusal(capsys, fit, "vae", "digits", tmp_path)
