"""Fast inference with a transformers model: frozen weights, faster linear layers, and no work that nothing reads.

After the last layer's attention only one position matters: [CLS] in a classifier, the mask in a mask model. So that
layer's last three linear layers get this position alone, and their output broadcasts over the other positions, which
then hold nonsense.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, TypeVar

import torch
from torch import nn
from torch.nn.functional import linear
from transformers.activations import GELUActivation
from transformers.pytorch_utils import Conv1D

from datamodules.messages import log
from explainers.core.runtime.hardware import USE_INT8, Hardware
from lightning_modules.networks.modes import in_eval_mode

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_MIN_WIDTH = 128
"""The fewest input features for which a layer is replaced. A narrower one gains less than the overhead costs."""

Model = TypeVar("Model", bound=nn.Module)


def _on_padded_rows(layer: Callable[[torch.Tensor], torch.Tensor], input: torch.Tensor) -> torch.Tensor:
    """Apply `layer` to the rows, padded to one of a few counts, since oneDNN keeps up to a megabyte for each shape."""
    rows = input.flatten(end_dim=-2) if input.ndim > 1 else input[None]
    missing = -len(rows) % (16 if len(rows) < 256 else 64)
    output = layer(_padded(rows, missing) if missing else rows)
    return output[: len(rows)].view(*input.shape[:-1], output.shape[-1])


def _padded(rows: torch.Tensor, missing: int) -> torch.Tensor:
    """The rows with `missing` more. If the previous layer's padding still follows them in memory, no copy is made."""
    size = (len(rows) + missing, rows.shape[1])
    has_room = rows.untyped_storage().nbytes() == size[0] * size[1] * rows.itemsize and not rows.storage_offset()
    if has_room and rows.is_contiguous() and not rows.requires_grad:
        return rows.as_strided(size, (size[1], 1))
    return torch.cat([rows, rows.new_zeros(missing, size[1])])


@cache
def _keep_freed_memory() -> None:
    """Make glibc reuse large blocks, which it otherwise returns to the system and requests anew for each layer.

    It keeps freed blocks once it has freed a larger one, and 32 MB is the largest size that counts.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def _largest_magnitudes(rows: torch.Tensor) -> torch.Tensor:
    """Each row's largest absolute value, without the copy that `abs` makes."""
    return torch.maximum(rows.amax(dim=1), -rows.amin(dim=1)).clamp(min=1e-12)


class _Int8Weight:
    """A weight quantised to 7 bits, for inputs quantised to 8, since AVX2 adds two such products in 16 bits.

    Each output and each token has a scale of its own, so no text's answer depends on the others in its batch.
    """

    def __init__(self, weight: torch.Tensor) -> None:
        self.scales = _largest_magnitudes(weight) / 63
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        # Going through int16 is faster, since torch converts floats to bytes one element at a time.
        levels = (weight / self.scales[:, None]).round_().to(torch.int16).to(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(levels, None)

    def times(self, rows: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        scales = _largest_magnitudes(rows)[:, None] / 127
        levels = (rows * (1 / scales)).add_(128.5).to(torch.int16).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 128, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return product.mul_(scales) if bias is None else torch.addcmul(bias, product, scales, out=product)


@cache
def int8_works() -> bool:
    """Whether torch's private 8-bit operators give the right product here. If not, the layers stay in float32."""
    weight, rows = torch.linspace(-1, 1, 64 * _MIN_WIDTH).view(64, -1), torch.eye(16, _MIN_WIDTH)
    try:
        works = torch.allclose(_Int8Weight(weight).times(rows, None), linear(rows, weight), atol=0.05)
    except (AttributeError, RuntimeError, TypeError):
        works = False
    if not works:
        log.warning("This version of torch cannot multiply in 8 bits here, so float32 is used. It is slower.")
    return works


class _FrozenLinear(nn.Linear):
    """A linear layer whose weights never change, so that it can keep them in half precision or in 8 bits."""

    integers: _Int8Weight | None = None
    rounded: tuple[torch.Tensor, torch.Tensor | None] | None = None
    """The weight and the bias in half precision. Autocast would round frozen weights anew in every pass."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if input.requires_grad:
            return super().forward(input)
        return _on_padded_rows(self._linear, input) if input.is_cpu else self._linear(input)

    def _linear(self, input: torch.Tensor) -> torch.Tensor:
        kind = input.device.type
        if torch.is_autocast_enabled(kind):
            dtype = torch.get_autocast_dtype(kind)
            if self.rounded is None or self.rounded[0].dtype != dtype:
                self.rounded = self.weight.to(dtype), None if self.bias is None else self.bias.to(dtype)
            return linear(input, *self.rounded)
        if kind == "cpu" and USE_INT8.get() and input.numel() and int8_works():
            self.integers = self.integers or _Int8Weight(self.weight)
            return self.integers.times(input, self.bias)
        return super().forward(input)


class _FrozenGELU(GELUActivation):
    """A GELU that pads its input on a CPU, as the frozen linear layers do."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return _on_padded_rows(self.act, input) if input.is_cpu else self.act(input)


def _as_linear(layer: Conv1D) -> nn.Linear:
    """The `nn.Linear` that equals a GPT-2 `Conv1D`, which is a linear layer with transposed weights."""
    plain = nn.Linear(layer.nx, layer.nf, device="meta")
    plain.weight, plain.bias = nn.Parameter(layer.weight.T.contiguous()), layer.bias
    return plain


def for_inference(model: Model, hardware: Hardware) -> Model:
    """Freeze the model, speed up its layers and move it to the device. This works in place, so not on a user's own."""
    _keep_freed_memory()
    for name, layer in list(model.named_modules()):
        if type(layer) is Conv1D:
            model.set_submodule(name, layer := _as_linear(layer))
        if type(layer) is nn.Linear and layer.in_features >= _MIN_WIDTH:
            layer.__class__ = _FrozenLinear
        if type(layer) is GELUActivation:
            layer.__class__ = _FrozenGELU
    return hardware.in_float32(in_eval_mode(model).requires_grad_(False))


class LastLayer:
    """Runs the final linear layers of a transformer's last layer at just the positions that are read."""

    def __init__(self) -> None:
        self.linears: list[nn.Linear] = []

    def attach(self, model: "PreTrainedModel", probe: Callable[[], torch.Tensor]) -> None:
        """Find the model's final linear layers, and keep them only if `probe`, which uses `only_at`, answers as before.

        It may not, since a model may pool all positions, or share its layers.
        """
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
        """A context in which those layers see only `places`: a position for each row of the batch, or one for all."""

        def keep_places(_module: nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
            (states,) = inputs
            if states.shape[1] == 1:
                return states
            return (states[:, places] if isinstance(places, int) else states[range(len(states)), places])[:, None]

        with ExitStack() as hooks:
            for layer in self.linears:
                hooks.enter_context(layer.register_forward_pre_hook(keep_places))
            yield
