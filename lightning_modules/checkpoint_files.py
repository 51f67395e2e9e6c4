"""Functions that read files of weights, check that they are intact, and never run code from them."""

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
CHECKPOINT_KEY = "counterfoil"
"""The key under which a checkpoint describes its model."""

_USE_A_CHECKPOINT = "Use a checkpoints/best.ckpt that train.py wrote."
_USE_A_FUNCTION = (
    "To use another model as the classifier or the judge, load it in a file.py, "
    "and give file.py:name of a function that returns its probabilities."
)
_SIGNATURES = {
    rb"CBM1": "a CatBoost model",
    rb"\x89HDF\r\n": "an HDF5 file, as Keras saves its models",
    rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]": "an ONNX model",  # A version, then the next field's tag.
    rb".{4}TFL3": "a TensorFlow Lite model",
    rb'.{4}\x00{4}\{"': "a safetensors file",
}
"""Other model formats, each under a pattern for the first bytes of its files."""
_ARCHIVE_MEMBERS = {
    "constants.pkl": "a TorchScript model",
    "model.weights.h5": "a Keras model",
    "archive_format": "a torch.export program",
}
"""Other model formats that are zip archives, each under the name of a file that it contains."""


def refuse_damaged(path: str | os.PathLike[str]) -> None:
    """Raise a `UserError` if a zip archive does not match its checksums. Files of other formats pass.

    torch saves zip archives, but does not check their checksums when it loads them.
    """
    if not zipfile.is_zipfile(path):
        return
    try:
        with zipfile.ZipFile(path) as archive:
            has_checksums = any(entry.CRC for entry in archive.infolist())  # torch can be told to leave them out.
            intact = not has_checksums or archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError):
        intact = False
    require(intact, f"{path} is damaged: its content does not match its checksums. Copy it again from the original.")


def _archive_format(path: Path) -> str | None:
    """Return the kind of model that a zip archive holds, or None for `torch.save`'s archives and any other file."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        names = {name.rpartition("/")[2] for name in archive.namelist()}
    return next((format_name for name, format_name in _ARCHIVE_MEMBERS.items() if name in names), None)


def _why_unreadable(file: Path, error: Exception) -> str:
    """Return the end of a sentence that says why `torch.load` refused the file with this error."""
    with file.open("rb") as opened:
        start = opened.read(16)
    for signature, format_name in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            return f"is {format_name}, not a checkpoint"
    if pickled := re.search(r"GLOBAL ([\w.]+)", str(error)):
        content = "a YOLO model" if pickled[1].startswith(("ultralytics.", "models.yolo.")) else "a Python object"
        return f"holds more than weights: {content} ({pickled[1]}), whose pickle would run code as it loads"
    return "is not a checkpoint, or is damaged"


def read_weights_file(path: str | os.PathLike[str], way_out: str = _USE_A_FUNCTION) -> Any:
    """Return what `torch.save` wrote to a file. The error for a file of another format ends with `way_out`."""
    file = existing_path(path)
    require(file and file.is_file(), f"There is no checkpoint {path}. A run leaves its own in checkpoints/best.ckpt.")
    assert file is not None
    refuse_damaged(file)
    if format_name := _archive_format(file):
        raise UserError(f"{file} is {format_name}, not a checkpoint. {way_out}")
    try:
        return torch.load(file, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:  # Foreign bytes fail in the unpickler in many ways.
        raise UserError(f"{file} {_why_unreadable(file, error)}. {way_out}") from None


def is_checkpoint_path(source: object) -> bool:
    """Return whether a source is the path of a checkpoint, and not a transformers folder, a Hub id or an object."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = existing_path(source)
    return bool(path and path.is_file()) or Path(source).suffix == ".ckpt"


def read_checkpoint(path: str | os.PathLike[str], kind: str | None = None, *other_kinds: str) -> dict[str, Any]:
    """Return the content of a checkpoint that train.py wrote. If kinds are given, it must be of one of them."""
    way_out = f"{_USE_A_CHECKPOINT} {_USE_A_FUNCTION}" if kind and kind.endswith("_classifier") else _USE_A_CHECKPOINT
    checkpoint = read_weights_file(path, way_out)
    require(
        isinstance(checkpoint, dict) and CHECKPOINT_KEY in checkpoint,
        f"{path} is not a Counterfoil checkpoint. {way_out}",
    )
    description = checkpoint[CHECKPOINT_KEY]
    require(
        description["format"] <= FORMAT,
        f"{path} has checkpoint format {description['format']}, and this version reads up to {FORMAT}. "
        "Upgrade Counterfoil.",
    )
    require(
        kind is None or description["kind"] in (kind, *other_kinds),
        f"{path} is a checkpoint of the kind {description['kind']}, where {kind} is needed. "
        f"Train one with configs/{kind}.yaml.",
    )
    return checkpoint
