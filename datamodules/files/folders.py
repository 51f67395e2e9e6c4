"""Paths that users type, and the folders behind them."""

import os
from collections import deque
from collections.abc import Collection, Iterator
from pathlib import Path

from datamodules.labels import natural_order
from datamodules.messages import counted, log


def existing_path(name: str | os.PathLike[str]) -> Path | None:
    """Unlike `Path`'s own methods, this takes any text: one too long for a name, or `~nobody`."""
    path = os.path.expanduser(name)
    return Path(path) if os.path.exists(path) else None


def shortened(name: str) -> str:
    """For a message about what may be a whole text."""
    return name if len(name) <= 200 else f"{name[:100]}..."


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "__pycache__", "@eaDir")


def entries(folder: Path) -> list[Path]:
    """What a person sees in a folder, in natural order. Nothing if it cannot be read, which `files_below` tells."""
    try:
        return [Path(entry) for entry in _scan(folder)]
    except OSError:
        return []


def sub_folders(folder: Path) -> list[Path]:
    """Without links that lead back: to the folder, above it, or to what is in it anyway."""
    real = folder.resolve()

    def leads_back(path: Path) -> bool:
        return path.is_symlink() and (real.is_relative_to(path.resolve()) or _shown_in(real, path.resolve()))

    return [path for path in entries(folder) if os.path.isdir(path) and not leads_back(path)]


def _shown_in(folder: Path, path: Path) -> bool:
    return path.is_relative_to(folder) and all(map(is_visible, path.relative_to(folder).parts))


def files_below(top: Path, suffixes: Collection[str], quiet: bool = False) -> Iterator[Path]:
    """Each file once, by its own name rather than a link's. A link to a folder that holds it is not followed."""
    seen: set[str] = set()
    waiting, repeats = deque([(top, os.path.realpath(top))]), 0
    while waiting:
        path, real = waiting.popleft()
        if real in seen:
            repeats += 1
        elif os.path.isdir(path):
            seen.add(real)
            try:
                found = _scan(path)
            except OSError as error:
                found = []
                if not quiet:
                    log.warning("Skipped the folder %s. It cannot be read (%s).", path, error.strerror)
            for entry in found:
                if not entry.is_symlink():
                    waiting.appendleft((path / entry.name, os.path.join(real, entry.name)))
                elif any(Path(one).is_relative_to(os.path.realpath(entry)) for one in (real, os.path.realpath(top))):
                    repeats += 1
                else:
                    waiting.append((path / entry.name, os.path.realpath(entry)))
        elif path.suffix.lower() in suffixes:
            seen.add(real)
            yield path
        elif not (quiet or os.path.exists(path)):
            log.warning("Skipped %s. It leads nowhere, or cannot be read.", path)
    if repeats and not quiet:
        log.warning("Skipped %s in %s, so that each file is read once.", counted(repeats, "link"), top)


def _scan(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as found:
        visible = (entry for entry in found if is_visible(entry.name))
        return sorted(visible, key=lambda entry: (natural_order(entry.name), entry.name))
