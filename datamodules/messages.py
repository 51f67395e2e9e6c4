"""The notices that Counterfoil shows its user, and the errors that the user can fix."""

import errno
import io
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

log = logging.getLogger("counterfoil")

FULL_DISK = "The disk is full, or its quota is used up. Make room, and the same command goes on where it stopped."

# This matches control characters other than tab and line feed, overrides of the writing direction, and lone surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FLAG = re.compile(r"(?<![^\s(])--([a-z][a-z0-9_]*+)(?!\.\w)")

Item = TypeVar("Item")


class UserError(ValueError):
    """A mistake in the input or the settings. Its message names the cause and how to fix it."""


class ClassifierFailed(UserError):
    """The classifier raised an error on an input of a batch. The message says why that input is skipped."""


class Skipped(UserError):
    """One input cannot be explained. The message is the reason in its record, and the run goes on."""


class Unreadable(Skipped):
    """An input has content that the classifier cannot be given. An audit counts that as an error."""


class WarnOnce:
    """A function that logs each warning the first time only. Each loaded explainer or reader has its own."""

    def __init__(self) -> None:
        self.topics: set[str] = set()
        """The topics that have been warned about so far."""

    def __call__(self, message: str, topic: str | None = None) -> None:
        """Log `message`, unless there was a warning about its `topic` already. The default topic is the message."""
        if (topic or message) not in self.topics:
            self.topics.add(topic or message)
            log.warning("%s", message)


def require(condition: object, message: str) -> None:
    """Raise a `UserError` with the message unless the condition holds."""
    if not condition:
        raise UserError(message)


def printable(text: str) -> str:
    """Return the text with every character that could control a terminal written as an escape sequence."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)


def listed(names: Iterable[object], most: int = 12) -> str:
    """Join names with commas for a message. Long names are cut, and "..." stands for all after the first `most`."""
    shown = [str(name)[:60] for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def first_line(error: BaseException) -> str:
    """Return the first line of an error's message, or the name of its class if it has no message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


def disk_problem(error: BaseException) -> str | None:
    """Return a message if the error says that a disk is full or read-only, and otherwise None."""
    if isinstance(error, OSError) and error.errno == errno.EROFS:
        return f"{os.fsdecode(error.filename or 'A file')} is on a read-only disk. Choose a path on another disk."
    return (
        FULL_DISK if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else None
    )


def leave_notices_to_the_first_process(rank: int) -> None:
    """Log only errors in every process but rank 0, so that each notice is shown once."""
    if rank:
        log.setLevel(logging.ERROR)


@contextmanager
def without_notices() -> Iterator[None]:
    """Log only errors within this context. Use it to reread data whose notices the user has already seen."""
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)


@contextmanager
def collected_warnings(messages: list[str]) -> Iterator[None]:
    """Also add the warnings that are logged within this context to a list."""

    def collect(record: logging.LogRecord) -> bool:
        messages.extend([record.getMessage()] * (record.levelno >= logging.WARNING))
        return True

    log.addFilter(collect)
    try:
        yield
    finally:
        log.removeFilter(collect)


def with_flags_replaced(message: str, replacement: Callable[[str], str]) -> str:
    """Return the message with each flag replaced by what a function makes of its name."""
    return _FLAG.sub(lambda match: replacement(match[1]), message)


@contextmanager
def python_argument_names() -> Iterator[None]:
    """Make errors within this context name Python arguments, since their messages are written with flags."""
    try:
        yield
    except UserError as error:
        error.args = (_FLAG.sub(r"`\1`", str(error)),)
        raise


def with_python_argument_names(items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items, and make errors that are raised while they are produced name Python arguments, not flags."""
    with python_argument_names():
        yield from items


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The stream is looked up on each call, because a progress bar replaces it while it is shown.
        print(printable(record.getMessage()), file=sys.stderr)


@contextmanager
def command_line_messages() -> Iterator[None]:
    """Show notices, and turn a user's mistake into a message and exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A batch job's locale may be plain ASCII.
    handler, level = _StderrHandler(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    except UserError as error:
        log.error("error: %s", error)
        raise SystemExit(2) from None
    except BrokenPipeError:  # The output's reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise SystemExit(141) from None
    except (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError) as error:
        log.error("error: cannot use %s (%s). Choose another path.", error.filename, error.strerror)
        raise SystemExit(2) from None
    except OSError as error:
        if not (problem := disk_problem(error)):
            raise
        log.error("error: %s", problem)
        raise SystemExit(2) from None
    except KeyboardInterrupt:
        log.error("Interrupted.")
        raise SystemExit(130) from None
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = True
