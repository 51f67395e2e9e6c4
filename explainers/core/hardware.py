"""Where the models run, and how much they are given at once. None of it changes a search's settings."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from datamodules.messages import require
from explainers.core.settings import check_choices

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Hardware:
    """Hardware.

    Args:
        accelerator: The kind of device; auto takes a GPU if there is one.
        precision: Of the passes that choose what to try. Results are always checked in float32.
        batch_size: Inputs explained together. Default: 4 texts or 32 images on a CPU, and 16 times that on a GPU.
    """

    accelerator: Literal["auto", "cpu", "gpu", "cuda", "mps"] = "auto"
    precision: Literal[32, "32", "32-true", "bf16-mixed", "16-mixed"] = 32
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
        return torch.device(usable[0])

    @property
    def scale(self) -> int:
        """How many times a CPU's batch the device takes."""
        return 1 if self.device.type == "cpu" else 16

    @property
    def token_budget(self) -> int:
        """Tokens in one forward pass, padding included."""
        return 2048 * self.scale

    @property
    def pixel_budget(self) -> int:
        """Pixels in one forward pass. A CPU is fastest while the activations fit its cache."""
        return 2**17 * self.scale**2

    def approximately(self) -> AbstractContextManager[Any]:
        """For passes whose outcome is never reported."""
        import torch

        dtype = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}.get(str(self.precision))
        return torch.autocast(self.device.type, dtype, enabled=dtype is not None)

    @contextmanager
    def exactly(self) -> Iterator[None]:
        """Float32, also inside a caller's autocast, and without the TensorFloat-32 that GPUs convolve in."""
        import torch

        usual, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
        try:
            with torch.autocast(self.device.type, enabled=False):
                yield
        finally:
            torch.backends.cudnn.allow_tf32 = usual
