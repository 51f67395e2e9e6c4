"""Digests of contents: the names by which a stored run knows its models and its input, and each input's own seed."""

import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn


def digest(parts: Iterable[bytes | memoryview]) -> str:
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(part).digest())
    return total.hexdigest()[:16]


def weights_digest(model: "nn.Module") -> str:
    return digest(weights.detach().cpu().numpy().tobytes() for weights in model.state_dict().values())


def content_seed(seed: int, content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(b"%d:" % seed + content).digest()[:7])
