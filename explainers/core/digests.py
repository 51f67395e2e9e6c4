"""Hashes of content, by which a stored run recognises its models and input, and each input gets its own seed."""

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn


def digest(parts: Iterable[bytes | memoryview]) -> str:
    """A hash of the parts, as 16 hexadecimal digits."""
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(part).digest())
    return total.hexdigest()[:16]


def weights_digest(model: "nn.Module") -> str:
    return digest(weights.detach().cpu().numpy().tobytes() for weights in model.state_dict().values())


def content_seed(seed: int, content: bytes) -> int:
    """A random seed that depends only on the run's seed and on an input's content."""
    return int.from_bytes(hashlib.sha256(b"%d:" % seed + content).digest()[:7])
