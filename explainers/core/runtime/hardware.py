"""Where the models run, and how much they are given at once. None of it changes a search's settings."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Literal, TypeVar

import psutil

from datamodules.messages import UserError, log, require
from explainers.core.settings import check_choices

if TYPE_CHECKING:
    import torch

Result = TypeVar("Result")
Model = TypeVar("Model", bound="torch.nn.Module")

USE_INT8 = ContextVar("use_int8", default=False)
"""Whether frozen linear layers multiply in 8 bits. Autocast has no such mode."""


def is_out_of_memory(error: BaseException) -> bool:
    from pytorch_lightning.utilities.memory import is_oom_error

    return isinstance(error, MemoryError) or is_oom_error(error) or "out of memory" in str(error).lower()


def _free_memory() -> None:
    from pytorch_lightning.utilities.memory import garbage_collection_cuda

    garbage_collection_cuda()


@cache
def has_onednn() -> bool:
    """Whether torch has the oneDNN library and the CPU has AVX2 or better, as int8 needs."""
    import torch

    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and torch.backends.mkldnn.is_available()


@dataclass(frozen=True)
class Hardware:
    """Hardware.

    Args:
        accelerator: The kind of device; auto takes a GPU if there is one.
        precision: The precision of the passes that choose what to try. Results are always checked in float32. auto
            is bf16-mixed on a device that is faster in it. Elsewhere it is 32, or int8 for transformers on x86 CPUs.
        batch_size: How many inputs are explained together. The default suits the kind of input and the device.
    """

    accelerator: Literal["auto", "cpu", "gpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", 32, "32", "32-true", "bf16-mixed", "16-mixed", "int8"] = "auto"
    batch_size: int | None = None

    def __post_init__(self) -> None:
        check_choices(self)
        require(
            self.batch_size is None or self.batch_size >= 1, f"--batch_size must be at least 1, not {self.batch_size}."
        )

    @cached_property
    def device(self) -> "torch.device":
        import torch

        present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
        wanted = {"auto": list(present), "gpu": ["cuda", "mps"]}.get(self.accelerator, [self.accelerator])
        usable = [name for name in wanted if present[name]]
        require(usable, f"--accelerator {self.accelerator}: torch finds no such device here. Use --accelerator cpu.")
        require(
            self.precision != "int8" or (usable[0] == "cpu" and has_onednn()),
            "--precision int8 needs an x86 CPU with AVX2 as the device. Use --precision auto.",
        )
        return torch.device(usable[0])

    @property
    def scale(self) -> int:
        """The factor by which batches on this device are larger than on a CPU."""
        return 1 if self.device.type == "cpu" else 16

    @property
    def token_budget(self) -> int:
        """The most tokens in one forward pass, padding included."""
        return self.reduced_budget(2048 * self.scale)

    @property
    def pixel_budget(self) -> int:
        """The most pixels in one forward pass. A CPU is fastest while the activations fit its cache."""
        return self.reduced_budget(2**17 * self.scale**2)

    @cached_property
    def _halvings(self) -> list[int]:
        """The number of times that memory ran out, in a list because the dataclass is frozen."""
        return [0]

    def reduced_budget(self, budget: int) -> int:
        """The `budget`, halved once for each time that memory ran out."""
        return max(1, budget >> self._halvings[0])

    def within_memory(self, work: Callable[..., Result], *arguments: object) -> Result:
        """Return `work(*arguments)`. Whenever memory runs out, halve every budget for good and start the work again."""
        while True:
            try:
                return work(*arguments)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
            # Outside the except block, the error no longer keeps the failed pass's tensors alive.
            require(self.token_budget > 1, "Memory ran out even for one input at a time. Use a device with more.")
            self._halvings[0] += 1
            log.warning("Memory ran out, so batches are now 1/%d of their size.", 2 ** self._halvings[0])
            _free_memory()

    def in_float32(self, model: Model) -> Model:
        """Move a model to the device, in float32. This works in place, so not on a user's own."""
        needed = 4 * sum(weights.numel() for weights in model.parameters())
        try:
            # When a CPU's memory runs out, Linux kills the process and raises no error.
            if self.device.type != "cpu" or needed < psutil.virtual_memory().total:
                return model.float().to(self.device)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
        raise UserError(
            f"A {type(model).__name__} needs {needed / 1e9:.1f} GB in float32, in which results are checked, and that "
            f"does not fit in the memory of the {self.device.type} device. Use a larger device or fewer --workers. "
            "Or let a function or a server serve the model, in any precision: --classifier file.py:function."
        )

    @cached_property
    def has_fast_bfloat16(self) -> bool:
        """Whether the device multiplies in bfloat16 itself. Where torch only emulates it, it is slower than float32."""
        import torch

        if self.device.type == "cuda":
            return torch.cuda.get_device_capability() >= (8, 0)
        return self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()

    @cached_property
    def transformer_precision(self) -> str:
        """The precision of a transformer's approximate passes, with "auto" resolved for this device."""
        import torch

        if self.precision == "auto" and self.device.type == "cpu" and has_onednn():
            return "bf16-mixed" if torch.cpu._is_amx_tile_supported() else "int8"
        return "int8" if self.precision == "int8" else self.network_precision

    @cached_property
    def network_precision(self) -> str:
        """The precision of any other network's approximate passes: "32", "bf16-mixed" or "16-mixed"."""
        if self.precision == "auto" and self.has_fast_bfloat16:
            return "bf16-mixed"
        return str(self.precision) if self.precision in ("bf16-mixed", "16-mixed") else "32"

    def reduced_precision(self, transformer: bool = True) -> AbstractContextManager[None]:
        """A context that computes in --precision, for passes whose outcome is never reported."""
        return self._computing_in(self.transformer_precision if transformer else self.network_precision)

    @contextmanager
    def full_precision(self) -> Iterator[None]:
        """A context that computes in float32, even inside a caller's autocast, and without a GPU's TensorFloat-32."""
        from explainers.core.runtime.float32 import full_float32

        with full_float32(), self._computing_in("32"):
            yield

    @contextmanager
    def _computing_in(self, precision: str) -> Iterator[None]:
        import torch

        dtype = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}.get(precision)
        token = USE_INT8.set(precision == "int8")
        try:
            with torch.autocast(self.device.type, dtype, enabled=dtype is not None):
                yield
        finally:
            USE_INT8.reset(token)
