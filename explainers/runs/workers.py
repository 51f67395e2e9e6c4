"""The further processes of `--workers`, which share a device with the process that starts them.

A worker runs its parent's command again, and the two talk through a pipe. So it needs no launcher and no port, and
works the same under torchrun and srun.
"""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from datamodules.messages import UserError, command_line_messages, leave_notices_to_the_first_process


@dataclass(frozen=True)
class Assignment:
    """A worker's place among all processes of a command, and its end of the pipe to its parent."""

    rank: int
    size: int
    gpu: int
    connection: Connection


ASSIGNMENT: ContextVar[Assignment | None] = ContextVar("assignment", default=None)
"""This process's assignment, if it is a worker."""
_COMMAND: ContextVar[tuple[Callable[[], None], ExitStack]] = ContextVar("command")
"""The command that is running, and the clean-up that follows it."""


@contextmanager
def repeated_by_workers(command: Callable[[], None]) -> Iterator[None]:
    """Make `command` what workers run if they are started within this context. None of them outlives the context."""
    with ExitStack() as cleanup:
        cleanup.callback(_COMMAND.reset, _COMMAND.set((command, cleanup)))
        yield


class Worker:
    """A worker, as the process that started it sees it."""

    def __init__(self, rank: int, size: int, gpu: int) -> None:
        command, cleanup = _COMMAND.get()
        context = multiprocessing.get_context("spawn")  # A process that has used CUDA cannot be forked.
        self.rank, (self._connection, other_end) = rank, context.Pipe()
        self._process = context.Process(target=_work, args=(command, Assignment(rank, size, gpu, other_end)))
        self._process.start()
        other_end.close()
        cleanup.callback(self._process.join)
        cleanup.callback(self._process.kill)

    def send(self, message: object) -> None:
        with suppress(BrokenPipeError):  # `receive` reports that the worker has gone.
            self._connection.send(message)

    def receive(self) -> Any:
        """The worker's next message, or a `UserError` if it has ended without one."""
        try:
            return self._connection.recv()
        except (EOFError, ConnectionResetError):
            self._process.join()
            return UserError(
                f"Process {self.rank} ended early, with the status {self._process.exitcode}. "
                "If memory ran out, use fewer --workers. The same command goes on from here."
            )

    def send_signal(self, number: int) -> None:
        if self._process.pid and self._process.is_alive():
            os.kill(self._process.pid, number)


def _work(command: Callable[[], None], assignment: Assignment) -> None:
    """Run the command as a worker. Its parent reports its errors, and ends it after Ctrl+C."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    ASSIGNMENT.set(assignment)
    with command_line_messages():
        leave_notices_to_the_first_process(assignment.rank)
        try:
            command()
        except UserError as error:
            assignment.connection.send(UserError(str(error)))
