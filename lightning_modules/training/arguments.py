"""Functions that complete and rewrite the training command's arguments before the parser reads them."""

import argparse
import json
from dataclasses import fields
from itertools import takewhile
from pathlib import Path

import yaml

from datamodules.files.folders import existing_path
from datamodules.messages import require
from datamodules.tabular.format import FeatureFormat
from lightning_modules.training.run_folder import RunFolder

_CONFIG_FLAGS = ("--config", "-c")


def with_configs_located(arguments: list[str]) -> list[str]:
    """Return the arguments with the path of each config resolved.

    A run's config.yaml also sets the run folder to the folder that it lies in now, unless a later flag names another.
    """
    located, rest = [], iter(arguments)
    for argument in rest:
        flag, equals, value = argument.partition("=")
        if flag not in _CONFIG_FLAGS or not (value := value if equals else next(rest, "")):
            located.append(argument)
            continue
        path = existing_path(value) or _packaged_config(value)
        located += [flag, str(path or value)]
        if path and path.is_file():
            require(path.read_bytes().strip(), f"{path} is empty. Give the flags, or a config from configs/.")
            folder = RunFolder(path.parent)
            if path.name == folder.config.name and (folder.best.parent.is_dir() or folder.unfinished.exists()):
                located += ["--trainer.default_root_dir", str(folder.root)]
    return located


def _packaged_config(name: str) -> Path | None:
    """Return the config that an installed copy carries in this package, so that configs/ paths work in any folder."""
    return existing_path(Path(__file__).parents[1] / name) if name.startswith("configs/") else None


def checkpoint_without_config(arguments: list[str]) -> str | None:
    """Return the path in `--ckpt_path` if the command names no config or model, and otherwise None."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--ckpt_path")
    parser.add_argument(*_CONFIG_FLAGS, "--model")
    parser.add_argument("--help", "-h", action="store_true")
    flags, _ = parser.parse_known_args(arguments)
    return None if flags.config or flags.help or flags.ckpt_path in ("best", "last") else flags.ckpt_path


def class_flags(module: type, hyperparameters: dict[str, object], data: type) -> list[str]:
    """Return the `--model` and `--data` arguments that select these classes and hyperparameters."""
    model = {"class_path": f"{module.__module__}.{module.__name__}", "init_args": hyperparameters}
    return [f"--model={yaml.safe_dump(model)}", f"--data={data.__module__}.{data.__name__}"]


_LIST_FLAGS = {f"--data.{field.name}" for field in fields(FeatureFormat) if field.default == ()}


def with_lists_gathered(arguments: list[str]) -> list[str]:
    """Rewrite `--data.missing ? NA` as `--data.missing '["?", "NA"]'`. A list in brackets stays as it is."""
    gathered, rest = [], list(arguments)
    while rest:
        gathered.append(argument := rest.pop(0))
        flag, equals, value = argument.partition("=")
        if flag in _LIST_FLAGS:
            more = list(takewhile(lambda word: not word.startswith("--"), rest))
            names, rest = [value] * bool(equals) + more, rest[len(more) :]
            gathered[-1:] = [flag, names[0] if len(names) == 1 and names[0].startswith("[") else json.dumps(names)]
    return gathered
