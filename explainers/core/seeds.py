"""Randomness that belongs to an input, so that its neighbours and its place in the run do not matter."""

import hashlib


def content_seed(seed: int, content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(b"%d:" % seed + content).digest()[:7])
