"""A sound model file that cannot be loaded is named by its format."""

import sys
import zipfile
from types import ModuleType

import pandas as pd
import pytest
import torch
from torch import nn

from explainers import CVC, TIGTEC, TableCVC, UserError
from lightning_modules.vae import VAE

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

LOADERS = {
    "text": TIGTEC.load,
    "image": lambda path: CVC.load(path, method="nearest", train_data="digits"),
    "table": lambda path: TableCVC.load(path, pd.DataFrame({"x": [1.5, 2.5, 3.5]})),
}


def keras_archive(path):
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("metadata.json", "config.json", "model.weights.h5"):
            archive.writestr(name, "{}")


def yolo(path):
    """Its checkpoints pickle the whole model, by a class of the library's."""
    tasks = ModuleType("ultralytics.nn.tasks")
    tasks.ClassificationModel = type("ClassificationModel", (nn.Module,), {"__module__": tasks.__name__})
    with pytest.MonkeyPatch.context() as patch:
        for name in ("ultralytics", tasks.__name__):
            patch.setitem(sys.modules, name, tasks)
        torch.save({"epoch": -1, "model": tasks.ClassificationModel()}, path)


FILES = {
    "model.cbm": ("CatBoost", lambda path: path.write_bytes(b"CBM1" + bytes(60))),
    "model.h5": ("Keras", lambda path: path.write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(60))),
    "model.keras": ("Keras", keras_archive),
    "best.pt": ("YOLO", yolo),
    "whole.pt": ("torch.nn.modules.linear.Linear", lambda path: torch.save(nn.Linear(1, 2), path)),
    "script.ckpt": ("TorchScript", lambda path: torch.jit.script(nn.Linear(1, 2)).save(path)),
    "exported.bin": ("ONNX", lambda path: torch.onnx.export(nn.Linear(1, 2), (torch.zeros(1, 1),), path, dynamo=False)),
}


@pytest.mark.parametrize("kind", LOADERS)
@pytest.mark.parametrize("name", FILES)
def test_the_format_and_the_way_out_are_named(tmp_path_factory, name, kind):
    path, (named, write) = tmp_path_factory.mktemp("saved") / name, FILES[name]
    write(path)
    with pytest.raises(UserError, match=rf"{named}.*give file\.py:name of a function") as refusal:
        LOADERS[kind](path)
    assert "damaged" not in str(refusal.value)


def test_no_function_is_suggested_in_place_of_a_vae(tmp_path):
    keras_archive(tmp_path / "vae.keras")
    with pytest.raises(UserError, match=r"is a Keras model, not a checkpoint\. Use a .* that train\.py wrote\.$"):
        VAE.load(tmp_path / "vae.keras")


def test_a_checkpoint_that_was_cut_short_is_still_called_damaged(tmp_path):
    torch.save(nn.Linear(20, 20).state_dict(), path := tmp_path / "cut.ckpt")
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(UserError, match="damaged"):
        VAE.load(path)
