"""The two commands, run in this process as a user would type them."""

import json
from pathlib import Path

import pytest

from explainers.commands.main import main as explain_main
from lightning_modules.command import main as train_main

ROOT = Path(__file__).parent.parent


def explain(*arguments):
    explain_main([str(argument) for argument in arguments])


def train(*arguments):
    train_main([str(argument) for argument in arguments])


def fit_arguments(kind, source, folder, *more):
    quiet = ["--trainer.enable_progress_bar=false", "--trainer.enable_model_summary=false", "--trainer.accelerator=cpu"]
    config = ROOT / "configs" / f"{kind}.yaml"
    return ["fit", "--config", config, "--data.source", source, "--trainer.default_root_dir", folder, *quiet, *more]


def fit(kind, source, folder, *more):
    """Returns the best checkpoint."""
    train(*fit_arguments(kind, source, folder, *more))
    return Path(folder, "checkpoints", "best.ckpt")


def refusal(capsys, command, *arguments):
    """The message with which a command exits with status 2."""
    capsys.readouterr()
    with pytest.raises(SystemExit) as stop:
        command(*arguments)
    assert stop.value.code == 2
    message = capsys.readouterr().err
    assert "Traceback" not in message
    return message


def records(folder):
    return [json.loads(line) for line in Path(folder, "explanations.jsonl").read_bytes().splitlines()]


def events(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return EventAccumulator(str(Path(folder, "tensorboard"))).Reload()
