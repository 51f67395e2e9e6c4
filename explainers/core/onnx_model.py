"""An ONNX export, run by ONNX Runtime."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from datamodules.files.folders import existing_path
from datamodules.messages import UserError, first_line, log, require
from explainers.core.plugins import import_extra
from explainers.core.runtime.hardware import Hardware

_WEIGHTS_FOR_TORCH = ("model*.safetensors", "pytorch_model*.bin")
_NUMPY_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64", "tensor(string)": "object"}


def onnx_file(source: str | Path) -> Path | None:
    """The ONNX file that the source names, or the one in its folder if that has no other weights. Otherwise None."""
    if str(source).lower().endswith(".onnx"):
        return existing_path(source) or Path(source)
    folder = existing_path(source)
    if folder is None or not folder.is_dir() or any(any(folder.glob(name)) for name in _WEIGHTS_FOR_TORCH):
        return None
    files = sorted([*folder.glob("*.onnx"), *folder.glob("onnx/*.onnx")], key=lambda file: file.name != "model.onnx")
    require(
        len(files) <= 1 or files[0].name == "model.onnx", f"{source} has {len(files)} ONNX files. Name one of them."
    )
    return files[0] if files else None


def _providers(installed: list[str], hardware: Hardware) -> list[object]:
    """ONNX Runtime's execution providers for the device, the preferred one first."""
    if hardware.device.type != "cuda":
        return ["CPUExecutionProvider"]
    if "CUDAExecutionProvider" not in installed:
        log.info("The ONNX model runs on the CPU. To run it on the GPU, install onnxruntime-gpu.")
        return ["CPUExecutionProvider"]
    options = {"device_id": torch.cuda.current_device(), "use_tf32": 0}
    return [("CUDAExecutionProvider", options), "CPUExecutionProvider"]


class OnnxModel:
    """An ONNX model as a function from named input arrays to named outputs."""

    def __init__(self, path: Path, flag: str, hardware: Hardware) -> None:
        require(path.is_file(), f"{flag} {path} does not exist. Check the path.")
        runtime = import_extra("onnxruntime", "onnx", "An ONNX model")
        settings = runtime.SessionOptions()
        settings.intra_op_num_threads = torch.get_num_threads()
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")  # torch needs the same cores.
        providers = _providers(runtime.get_available_providers(), hardware)
        try:
            self._session = runtime.InferenceSession(path, settings, providers=providers)
        except Exception as error:  # The runtime's errors share no base class.
            raise UserError(f"{flag} {path} is no ONNX model that loads ({first_line(error)}).") from None
        inputs = self._session.get_inputs()
        self.shapes = {node.name: [size if isinstance(size, int) else None for size in node.shape] for node in inputs}
        """The shape of each input, with None for a size that may vary."""
        self.types = {node.name: _NUMPY_TYPES.get(node.type, node.type[len("tensor(") : -1]) for node in inputs}
        self.outputs = {output.name: output.type for output in self._session.get_outputs()}
        """The type of each output."""
        self.folder = path.parent.parent if path.parent.name == "onnx" else path.parent
        """The folder in which to look for its config and its tokenizer or processor."""

    def __call__(self, inputs: Mapping[str, NDArray]) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(output) for name, output in self.run(inputs).items()}

    def run(self, inputs: Mapping[str, NDArray]) -> dict[str, NDArray]:
        """The model's outputs by name. A model exported for one batch size gets padded batches of that size."""
        count = len(next(iter(inputs.values())))
        size = next(iter(self.shapes.values()))[0] or count
        answers = []
        for start in range(0, count, size):
            rows = np.arange(start, start + size).clip(max=count - 1)
            batch = {name: inputs[name][rows].astype(dtype) for name, dtype in self.types.items()}
            answers.append(self._session.run(None, batch))
        return {
            name: np.concatenate([np.atleast_1d(part) for part in parts])[:count]
            for name, parts in zip(self.outputs, zip(*answers, strict=True), strict=True)
        }
