"""Functions that resolve the paths that users type, and list the folders behind them."""

import os
from collections import deque
from collections.abc import Collection, Iterator
from pathlib import Path

from datamodules.labels import natural_order
from datamodules.messages import counted, log


def existing_path(name: str | os.PathLike[str]) -> Path | None:
    """Return the path with `~` expanded, or None if it does not exist.

    Unlike `Path`'s own methods, this accepts any text, even one that is too long for a file name, or `~nobody`.
    """
    path = os.path.expanduser(name)
    return Path(path) if os.path.exists(path) else None


def shortened(name: str) -> str:
    """Return a name cut to a length that suits a message, since it may be a whole text and not a path."""
    return name if len(name) <= 200 else f"{name[:100]}..."


def is_visible(name: str) -> bool:
    """Return whether a name is neither a hidden file's nor that of a folder that some program leaves behind."""
    return not name.startswith(".") and name not in ("__MACOSX", "__pycache__", "@eaDir")


def entries(folder: Path) -> list[Path]:
    """Return a folder's visible files and sub-folders, in natural order.

    The list is empty if the folder cannot be read. `files_below` warns about that.
    """
    try:
        return [Path(entry) for entry in _scan(folder)]
    except OSError:
        return []


def sub_folders(folder: Path) -> list[Path]:
    """Return a folder's visible sub-folders, without links to the folder, to a parent, or to what is visible in it."""
    real = folder.resolve()

    def leads_back(path: Path) -> bool:
        return path.is_symlink() and (real.is_relative_to(path.resolve()) or _is_visible_in(real, path.resolve()))

    return [path for path in entries(folder) if os.path.isdir(path) and not leads_back(path)]


def _is_visible_in(folder: Path, path: Path) -> bool:
    return path.is_relative_to(folder) and all(map(is_visible, path.relative_to(folder).parts))


def files_below(top: Path, suffixes: Collection[str], quiet: bool = False) -> Iterator[Path]:
    """Yield every visible file below a folder that has one of the suffixes.

    Each file comes once, by its own name rather than a link's. A link to a folder that holds the link is not followed.
    """
    seen: set[str] = set()
    queue, repeats = deque([(top, os.path.realpath(top))]), 0
    while queue:
        path, real = queue.popleft()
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
                    queue.appendleft((path / entry.name, os.path.join(real, entry.name)))
                elif any(
                    Path(folder).is_relative_to(os.path.realpath(entry)) for folder in (real, os.path.realpath(top))
                ):
                    repeats += 1
                else:
                    queue.append((path / entry.name, os.path.realpath(entry)))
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
