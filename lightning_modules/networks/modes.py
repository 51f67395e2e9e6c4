"""Switching a module to eval mode, without the side effects that some libraries give that switch."""

import inspect
from typing import Any, TypeVar

from torch import nn

Module = TypeVar("Module", bound=nn.Module)


def in_eval_mode(module: Module) -> Module:
    """Put a module in eval mode and return it. This starts no training run and fetches no kernel from the Hub."""
    layers: list[Any] = list(module.modules())
    for layer in layers:
        # On a GPU, a transformers model that uses Hub kernels fetches others at each change of mode.
        if hasattr(type(layer), "set_use_kernels") and layer.use_kernels:
            layer.use_kernels = False
    if all(map(_train_switches_mode, layers)):
        module.eval()
    else:
        module.training = False
        for child in module.children():
            in_eval_mode(child)
    return module


def _train_switches_mode(layer: nn.Module) -> bool:
    """Return whether `train` takes a mode, as torch's does. A YOLO object's takes a trainer, and starts training."""
    first = next(iter(inspect.signature(layer.train).parameters.values()), None)
    return first is not None and (
        first.name == "mode" or isinstance(first.default, bool) or first.kind is first.VAR_POSITIONAL
    )
