"""A transformers model made ready to answer many times: frozen, and with faster linear layers."""

from typing import Any

import torch
from torch import nn
from torch.nn.functional import linear

from explainers.core.hardware import Hardware

# On AMD processors, torch's usual float32 library reaches under half of the rate of oneDNN, which it also ships.
_HAS_ONEDNN = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)
_LEAST_WIDTH = 128
"""A narrower layer gains less than the detour costs."""


class _FrozenLinear(nn.Linear):
    rounded: list[Any] | None = None
    """The weight and the bias in half precision. Autocast would round frozen weights anew in every pass."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        kind = input.device.type
        if input.requires_grad:
            return super().forward(input)
        if torch.is_autocast_enabled(kind):
            dtype = torch.get_autocast_dtype(kind)
            if self.rounded is None or self.rounded[0].dtype != dtype:
                self.rounded = [part if part is None else part.to(dtype) for part in (self.weight, self.bias)]
            return linear(input, *self.rounded)
        if kind == "cpu" and _HAS_ONEDNN:
            return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
        return super().forward(input)


def for_inference(model: Any, hardware: Hardware) -> Any:
    """Changes the model itself, so it must not be the user's own."""
    for layer in model.modules():
        if type(layer) is nn.Linear and layer.in_features >= _LEAST_WIDTH:
            layer.__class__ = _FrozenLinear
    return model.float().eval().requires_grad_(False).to(hardware.device)
