"""A digest that identifies a set of images without reading all of a large one."""

from collections.abc import Sequence
from contextlib import suppress

from datamodules.vision.source import ImageRow
from explainers.core.digests import digest

_MOST_READ = 256
SAMPLED = "sampled "
"""The prefix of a fingerprint for which only some of the files were read."""


def fingerprint(rows: Sequence[ImageRow], whole: bool = False) -> str:
    """Return a digest of every image's id, label and file content.

    Of a large set it reads an evenly spaced sample and takes only the other files' sizes, unless `whole` is set.
    """
    step = 1 if whole else -(-len(rows) // _MOST_READ)
    return SAMPLED * (step > 1) + digest(_content(row, index % step == 0) for index, row in enumerate(rows))


def _content(row: ImageRow, read: bool) -> bytes:
    name = ascii((row.id, row.label)).encode()
    with suppress(OSError):  # The run itself reports an unreadable file and skips it.
        if row.path:
            return name + (row.path.read_bytes() if read else b"%d" % row.path.stat().st_size)
    return name
