"""MNIST and the models trained on it, for the image benchmarks."""

import argparse
from pathlib import Path
from typing import Any

import torch
from torchvision.datasets import MNIST

from benchmarks.measuring import CHECKOUT, run_script
from explainers import CVC


def trained(kind: str, folder: Path, *flags: object) -> Path:
    """The checkpoint of a shipped config. An unfinished run is resumed, and a finished one costs only its loading."""
    config = CHECKOUT / "configs" / f"{kind}.yaml"
    run_script("train.py", "fit", "--config", config, "--trainer.default_root_dir", folder, *flags)
    return folder / "checkpoints" / "best.ckpt"


def mnist_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--root", default="data", help="Where MNIST is, or is downloaded to.")
    parser.add_argument("--runs", type=Path, default=Path("runs/mnist"), help="Where the models are trained.")
    return parser


class Mnist:
    def __init__(self, root: str, runs: Path) -> None:
        self.root, self.runs = root, runs
        self.checkpoints: dict[str, Path] = {}

    def split(self, train: bool) -> tuple[torch.Tensor, torch.Tensor]:
        """(images, 1, 28, 28) bytes, and their labels."""
        data = MNIST(self.root, train=train, download=True)
        return data.data[:, None], data.targets

    def checkpoint(self, name: str) -> Path:
        """Of cnn, mlp, vae, c2c_vae or gan."""
        if name not in self.checkpoints:
            kind, flags = ("image_classifier", ["--model.architecture", name]) if name in ("cnn", "mlp") else (name, [])
            flags += ["--model.vae", str(self.checkpoint("vae"))] if name == "c2c_vae" else []
            source = ["--data.source", "MNIST", "--data.root", self.root]
            self.checkpoints[name] = trained(kind, self.runs / name, *source, *flags)
        return self.checkpoints[name]

    def explainer(self, method: str = "cvc", **settings: Any) -> CVC:
        model: dict[str, Any] = {name: self.checkpoint(name) for name in ["gan" if method == "piece" else "c2c_vae"]}
        return CVC.load(self.checkpoint("cnn"), method=method, train_data="MNIST", root=self.root, **model, **settings)
