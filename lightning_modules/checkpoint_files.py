"""Files of weights, read whole and without running any code from them."""

import os
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import torch

from datamodules.files.folders import existing_path
from datamodules.messages import UserError, require

FORMAT = 1
KEY = "counterfoil"

_USE_OURS = "Use a checkpoints/best.ckpt that train.py wrote."
_USE_A_FUNCTION = (
    "To use another model as the classifier or the judge, load it in a file.py, "
    "and give file.py:name of a function that returns its probabilities."
)
_SIGNATURES = {
    rb"CBM1": "a CatBoost model",
    rb"\x89HDF\r\n": "an HDF5 file, as Keras saves its models",
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]": "an ONNX model",  # Its version, and the next field's tag.
    rb".{4}TFL3": "a TensorFlow Lite model",
    rb'.{4}\x00{4}\{"': "a safetensors file",
}
"""Formats by the first bytes of their files."""
_ARCHIVE_MEMBERS = {
    "constants.pkl": "a TorchScript model",
    "model.weights.h5": "a Keras model",
    "archive_format": "a torch.export program",
}
"""Formats that are zip archives, by a file in them."""


def refuse_damaged(path: str | os.PathLike[str]) -> None:
    """torch saves zip archives, but does not check their checksums when it loads them. Other files pass."""
    if not zipfile.is_zipfile(path):
        return
    try:
        with zipfile.ZipFile(path) as archive:
            has_checksums = any(entry.CRC for entry in archive.infolist())  # torch can be told to leave them out.
            whole = not has_checksums or archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError):
        whole = False
    require(whole, f"{path} is damaged: its content does not match its checksums. Copy it again from the original.")


def _archive_format(path: Path) -> str | None:
    """What kind of model a zip archive holds, unless `torch.save` wrote it. None for any other file."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        names = {name.rpartition("/")[2] for name in archive.namelist()}
    return next((found for name, found in _ARCHIVE_MEMBERS.items() if name in names), None)


def _why_unreadable(file: Path, error: Exception) -> str:
    """The end of a sentence about a file that `torch.load` refused with this error."""
    with file.open("rb") as opened:
        start = opened.read(16)
    for signature, found in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return f"is {found}, not a checkpoint"
    if pickled := re.search(r"GLOBAL ([\w.]+)", str(error)):
        what = "a YOLO model" if pickled[1].startswith(("ultralytics.", "models.yolo.")) else "a Python object"
        return f"holds more than weights: {what} ({pickled[1]}), whose pickle would run code as it loads"
    return "is not a checkpoint, or is damaged"


def read_weights_file(path: str | os.PathLike[str], way_out: str = _USE_A_FUNCTION) -> Any:
    """What `torch.save` wrote. The message about a file of another format ends with `way_out`."""
    file = existing_path(path)
    require(file and file.is_file(), f"There is no checkpoint {path}. A run leaves its own in checkpoints/best.ckpt.")
    assert file is not None
    refuse_damaged(file)
    if found := _archive_format(file):
        raise UserError(f"{file} is {found}, not a checkpoint. {way_out}")
    try:
        return torch.load(file, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:  # Foreign bytes fail in the unpickler in many ways.
        raise UserError(f"{file} {_why_unreadable(file, error)}. {way_out}") from None


def names_a_checkpoint(source: object) -> bool:
    """As opposed to a transformers folder or a Hub id."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = existing_path(source)
    return bool(path and path.is_file()) or Path(source).suffix == ".ckpt"


def read_checkpoint(path: str | os.PathLike[str], kind: str | None = None, *other_kinds: str) -> dict[str, Any]:
    way_out = f"{_USE_OURS} {_USE_A_FUNCTION}" if kind and kind.endswith("_classifier") else _USE_OURS
    checkpoint = read_weights_file(path, way_out)
    require(isinstance(checkpoint, dict) and KEY in checkpoint, f"{path} is not a Counterfoil checkpoint. {way_out}")
    found = checkpoint[KEY]
    require(
        found["format"] <= FORMAT,
        f"{path} has checkpoint format {found['format']}, and this version reads up to {FORMAT}. Upgrade Counterfoil.",
    )
    require(
        kind is None or found["kind"] in (kind, *other_kinds),
        f"{path} is a checkpoint of the kind {found['kind']}, where {kind} is needed. "
        f"Train one with configs/{kind}.yaml.",
    )
    return checkpoint
