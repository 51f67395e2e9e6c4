"""What tells one set of images from another, without reading a large one whole."""

from collections.abc import Sequence
from contextlib import suppress

from datamodules.vision.source import ImageRow
from explainers.core.digests import digest

_MOST_READ = 256
SAMPLED = "sampled "


def fingerprint(rows: Sequence[ImageRow], whole: bool = False) -> str:
    """Of every id and label, and the files' bytes. Of many files it reads an even sample, and the others' sizes."""
    step = 1 if whole else -(-len(rows) // _MOST_READ)
    return SAMPLED * (step > 1) + digest(_content(row, place % step == 0) for place, row in enumerate(rows))


def _content(row: ImageRow, read: bool) -> bytes:
    name = ascii((row.id, row.label)).encode()
    with suppress(OSError):  # The run names that file and skips it.
        if row.path:
            return name + (row.path.read_bytes() if read else b"%d" % row.path.stat().st_size)
    return name
