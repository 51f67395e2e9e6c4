"""A transformers model made ready to answer many times: frozen, with faster linear layers, and without unread work.

After that layer's attention only one place matters: [CLS] in a classifier, the mask in a mask model. So its last
three linear layers get that place alone, and their output broadcasts over the others, which then hold nonsense.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import torch
from torch import nn
from torch.nn.functional import linear
from transformers.activations import GELUActivation
from transformers.pytorch_utils import Conv1D

from datamodules.messages import log
from explainers.core.runtime.hardware import IN_INTEGERS, Hardware
from lightning_modules.networks.modes import in_eval_mode

_LEAST_WIDTH = 128
"""A narrower layer gains less than the detour costs."""

Model = TypeVar("Model", bound=nn.Module)


def _in_few_shapes(layer: Callable[[torch.Tensor], torch.Tensor], input: torch.Tensor) -> torch.Tensor:
    """`layer` on the rows, padded to one of a few counts. oneDNN keeps up to a megabyte for each shape."""
    rows = input.flatten(end_dim=-2) if input.ndim > 1 else input[None]
    missing = -len(rows) % (16 if len(rows) < 256 else 64)
    output = layer(_padded(rows, missing) if missing else rows)
    return output[: len(rows)].view(*input.shape[:-1], output.shape[-1])


def _padded(rows: torch.Tensor, missing: int) -> torch.Tensor:
    """The output of the layer before still has its own padding behind it, which spares a copy."""
    size = (len(rows) + missing, rows.shape[1])
    has_room = rows.untyped_storage().nbytes() == size[0] * size[1] * rows.itemsize and not rows.storage_offset()
    if has_room and rows.is_contiguous() and not rows.requires_grad:
        return rows.as_strided(size, (size[1], 1))
    return torch.cat([rows, rows.new_zeros(missing, size[1])])


@cache
def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and gets them anew for each layer, unless it has freed a larger one.

    32 MB is the largest that counts.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def _largest(rows: torch.Tensor) -> torch.Tensor:
    """Each one's largest magnitude, without the copy that `abs` makes."""
    return torch.maximum(rows.amax(dim=1), -rows.amin(dim=1)).clamp(min=1e-12)


class _Integers:
    """A weight in 7 bits and inputs in 8, since AVX2 adds two such products in 16.

    Each output and each token has a scale of its own, so no text's answer depends on the others in its batch.
    """

    def __init__(self, weight: torch.Tensor) -> None:
        self.scales = _largest(weight) / 63
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        # torch turns floats straight into bytes one at a time.
        levels = (weight / self.scales[:, None]).round_().to(torch.int16).to(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(levels, None)

    def times(self, rows: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        scales = _largest(rows)[:, None] / 127
        levels = (rows * (1 / scales)).add_(128.5).to(torch.int16).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 128, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return product.mul_(scales) if bias is None else torch.addcmul(bias, product, scales, out=product)


@cache
def integers_work() -> bool:
    """Whether torch's private 8-bit operators give the right product here. If not, the layers stay in float32."""
    weight, rows = torch.linspace(-1, 1, 64 * _LEAST_WIDTH).view(64, -1), torch.eye(16, _LEAST_WIDTH)
    try:
        works = torch.allclose(_Integers(weight).times(rows, None), linear(rows, weight), atol=0.05)
    except (AttributeError, RuntimeError, TypeError):
        works = False
    if not works:
        log.warning("This version of torch cannot multiply in 8 bits here, so float32 is used. It is slower.")
    return works


class _FrozenLinear(nn.Linear):
    integers: _Integers | None = None
    rounded: tuple[torch.Tensor, torch.Tensor | None] | None = None
    """The weight and the bias in half precision. Autocast would round frozen weights anew in every pass."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if input.requires_grad:
            return super().forward(input)
        return _in_few_shapes(self._times, input) if input.is_cpu else self._times(input)

    def _times(self, input: torch.Tensor) -> torch.Tensor:
        kind = input.device.type
        if torch.is_autocast_enabled(kind):
            dtype = torch.get_autocast_dtype(kind)
            if self.rounded is None or self.rounded[0].dtype != dtype:
                self.rounded = self.weight.to(dtype), None if self.bias is None else self.bias.to(dtype)
            return linear(input, *self.rounded)
        if kind == "cpu" and IN_INTEGERS.get() and input.numel() and integers_work():
            self.integers = self.integers or _Integers(self.weight)
            return self.integers.times(input, self.bias)
        return super().forward(input)


class _FrozenGELU(GELUActivation):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return _in_few_shapes(self.act, input) if input.is_cpu else self.act(input)


def _as_linear(layer: Conv1D) -> nn.Linear:
    """GPT-2 keeps its linear layers transposed, under another name."""
    plain = nn.Linear(layer.nx, layer.nf, device="meta")
    plain.weight, plain.bias = nn.Parameter(layer.weight.T.contiguous()), layer.bias
    return plain


def for_inference(model: Model, hardware: Hardware) -> Model:
    """Changes the model itself, so it must not be the user's own."""
    _keep_freed_memory()
    for name, layer in list(model.named_modules()):
        if type(layer) is Conv1D:
            model.set_submodule(name, layer := _as_linear(layer))
        if type(layer) is nn.Linear and layer.in_features >= _LEAST_WIDTH:
            layer.__class__ = _FrozenLinear
        if type(layer) is GELUActivation:
            layer.__class__ = _FrozenGELU
    return in_eval_mode(model).float().requires_grad_(False).to(hardware.device)


class LastLayer:
    def __init__(self) -> None:
        self.linears: list[nn.Linear] = []

    def adopt(self, model: Any, probe: Callable[[], torch.Tensor]) -> None:
        """Only if `probe`, which uses `only_at`, answers as before. A model may pool all places, or share layers."""
        depth = getattr(model.config, "num_hidden_layers", None)
        stacks = [part for part in model.modules() if isinstance(part, nn.ModuleList) and len(part) == depth]
        if len(stacks) != 1 or self.linears:
            return
        full = probe()
        self.linears = [part for part in stacks[0][-1].modules() if isinstance(part, nn.Linear)][-3:]
        try:
            same = torch.allclose(probe(), full, rtol=0, atol=1e-4 * float(full.abs().max()))
        except (RuntimeError, IndexError):
            same = False
        if not same:
            self.linears = []

    @contextmanager
    def only_at(self, places: list[int] | int) -> Iterator[None]:
        """One for each row of the batch, or one for all."""

        def keep_places(_module: nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
            (states,) = inputs
            if states.shape[1] == 1:
                return states
            return (states[:, places] if isinstance(places, int) else states[range(len(states)), places])[:, None]

        with ExitStack() as hooks:
            for layer in self.linears:
                hooks.enter_context(layer.register_forward_pre_hook(keep_places))
            yield
