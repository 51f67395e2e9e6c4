"""Full float32 precision, without TensorFloat-32. Torch has two sets of switches for it, both process-wide."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Protocol

import torch

_lock, _restoring = threading.Lock(), ExitStack()
_users = 0


class _Operation(Protocol):
    """A part of `torch.backends` that has its own precision switch."""

    fp32_precision: str


@contextmanager
def full_float32() -> Iterator[None]:
    """Turn TensorFloat-32 off. The first thread to enter sets the switches, and the last to leave restores them."""
    global _users
    with _lock:
        if not _users:
            _disable_tf32()
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _restoring.close()


def _disable_tf32() -> None:
    backends: Any = torch.backends
    operations = [backends.cuda.matmul] if hasattr(backends, "fp32_precision") else []  # From torch 2.9 on.
    if operations:
        operations += [backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul, backends.mkldnn.conv]
    for operation in operations:
        _restoring.callback(_restore, operation, operation.fp32_precision)
    # The older switches cannot be read once a program has used the newer ones.
    with suppress(RuntimeError):
        _restoring.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
    with suppress(RuntimeError):
        _restoring.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
        backends.cudnn.allow_tf32 = False
    for operation in operations:
        operation.fp32_precision = "ieee"


def _restore(operation: _Operation, precision: str) -> None:
    """Put an operation's precision back. "none" is tried first, so that it follows the general switch again."""
    operation.fp32_precision = "none"
    if operation.fp32_precision != precision:
        operation.fp32_precision = precision
