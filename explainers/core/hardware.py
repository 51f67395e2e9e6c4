"""Where the models run, and how much they are given at once. None of it changes a search's settings."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from datamodules.messages import log, require
from explainers.core.settings import check_choices

if TYPE_CHECKING:
    import torch

Result = TypeVar("Result")


def is_out_of_memory(error: BaseException) -> bool:
    from pytorch_lightning.utilities.memory import is_oom_error

    return isinstance(error, MemoryError) or is_oom_error(error) or "out of memory" in str(error).lower()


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
        return self.share_of(2048 * self.scale)

    @property
    def pixel_budget(self) -> int:
        """Pixels in one forward pass. A CPU is fastest while the activations fit its cache."""
        return self.share_of(2**17 * self.scale**2)

    @cached_property
    def _halvings(self) -> list[int]:
        return [0]

    def share_of(self, budget: int) -> int:
        """What is left of it, after the times that memory ran out."""
        return max(1, budget >> self._halvings[0])

    def within_memory(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """`work(*arguments)`. Whenever memory runs out, every budget is halved for good and the work starts again."""
        from pytorch_lightning.utilities.memory import garbage_collection_cuda

        while True:
            try:
                return work(*arguments)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
            # Out here the error no longer holds on to the failed pass's tensors.
            require(self.token_budget > 1, "Memory ran out even for one input at a time. Use a device with more.")
            self._halvings[0] += 1
            log.warning("Memory ran out, so batches are now 1/%d of their size.", 2 ** self._halvings[0])
            garbage_collection_cuda()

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
