"""A simulated `cuda:0`, which computes on the CPU, raises where CUDA would, and counts the waits and the uploads.

A tensor is on the device if its storage carries a mark. The simulation sees what the thread that entered it calls from
Python. It says nothing about kernels, memory, NCCL or speed.
"""

import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cuda", 0)
_PROPERTIES = {"device": DEVICE, "is_cuda": True, "is_cpu": False}
_MOVES = {"to", "cpu", "cuda", "type_as"}
_READS_VALUES = {"item", "tolist", "equal", "allclose", "__bool__", "__int__", "__float__", "__index__", "__format__"}
_SHAPED_BY_VALUES = {"nonzero", "unique", "masked_select", "bincount", "__contains__"}
_FROM_HOST_DATA = {"tensor", "new_tensor", "as_tensor", "asarray"}
_ACROSS_DEVICES = {
    "copy_",
    "expand_as",
    "backward",
    "grad",
    "__set__",
    "__deepcopy__",
    "_has_compatible_shallow_copy_type",
}


def is_on_device(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and hasattr(tensor.untyped_storage(), "on_simulated_gpu")


def _tensors(nested: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


def _placed(result: Any, on_device: bool) -> Any:
    for tensor in _tensors(result) if on_device else ():
        if tensor.layout == torch.strided:
            tensor.untyped_storage().on_simulated_gpu = True  # type: ignore[attr-defined]
    return result


def _require_one_device(name: str, tensors: list[torch.Tensor]) -> None:
    if len(set(map(is_on_device, tensors))) > 1:
        raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got cuda:0 and cpu.")


@dataclass
class Usage:
    """What a stretch of work asked of the device. Waits and uploads are counted by the line of ours that made them."""

    waits: Counter[str] = field(default_factory=Counter)
    uploads: Counter[str] = field(default_factory=Counter)
    simulated_seconds: float = 0
    """The CPU time that a real device would not cost: its own operations, and the simulation's bookkeeping."""


def _caller() -> str:
    for frame, line in traceback.walk_stack(None):
        path = frame.f_code.co_filename
        if "site-packages" not in path and path != __file__:
            return f"{Path(path).name}:{line}"
    return "a library"


class SimulatedGpu(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.usage = Usage()

    def measure(self) -> Usage:
        """Start counting anew, and return the counts, which grow until the next call."""
        self.usage = Usage()
        return self.usage

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        started = time.process_time()
        try:
            return self._call(function, getattr(function, "__name__", ""), arguments, dict(options or {}))
        finally:
            self.usage.simulated_seconds += time.process_time() - started

    def _call(self, function: Any, name: str, arguments: Any, options: dict[str, Any]) -> Any:
        tensors = _tensors((arguments, options))
        reads_device = any(map(is_on_device, tensors))
        if name == "__get__" and reads_device and function.__self__.__name__ in _PROPERTIES:
            return _PROPERTIES[function.__self__.__name__]
        if name in ("device", "_parse_to"):
            return function(*arguments, **options)
        if name == "pin_memory":
            return arguments[0]
        if name in ("numpy", "__array__") and reads_device:
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
        if name in _MOVES:
            return self._move(name, *arguments, **options)

        if options.get("device") is not None:
            on_device = torch.device(options["device"]).type == "cuda"
            options["device"] = "cpu" if on_device else options["device"]
            if name in ("as_tensor", "asarray") and on_device != reads_device:
                function = torch.tensor  # The result must not share the source's storage, which has the mark.
        elif name in ("__getitem__", "__setitem__"):
            on_device = self._index(name, *arguments)
        elif name in _ACROSS_DEVICES or name.startswith(("_foreach", "_fused")):
            on_device = name not in ("backward", "__set__") and is_on_device(tensors[0])
        else:
            on_device = reads_device and (name != "tensor" or isinstance(arguments[0], torch.Tensor))
            if on_device:
                self._check_mixing(name, tensors)
        if on_device and options.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        if reads_device and (name in _READS_VALUES | _SHAPED_BY_VALUES or (name == "where" and len(arguments) == 1)):
            self.usage.waits[_caller()] += 1
        if on_device and name in _FROM_HOST_DATA:
            self.usage.uploads[_caller()] += 1

        started = time.process_time()
        result = function(*arguments, **options)
        if not (on_device or reads_device):
            self.usage.simulated_seconds -= time.process_time() - started
        return _placed(result, on_device)

    def _move(self, name: str, tensor: torch.Tensor, *arguments: Any, copy: bool = False, **options: Any) -> Any:
        if arguments and isinstance(other := arguments[0], torch.Tensor):
            device, dtype, layout = DEVICE if is_on_device(other) else other.device, other.dtype, None
        else:
            device, dtype, _, layout = torch._C._nn._parse_to(*(arguments if name == "to" else [name]), **options)
        before = is_on_device(tensor)
        after = before if device is None else device.type == "cuda"
        if before != after:
            (self.usage.waits if before else self.usage.uploads)[_caller()] += 1
        place = "cpu" if after else device or tensor.device
        layout = layout or torch.preserve_format
        return _placed(tensor.to(place, dtype, copy=copy or before != after, memory_format=layout), after)

    def _index(self, name: str, tensor: torch.Tensor, index: Any, value: Any = None) -> bool:
        """Check and count an indexing, and return whether its result is on the device."""
        indices = [part for part in _tensors(index) if part.ndim]
        has_list = any(isinstance(part, list | range) for part in (index if isinstance(index, tuple) else [index]))
        if (indices or has_list) and isinstance(value, torch.Tensor) and value.ndim:
            _require_one_device(name, [tensor, value])
        if not is_on_device(tensor):
            if any(map(is_on_device, indices)):
                raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
            return False
        if any(part.dtype == torch.bool for part in indices):
            self.usage.waits[_caller()] += 1
        elif has_list or not all(map(is_on_device, indices)):
            self.usage.uploads[_caller()] += 1
        return True

    def _check_mixing(self, name: str, tensors: list[torch.Tensor]) -> None:
        """CUDA takes a CPU's scalar as an operand, but it neither writes to one nor joins one to its own tensors."""
        writes_to_host = name.endswith("_") and "__" not in name and not is_on_device(tensors[0])
        takes_scalars = not writes_to_host and name not in ("stack", "cat")
        _require_one_device(name, [part for part in tensors if part.ndim or is_on_device(part) or not takes_scalars])


@contextmanager
def simulated_gpu(capability: tuple[int, int] = (7, 0)) -> Iterator[SimulatedGpu]:
    """Let torch find one GPU within this context. Below capability 8.0, CUDA only emulates bfloat16."""
    answers: dict[str, object] = {"is_available": True, "device_count": 1, "current_device": 0}
    answers |= {"get_device_name": "Simulated GPU", "get_device_capability": capability, "is_bf16_supported": True}
    answers |= {"get_rng_state_all": [], "is_current_stream_capturing": False}
    answers |= dict.fromkeys(["set_device", "synchronize", "empty_cache", "set_rng_state_all"])
    replacements = {f"torch.cuda.{name}": _always(answer) for name, answer in answers.items()}
    replacements |= dict.fromkeys(
        ["torch._C._cuda_clearCublasWorkspaces", "torch.accelerator.current_accelerator"], _always(None)
    )
    start, is_enabled, dtype = torch.autocast.__init__, torch.is_autocast_enabled, torch.get_autocast_dtype
    replacements |= {  # The CPU's autocast stands in for the device's.
        "torch.autocast.__init__": lambda self, device_type, *rest, **named: start(self, "cpu", *rest, **named),
        "torch.is_autocast_enabled": lambda *_: is_enabled("cpu"),
        "torch.get_autocast_dtype": lambda *_: dtype("cpu"),
    }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(mock.patch(name, replacement, create=True))
        yield stack.enter_context(SimulatedGpu())


def _always(answer: object) -> Callable[..., object]:
    return lambda *_, **__: answer
